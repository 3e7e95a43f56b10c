"""Kernels that fit the model in `model.py`. Within a band:

x (slots, microphones)      the remembered spectra
demix (rows, microphones)   makes y = demix x, whose rows are uncorrelated
gains (sources, rows)       how much of each source each row carries
variance (frames, sources)  how loud each source is; a row's variance is their sum through `gains`
power, weight (frames, rows)  |y|², and the reciprocal of its modelled value
"""

import numpy as np

from rtbss.algebra.lanes import (
    WIDTH,
    abs2,
    as_complex,
    complex_matrix,
    conj,
    lanes,
    real,
    real_matrix,
    sqrt,
    total,
)
from rtbss.jit import kernel, step
from rtbss.separators.room.matrices import TINY, inner, norm2

_LEAST_VARIANCE = 1e-5


@kernel
def sweep(
    spectra: np.ndarray,
    slots: np.ndarray,
    bands: np.ndarray,
    demix: np.ndarray,
    mixing: np.ndarray,
    gains: np.ndarray,
    hiss: np.ndarray,
    priors: np.ndarray,
    envelopes: np.ndarray,
    trust: float,
    least_gain: float,
) -> None:
    """One step up the likelihood for the gains, the demixing matrix and the envelopes of `bands`."""
    y, power, weight, variance = scratch(len(slots), gains)
    for band in bands:
        q, a, g, floor = lanes(demix)[band], lanes(mixing)[band], lanes(gains)[band], lanes(hiss)[band]
        project(lanes(spectra)[band], slots, q, floor, y, power)
        assume(priors[band], g, variance, weight)
        _fit_gains(power, weight, variance, g)
        weigh(g, variance, weight)
        fit_variances(power, weight, g, trust, variance)
        weigh(g, variance, weight)
        _steer(weight, floor, y, q, a)
        _normalise(least_gain, y, q, a, g)
        _measure(y, q, floor, power)
        weigh(g, variance, weight)
        fit_variances(power, weight, g, 1.0, variance)
        for t, slot in enumerate(slots):
            for source in range(len(g)):
                envelopes[band, source, slot] = total(variance[t, source]) / WIDTH


@kernel
def explain(
    spectra: np.ndarray,
    slots: np.ndarray,
    demix: np.ndarray,
    gains: np.ndarray,
    hiss: np.ndarray,
    envelopes: np.ndarray,
) -> None:
    """Find the envelopes of new frames, leaving the rest of the model as it is."""
    y, power, weight, variance = scratch(len(slots), gains)
    flat = np.ones((0, 0), np.float32)
    for band in range(len(spectra)):
        g = lanes(gains)[band]
        project(lanes(spectra)[band], slots, lanes(demix)[band], lanes(hiss)[band], y, power)
        assume(flat, g, variance, weight)
        for _ in range(4):
            fit_variances(power, weight, g, 1.0, variance)
            weigh(g, variance, weight)
        for t, slot in enumerate(slots):
            for source in range(len(g)):
                envelopes[band, source, slot] = total(variance[t, source]) / WIDTH


