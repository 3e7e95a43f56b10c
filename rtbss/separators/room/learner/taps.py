"""The short-delay filters that come closest to the model's talkers, by least squares."""

import numpy as np
from scipy import fft

from rtbss.algebra.lane_matrices import TINY, add_loading, whitener
from rtbss.algebra.lanes import (
    COMPLEX,
    WIDTH,
    complex_matrix,
    conj,
    lanes,
    unpack,
    zeros,
)
from rtbss.jit import kernel

_LOADING = 1e-5
_FLOOR = 1e-7  # of the loudest band: one that a filter or resampler has emptied must not look precious
_TILT, _MOST_STEPS = 0.6, 30
_WORTHWHILE = 0.008  # of the error that is left: a step that gains less is the last


def fit_taps(
    covariances: np.ndarray, targets: np.ndarray, homes: np.ndarray, start: np.ndarray, ahead: int
) -> np.ndarray:
    """Improve the taps `start`, (talkers, microphones, taps), whose first `ahead` reach into the future.

    Cutting the ideal response short would undo its cancellations. Instead, conjugate
    gradients solve for the best taps of this length, with the ideal's own inverse as the preconditioner.
    """
    size, length = 2 * WIDTH * (len(targets) - 1), start.shape[2]
    covariances, inverses, targets = _conditioned(covariances, targets)
    wanted = np.roll(fft.irfft(targets, size), ahead, axis=2)[..., :length]

    def through(matrices: np.ndarray, taps: np.ndarray) -> np.ndarray:
        return fft.irfft(_multiply(fft.rfft(taps, size), matrices))[..., :length]

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("kmt,kmt->k", a, b)[:, None, None] + np.float32(TINY)

    taps = start.copy()
    residual = wanted - through(covariances, taps)
    error = wanted[np.arange(len(homes)), homes, ahead, None, None] - dot(taps, wanted + residual)
    direction, progress = np.zeros_like(taps), np.ones_like(error)
    for _ in range(_MOST_STEPS):
        scaled = through(inverses, residual)
        before, progress = progress, dot(residual, scaled)
        direction = scaled + progress / before * direction
        change = through(covariances, direction)
        step = progress / dot(direction, change)
        taps += step * direction
        residual -= step * change
        error -= step * progress
        if (step * progress < _WORTHWHILE * abs(error)).all():
            break
    return taps


def _conditioned(covariances: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    weighted = (
        zeros(covariances.shape, COMPLEX),
        zeros(covariances.shape, COMPLEX),
        zeros(targets.shape, COMPLEX),
    )
    levels = np.einsum("biil->b", covariances["re"]) / (WIDTH * covariances.shape[1])
    floor = _FLOOR * levels.max() + TINY
    _condition(covariances, targets, floor, (1 + levels / floor) ** -_TILT / floor, *weighted)
    return unpack(weighted[0]), unpack(weighted[1]), unpack(weighted[2])


@kernel
def _condition(
    covariances: np.ndarray,
    targets: np.ndarray,
    floor: float,
    weights: np.ndarray,
    loaded: np.ndarray,
    inverses: np.ndarray,
    crosses: np.ndarray,
) -> None:
    """Load the covariances, make faint bands count for more, and fill in `inverses`."""
    bands, talkers, microphones = targets.shape
    whiten = complex_matrix(microphones, microphones)
    for band in range(bands):
        covariance, inverse = lanes(loaded)[band], lanes(inverses)[band]
        for i in range(microphones):
            for talker in range(talkers):
                lanes(crosses)[band, talker, i] = lanes(targets)[band, talker, i] * weights[band]
            for j in range(microphones):
                covariance[i, j] = (lanes(covariances)[band, i, j] + floor * (i == j)) * weights[band]
        add_loading(covariance, _LOADING)
        whitener(covariance, whiten)
        for i in range(microphones):
            for j in range(microphones):
                for m in range(max(i, j), microphones):
                    inverse[i, j] += conj(whiten[m, i]) * whiten[m, j]


@kernel
def _multiply(responses: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    talkers, microphones, bins = responses.shape
    product = np.zeros_like(responses)
    for i in range(microphones):
        for j in range(microphones):
            for talker in range(talkers):
                for f in range(bins):
                    product[talker, j, f] += responses[talker, i, f] * matrices[i, j, f]
    return product
