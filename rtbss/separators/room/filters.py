"""The short-delay filters that come closest to the model's talkers, by least squares."""

import numpy as np
from scipy import fft

from rtbss.algebra.lanes import (
    COMPLEX,
    WIDTH,
    complex_matrix,
    conj,
    lanes,
    total,
    unpack,
    zeros,
)
from rtbss.jit import kernel
from rtbss.separators.room.matrices import TINY, add_loading, whitener

_LOADING = 1e-5
_TILT = 0.6
_WORTHWHILE = 0.002  # of the error that is left: a step that gains less is the last


def fit_taps(
    covariances: np.ndarray, targets: np.ndarray, start: np.ndarray, ahead: int, steps: int
) -> np.ndarray:
    """Improve the taps `start`, (talkers, microphones, taps), whose first `ahead` reach into the future.

    Cutting the ideal response short would undo its cancellations. Instead, up to `steps` of conjugate
    gradients solve for the best taps of this length, with the ideal's own inverse as the preconditioner.
    """
    size, length = 2 * WIDTH * (len(targets) - 1), start.shape[2]
    inverses = zeros(covariances.shape, COMPLEX)
    _condition(covariances, targets, inverses, _LOADING, _TILT)
    covariances, inverses = unpack(covariances), unpack(inverses)
    wanted = np.roll(fft.irfft(unpack(targets), size), ahead, axis=2)[..., :length]

    def through(matrices: np.ndarray, taps: np.ndarray) -> np.ndarray:
        return fft.irfft(_multiply(fft.rfft(taps, size), matrices))[..., :length]

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("kmt,kmt->k", a, b)[:, None, None] + np.float32(TINY)

    taps = start.copy()
    residual = wanted - through(covariances, taps)
    error = wanted[:, :1, ahead, None] - dot(taps, wanted + residual)
    direction, progress = np.zeros_like(taps), np.ones_like(error)
    for _ in range(steps):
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


@kernel
def _condition(
    covariances: np.ndarray, targets: np.ndarray, inverses: np.ndarray, loading: float, tilt: float
) -> None:
    """Load the covariances, make faint bands count for more, and fill in `inverses`."""
    bands, talkers, microphones = targets.shape
    whiten = complex_matrix(microphones, microphones)
    for band in range(bands):
        covariance, cross, inverse = lanes(covariances)[band], lanes(targets)[band], lanes(inverses)[band]
        weight = total(add_loading(covariance, loading)) ** -tilt
        for i in range(microphones):
            for talker in range(talkers):
                cross[talker, i] *= weight
            for j in range(microphones):
                covariance[i, j] *= weight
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
