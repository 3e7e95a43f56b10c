"""The time grid that every part shares: a hop of about 16 ms, and frames of two hops."""

import numpy as np
from rocket_fft import c2r, r2c
from scipy import fft

from rtbss.jit import step

HOP_S = 0.016
TINY = np.float32(1e-20)
"""Added to powers, so that silence divides by nothing and decays into no slow denormal numbers."""


def hop_at(samplerate: int) -> int:
    return 2 * fft.next_fast_len(round(HOP_S * samplerate / 2), real=True)


def hops(seconds: float) -> int:
    return round(seconds / HOP_S)


def sine_window(hop: int, exponent: float = 1.5) -> np.ndarray:
    """A plain sine lets a voice leak into the bins of a bass, which then seem known; Hann's is 2."""
    return (np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop)) ** exponent).astype(np.float32)


@step
def transform(frames: np.ndarray, spectra: np.ndarray) -> None:
    r2c(frames, spectra, np.ones(1, np.int64), True, 1.0, 1)


@step
def transform_back(spectra: np.ndarray, frames: np.ndarray) -> None:
    c2r(spectra, frames, np.ones(1, np.int64), False, 1.0 / frames.shape[1], 1)


@step
def power(value: np.complex64) -> np.float32:
    return value.real * value.real + value.imag * value.imag


@step
def slide(rows: np.ndarray, by: int) -> None:
    """Move each row's samples `by` places towards its start."""
    for row in rows:
        later = row[by:]
        for i in range(len(later)):
            row[i] = later[i]
