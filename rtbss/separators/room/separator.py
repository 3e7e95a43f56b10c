"""The one step that streams and recordings share: track, filter, and hand the audio to the learner."""

from collections import deque
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from rtbss.separators.room import state as saved
from rtbss.separators.room.grid import MOST_PEOPLE, REVIEW
from rtbss.separators.room.learner.background import Background
from rtbss.separators.room.learner.design import Design
from rtbss.separators.room.learner.learner import Learner, Person
from rtbss.separators.room.learner.lesson import STRANGER, TWINS, Lesson
from rtbss.separators.room.learner.memory import Hop
from rtbss.separators.room.listener import Listener
from rtbss.separators.room.path.audio_path import AudioPath, Timing
from rtbss.separators.room.path.cues import Cues
from rtbss.separators.room.rehearsal import rehearse
from rtbss.separators.room.survey import Arrival, Survey
from rtbss.separators.room.talkers.track import State
from rtbss.separators.samples import Read
from rtbss.separators.talkers import Talker, Turn

_FOR_RECORDINGS = {"latency_ms": 192}
_SOUGHT = 400  # reviews in which a lone person is heard: by then the learner has looked for twins thrice
_SPARE_GAIN = 0.003


class Seating(NamedTuple):
    """What decides an output's filter."""

    id: int
    home: int
    busy: bool
    gain: float
    shared: bool
    """A lone microphone tells nobody apart, so all outputs have an equal part of it."""


