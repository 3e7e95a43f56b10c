"""What the learner has found. A lesson never changes, so any thread may read it."""

from typing import NamedTuple

import numpy as np

from rtbss.algebra.lanes import unpack, zeros
from rtbss.separators.room.learner.design import Design

STRANGER = -1
"""The id of the filter for a newcomer, which only keeps out those who are known."""
TWINS = -2, -3
"""The ids of the filters for two people whom the tracker takes for one."""


class Spatial(NamedTuple):
    """A copy of a model's sources."""

    ids: list[int]
    channels: list[int]
    mixing: np.ndarray
    gains: np.ndarray


class Lesson(NamedTuple):
    number: int
    designs: dict[int, Design]
    """By each person's id."""
    plain: list[Design]
    """For each microphone, the filter that merely passes it."""
    spatial: Spatial | None
    divided: int | None = None
    """The id of somebody who is really the TWINS."""

    def design(self, id: int, home: int, busy: bool) -> Design:
        """Somebody's own filter or, until they have one, the best for a room in which others are `busy`."""
        stranger = self.designs.get(STRANGER)
        if id != STRANGER and id in self.designs:
            return self.designs[id]
        return stranger if busy and stranger and stranger.home == home else self.plain[home]

    def heard_s(self, id: int) -> float:
        return self.designs[id].heard_s if id in self.designs else 0

    def factors(self) -> tuple[list[int], np.ndarray]:
        """The modelled people's ids, and their `factors` as `state.py` describes them."""
        if not self.spatial:
            return [], np.zeros((1, 1, len(self.plain), 64), np.complex64)
        ids, channels, mixing, gains = self.spatial
        whole = zeros((*mixing.shape[:2], len(self.plain)), mixing.dtype)
        whole[:, :, channels] = mixing
        return ids, np.sqrt(unpack(gains))[:, :, None] * unpack(whole)
