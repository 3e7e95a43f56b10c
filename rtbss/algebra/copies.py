"""Tells channels that are one signal, however scaled or inverted, from those of different microphones."""

from collections.abc import Iterable

import numpy as np

from rtbss.jit import brief_kernel

ADVICE = "are copies of one signal, so there is nothing to separate: record with two or more microphones"

_SCALED, _ROUNDED = 1e-4, 3e-3  # of a channel's highest power; the most that may be put down to rounding
_STEP = 2.0**-30  # the square of a 16-bit step
_EXACT = 1e-7
_FEWEST_FRAMES = 32  # any two short signals look alike


class Copies:
    """Follows the covariances of a stream's stretches."""

    def __init__(self, channels: int) -> None:
        self.originals = np.full(channels, -1)
        """For each channel, the earlier one that it copies, or -1."""
        self.all = False
        """Whether two or more channels have sounded, and they have only ever held one signal."""
        self.differ = False
        self._sum, self._unexplained = np.zeros((2, channels, channels))

    def hear(self, covariance: np.ndarray) -> None:
        sounding, distinct = _compare(covariance, self._sum, self._unexplained, self.originals)
        self.all, self.differ = sounding > distinct == 1, distinct > 1


def only_copies(blocks: Iterable[np.ndarray]) -> bool:
    """`Copies.all` for a recording. It stops reading at the first difference, which is usually at once.

    >>> only_copies([np.sin(np.arange(99))[:, None] * [1, -0.7]])
    True
    """
    copies = None
    for block in blocks:
        if len(block) >= _FEWEST_FRAMES:
            slopes = np.diff(np.nan_to_num(block, posinf=0, neginf=0).astype(float), axis=0)
            copies = copies or Copies(block.shape[1])
            copies.hear(slopes.T @ slopes / len(slopes))
            if copies.differ:
                break
    return bool(copies and copies.all)


@brief_kernel
def _compare(
    latest: np.ndarray, summed: np.ndarray, unexplained: np.ndarray, originals: np.ndarray
) -> tuple[int, int]:
    """`unexplained` has each channel's highest power on its diagonal, and the most that another missed."""
    sounding = distinct = 0
    for c in range(len(latest)):
        summed[c, c] += latest[c, c]
        unexplained[c, c] = max(unexplained[c, c], latest[c, c])
        repeats = False
        for other in range(c):
            summed[c, other] += latest[c, other]
            gain = summed[c, other] / summed[other, other] if summed[other, other] > 0 else 0.0
            missed = latest[c, c] - 2 * gain * latest[c, other] + gain**2 * latest[other, other]
            rounding = min((1 + gain**2) * _STEP, _ROUNDED * unexplained[c, c])
            unexplained[c, other] = max(unexplained[c, other], missed - rounding)
            repeats |= unexplained[c, other] < _SCALED * unexplained[c, c]
        sounding += unexplained[c, c] > 0
        distinct += unexplained[c, c] > 0 and not repeats
    for c in range(len(latest)):
        originals[c] = -1 if latest[c, c] > 0 else originals[c]
        for other in range(c - 1, -1, -1):
            exact = latest[c, c] - 2 * abs(latest[c, other]) + latest[other, other] < _EXACT * latest[c, c]
            # An instantaneous mixture's channels are all scaled copies until its second source begins.
            if exact or (distinct > 1 and unexplained[c, other] < _SCALED * unexplained[c, c]):
                originals[c] = other
    return sounding, distinct
