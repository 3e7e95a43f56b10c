"""A first pass over a recording, to find who is in it and when they arrive."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from rtbss.algebra.lanes import unpack
from rtbss.separators.room.listener import Listener
from rtbss.separators.room.talkers.track import REVIEW_S, Track
from rtbss.separators.room.talkers.tracker import Portrait

_PORTRAYED = 12  # reviews in which somebody is heard: then their signature is clear, and has not gone far
_LEAST_S = 0.7  # heard for less, it was a cough or a reflection
_EARLY_S = 3
_BLEED, _OFTEN = 1e-3, 0.25  # of the power in the other microphones; and of the time, as people overlap
_TREBLE, _ALIKE = slice(3, None), 0.6  # bands above 1.5 kHz, where places differ most


class Arrival(NamedTuple):
    review: int
    portrait: Portrait
    music: bool
    sealed: bool = False
    """Whether only their own microphone hears them, as in a recorded call."""
    twins: bool = False


class Survey(Listener):
    warns = False

    def prepare(self) -> None:
        super().prepare()
        self._portraits: dict[Track, Portrait] = {}
        self._sealed = Counter[Track]()

    def review(self, audio: np.ndarray) -> None:
        super().review(audio)
        powers = np.einsum("tm,tm->m", audio, audio)
        for person in self.tracker.people:
            if person.home is not None and person.heard_at == self.tracker.now:
                self._sealed[person] += powers[person.home] > (1 - _BLEED) * powers.sum()
            if person.heard <= _PORTRAYED or person not in self._portraits:
                self._portraits[person] = self.tracker.portray(person)
        for track in self.tracker.mistaken:
            self._portraits.pop(track, None)

    def arrivals(self) -> list[Arrival]:
        """Numbered by their own microphones if they have them, and otherwise as they came. Music is last."""
        people = [person for person in self._portraits if person.heard * REVIEW_S >= _LEAST_S]
        people = [person for person in people if not any(self._doubles(person, each) for each in people)]
        people = people or list(self._portraits)[:1]
        people.sort(
            key=lambda person: (person.mostly_music, self.channels if person.home is None else person.home)
        )
        return [
            Arrival(
                person.born - round(_EARLY_S / REVIEW_S),
                self._portraits[person]._replace(id=id, home=person.home),
                person.mostly_music,
                self._sealed[person] > _OFTEN * person.heard,
            )
            for id, person in enumerate(people)
        ]

    def _doubles(self, person: Track, other: Track) -> bool:
        """Whether somebody is only a false start of another, in the very same place."""
        mine, theirs = (unpack(self._portraits[each].learned[_TREBLE]) for each in (person, other))
        most = np.linalg.norm(mine, axis=0) @ np.linalg.norm(theirs, axis=0)
        return (
            4 * person.heard < other.heard and abs((mine * theirs.conj()).sum(0)).sum() > _ALIKE**0.5 * most
        )
