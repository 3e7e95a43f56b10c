"""Keeps a model of the people whom the tracker names, and each one's filter, up to date."""

from collections import deque
from typing import NamedTuple

import numpy as np

from rtbss.separators.room.grid import Grid
from rtbss.separators.room.learner.lesson import STRANGER, Design, Lesson, Spatial
from rtbss.separators.room.learner.memory import BACKGROUND, Hop, Memory
from rtbss.separators.room.learner.model import Model, Selection
from rtbss.separators.room.learner.taps import fit_taps
from rtbss.separators.room.options import RoomOptions
from rtbss.separators.room.path.convolver import Filters

_MOST_MODELLED = 6
_FIRST_S = 0.5  # of a person's speech, before they are modelled
_RELEARNED_S = 3  # before a new start replaces filters that still work
_GROWTH, _REFRESH_S = 2, 30  # a fit keeps its early mistakes, so it is redone as the speech grows
_REST, _LONGEST_REST_S = 0.1, 1  # between updates, as a part of the speech so far
_LATELY_S, _SILENT_STAKE = 0.6, 0.2
_UNSEATED_S = 1.5  # silent for longer, somebody without an output is in nobody's way
_NEGLIGIBLE = 0.03
_IMAGINED_S, _STRANGER_EVERY = 3, 8


class Person(NamedTuple):
    id: int
    row: int
    home: int
    """The channel at which they are wanted."""
    seated: bool = True


