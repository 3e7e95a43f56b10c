"""Kernels that fit the model in `model.py`. Within a band:

x (slots, microphones)      the remembered spectra
demix (rows, microphones)   makes y = demix x, (rows, frames), whose rows are uncorrelated
gains (sources, rows)       how much of each source each row carries
prior (sources, frames)     how loud each source is expected to be, in all bins alike
variance (sources, frames)  how loud it is in each bin; a row's variance is their sum through `gains`
power, weight (rows, frames)  |y|², and the reciprocal of its modelled value
"""

import numpy as np

from rtbss.algebra.lane_matrices import TINY, gram, inner, norm2
from rtbss.algebra.lanes import (
    WIDTH,
    abs2,
    as_complex,
    complex_matrix,
    complex_of,
    imag,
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
    frames, (sources, rows) = len(slots), gains.shape[1:]
    y, variance = complex_matrix(rows, frames), real_matrix(sources, frames)
    power, weight, work = real_matrix(rows, frames), real_matrix(rows, frames), real_matrix(2, frames)
    importance, prior = np.empty(frames, np.float32), np.empty((sources, frames), np.float32)
    for turn, band in enumerate(bands):
        q, a, g, floor = lanes(demix)[band], lanes(mixing)[band], lanes(gains)[band], lanes(hiss)[band]
        x, mean = lanes(spectra)[band], np.float32(0)
        for t in range(frames):
            importance[t] = stakes[t] / (np.float32(1) + ages[t] * fading[band])
            mean += importance[t] / np.float32(frames)
        for t in range(frames):
            importance[t] /= mean
        _project(x, slots, q, y)
        _measure(y, q, floor, power)
        _assume(expected[band], envelopes[band], slots, prior, variance)
        _weigh(g, variance, weight)
        _fit_gains(power, weight, prior, importance, g, work)
        _weigh(g, variance, weight)
        _fit_variances(power, weight, g, _TRUST, variance)
        _weigh(g, variance, weight)
        _steer(weight, importance, floor, y, q, a)
        _normalise(y, q, a, g)
        _measure(y, q, floor, power)
        _weigh(g, variance, weight)
        _fit_variances(power, weight, g, 1.0, variance)
        for source in range(sources - 1):  # the background's envelope stays the guide's
            for t, slot in enumerate(slots):
                envelopes[band, source, slot] = total(variance[source, t]) * np.float32(1 / WIDTH)
        if len(homes) and (turn + 1 == len(bands) or bands[turn + 1] != band):
            _weigh(g, variance, weight)
            found = lanes(covariances)[band], lanes(targets)[band]
            _summarise(x, slots, importance, y, weight, variance, a, g, homes, *found)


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
    (rows, frames), microphones = y.shape, x.shape[1]
    heard, image, shares = (
        complex_matrix(microphones, frames),
        complex_matrix(1, frames),
        complex_matrix(1, rows),
    )
    level, mean = real_matrix(1, frames), real(0)
    for t, slot in enumerate(slots):
        level[0, t] = norm2(x, slot)
        mean += level[0, t] * importance[t]
    typical = total(mean) / (WIDTH * frames)
    for t, slot in enumerate(slots):  # a few loud frames say little about the next ones
        emphasis = sqrt(importance[t] / frames / sqrt(level[0, t] / typical + 0.01))
        for m in range(microphones):
            heard[m, t] = x[slot, m] * emphasis
        for row in range(rows):
            y[row, t] *= weight[row, t] * emphasis
    gram(heard, covariances)
    for person, home in enumerate(homes):
        for row in range(rows):
            shares[0, row] = gains[person, row] * mixing[row, home]
        for t in range(frames):
            value = as_complex(0)
            for row in range(rows):
                value += shares[0, row] * y[row, t]
            image[0, t] = value * variance[person, t]
        for m in range(microphones):
            targets[person, m] = inner(image, 0, heard, m)


@step
def _project(x: np.ndarray, slots: np.ndarray, demix: np.ndarray, y: np.ndarray) -> None:
    for row in range(len(demix)):
        first, second = demix[row, 0], demix[row, 1]  # there are always two, and often no more
        for t, slot in enumerate(slots):
            value = first * x[np.uintp(slot), 0] + second * x[np.uintp(slot), 1]
            for microphone in range(2, x.shape[1]):
                value += demix[row, microphone] * x[np.uintp(slot), microphone]
            y[row, t] = value


@step
def _measure(y: np.ndarray, demix: np.ndarray, hiss: np.ndarray, power: np.ndarray) -> None:
    for row in range(len(demix)):
        floor = hiss * norm2(demix, row)
        for t in range(y.shape[1]):
            power[row, t] = abs2(y[row, t]) + floor


@step
def _assume(
    expected: np.ndarray, envelopes: np.ndarray, slots: np.ndarray, prior: np.ndarray, variance: np.ndarray
) -> None:
    """Start the variances mostly as last found and partly as `expected`, with a mean of 1."""
    count = np.float32(len(slots))
    for source in range(len(expected)):
        found = mean = np.float32(TINY)
        for t, slot in enumerate(slots):
            prior[source, t] = envelopes[source, np.uintp(slot)]
        for t in range(len(slots)):
            found += prior[source, t] / count
        for t in range(len(slots)):
            own = prior[source, t] / found + LEAST
            prior[source, t] = np.sqrt(own * np.sqrt(own * expected[source, t]))
            mean += prior[source, t] / count
        for t in range(len(slots)):
            prior[source, t] /= mean
            variance[source, t] = real(prior[source, t])


@step
def _weigh(gains: np.ndarray, variance: np.ndarray, weight: np.ndarray) -> None:
    for row in range(len(weight)):
        first, second = gains[0, row], gains[1, row]
        for t in range(weight.shape[1]):
            modelled = _LEAST_VARIANCE + first * variance[0, t] + second * variance[1, t]
            for source in range(2, len(gains)):
                modelled += gains[source, row] * variance[source, t]
            weight[row, t] = 1 / modelled


@step
def _fit_gains(
    power: np.ndarray,
    weight: np.ndarray,
    prior: np.ndarray,
    importance: np.ndarray,
    gains: np.ndarray,
    work: np.ndarray,
) -> None:
    """Two sources at a time, so that one sum need not wait for its last term."""
    for row in range(len(power)):
        for t in range(len(importance)):
            work[0, t] = share = weight[row, t] * importance[t]
            work[1, t] = share * weight[row, t] * power[row, t]
        for source in range(0, len(gains), 2):
            other = min(source + 1, len(gains) - 1)
            observed = expected = complex_of(TINY, TINY)
            for t in range(len(importance)):
                both = complex_of(prior[source, t], prior[other, t])
                observed, expected = observed + both * work[1, t], expected + both * work[0, t]
            gains[source, row], gains[other, row] = (
                gains[source, row] * real(observed) / real(expected),
                gains[other, row] * imag(observed) / imag(expected),
            )


@step
def _fit_variances(
    power: np.ndarray, weight: np.ndarray, gains: np.ndarray, trust: float, variance: np.ndarray
) -> None:
    """Move each bin's variances, by the fraction `trust`, to what that bin alone suggests. Spoils `power`."""
    for row in range(len(power)):
        for t in range(power.shape[1]):
            power[row, t] *= weight[row, t] * weight[row, t]
    for source in range(len(gains)):
        first, second = gains[source, 0], gains[source, 1]
        for t in range(power.shape[1]):
            observed = TINY + first * power[0, t] + second * power[1, t]
            expected = TINY + first * weight[0, t] + second * weight[1, t]
            for row in range(2, len(power)):
                observed += gains[source, row] * power[row, t]
                expected += gains[source, row] * weight[row, t]
            variance[source, t] *= 1 - trust + trust * observed / expected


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
    for pivot in range(len(demix)):
        for row in range(len(demix)):
            if row == pivot:
                continue
            product, power, weights = as_complex(0), real(TINY), real(0)
            quadrature = product
            for t in range(len(importance)):
                counts = weight[row, t] * importance[t]
                weighted = counts * y[pivot, t]
                product += y[row, t] * real(weighted)
                quadrature += y[row, t] * imag(weighted)
                power, weights = power + counts * abs2(y[pivot, t]), weights + counts
            product += quadrature * complex_of(0, -1) + hiss * weights * inner(demix, row, demix, pivot)
            leak = product / (power + hiss * weights * norm2(demix, pivot))
            for t in range(len(importance)):
                y[row, t] -= leak * y[pivot, t]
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
        for t in range(y.shape[1]):
            y[row, t] *= shrink
