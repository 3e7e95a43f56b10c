"""Kernels that read a fitted model without changing it. The names are those of `likelihood.py`."""

import numpy as np

from rtbss.algebra.lanes import (
    WIDTH,
    as_complex,
    complex_matrix,
    conj,
    lanes,
    real,
    real_matrix,
    sqrt,
    total,
)
from rtbss.jit import kernel
from rtbss.separators.room.likelihood import assume, fit_variances, project, scratch, weigh
from rtbss.separators.room.matrices import TINY, covariance, inner, norm2

_LEAK = 0.01  # a row this much fainter than the others may well be their leak, and is no surprise


@kernel
def misfit(
    spectra: np.ndarray, slots: np.ndarray, span: int, demix: np.ndarray, hiss: np.ndarray, gains: np.ndarray
) -> float:
    """How far the first and the last `span` of `slots` agree that rows of y are correlated; 0 if they fit."""
    y, power, _, _ = scratch(len(slots), gains)
    rows, agreement = demix.shape[1], real(0)
    for band in range(len(spectra)):
        project(lanes(spectra)[band], slots, lanes(demix)[band], lanes(hiss)[band], y, power)
        for t in range(len(slots)):
            leaks = real(0)
            for row in range(rows):
                leaks += _LEAK * power[t, row]
            for row in range(rows):
                y[t, row] /= sqrt(power[t, row] + leaks)
        for i in range(rows):
            for j in range(i):
                early = late = as_complex(0)
                for t in range(span):
                    early += y[t, i] * conj(y[t, j])
                    late += y[len(slots) - 1 - t, i] * conj(y[len(slots) - 1 - t, j])
                agreement += real(early * conj(late))
    return total(agreement) / (WIDTH * len(spectra) * span**2 * rows * (rows - 1) / 2)


@kernel
def statistics(
    spectra: np.ndarray,
    slots: np.ndarray,
    demix: np.ndarray,
    mixing: np.ndarray,
    gains: np.ndarray,
    hiss: np.ndarray,
    priors: np.ndarray,
    covariances: np.ndarray,
    targets: np.ndarray,
) -> None:
    """The microphones' covariances, and their covariance with each talker's expected sound at the first."""
    y, power, weight, variance = scratch(len(slots), gains)
    emphasis, images = real_matrix(len(slots), 1), complex_matrix(len(slots), 1)
    for band in range(len(spectra)):
        x, a, g = lanes(spectra)[band], lanes(mixing)[band], lanes(gains)[band]
        project(x, slots, lanes(demix)[band], lanes(hiss)[band], y, power)
        assume(priors[band], g, variance, weight)
        fit_variances(power, weight, g, 1.0, variance)
        weigh(g, variance, weight)
        mean = real(0)
        for t, slot in enumerate(slots):
            emphasis[t, 0] = norm2(x, slot)
            mean += emphasis[t, 0] * (1 / len(slots))
        typical = total(mean) / WIDTH
        for t in range(len(slots)):  # a few loud frames say little about the next ones
            emphasis[t, 0] = 1 / sqrt(emphasis[t, 0] / typical + 0.01)
            for row in range(len(a)):
                y[t, row] *= a[row, 0] * (weight[t, row] * emphasis[t, 0])
        covariance(x, slots, emphasis, lanes(covariances)[band])
        for talker in range(targets.shape[1]):
            for t in range(len(slots)):
                image = as_complex(0)
                for row in range(len(a)):
                    image += g[talker, row] * y[t, row]
                images[t, 0] = image * variance[t, talker]
            for microphone in range(x.shape[1]):
                product = as_complex(0)
                for t, slot in enumerate(slots):
                    product += images[t, 0] * conj(x[slot, microphone])
                lanes(targets)[band, talker, microphone] = product * (1 / len(slots))


@kernel
def principal(mixing: np.ndarray, gains: np.ndarray, signatures: np.ndarray) -> None:
    """Each talker's strongest direction at the microphones, by power iteration from the first."""
    rows, microphones = mixing.shape[1:]
    along = complex_matrix(1, rows)
    for band in range(len(mixing)):
        a, g, vectors = lanes(mixing)[band], lanes(gains)[band], lanes(signatures)[band]
        for talker in range(len(vectors)):
            vectors[talker, 0] = as_complex(1)
            for _ in range(2):
                for row in range(rows):
                    along[0, row] = g[talker, row] * inner(vectors, talker, a, row)
                for microphone in range(microphones):
                    vectors[talker, microphone] = as_complex(0)
                    for row in range(rows):
                        vectors[talker, microphone] += along[0, row] * a[row, microphone]
                length = sqrt(norm2(vectors, talker))
                for microphone in range(microphones):
                    vectors[talker, microphone] /= length


@kernel
def raw_envelopes(
    spectra: np.ndarray,
    slots: np.ndarray,
    demix: np.ndarray,
    mixing: np.ndarray,
    gains: np.ndarray,
    hiss: np.ndarray,
) -> np.ndarray:
    """The power in each talker's main row, untouched by the fitted variances: (talkers, bands, frames)."""
    y, power, _, _ = scratch(len(slots), gains)
    talkers, rows = gains.shape[1] - 1, gains.shape[2]
    weights = real_matrix(1, rows)
    envelopes = np.zeros((talkers, len(spectra), len(slots)), np.float32)
    for band in range(len(spectra)):
        project(lanes(spectra)[band], slots, lanes(demix)[band], lanes(hiss)[band], y, power)
        for talker in range(talkers):
            image = real(TINY)
            for row in range(rows):
                weights[0, row] = lanes(gains)[band, talker, row] * norm2(lanes(mixing)[band], row)
                image += weights[0, row]
            for row in range(rows):
                mean = real(TINY)
                for t in range(len(slots)):
                    mean += power[t, row]
                part = weights[0, row] / image
                weight = part * part * part * part / mean
                for t in range(len(slots)):
                    envelopes[talker, band, t] += total(weight * power[t, row])
    return envelopes
