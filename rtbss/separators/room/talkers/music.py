"""Music holds its notes, while the harmonics of speech never stay put."""

import numpy as np

from rtbss.algebra.lane_functions import log
from rtbss.algebra.lanes import WIDTH, above, lanes, real, total, zeros
from rtbss.jit import brief_kernel
from rtbss.separators.room.grid import MOST_PEOPLE
from rtbss.separators.room.talkers.onsets import ABOVE_FLOOR
from rtbss.separators.room.talkers.track import Track

_BINS = 128  # up to 4 kHz
_APART = 6  # reviews: longer than a syllable
_REACH = 4  # bins on either side, against which a bin stands out
_KEPT = 0.995


class Ripples:
    """Compares the fine structure of each review's spectrum with that of a moment before."""

    def __init__(self) -> None:
        self._past, self._newest = zeros((_APART + 1, MOST_PEOPLE + 1, _BINS)), 0
        """For some reviews: each person's chance in each bin, and then the ripple."""

    def tally(self, power: np.ndarray, floor: np.ndarray, chances: np.ndarray, people: list[Track]) -> None:
        now = self._past[self._newest]
        now[:-1] = chances[:MOST_PEOPLE, :_BINS]
        self._newest = (self._newest + 1) % len(self._past)
        found = _compare(power, floor, now, self._past[self._newest])
        for person in people:
            if person.share > 0.2:
                held, whole = found[person.row].tolist()
                person.held, person.rippled = _KEPT * person.held + held, _KEPT * person.rippled + whole


@brief_kernel
def _compare(power: np.ndarray, floor: np.ndarray, now: np.ndarray, then: np.ndarray) -> np.ndarray:
    """Fill in the ripple, and give each person's product of it with the former one and with itself.

    Only where the sound was theirs both times, or a voice would borrow the notes behind it.
    """
    level, found = np.empty(_BINS, np.float32), np.empty((MOST_PEOPLE, 2), np.float32)
    for band in range(_BINS // WIDTH):
        lanes(level)[band] = log(lanes(power)[band] + 1e-30)
    for f in range(_BINS):
        around = np.float32(0)
        for near in range(f - _REACH, f + _REACH + 1):
            around += level[min(abs(near), 2 * _BINS - 2 - near)]
        now[-1, f] = level[f] - around / (2 * _REACH + 1)
    for row in range(MOST_PEOPLE):
        held = whole = real(0)
        for band in range(_BINS // WIDTH):
            both, ripple = lanes(now)[row, band] * lanes(then)[row, band], lanes(now)[-1, band]
            own = both * both * ripple * above(lanes(power)[band], ABOVE_FLOOR * lanes(floor)[band])
            held, whole = held + own * lanes(then)[-1, band], whole + own * ripple
        found[row, 0], found[row, 1] = total(held), total(whole)
    return found