class Room(Listener):
    def __init__(self, *arguments: Any, arrivals: list[Arrival] | None = None, **options: Any) -> None:
        """With a survey's `arrivals` it runs half its memory ahead of the audio, and admits nobody else."""
        self._arrivals = arrivals
        super().__init__(*arguments, **options)

    def prepare(self) -> None:
        super().prepare()
        grid, options = self.grid, self.options
        lag = 0 if self._arrivals is None else grid.hops(options.memory_s / 2)
        self._ahead_s = lag * grid.hop / grid.samplerate / 2
        """About how much more of somebody the learner will have heard when the audio is filtered."""
        timing = Timing.of(grid, options, lag * grid.hop)
        self.latency, self.late_updates = sum(timing), 0
        self.tracker.admitting, self.tracker.onsets.eager = self._arrivals is None, self._arrivals is not None
        self._expected = deque(sorted(self._arrivals or [], key=lambda arrival: arrival.review))
        self._background = Background(partial(Learner, grid, self.channels, timing.ahead, lag, options))
        self._hop = Hop.blank(grid, self.channels)
        self._usable = deque[set[int]](maxlen=lag + 1)
        """At each hop back to the audio that is being filtered: a filter must suit them all."""
        self._cues = Cues(grid, places := len(self.seats.places))
        reviews = 1 + (timing.wait + timing.ahead) // (REVIEW * grid.step)
        self._seatings = deque[list[Seating]](maxlen=reviews)
        """For each output, back to the audio that is being filtered now."""
        self._twin: Talker | None = None
        """Only a recording lists one. In a stream, a name or a mute must hold for both of them."""
        self._in_use: list[tuple[Design, float]] = []
        self.path = AudioPath(grid, timing, self.channels, places, options.postfilter, self.references > 0)
        self._follow_seats()

    @property
    def learns_treble(self) -> bool:
        return super().learns_treble or self._arrivals is not None

    def sound(self, piece: np.ndarray, steps: int) -> np.ndarray:
        out = self.path.process(piece, self._cues.read(self.tracker, steps if self.path.gains else 0))
        return out if self.sources > 1 else out[:, :1] + out[:, 1:]

    def review(self, audio: np.ndarray) -> None:
        super().review(audio)
        hop, part = self._hop, (self.tracker.now - 1) % len(self._hop.heard)
        hop.audio[part * len(audio) : (part + 1) * len(audio)] = audio
        self.tracker.guide(hop.loudness[part], hop.heard[part])
        if part + 1 == len(hop.heard):
            self._hand_over(hop)
            self._hop = Hop.blank(self.grid, self.channels)
        self._follow_seats()

    def _hand_over(self, hop: Hop) -> None:
        signatures, background = self.tracker.signatures, self._background
        hop.bass[:], hop.places[:] = signatures.vectors[:MOST_PEOPLE, 0], signatures.delays[:MOST_PEOPLE]
        known = any(arrival.twins for arrival in self._arrivals or [])
        divisible = known or (self._arrivals is None and self.sources > 1 and len(self.tracker.people) == 1)
        people = [
            Person(person.id, person.row, self.home(person), person in self.seats.holders, divisible, known)
            for person in self.tracker.people
        ]
        self._usable.append(set(self.usable))
        channels = sorted(set.intersection(*self._usable)) or self.usable
        background.hand_over(None if self.frozen else hop, people, channels, patient=not self.realtime)
        self.late_updates, self.learner_restarts = background.late, background.restarts

    @property
    def talkers(self) -> tuple[Talker, ...]:
        return (*super().talkers, self._twin) if self._twin and self._arrivals else super().talkers

    def end_turn(self, turn: Turn) -> None:
        super().end_turn(turn)
        if self._twin and self._arrivals:
            super().end_turn(turn._replace(talker=self._twin.id))

    def close(self) -> None:
        super().close()
        self._background.close()

    def state(self) -> dict[str, np.ndarray]:
        return saved.arrays(self.grid, self.tracker, self.seats, self._background.lesson)

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        if state:
            saved.restore(state, self.tracker, self.seats, self._background)
            self._seatings.clear()
            self._follow_seats()
            self.announce()

    @classmethod
    def for_recording(
        cls, read: Read, channels: int, samplerate: int, sources: int | None, **arguments: Any
    ) -> Self:
        with Survey(channels, samplerate, sources or 1, **arguments) as survey:
            for block in read():
                survey.process(block)
        arrivals = survey.arrivals()
        if len(arrivals) == 1 and sources != 1:  # only the learner can tell whether that is two people
            linear: dict[str, Any] = arguments | {"postfilter": 0}
            with cls(channels, samplerate, 2, **linear) as stream:
                arrivals = [arrivals[0]._replace(twins=stream._finds_twins(read))]
        people = sum((not arrival.music) + arrival.twins for arrival in arrivals)
        sources = sources or int(np.clip(people, 1, MOST_PEOPLE))
        homes = {arrival.portrait.home for arrival in arrivals if arrival.sealed}
        if as_it_is := len(homes) == people == len(arrivals) and not survey.references:
            arguments |= {"postfilter": 0}  # it is too short, not speech, or already separate
        room = cls(channels, samplerate, sources, arrivals=arrivals, **_FOR_RECORDINGS | arguments)
        room.frozen = as_it_is
        return room

    def _finds_twins(self, read: Read) -> bool:
        self.warns = False
        for block in read():
            self.process(block)
            if self._twin or any(person.heard > _SOUGHT for person in self.tracker.people):
                break
        return bool(self._twin)

    def _rehearse(self) -> None:
        """The kernels serve every size, so the smallest will do."""
        with Room(2, 8000, references=min(1, self.references), postfilter=self.options.postfilter) as small:
            rehearse(small)

    def _follow_seats(self) -> None:
        """Give each output the filter of whoever holds it."""
        tracker, lesson = self.tracker, self._background.lesson
        while self._expected and self._expected[0].review <= tracker.now:
            person = tracker.welcome(self._expected.popleft().portrait)
            self.seats.offer(person, person.id)
        places = self.seats.places
        ids = [held.id if held else STRANGER for held in places]
        self._cues.review(
            tracker, self.seats, [lesson.heard_s(id) + self._ahead_s * (id != STRANGER) for id in ids]
        )
        busy = any(
            person.state is State.SPEAKING and person.id in lesson.designs for person in tracker.people
        )
        # Without band gains to tell a newcomer from a leak, only the very first is let through unknown.
        open_seat = self.seats.vacant if None in places and (self.path.gains or not tracker.people) else None
        shared = len(self.usable) == 1 and not self.references
        gains = [1 if held or k == open_seat else _SPARE_GAIN for k, held in enumerate(places)]
        self._seatings.append(
            [
                Seating(ids[k], self.home(held), busy, 1 / len(ids) if shared else gains[k], shared)
                for k, held in enumerate(places)
            ]
        )
        self._filter(self._seatings[0], lesson)

    def _filter(self, seatings: list[Seating], lesson: Lesson) -> None:
        twins = self._seat_twins(seatings, lesson.divided)
        chosen = [(lesson.design(id, home, busy), gain) for id, home, busy, gain, _ in twins or seatings]
        if gains := self.path.gains:  # they go by the tracker, to which twins are one
            gains.strength = 0.0 if twins or seatings[0].shared else self.options.postfilter
            gains.treble = not seatings[0].shared
        if chosen != self._in_use:
            self._in_use = chosen
            filters = [(design.filter, gain) for design, gain in chosen]
            self.path.change(filters, [design.home for design, _ in chosen])

    def _seat_twins(self, seatings: list[Seating], divided: int | None) -> list[Seating] | None:
        """If the only person is really two, they have a spare output as well."""
        if divided is None or {each.id for each in seatings} != {divided, STRANGER}:
            return None
        ids, twins = [each.id for each in seatings], [each._replace(gain=_SPARE_GAIN) for each in seatings]
        for id, k in zip(TWINS, (ids.index(divided), ids.index(STRANGER)), strict=True):
            twins[k] = twins[k]._replace(id=id, gain=1)
        self._twin = Talker(divided + 1, ids.index(STRANGER), False)
        return twins