class Learner:
    """Call `hear` with every hop, and `update` as often as there is time."""

    def __init__(self, grid: Grid, channels: int, ahead: int, lag: int, options: RoomOptions) -> None:
        """The filters reach `ahead` frames into the future, and are for the sound of `lag` hops ago."""
        self.memory, self._ahead, self._pace = (
            Memory(grid, channels, options.memory_s),
            ahead,
            options.effort**0.5,
        )
        passing = np.zeros((channels, channels, ahead + grid.long // 2), np.float32)
        passing[:, :, ahead] = np.eye(channels)
        self.lesson = Lesson(0, {}, [self._design(taps, m, 0) for m, taps in enumerate(passing)], None)
        self._model: Model | None = None
        self._ids, self._lately = [STRANGER] * BACKGROUND, grid.hops(_LATELY_S)
        start, span = self.memory.clocks.copy(), lag + self._lately + 1
        self._clocks = deque([start] * span, span)
        """The memory's, at each hop since a little before the sound that is being filtered."""
        self._places = deque([np.full((BACKGROUND, channels), np.nan, np.float32)], lag + 1)
        self._fresh_at, self._updated_at, self._amount = start, start, 0.0
        self._speaking, self._spoke_at = np.zeros(len(start), bool), np.zeros(len(start), int)
        self._hops = self._faulty_at = 0

    def hear(self, hop: Hop, people: list[Person]) -> None:
        self._enrol(people)
        self.memory.hear(hop)
        self._clocks.append(self.memory.clocks.copy())
        self._places.append(hop.places[-1])
        self._hops += 1

    def update(self, people: list[Person], channels: list[int]) -> None:
        """Do what learning is due, with the usable `channels`."""
        self._use(channels)
        memory, clocks, designs = self.memory, self._clocks[-1], self.lesson.designs
        speaking = self._clocks[min(2 * self._lately, len(self._clocks) - 1)] > self._clocks[0]
        self._spoke_at[speaking] = self._hops
        lately = memory.grid.hops(_UNSEATED_S)
        least_s = _RELEARNED_S if designs and not self.lesson.spatial else _FIRST_S
        ready = [each for each in people if self._ids[each.row] == each.id and clocks[each.row] >= _FIRST_S]
        ready = [each for each in ready if each.seated or self._hops - self._spoke_at[each.row] < lately]
        cast = sorted(sorted(ready, key=lambda person: -self._spoke_at[person.row])[:_MOST_MODELLED])
        rows, speech = [person.row for person in cast], (clocks + self._clocks[self._lately]) / 2
        if len(memory.channels) < 2 or clocks[rows].max(initial=0) < least_s:
            return
        weights = memory.used * np.isin(memory.owners, [*rows, BACKGROUND]) * memory.nearness(self._places[0])
        amount = weights[memory.owners != BACKGROUND].sum() * memory.grid.hop / memory.grid.samplerate
        fresh = not self._model or rows != self._model.people or self._outgrown(amount, clocks[rows])
        overlap = speaking[rows].sum() > 1
        rest = (
            np.minimum(_REST * np.minimum(clocks, amount), _LONGEST_REST_S)
            / self._pace
            * (1 if overlap else 2)
        )
        interrupted = overlap and (speaking > self._speaking)[rows].any()
        slots = np.flatnonzero(weights > _NEGLIGIBLE)
        if len(slots) > 3 and (fresh or interrupted or (speech - self._updated_at >= rest)[rows].any()):
            owners = memory.owners[slots]
            stakes = weights[slots] * np.where(speaking[owners] | (owners == BACKGROUND), 1, _SILENT_STAKE)
            ages = abs(self._clocks[self._lately][owners] - memory.stamps[slots])
            if fresh:
                self._model, self._fresh_at, self._amount = None, clocks, amount
            self._fit(cast, Selection(slots, stakes.astype(np.float32), ages.astype(np.float32)))
            self._updated_at, self._speaking = speech, speaking

    def _outgrown(self, amount: float, clocks: np.ndarray) -> bool:
        """Whether there is much more to learn from than at the last fresh fit or, after a move, much less."""
        assert self._model
        growth, before = _GROWTH ** (1 / self._pace), self._fresh_at[self._model.people]
        due = np.minimum(before * growth, before + _REFRESH_S / self._pace)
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
                self.memory.forget(person.row)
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
        memory, lesson = self.memory, self.lesson
        cast = [
            person if person.home in memory.channels else person._replace(home=memory.channels[0])
            for person in cast
        ]
        homes = np.array([memory.channels.index(person.home) for person in cast])
        if not self._model:
            self._model = Model(memory, [person.row for person in cast], frames.slots)
            self._model.settle(frames)
        model = self._model
        model.improve(frames, max(1, round(self._pace)), homes)
        designs = {id: design for id, design in lesson.designs.items() if id in self._ids or id == STRANGER}
        designs |= self._fitted(cast, homes, model.covariances, model.targets)
        if STRANGER not in designs or lesson.number % _STRANGER_EVERY == 0:
            designs |= self._fitted(
                [Person(STRANGER, BACKGROUND, memory.channels[0])], homes[:1] * 0, *model.stranger()
            )
        spatial = Spatial(
            [person.id for person in cast], memory.channels, model.mixing.copy(), model.gains.copy()
        )
        self.lesson = Lesson(lesson.number + 1, designs, lesson.plain, spatial)

    def _fitted(
        self, cast: list[Person], homes: np.ndarray, covariances: np.ndarray, targets: np.ndarray
    ) -> dict[int, Design]:
        memory, lesson = self.memory, self.lesson
        reach = min(self._ahead, memory.grid.long // 2)
        taps = np.array([lesson.designs.get(person.id, lesson.plain[person.home]).taps for person in cast])
        window = np.s_[:, memory.channels, self._ahead - reach :]
        fitted = fit_taps(covariances, targets, homes, taps[window], reach)
        if not np.isfinite(fitted).all():
            raise FloatingPointError("the filters are not finite")
        taps[:], taps[window] = 0, fitted
        return {
            person.id: self._design(each, person.home, memory.clocks[person.row] * (person.id != STRANGER))
            for person, each in zip(cast, taps, strict=True)
        }

    def _design(self, taps: np.ndarray, home: int, heard_s: float) -> Design:
        return Design(taps, Filters.of(taps[None], self.memory.grid.step), home, heard_s)