@step
def scratch(frames: int, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    sources, rows = gains.shape[1:]
    y, variance = complex_matrix(frames, rows), real_matrix(frames, sources)
    return y, real_matrix(frames, rows), real_matrix(frames, rows), variance


@step
def project(
    x: np.ndarray, slots: np.ndarray, demix: np.ndarray, hiss: np.ndarray, y: np.ndarray, power: np.ndarray
) -> None:
    for t, slot in enumerate(slots):
        for row in range(len(demix)):
            value = demix[row, 0] * x[slot, 0]
            for microphone in range(1, x.shape[1]):
                value += demix[row, microphone] * x[slot, microphone]
            y[t, row] = value
    _measure(y, demix, hiss, power)


@step
def _measure(y: np.ndarray, demix: np.ndarray, hiss: np.ndarray, power: np.ndarray) -> None:
    for row in range(len(demix)):
        floor = hiss * norm2(demix, row)
        for t in range(len(y)):
            power[t, row] = abs2(y[t, row]) + floor


@step
def assume(prior: np.ndarray, gains: np.ndarray, variance: np.ndarray, weight: np.ndarray) -> None:
    """Set the variances from `prior`, (talkers, frames), with a mean of 1. All other sources are flat."""
    for source in range(len(gains)):
        mean = TINY
        for t in range(len(variance) if source < len(prior) else 0):
            mean += prior[source, t] / len(variance)
        for t in range(len(variance)):
            variance[t, source] = real(prior[source, t] / mean if source < len(prior) else 1.0)
    weigh(gains, variance, weight)


@step
def weigh(gains: np.ndarray, variance: np.ndarray, weight: np.ndarray) -> None:
    for row in range(weight.shape[1]):
        first, second = gains[0, row], gains[1, row]  # there are always two, and often no more
        for t in range(len(weight)):
            modelled = _LEAST_VARIANCE + first * variance[t, 0] + second * variance[t, 1]
            for source in range(2, len(gains)):
                modelled += gains[source, row] * variance[t, source]
            weight[t, row] = 1 / modelled


@step
def _fit_gains(power: np.ndarray, weight: np.ndarray, variance: np.ndarray, gains: np.ndarray) -> None:
    for source in range(len(gains)):
        for row in range(gains.shape[1]):
            observed = expected = real(TINY)
            for t in range(len(power)):
                share = variance[t, source] * weight[t, row]
                observed += share * weight[t, row] * power[t, row]
                expected += share
            gains[source, row] *= observed / expected


@step
def fit_variances(
    power: np.ndarray, weight: np.ndarray, gains: np.ndarray, trust: float, variance: np.ndarray
) -> None:
    """Move each bin's variances, by the fraction `trust`, to what that bin alone suggests."""
    for t in range(len(power)):
        for source in range(len(gains)):
            observed = expected = real(TINY)
            for row in range(gains.shape[1]):
                share = gains[source, row] * weight[t, row]
                observed += share * weight[t, row] * power[t, row]
                expected += share
            variance[t, source] *= 1 - trust + trust * observed / expected


@step
def _steer(
    weight: np.ndarray, hiss: np.ndarray, y: np.ndarray, demix: np.ndarray, mixing: np.ndarray
) -> None:
    """Take from every row as much of each other row as leaves the two uncorrelated, under its weights."""
    for pivot in range(len(demix)):
        for row in range(len(demix)):
            if row == pivot:
                continue
            product, power, weights = as_complex(0), real(TINY), real(0)
            for t in range(len(y)):
                weighted = weight[t, row] * conj(y[t, pivot])
                product += y[t, row] * weighted
                power += real(y[t, pivot] * weighted)
                weights += weight[t, row]
            product += hiss * weights * inner(demix, row, demix, pivot)
            leak = product / (power + hiss * weights * norm2(demix, pivot))
            for t in range(len(y)):
                y[t, row] -= leak * y[t, pivot]
            for microphone in range(demix.shape[1]):
                demix[row, microphone] -= leak * demix[pivot, microphone]
                mixing[pivot, microphone] += leak * mixing[row, microphone]


@step
def _normalise(
    least_gain: float, y: np.ndarray, demix: np.ndarray, mixing: np.ndarray, gains: np.ndarray
) -> None:
    """Scale each row so that its gains add up to 1."""
    for row in range(len(demix)):
        gain = real(TINY)
        for source in range(len(gains)):
            gain += gains[source, row]
        for source in range(len(gains)):
            gains[source, row] = gains[source, row] / gain + least_gain
        shrink = 1 / sqrt(gain)
        for microphone in range(demix.shape[1]):
            demix[row, microphone] *= shrink
            mixing[row, microphone] /= shrink
        for t in range(len(y)):
            y[t, row] *= shrink
