"""One source of sound, and what it has done so far."""

from dataclasses import dataclass
from enum import Enum
from typing import Self

from rtbss.separators.room.grid import REVIEW, STEP_S
from rtbss.separators.room.talkers.evidence import COUNT, ECHO, FIT, GAIN, KEPT, RISING

REVIEW_S = REVIEW * STEP_S
LONG_AGO = -(10**6)
_HEARD_SHARE, _HEARD_BINS = 0.2, 3
_OPENING_SHARE = 0.45  # more begins a turn than keeps it going: a reflection seldom has as much
_NOTICED_GAIN = 2
_PAUSE_S = 0.6  # a shorter one does not end a turn
_CONFIRMED_S = 0.2  # a turn begins when somebody is heard twice within this
_LEAD, _EARNEST_S = 0.55, 1.5
_BUSY_S = 10
INCESSANT = 0.35
"""Busier than this, a track has been sounding for a long time."""
_STEADY, _RIPPLE_DOUBT, _MOSTLY = 0.42, 60, 0.3


class State(Enum):
    CANDIDATE = "may be somebody"
    SPEAKING = "has the floor, or shares it"
    SILENT = "is known, and may speak again"


@dataclass(eq=False)
class Track:
    """Times are in reviews."""

    row: int
    """Its place in the tracker's arrays."""
    born: int
    state: State = State.CANDIDATE
    id: int = -1
    home: int | None = None
    """The microphone that is this person's own, if one is."""
    familiar: bool = False
    """For a candidate: it is more likely somebody known than somebody new."""
    heard_at: int = LONG_AGO
    noticed_at: int = LONG_AGO
    """Heard, or as a candidate explaining the sound clearly better than the people do."""
    led_at: int = LONG_AGO
    turn_began: int = 0
    rested: int = 0
    """The silence before it was last heard after a pause, and when that was."""
    woke_at: int = 0
    busy: float = 0
    """The part of the last seconds in which it was speaking."""

    # In the latest review.
    share: float = 0
    """Of the rising bins."""
    kept: float = 0
    part: float = 0
    """Its bins when the candidates take theirs, and their part of all."""

    # Since it was born.
    heard: int = 0
    noticed: int = 0
    musical: int = 0
    led: float = 0
    """Like `heard`, for reviews that it had nearly to itself."""
    bins: float = 1e-3
    fit: float = 0
    gain: float = 0
    peak: float = 0
    echo: float = 0
    """Its bins that may be what is left of a loudspeaker."""
    rippled: float = 0
    held: float = 0
    """The part of its spectrum's ripple that was there a moment before: see `music.py`."""

    @classmethod
    def known(cls, row: int, now: int, id: int, home: int | None) -> Self:
        """As if they had spoken for some seconds, long ago."""
        return cls(row, now, State.SILENT, id, home, heard=100, bins=100, fit=80)

    @property
    def steadiness(self) -> float:
        return self.held / (self.rippled + _RIPPLE_DOUBT)

    @property
    def music(self) -> bool:
        return self.busy > INCESSANT and self.steadiness > _STEADY

    @property
    def mostly_music(self) -> bool:
        """A slow voice in a live room passes for music now and then, and music takes seconds to recognise."""
        return self.musical > _MOSTLY * self.heard

    def lately(self, now: int) -> bool:
        return (now - self.heard_at) * REVIEW_S <= _PAUSE_S

    def in_earnest(self, now: int) -> bool:
        """A track that has not had the lead for a while gets only others' echoes, which would drag it off."""
        return (now - max(self.led_at, self.born)) * REVIEW_S <= _EARNEST_S

    def unhear(self) -> None:
        """What seemed the start of a turn was a newcomer's."""
        self.state, self.heard_at = State.SILENT, self.woke_at - self.rested

    def tally(self, tallies: list[float], now: int) -> None:
        """Take in the mean of a review's tallies."""
        count, self.kept, rising = tallies[COUNT], tallies[KEPT], tallies[RISING] + _HEARD_BINS
        self.share, self.part = count / rising, self.kept / rising
        self.bins, self.fit, self.gain = (
            self.bins + self.kept,
            self.fit + tallies[FIT],
            self.gain + tallies[GAIN],
        )
        self.led, self.peak = self.led + self.share**4, max(self.peak, self.share)
        self.led_at = now if self.part > _LEAD else self.led_at
        self.echo += tallies[ECHO]
        self.busy += ((self.state is State.SPEAKING) - self.busy) * REVIEW_S / _BUSY_S
        heard = self.share > _HEARD_SHARE and count > _HEARD_BINS
        if heard or tallies[GAIN] > _NOTICED_GAIN:
            self.noticed, self.noticed_at = self.noticed + 1, now
        if heard and not self.lately(now):
            self.rested, self.woke_at = now - self.heard_at, now
        if heard:
            again = (now - self.heard_at) * REVIEW_S < _CONFIRMED_S
            if self.state is State.SILENT and again and self.share > _OPENING_SHARE:
                self.state, self.turn_began = State.SPEAKING, self.heard_at - 1
            self.heard, self.heard_at, self.musical = self.heard + 1, now, self.musical + self.music
        elif self.state is State.SPEAKING and not self.lately(now):
            self.state = State.SILENT
