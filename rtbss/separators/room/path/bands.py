"""The bands that have a gain each: overlapping triangles, as narrow as a filter of 8 ms can make them."""

from typing import NamedTuple, Self

import numpy as np

from rtbss.algebra.lanes import WIDTH, lanes, real, total, zeros
from rtbss.jit import step
from rtbss.separators.room.grid import Grid

CENTRES_HZ = np.r_[np.arange(0, 1500, 125), np.geomspace(1500, 7500, 20)]
BANDS = len(CENTRES_HZ)


def triangles(hertz: np.ndarray) -> np.ndarray:
    """(bands, frequencies), which add up to 1. The last band takes all that is above it."""
    return np.array([np.interp(hertz, CENTRES_HZ, row) for row in np.eye(BANDS)], np.float32)


def band_filters(samplerate: int, delay: int) -> np.ndarray:
    """(bands, 2 delay + 1) symmetric taps, which add up to a pure delay."""
    responses = np.fft.irfft(triangles(np.fft.rfftfreq(8 * delay, 1 / samplerate)))
    return (np.roll(responses, delay, 1)[:, : 2 * delay + 1] * np.hanning(2 * delay + 3)[1:-1] ** 0.5).astype(
        np.float32
    )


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
