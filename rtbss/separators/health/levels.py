"""How each channel's level has moved over the last second."""

import numpy as np

from rtbss.jit import brief_kernel, step

READINGS = 1024  # in a period: a level needs only a sample of the frames
STEPS = 8  # levels in a period
WINDOW = 4 * STEPS
_STEADY, _LIVELY = 2.0, 8.0  # mean level over lowest level
_RESTLESS = 3.0  # upper quartile over lowest level, which neither a few bursts nor one jump can raise
_COHERENT, _LASTING_FALL = 0.5, 0.98  # a correlation; per period
_SPIKE = 5.0
_DEPTH = 1e-4  # of the highest level: anything lower is just a pause


class Levels:
    """Powers here are those of the change between readings, which is deaf to a DC offset."""

    def __init__(self, channels: int) -> None:
        self.readings = np.zeros((channels, READINGS), np.float32)
        self.covariance = np.zeros((channels, channels))
        """Of the latest period."""
        self.steps = np.zeros((channels, WINDOW))
        self.lively, self.steady = np.zeros(channels, bool), np.zeros(channels, bool)
        """Like speech; like noise or silence."""
        self.accord = np.zeros((channels, channels), np.int8)
        """1 for two channels that rise and fall together, -1 for two that do not, 0 in doubt."""
        self.coherent = np.zeros(channels, bool)
        """Whether its waveform is much like another's, as only microphones close together have it."""
        self._lasting = np.zeros((channels, channels))
        self._first = True

    def measure(self, period: np.ndarray) -> None:
        _measure(period, self.readings, self.steps, self.covariance, self._lasting)
        if self._first:
            self.steps[:], self._first = np.tile(self.steps[:, -STEPS:], WINDOW // STEPS), False
        _describe(self.steps, self.lively, self.steady, self.accord)
        _cohere(self._lasting, self.coherent)


@brief_kernel
def _measure(
    period: np.ndarray, readings: np.ndarray, steps: np.ndarray, covariance: np.ndarray, lasting: np.ndarray
) -> None:
    stride, size = len(period) // READINGS, READINGS // STEPS
    for c in range(len(readings)):
        for i in range(1, READINGS):
            readings[c, i] = period[i * stride, c] - period[(i - 1) * stride, c]
        for s in range(WINDOW - STEPS):
            steps[c, s] = steps[c, s + STEPS]
        for s in range(STEPS):
            steps[c, s - STEPS] = _mean_product(readings[c, s * size :], readings[c, s * size :], size)
    sound = _level_spikes(steps[:, -STEPS:])
    for c in range(len(readings)):
        for other in range(c + 1):
            lasting[c, other] *= _LASTING_FALL
            mean = 0.0
            for s in range(STEPS):
                product = sound[s] * _mean_product(readings[c, s * size :], readings[other, s * size :], size)
                mean += product / STEPS
                lasting[c, other] += abs(product)  # two talkers' opposite signs must not cancel
            covariance[c, other] = covariance[other, c] = mean


@step
def _level_spikes(steps: np.ndarray) -> np.ndarray:
    """Level a step or two that stand out on one channel alone, and return 0 for them and 1 for the rest.

    Otherwise a microphone with bursts from the start could never show that it belongs to the array.
    """
    sound, typical, ratios = np.ones(STEPS), np.zeros(STEPS), np.zeros(STEPS)
    for s in range(STEPS):
        typical[s] = ranked(steps[:, s], (len(steps) - 1) // 2)
    for c in range(len(steps)):
        for s in range(STEPS):
            ratios[s] = steps[c, s] / typical[s] if typical[s] > 0 else 0.0
        usual, level = ranked(ratios, STEPS - 3), ranked(steps[c], STEPS - 3)
        for s in range(STEPS):
            if ratios[s] > _SPIKE * usual > 0 and steps[c, s] > _SPIKE * level:
                steps[c, s], sound[s] = usual * typical[s], 0
    return sound


@brief_kernel
def _describe(steps: np.ndarray, lively: np.ndarray, steady: np.ndarray, accord: np.ndarray) -> None:
    contours = np.zeros(steps.shape)
    for c in range(len(steps)):
        own = steps[c]
        lowest, highest, mean = ranked(own, 0), ranked(own, WINDOW - 1), total(own) / WINDOW
        steady[c], lively[c] = mean <= _STEADY * lowest, mean > _LIVELY * lowest
        for start in range(0, WINDOW, WINDOW // 2):
            half = own[start : start + WINDOW // 2]
            lively[c] &= ranked(half, 3 * len(half) // 4) > _RESTLESS * ranked(half, 0)
        for s in range(WINDOW if highest > 0 else 0):
            contours[c, s] = np.log(max(own[s], _DEPTH * highest))
        middle = total(contours[c]) / WINDOW
        for s in range(WINDOW):
            contours[c, s] -= middle
        for other in range(c):
            swing = swing_of_other = discord = 0.0
            for s in range(WINDOW):
                swing, swing_of_other = swing + contours[c, s] ** 2, swing_of_other + contours[other, s] ** 2
                discord += (contours[c, s] - contours[other, s]) ** 2
            least = min(swing, swing_of_other)
            accord[c, other] = accord[other, c] = int(discord < least / 2) - int(discord >= 1.5 * least)


@brief_kernel
def _cohere(lasting: np.ndarray, coherent: np.ndarray) -> None:
    for c in range(len(lasting)):
        coherent[c] = False
        for other in range(c):
            if lasting[c, other] ** 2 > _COHERENT**2 * lasting[c, c] * lasting[other, other]:
                coherent[c] = coherent[other] = True


@step
def _mean_product(a: np.ndarray, b: np.ndarray, size: int) -> float:
    product = 0.0
    for i in range(size):
        product += np.float64(a[i]) * np.float64(b[i])
    return product / size


@step
def total(values: np.ndarray) -> float:
    result = 0.0
    for value in values:
        result += value
    return result


@step
def ranked(values: np.ndarray, rank: int) -> float:
    """`sorted(values)[rank]`. Numba's own sort takes seconds to compile."""
    for value in values:
        below = level = 0
        for other in values:
            below, level = below + (other < value), level + (other == value)
        if below <= rank < below + level:
            return value
    return 0.0
