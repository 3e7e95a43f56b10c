"""Where sound rises, it comes straight from a mouth. Where it fades, it shows what the room sounds like."""

import numpy as np

from rtbss.algebra.lane_matrices import TINY, norm2, whitener
from rtbss.algebra.lanes import (
    COMPLEX,
    WIDTH,
    above,
    abs2,
    as_complex,
    complex_matrix,
    conj,
    lanes,
    maximum,
    minimum,
    real,
    sqrt,
    total,
    zeros,
)
from rtbss.jit import brief_kernel, step
from rtbss.separators.room.grid import REVIEW

_LOWEST_BIN = 5  # below 150 Hz, sound has no direction to speak of
_FLOOR_STEPS = 250  # the noise floor is the lowest level in one to two such spans
ABOVE_FLOOR, _RISING, _FADING = 8, 1.4, 0.5
_LEAKAGE = 1e-6  # of a frame's power: what the window spills into empty bins
_LOADING = 0.1
_ECHO_LEFT = 0.01  # of what a canceller removes
_PESSIMISM, _MOST_LEFT = 100, 0.25  # of an echo, so many times the least leak may be left, up to this part
_LEAK_RISE, _LEAK_FALL = 0.008, 0.07  # in a step, which keeps it near the lowest tenth
_SMOOTH, _TAIL, _ECHO, _LOWEST, _FORMER_LOWEST, _LEAK = range(6)


class Onsets:
    """`hear` leaves `power`, `floor`, `rising`, `echoing` and the unit `vectors`, by step and bin."""

    eager = False
    """Whether people are expected from the very first step, before any pause has shown the noise floor."""

    def __init__(self, bins: int, channels: int) -> None:
        bands = bins // WIDTH
        self.power, self.floor, self.rising, self.echoing = zeros((4, REVIEW, bins))
        self.vectors = zeros((REVIEW, bands, channels), COMPLEX)
        self.precision = zeros((bands, channels, channels * WIDTH))
        """The inverse of the reverberation's coherence."""
        self.coherence = zeros((bands, channels, channels * WIDTH))
        self.usable = np.ones(channels, np.float32)
        self._levels, self._steps = zeros((6, bins)), 0
        self._levels[_LOWEST:_LEAK], self._levels[_LEAK] = np.inf, 1
        self.review()

    @property
    def echo(self) -> float:
        """From 0 to 1: how much of the latest sound was an echo that has been removed."""
        if not self._levels[_ECHO, 0]:  # there is no reference
            return 0
        echo, rest = self._levels[_ECHO].sum(), self._levels[_TAIL].sum()
        return float(echo / (echo + rest + TINY)) ** 0.5

    def hear(self, spectra: np.ndarray, learning: bool) -> None:
        """A channel after the microphones is what a canceller took out of one of them."""
        state = self.usable, self._levels, self.coherence
        self._steps = _hear(
            spectra,
            learning,
            self.eager,
            self._steps,
            *state,
            self.power,
            self.floor,
            self.rising,
            self.echoing,
            self.vectors,
        )
        self.rising[:, :_LOWEST_BIN] = 0

    def use(self, channels: list[int]) -> None:
        """A channel that comes back is missing from the coherence, which is therefore learned again."""
        if not self.usable[channels].all():
            self.coherence[:] = 0
        self.usable[:] = np.isin(np.arange(len(self.usable)), channels)
        self.review()

    def review(self) -> None:
        _invert(self.coherence, self.usable, self.precision)


