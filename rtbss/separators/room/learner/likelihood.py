"""Kernels that fit the model in `model.py`. Within a band:

x (slots, microphones)      the remembered spectra
demix (rows, microphones)   makes y = demix x, whose rows are uncorrelated
gains (sources, rows)       how much of each source each row carries
variance (frames, sources)  how loud each source is; a row's variance is their sum through `gains`
power, weight (frames, rows)  |y|², and the reciprocal of its modelled value
"""

import numpy as np

from rtbss.algebra.lane_matrices import TINY, covariance, inner, norm2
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
from rtbss.separators.room.learner.priors import LEAST

_LEAST_VARIANCE, _LEAST_GAIN = 1e-5, 5e-5
_TRUST = 0.8


@kernel
def sweep(
    spectra: np.ndarray,
    slots: np.ndarray,
    stakes: np.ndarray,
    ages: np.ndarray,
    fading: np.ndarray,
    bands: np.ndarray,
    demix: np.ndarray,
    mixing: np.ndarray,
    gains: np.ndarray,
    hiss: np.ndarray,
    expected: np.ndarray,
    envelopes: np.ndarray,
    homes: np.ndarray,
    covariances: np.ndarray,
    targets: np.ndarray,
) -> None:
    """One step up the likelihood in each of `bands`. After a band's last, fill in its statistics."""
    y, power, weight, variance = _scratch(len(slots), gains)
    importance = np.empty(len(slots), np.float32)
    for turn, band in enumerate(bands):
        q, a, g, floor = lanes(demix)[band], lanes(mixing)[band], lanes(gains)[band], lanes(hiss)[band]
        x, mean = lanes(spectra)[band], np.float32(0)
        for t in range(len(slots)):
            importance[t] = stakes[t] / (1 + ages[t] * fading[band])
            mean += importance[t] / np.float32(len(slots))
        for t in range(len(slots)):
            importance[t] /= mean
        _project(x, slots, q, floor, y, power)
        _assume(expected[band], envelopes[band], slots, variance)
        _weigh(g, variance, weight)
        _fit_gains(power, weight, variance, importance, g)
        _weigh(g, variance, weight)
        _fit_variances(power, weight, g, _TRUST, variance)
        _weigh(g, variance, weight)
        _steer(weight, importance, floor, y, q, a)
        _normalise(y, q, a, g)
        _measure(y, q, floor, power)
        _weigh(g, variance, weight)
        _fit_variances(power, weight, g, 1.0, variance)
        for t, slot in enumerate(slots):
            for source in range(len(g)):
                envelopes[band, source, slot] = total(variance[t, source]) / WIDTH
        if len(homes) and (turn + 1 == len(bands) or bands[turn + 1] != band):
            _weigh(g, variance, weight)
            _summarise(
                x,
                slots,
                importance,
                y,
                weight,
                variance,
                a,
                g,
                homes,
                lanes(covariances)[band],
                lanes(targets)[band],
            )


@step
def _summarise(
    x: np.ndarray,
    slots: np.ndarray,
    importance: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    variance: np.ndarray,
    mixing: np.ndarray,
    gains: np.ndarray,
    homes: np.ndarray,
    covariances: np.ndarray,
    targets: np.ndarray,
) -> None:
    """The microphones' covariances, and their covariance with each person's expected sound at their own."""
    emphasis, images, shares = (
        real_matrix(len(slots), 1),
        complex_matrix(len(slots), 1),
        complex_matrix(1, len(mixing)),
    )
    mean = real(0)
    for t, slot in enumerate(slots):
        emphasis[t, 0] = norm2(x, slot)
        mean += emphasis[t, 0] * importance[t]
    typical = total(mean) / (WIDTH * len(slots))
    for t in range(len(slots)):  # a few loud frames say little about the next ones
        emphasis[t, 0] = importance[t] / sqrt(emphasis[t, 0] / typical + 0.01)
        for row in range(len(mixing)):
            y[t, row] *= weight[t, row] * emphasis[t, 0]
    covariance(x, slots, emphasis, covariances)
    for person, home in enumerate(homes):
        for row in range(len(mixing)):
            shares[0, row] = gains[person, row] * mixing[row, home]
        for t in range(len(slots)):
            image = as_complex(0)
            for row in range(len(mixing)):
                image += shares[0, row] * y[t, row]
            images[t, 0] = image * variance[t, person]
        for microphone in range(x.shape[1]):
            product = as_complex(0)
            for t, slot in enumerate(slots):
                product += images[t, 0] * conj(x[slot, microphone])
            targets[person, microphone] = product * (1 / len(slots))


@step
def _scratch(frames: int, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    sources, rows = gains.shape[1:]
    y, variance = complex_matrix(frames, rows), real_matrix(frames, sources)
    return y, real_matrix(frames, rows), real_matrix(frames, rows), variance


@step
def _project(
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
def _assume(expected: np.ndarray, envelopes: np.ndarray, slots: np.ndarray, variance: np.ndarray) -> None:
    """Start the variances mostly as last found and partly as `expected`, with a mean of 1."""
    prior, count = np.empty(len(slots), np.float32), np.float32(len(slots))
    for source in range(len(expected)):
        found = mean = np.float32(TINY)
        for t, slot in enumerate(slots):
            prior[t] = envelopes[source, slot]
            found += prior[t] / count
        for t in range(len(slots)):
            own = prior[t] / found + LEAST
            prior[t] = np.sqrt(own * np.sqrt(own * expected[source, t]))
            mean += prior[t] / count
        for t in range(len(slots)):
            variance[t, source] = real(prior[t] / mean)


@step
def _weigh(gains: np.ndarray, variance: np.ndarray, weight: np.ndarray) -> None:
    for row in range(weight.shape[1]):
        first, second = gains[0, row], gains[1, row]  # there are always two, and often no more
        for t in range(len(weight)):
            modelled = _LEAST_VARIANCE + first * variance[t, 0] + second * variance[t, 1]
            for source in range(2, len(gains)):
                modelled += gains[source, row] * variance[t, source]
            weight[t, row] = 1 / modelled


@step
def _fit_gains(
    power: np.ndarray, weight: np.ndarray, variance: np.ndarray, importance: np.ndarray, gains: np.ndarray
) -> None:
    for source in range(len(gains)):
        for row in range(gains.shape[1]):
            observed = expected = real(TINY)
            for t in range(len(power)):
                share = variance[t, source] * weight[t, row] * importance[t]
                observed += share * weight[t, row] * power[t, row]
                expected += share
            gains[source, row] *= observed / expected


@step
def _fit_variances(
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
    weight: np.ndarray,
    importance: np.ndarray,
    hiss: np.ndarray,
    y: np.ndarray,
    demix: np.ndarray,
    mixing: np.ndarray,
) -> None:
    """Take from every row as much of each other row as leaves the two uncorrelated, under its weights."""
    for t in range(len(y)):
        for row in range(len(demix)):
            weight[t, row] *= importance[t]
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
def _normalise(y: np.ndarray, demix: np.ndarray, mixing: np.ndarray, gains: np.ndarray) -> None:
    """Scale each row so that its gains add up to 1."""
    for row in range(len(demix)):
        gain = real(TINY)
        for source in range(len(gains)):
            gain += gains[source, row]
        for source in range(len(gains)):
            gains[source, row] = gains[source, row] / gain + _LEAST_GAIN
        shrink = 1 / sqrt(gain)
        for microphone in range(demix.shape[1]):
            demix[row, microphone] *= shrink
            mixing[row, microphone] /= shrink
        for t in range(len(y)):
            y[t, row] *= shrink
