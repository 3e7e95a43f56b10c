"""Pure delays at the microphones, and the search for them.

Delays are in samples of a frame of 2 MOST_BINS, which at 16 kHz are the audio's own.
"""

import numpy as np
from rocket_fft import c2r

from rtbss.algebra.lane_functions import turned
from rtbss.algebra.lane_matrices import TINY
from rtbss.algebra.lanes import WIDTH, abs2, as_complex, complex_matrix, conj, imag, lanes, real, sqrt, total
from rtbss.jit import brief_kernel, step
from rtbss.separators.room.grid import MOST_BINS

_SIZE = 2 * MOST_BINS
CYCLES = (np.arange(MOST_BINS) / _SIZE).astype(np.float32)
_LONGEST_DELAY = 100  # two metres
_FINE, _QUADRATURE = 4, 0.27


@step
def delayed(band: int, delay: float) -> np.ndarray:
    return turned(lanes(CYCLES)[band] * -delay)


@step
def weighed(precision: np.ndarray, vectors: np.ndarray, row: int, i: int) -> np.ndarray:
    """Element `i` of the product of one band's precision with a row of `vectors`."""
    product = precision[i, 0] * vectors[row, 0]
    for j in range(1, len(precision)):
        product += precision[i, j] * vectors[row, j]
    return product


@step
def _undelayed(cross: np.ndarray) -> bool:
    """As from a mixing desk, where sources of either sign would together pass for one with a delay."""
    across = whole = real(0)
    for band in range(cross.shape[1]):
        across, whole = (
            across + sqrt(abs2(as_complex(imag(cross[0, band])))),
            whole + sqrt(abs2(cross[0, band])),
        )
    return total(across) < _QUADRATURE * total(whole)


@brief_kernel
def strongest(products: np.ndarray, delays: np.ndarray, learned: np.ndarray) -> None:
    """Find the delays one microphone at a time, twice over, and what the products say of that source."""
    sums, seen = lanes(products), lanes(learned)
    bands, channels = seen.shape
    spectrum, correlation = np.zeros(_FINE * MOST_BINS + 1, np.complex64), np.empty(_FINE * _SIZE, np.float32)
    plain, delays[:] = complex_matrix(1, bands), 0
    for band in range(bands):
        for i in range(channels):
            seen[band, i] = as_complex(1)
            for j in range(i):
                sums[band, j, i] = conj(sums[band, i, j])
    for turn in range(1, 2 * channels if channels > 2 else 2):
        m = turn % channels
        for band in range(bands):
            cross = as_complex(0)
            for j in range(min(turn, channels)):
                cross += sums[band, m, j] * seen[band, j] * (j != m)
            plain[0, band] = cross
            seen[band, m] = cross * lanes(CYCLES)[band]  # the bass is much the same from anywhere
            for lane in range(WIDTH):
                spectrum[band * WIDTH + lane] = complex(learned[band, m].re[lane], learned[band, m].im[lane])
        c2r(spectrum, correlation, np.zeros(1, np.int64), False, 1.0, 1)
        best = worst = 0
        for lag in range(-_FINE * _LONGEST_DELAY, _FINE * _LONGEST_DELAY):
            best = lag if correlation[lag] > correlation[best] else best
            worst = lag if correlation[lag] < correlation[worst] else worst
        bass = real(0)  # a trough is a microphone wired the other way round, if the bass clearly agrees
        for band in range(2):
            bass += real(plain[0, band] * conj(delayed(band, worst / _FINE))) + 0.3 * sqrt(
                abs2(plain[0, band])
            )
        sign = -1 if total(bass) < 0 else 1
        best = best if sign > 0 else worst
        if _undelayed(plain):
            best, sign = 0, -1 if correlation[0] < 0 else 1
        before, peak, after = (
            sign * correlation[best - 1],
            sign * correlation[best],
            sign * correlation[best + 1],
        )
        delays[m] = (
            best + min(0.5, max(-0.5, 0.5 * (after - before) / (2 * peak - before - after + TINY)))
        ) / _FINE
        for band in range(bands):
            seen[band, m] = sign * delayed(band, delays[m])
    pure = complex_matrix(1, channels)
    for band in range(bands):
        for m in range(channels):
            pure[0, m] = seen[band, m] * (1 / np.sqrt(channels))
        for i in range(channels):
            seen[band, i] = as_complex(0)
            for j in range(channels):
                seen[band, i] += sums[band, i, j] * pure[0, j]
