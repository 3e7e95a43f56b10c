"""Music holds its notes, while the harmonics of speech never stay put."""

from collections import deque

import numpy as np

from rtbss.separators.room.talkers.track import Track

_BINS = 128  # up to 4 kHz
_APART = 4  # reviews: about a syllable
_SMOOTHING = np.full(9, 1 / 9, np.float32)
_MIRRORED = np.pad(np.arange(_BINS), len(_SMOOTHING) // 2, "reflect")
_KEPT = 0.995
_ABOVE_FLOOR = 8


class Ripples:
    """Compares the fine structure of each review's spectrum with that of a moment before."""

    def __init__(self) -> None:
        self._past = deque([np.zeros(_BINS, np.float32)], _APART)

    def tally(self, power: np.ndarray, floor: np.ndarray, chances: np.ndarray, people: list[Track]) -> None:
        level = np.log(power[:_BINS] + 1e-30)
        ripple = level - np.convolve(level[_MIRRORED], _SMOOTHING, "valid")
        audible = ripple * (power[:_BINS] > _ABOVE_FLOOR * floor[:_BINS])
        for person in people:
            if person.share > 0.2:
                own = chances[person.row, :_BINS] ** 2 * audible * person.share**2
                person.held = _KEPT * person.held + float(own @ self._past[0])
                person.rippled = _KEPT * person.rippled + float(own @ ripple)
        self._past.append(ripple)
