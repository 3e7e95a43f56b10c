"""Keeps a model of the people whom the tracker names, and each one's filter, up to date."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rtbss.separators.room.grid import Grid
from rtbss.separators.room.learner.design import Design, Designer
from rtbss.separators.room.learner.lesson import STRANGER, TWINS, Lesson, Spatial
from rtbss.separators.room.learner.memory import BACKGROUND, Hop, Memory
from rtbss.separators.room.learner.model import Model, Selection
from rtbss.separators.room.learner.taps import Statistics
from rtbss.separators.room.learner.twins import Twins
from rtbss.separators.room.options import RoomOptions

_MOST_MODELLED = 6
_FIRST_S = 0.4  # of a person's speech, before they are modelled
_RELEARNED_S = 3  # before a new start replaces filters that still work
# A fit keeps its early mistakes, so it is redone as anybody's speech grows: by this for each other person.
_GROWTH, _GROWN_S = 1.7, 20
_REFRESH_S, _REVISED_S = 40, 8
_REST_IN_OVERLAP, _REST_IN_TURN = (0.15, 1), (0.3, 5)  # a part of the speech so far, and the most seconds
_LATELY_S, _SILENT_STAKE = 0.6, 0.5
_UNSEATED_S = 1.5  # silent for longer, somebody without an output is in nobody's way
_NEGLIGIBLE = 0.1
_RESTLESS, _MOST_SPARE = 0.85, 3  # people whose frames are less near than this fill more of the model's rows
_IMAGINED_S, _STRANGER_EVERY = 1.3, 8


class Person(NamedTuple):
    id: int
    row: int
    home: int
    """The channel at which they are wanted."""
    seated: bool = True
    divisible: bool = False
    """Whether they are alone, with an output to spare should they be two."""
    twins: bool = False
    """Whether an earlier pass has found that they are."""


class Learner:
    """Call `hear` with every hop, and `update` as often as there is time."""

    def __init__(self, grid: Grid, channels: int, ahead: int, lag: int, options: RoomOptions) -> None:
        """The filters reach `ahead` frames into the future, and are for the sound of `lag` hops ago."""
        self._hurried, self._pace = not lag, options.effort**0.5
        self.memory = Memory(grid, channels, options.memory_s, self._hurried)
        self._designer = Designer(grid, channels, ahead)
        self.lesson = Lesson(0, {}, [self._designer.plain(home) for home in range(channels)], None)
        self._model: Model | None = None
        self._twins = Twins(self.memory)
        self._ids, self._lately = [STRANGER] * BACKGROUND, grid.hops(_LATELY_S)
        start, span = self.memory.clocks.copy(), lag + self._lately + 1
        self._clocks = deque([start] * span, span)
        """The memory's, at each hop since a little before the sound that is being filtered."""
        self._places = deque([np.full((BACKGROUND, channels), np.nan, np.float32)], lag + 1)
        self._fresh_at, self._updated_at, self._amount = start, start, 0.0
        self._speaking, self._spoke_at = np.zeros(len(start), bool), np.zeros(len(start), int)
        self._hops = self._faulty_at = self._spare = 0

    def hear(self, hop: Hop, people: list[Person]) -> None:
        self._enrol(people)
        self.memory.hear(hop)
        self._clocks.append(self.memory.clocks.copy())
        self._places.append(hop.places)
        self._hops += 1

    def update(self, people: list[Person], channels: list[int]) -> None:
        """Do what learning is due, with the usable `channels`."""
        self._use(channels)
        memory, clocks = self.memory, self._clocks[-1]
        speaking = self._clocks[min(2 * self._lately, len(self._clocks) - 1)] > self._clocks[0]
        if not (cast := self._cast(people, speaking)):
            return
        rows, speech = [person.row for person in cast], (clocks + self._clocks[self._lately]) / 2
        weights, amount, spare = self._weigh(rows)
        fresh = not self._model or set(rows) != set(self._model.people) or spare > self._spare
        fresh = fresh or self._outgrown(amount, clocks[rows])
        if self.lesson.divided is not None:  # one of them may have left
            fresh = fresh or not cast[0].divisible or (clocks - self._fresh_at)[rows[0]] > _REVISED_S
        slots = (weights > _NEGLIGIBLE).nonzero()[0]
        if len(slots) > 3 and (fresh or self._due(rows, speaking, speech, amount)):
            owners = memory.owners[slots]
            stakes = weights[slots] * np.where(speaking[owners] | (owners == BACKGROUND), 1, _SILENT_STAKE)
            ages = abs(self._clocks[self._lately][owners] - memory.stamps[slots])
            if fresh:
                self._model, self._fresh_at, self._amount, self._spare = None, clocks, amount, spare
            self._fit(cast, Selection(slots, stakes.astype(np.float32), ages.astype(np.float32)))
            self._updated_at, self._speaking = speech, speaking

    def _cast(self, people: list[Person], speaking: np.ndarray) -> list[Person]:
        """Those to model: the latest speakers of whom enough has been heard."""
        self._spoke_at[speaking] = self._hops
        clocks, lately = self._clocks[-1], self.memory.grid.hops(_UNSEATED_S)
        ready = [each for each in people if self._ids[each.row] == each.id and clocks[each.row] >= _FIRST_S]
        ready = [each for each in ready if each.seated or self._hops - self._spoke_at[each.row] < lately]
        least_s = _RELEARNED_S if self.lesson.designs and not self.lesson.spatial else _FIRST_S
        if len(self.memory.channels) < 2 or all(clocks[each.row] < least_s for each in ready):
            return []
        return sorted(sorted(ready, key=lambda person: -self._spoke_at[person.row])[:_MOST_MODELLED])

    def _weigh(self, rows: list[int]) -> tuple[np.ndarray, float, int]:
        """How much each frame counts, the seconds of speech that they come to, and the spare rows needed."""
        memory = self.memory
        weights = memory.used * np.bincount([*rows, BACKGROUND])[memory.owners]
        spoken, near = memory.owners != BACKGROUND, weights * memory.nearness(self._places[0])
        amount = float(near @ spoken) * memory.grid.hop / memory.grid.samplerate
        restless = not self._hurried or near @ spoken < _RESTLESS * (weights @ spoken)
        return near, amount, _MOST_SPARE if amount > _RELEARNED_S and restless else 1

    def _due(self, rows: list[int], speaking: np.ndarray, speech: np.ndarray, amount: float) -> bool:
        """Filters matter most in overlap, so then they are renewed at once, and often."""
        overlap = np.count_nonzero(speaking[rows]) > 1 or self.lesson.divided is not None
        part, longest_s = _REST_IN_OVERLAP if overlap else _REST_IN_TURN
        rest = np.minimum(part * self._clocks[-1], min(part * amount, longest_s)) / self._pace
        interrupted = overlap and (speaking > self._speaking)[rows].any()
        return bool(interrupted or (speech - self._updated_at >= rest)[rows].any())

    def _outgrown(self, amount: float, clocks: np.ndarray) -> bool:
        """Whether there is much more to learn from than at the last fresh fit or, after a move, much less."""
        assert self._model
        people = self._model.people
        growth, before = _GROWTH ** (max(1, len(people) - 1) / self._pace), self._fresh_at[people]
        due = np.where(before < _GROWN_S, before * growth, before + _REFRESH_S / self._pace)
        return bool((clocks >= due).any()) or not 1 / 3 < amount / (self._amount + 1e-6) < 3

    def imagine(self, people: list[Person], ids: list[int], factors: np.ndarray) -> None:
        """Start from saved covariances, as made-up frames that real ones push out in time."""
        self._enrol(people)
        if len(channels := np.flatnonzero(factors[:-1].any((0, 1, 3))).tolist()) > 1:
            rows = {person.id: person.row for person in people}
            known = [k for k, id in enumerate(ids) if id in rows]
            self.memory.keep_channels(channels)
            owners = [*(rows[ids[k]] for k in known), BACKGROUND]
            self.memory.imagine(factors[[*known, -1]][:, :, channels], owners, _IMAGINED_S)
            self._clocks.extend([self.memory.clocks.copy()] * len(self._clocks))
            self.update(people, channels)

    def _enrol(self, people: list[Person]) -> None:
        for person in people:
            if self._ids[person.row] != person.id:
                self._ids[person.row] = person.id
                self.memory.enrol(person.row)
                if self._model and person.row in self._model.people:
                    self._model = None

    def _use(self, channels: list[int]) -> None:
        """A failed channel goes at once. One that works again is not in the memory, so all starts anew."""
        memory, lesson = self.memory, self.lesson
        remaining = [channel for channel in memory.channels if channel in channels]
        if remaining == channels or remaining != memory.channels:
            self._faulty_at = self._hops
        if remaining != memory.channels:
            memory.keep_channels(remaining or channels)
            self._model, self.lesson = None, Lesson(lesson.number + 1, {}, lesson.plain, None)
        elif remaining != channels and (
            len(remaining) < 2 or self._hops - self._faulty_at > memory.grid.hops(_RELEARNED_S)
        ):
            memory.keep_channels(channels)
            self._model, self.lesson = None, lesson._replace(spatial=None)

    def _fit(self, cast: list[Person], frames: Selection) -> None:
        memory, lesson, channels = self.memory, self.lesson, self.memory.channels
        model = self._model = self._model or self._start(cast, frames)
        divided = cast[0].id if len(model.people) > len(cast) else None
        cast = cast if divided is None else [cast[0]._replace(id=id) for id in TWINS]
        ids = [each.id for each in cast]
        homes = [each.home if each.home in channels else channels[0] for each in cast]
        model.improve(frames, max(1, round(self._pace)), np.array([channels.index(home) for home in homes]))
        designs = {id: design for id, design in lesson.designs.items() if id in self._ids or id < 0}
        designs |= self._fitted(model.statistics(), ids, homes, memory.clocks[model.people].tolist())
        if STRANGER not in designs or lesson.number % _STRANGER_EVERY == 0:
            designs |= self._fitted(model.stranger(), [STRANGER], channels[:1], [0])
        spatial = Spatial(ids, channels, model.mixing.copy(), model.gains.copy()) if divided is None else None
        self.lesson = Lesson(lesson.number + 1, designs, lesson.plain, spatial, divided)

    def _start(self, cast: list[Person], frames: Selection) -> Model:
        first = cast[0]
        found = first.twins or self.lesson.divided == first.id
        if first.divisible and (two := self._twins.fit(first.row, frames, self._spare, found)):
            return two
        model = Model(self.memory, [person.row for person in cast], frames.slots, self._spare)
        model.settle(frames)
        return model

    def _fitted(
        self, statistics: Statistics, ids: list[int], homes: list[int], heard_s: list[float]
    ) -> dict[int, Design]:
        designs, plain = self.lesson.designs, self.lesson.plain
        starts = [
            replace(designs.get(id, plain[home]), home=home) for id, home in zip(ids, homes, strict=True)
        ]
        return dict(
            zip(ids, self._designer.fit(statistics, self.memory.channels, starts, heard_s), strict=True)
        )
