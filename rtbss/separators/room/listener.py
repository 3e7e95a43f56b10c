"""The part of `room` that only listens: who is there, who speaks, and who holds which output."""

import numpy as np

from rtbss.separators.base import Separator
from rtbss.separators.hops import Hops
from rtbss.separators.room.frames import Frames
from rtbss.separators.room.grid import MOST_PEOPLE, REVIEW, Grid
from rtbss.separators.room.options import RoomOptions
from rtbss.separators.room.talkers.seats import Seats
from rtbss.separators.room.talkers.track import State, Track
from rtbss.separators.room.talkers.tracker import Tracker
from rtbss.separators.room.talkers.turns import Turns
from rtbss.separators.talkers import Talker

_LOCATED = 4  # reviews from one look at a speaker's direction to the next


class Listener(Separator):
    """Its outputs are silent. `Room` fills in `sound` and extends `review`."""

    Options = RoomOptions
    default_sources, max_sources = 2, MOST_PEOPLE
    underdetermined = finds_talkers = removes_dc = True

    def prepare(self) -> None:
        self.grid = grid = Grid.of(self.samplerate, self.options.frame_ms, self.learns_treble)
        self.tracker, self.seats = Tracker(grid, self.channels), Seats(self.sources)
        self.tracker.expected = max(2, self.sources)
        self._reviews = Hops(REVIEW * grid.step, self.channels + (self.references > 0))
        self._short, self._speech = Frames(grid, self._reviews.hop.shape[1]), Turns(grid.review_s)
        self._known: tuple[Talker, ...] = ()
        self.finds_talkers = self.channels > 1  # one microphone has one talker, who is told by level

    @property
    def learns_treble(self) -> bool:
        return self.options.postfilter < 1

    def separate(self, block: np.ndarray) -> np.ndarray:
        if self.echo is not None:
            block = np.concatenate([block, self.echo[:, self.usable[0], None]], 1)
        out, first = [], self._reviews.filled // self.grid.step
        for piece, full in self._reviews.cut(block):
            if steps := len(spectra := self._short.hear(piece)):
                self.tracker.hear(spectra, first)
            out.append(self.sound(piece, steps))
            if full:
                self.review(self._reviews.hop[:, : self.channels])
            first = 0
        return out[0] if len(out) == 1 else np.concatenate(out)

    def sound(self, piece: np.ndarray, steps: int) -> np.ndarray:
        """The outputs for the microphones and any echo in `piece`, whose `steps` the tracker has heard."""
        return np.zeros((len(piece), self.sources), np.float32)

    def review(self, audio: np.ndarray) -> None:
        """Called with the microphones' audio of each whole review."""
        self.tracker.learning = not self.frozen
        self.tracker.review(self.usable)
        homes = [each.home for each in self.tracker.candidates if each.home is not None]
        self.seats.wanted = homes[0] if homes else None
        self.seats.review(self.tracker.people, self.tracker.now)
        for turn in self._speech.ended(self.tracker):
            self.end_turn(turn)
        self.announce()

    def announce(self) -> None:
        """Leave a picture of the people that any thread may read."""
        tracker, before = self.tracker, {talker.id: talker for talker in self._known}
        self._known = tuple(
            Talker(
                person.id,
                self.seats.of(person),
                person.state is State.SPEAKING,
                self._direction(person, before),
            )
            for person in tracker.people
            if person.id in before or person in self.seats.holders or not person.music
        )

    def _direction(self, person: Track, before: dict[int, Talker]) -> float | None:
        if person.id in before and (self.tracker.now % _LOCATED or not person.lately(self.tracker.now)):
            return before[person.id].direction
        return self.compass.locate(self.tracker.arrivals()[person.row]) if self.compass else None

    def home(self, person: Track | None) -> int:
        """The microphone at which somebody is wanted, or a newcomer would be."""
        own = person.home if person else self.seats.wanted
        return own if own is not None and own in self.usable else self.usable[0]

    @property
    def talkers(self) -> tuple[Talker, ...]:
        return self._known if self.finds_talkers else super().talkers

    def end_open_turns(self) -> None:
        super().end_open_turns()
        for turn in self._speech.conclude():
            self.end_turn(turn)

    def advice(self) -> str | None:
        if not self.tracker.crowded:
            return None
        return (
            f"more than {MOST_PEOPLE} people spoke, and only that many are told apart at once: "
            "all speech is kept, but some people share an output"
        )
