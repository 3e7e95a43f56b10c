"""The bands that have a gain each: overlapping triangles, evenly spaced by ear."""

from typing import NamedTuple, Self

import numpy as np

from rtbss.algebra.lanes import WIDTH, lanes, real, total, zeros
from rtbss.jit import step
from rtbss.separators.room.grid import Grid

CENTRES_HZ = np.r_[np.linspace(0, 1, 12, endpoint=False) ** 1.15 * 950, np.geomspace(950, 7400, 20)]
BANDS = len(CENTRES_HZ)
_UNLEARNED = 0.78, 0.86  # of the learner's spectrum: from here on, its filters fade out


def triangles(hertz: np.ndarray) -> np.ndarray:
    """(bands, frequencies), which add up to 1. The last band takes all that is above it."""
    return np.array([np.interp(hertz, CENTRES_HZ, row) for row in np.eye(BANDS)], np.float32)


def band_filters(grid: Grid, ahead: int, back: int) -> np.ndarray:
    """(bands + 1, ahead + 1 + back) taps. The bands add up to a delay; the last is the unlearned treble."""
    lags = np.arange(-ahead, back + 1)
    parts = np.linspace(0, 1, 4 * back + 1)
    unlearned = np.interp(parts / grid.reach, _UNLEARNED, [0, grid.reach < 1])
    responses = np.fft.irfft([*triangles(parts * grid.samplerate / 2), unlearned])
    window = np.cos(np.pi / 2 * lags / np.where(lags < 0, ahead + 1, back + 1))
    return (responses[:, lags] * window).astype(np.float32)


class Bank(NamedTuple):
    weights: np.ndarray
    """(bands, short bins)"""
    spans: np.ndarray
    """The first lanes in which each band has weight, and the end of them."""

    @classmethod
    def of(cls, grid: Grid) -> Self:
        weights = zeros((BANDS, grid.bins))
        weights[:] = triangles(np.arange(grid.bins) * grid.samplerate / grid.short)
        some = weights.reshape(BANDS, -1, WIDTH).any(2)
        return cls(weights, np.c_[some.argmax(1), some.argmax(1) + some.sum(1)].copy())


@step
def banded(bank: Bank, bins: np.ndarray, out: np.ndarray) -> None:
    """Sum each row of the lanes `bins` into that row of `out`."""
    for band in range(BANDS):
        for row in range(len(bins)):
            value = real(0)
            for lane in range(bank.spans[band, 0], bank.spans[band, 1]):
                value += lanes(bank.weights)[band, lane] * bins[row, lane]
            out[row, band] = total(value)