@brief_kernel
def _hear(
    spectra: np.ndarray,
    learning: bool,
    eager: bool,
    steps: int,
    usable: np.ndarray,
    levels: np.ndarray,
    coherence: np.ndarray,
    power: np.ndarray,
    floors: np.ndarray,
    rising: np.ndarray,
    echoing: np.ndarray,
    vectors: np.ndarray,
) -> int:
    level, channels = lanes(levels), len(usable)
    for t in range(len(spectra)):
        u, p, everything = lanes(vectors)[t], lanes(power)[t], real(0)
        for band in range(len(u)):
            for m in range(channels):
                u[band, m] = lanes(spectra)[t, band, m] * usable[m]
            p[band] = norm2(u, band)
            everything += p[band]
        leakage = _LEAKAGE * total(everything)
        if leakage < 1e3 * _LEAKAGE * TINY:  # digital silence says nothing of the noise floor
            rising[t], floors[t] = 0, TINY
            continue
        steps += 1
        for band in range(len(u)):
            level[_SMOOTH, band] += max(0.08, 1 / steps) * (p[band] - level[_SMOOTH, band])
            if steps % _FLOOR_STEPS == 0:
                level[_FORMER_LOWEST, band], level[_LOWEST, band] = level[_LOWEST, band], real(np.inf)
            level[_LOWEST, band] = minimum(level[_LOWEST, band], level[_SMOOTH, band])
            if steps < 2 * REVIEW:
                level[_LOWEST, band] = level[_SMOOTH, band]
            floor = minimum(level[_LOWEST, band], level[_FORMER_LOWEST, band])
            floor = lanes(floors)[t, band] = floor * (min(1, steps / _FLOOR_STEPS) ** 2 if eager else 1)
            if spectra.shape[2] > channels:
                removed = abs2(lanes(spectra)[t, band, channels]) * usable.sum()
                level[_ECHO, band] = maximum(0.85 * level[_ECHO, band], removed + TINY)
                lanes(echoing)[t, band] = _echoing(p[band], level, band)
            least = (
                maximum(ABOVE_FLOOR * floor, _RISING * level[_TAIL, band])
                + _ECHO_LEFT * level[_ECHO, band]
                + leakage
            )
            lanes(rising)[t, band] = above(p[band], least)
            fading = above(_FADING * level[_TAIL, band], p[band]) * above(p[band], leakage)
            level[_TAIL, band] += 0.15 * (p[band] - level[_TAIL, band])
            shrink = 1 / sqrt(p[band])
            for i in range(channels):
                u[band, i] *= shrink
                for j in range(i + 1 if learning else 0):
                    lanes(coherence)[band, i, j] += fading * real(u[band, i] * conj(u[band, j]))
    return steps


@step
def _echoing(power: np.ndarray, level: np.ndarray, band: int) -> np.ndarray:
    """How much of each bin may be echo, going by the least that the canceller has lately left of it."""
    echo, leak = level[_ECHO, band], level[_LEAK, band]
    level[_LEAK, band] = leak * (
        1 + above(echo, power) * (_LEAK_RISE - _LEAK_FALL * above(leak * echo, power))
    )
    left = minimum(_PESSIMISM * leak, _MOST_LEFT) * echo
    return left / (left + power)


@brief_kernel
def _invert(coherence: np.ndarray, usable: np.ndarray, precision: np.ndarray) -> None:
    """Also forgets a little, so that the coherence is that of the last few hundred fading bins."""
    sums, channels = lanes(coherence), len(usable)
    matrix, whiten = complex_matrix(channels, channels), complex_matrix(channels, channels)
    for band in range(len(sums)):
        count = real(4)
        for i in range(channels):
            count += sums[band, i, i]
        kept = minimum(1, 400 / count)
        for i in range(channels):
            for j in range(i + 1):
                share = sums[band, i, j] * (usable[i] * usable[j] * usable.sum()) / count
                matrix[i, j] = as_complex(share + (_LOADING + 4 / count) * (i == j))
                sums[band, i, j] *= kept
        whitener(matrix, whiten)
        for i in range(channels):
            for j in range(channels):
                product = real(0)
                for m in range(max(i, j), channels):
                    product += real(whiten[m, i]) * real(whiten[m, j])
                lanes(precision)[band, i, j] = product * (usable[i] * usable[j])
