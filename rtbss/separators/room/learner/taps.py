"""The short-delay filters that come closest to the model's talkers, by least squares."""

from typing import NamedTuple

import numpy as np
from rocket_fft import c2r, r2c
from scipy import fft

from rtbss.algebra.lane_matrices import TINY, add_loading, inner, whitener
from rtbss.algebra.lanes import (
    COMPLEX,
    WIDTH,
    complex_matrix,
    conj,
    lanes,
    unpack,
    unzipped,
    zeros,
    zipped,
)
from rtbss.jit import kernel

_LOADING, _TREBLE_LOADING = 1e-5, 3e-3  # only the bass needs to tell nearly equal microphones apart
_FLOOR = 1e-7  # of the loudest band: one that a filter or resampler has emptied must not look precious
_TILT, _MOST_STEPS = 0.4, 30
_WORTHWHILE = 0.003  # of the error that is left: a step that gains less is the last


class Statistics(NamedTuple):
    covariances: np.ndarray
    """(bands, microphones, microphones) lanes."""
    targets: np.ndarray
    """(bands, talkers, microphones) lanes: each talker's expected sound times the microphones'."""


def fit_taps(
    covariances: np.ndarray, targets: np.ndarray, homes: np.ndarray, start: np.ndarray, ahead: int
) -> np.ndarray:
    """Improve the taps `start`, (talkers, microphones, taps), whose first `ahead` reach into the future.

    Cutting the ideal response short would undo its cancellations. Instead, conjugate
    gradients solve for the best taps of this length, with the ideal's own inverse as the preconditioner.
    The `covariances` are spoiled: they are too large to have twice.
    """
    size, length = 2 * WIDTH * (len(targets) - 1), start.shape[2]
    levels = np.einsum("biil->b", covariances["re"]) / np.float32(WIDTH * covariances.shape[1])
    floor = _FLOOR * levels.max() + TINY
    weights = (1 + levels / floor) ** -_TILT / floor
    _condition(covariances, floor, weights, inverses := zeros(covariances.shape, COMPLEX))
    lags = fft.irfft(unpack(targets) * weights.repeat(WIDTH), size)
    wanted = np.concatenate([lags[..., size - ahead :], lags[..., : length - ahead]], 2)

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("kmt,kmt->k", a, b)[:, None, None] + np.float32(TINY)

    taps, talkers = start.copy(), np.arange(len(homes))
    residual = wanted - _convolved(covariances, taps)
    error = wanted[talkers, homes, ahead, None, None] - dot(taps, wanted + residual)
    direction, progress = np.zeros_like(taps), np.ones_like(error)
    for _ in range(_MOST_STEPS):
        scaled = _convolved(inverses, residual)
        before, progress = progress, dot(residual, scaled)
        direction = scaled + progress / before * direction
        change = _convolved(covariances, direction)
        step = progress / dot(direction, change)
        taps[talkers] += step * direction
        residual -= step * change
        error -= step * progress
        if not (going := (step * progress > _WORTHWHILE * abs(error)).ravel()).any():
            break
        if not going.all():
            state = talkers, residual, error, direction, progress
            talkers, residual, error, direction, progress = (each[going] for each in state)
    return taps


@kernel
def _condition(covariances: np.ndarray, floor: float, weights: np.ndarray, inverses: np.ndarray) -> None:
    """Load the covariances, make faint bands count for more, and fill in `inverses`."""
    bands, microphones, _ = covariances.shape
    whiten = complex_matrix(microphones, microphones)
    for band in range(bands):
        covariance, inverse = lanes(covariances)[band], lanes(inverses)[band]
        for i in range(microphones):
            for j in range(microphones):
                covariance[i, j] = (covariance[i, j] + floor * (i == j)) * weights[band]
        add_loading(covariance, _LOADING + _TREBLE_LOADING * (band / bands) ** 2)
        whitener(covariance, whiten)
        for i in range(microphones):
            for j in range(microphones):
                for m in range(max(i, j), microphones):
                    inverse[i, j] += conj(whiten[m, i]) * whiten[m, j]


@kernel
def _convolved(matrices: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """As many taps of the product of their spectra with the Hermitian `matrices`."""
    (talkers, microphones, length), bands = taps.shape, len(matrices)
    half, axis, row = WIDTH * (bands - 1), np.ones(1, np.int64), complex_matrix(1, microphones)
    flat, product = taps.reshape(-1, length), np.empty_like(taps)
    padded = np.zeros((len(flat), 2 * half + WIDTH), np.float32)
    spectra = np.empty((len(flat), half + WIDTH), np.complex64)
    for i in range(len(flat)):
        for t in range(length):
            padded[i, t] = flat[i, t]
        for f in range(half, half + WIDTH):
            spectra[i, f] = 0
    r2c(padded[:, : 2 * half], spectra[:, : half + 1], axis, True, 1.0, 1)
    for band in range(bands):
        for first in range(0, len(flat), microphones):
            for m in range(microphones):
                row[0, m] = unzipped(lanes(spectra)[first + m, band])
            for m in range(microphones):
                lanes(spectra)[first + m, band] = zipped(inner(row, 0, lanes(matrices)[band], m))
    c2r(spectra[:, : half + 1], padded[:, : 2 * half], axis, False, 0.5 / half, 1)
    for talker in range(talkers):
        for m in range(microphones):
            for t in range(length):
                product[talker, m, t] = padded[talker * microphones + m, t]
    return product
