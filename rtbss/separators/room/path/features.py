"""What the network sees: the tracker's cues, and how each filtered output compares with its microphone."""

import numpy as np

from rtbss.algebra.lane_functions import clip, log, sigmoid
from rtbss.algebra.lane_matrices import TINY
from rtbss.algebra.lanes import (
    WIDTH,
    above,
    abs2,
    conj,
    lanes,
    maximum,
    minimum,
    real,
    real_matrix,
    sqrt,
    total,
    zeros,
)
from rtbss.jit import brief_kernel, step
from rtbss.separators.room.frames import Frames
from rtbss.separators.room.grid import Grid
from rtbss.separators.room.path.bands import BANDS, Bank, banded
from rtbss.separators.room.path.cues import AWAKE, CUES, IN_BANDS, MINE, THEIRS

_PRESENT, _LASTING, _LOWS = 12, 4, 4
FEATURES = _PRESENT + _LASTING + _LOWS + CUES
"""Rows of BANDS numbers, with the cues last."""
LOUDNESS, SHAPE, _KEPT_DB, _REST_DB, _OTHERS_DB, GAIN, _MASK = range(7)
"""A band's part of the microphone's amplitude, times 4, and its logarithm. Against the microphone: the levels
of the filtered sound, the rest and the other outputs; and the filter's gain, as a whole and bin by bin."""
_ECHO_DB, _TAIL_DB, _SWELL, _RISE, _OWN_RISE = range(7, _PRESENT)
"""The echo that was removed, now and lately; and the level against its mean, and against the last step's."""
_NULL, _FLAW, _ABOVE_HUSH, LEFTOVER = range(_PRESENT + _LASTING, _PRESENT + _LASTING + _LOWS)
"""By the lowest levels of late: those of the filtered sound and the rest, against the microphone; the
filtered sound above its own; and the part of it that may be echo, times 2."""
_LEVEL, _FORMER, _FORMER_OWN, _ECHO = range(4)
_RECALLED, _SINKING, _LOW = 0.996, 0.06, 0.12
_DEEPEST = 10
_PESSIMISM, _DREAD = 2.5, 3.6  # what is left of an echo is usually this far above its lowest


class Features:
    def __init__(self, grid: Grid, outputs: int, echo: bool, alone: bool) -> None:
        """With a microphone that is `alone`, nothing else takes an echo away, so more is feared of it."""
        self._alone = alone
        self._frames, self._bank = Frames(grid, 2 * outputs + echo), Bank.of(grid)
        self._past, self._means = zeros((outputs, 4, BANDS)), zeros((outputs, _LASTING, 2, BANDS))
        self._lows = zeros((outputs, _LOWS, BANDS))

    def read(self, signals: np.ndarray, cues: np.ndarray) -> np.ndarray:
        """(steps, outputs, FEATURES, BANDS). `signals` are the outputs, their microphones, and any echo."""
        features = np.zeros((*cues.shape[:2], FEATURES, BANDS), np.float32)
        _read(
            self._frames.hear(signals),
            *self._bank,
            cues,
            self._past,
            self._means,
            self._lows,
            self._alone,
            features,
        )
        return features


@brief_kernel
def _read(
    spectra: np.ndarray,
    weights: np.ndarray,
    spans: np.ndarray,
    cues: np.ndarray,
    past: np.ndarray,
    means: np.ndarray,
    lows: np.ndarray,
    alone: bool,
    features: np.ndarray,
) -> None:
    steps, outputs = cues.shape[:2]
    products, sums = real_matrix(7, spectra.shape[1]), np.empty((7, BANDS), np.float32)
    for t in range(steps):
        for k in range(outputs):
            for i in range(CUES):
                for band in range(BANDS):
                    features[t, k, FEATURES - CUES + i, band] = cues[t, k, i, band]
            if not cues[t, k, IN_BANDS, AWAKE]:
                past[k] = 0
                continue
            for lane in range(spectra.shape[1]):
                signals = lanes(spectra)[t, lane]
                own, microphone, others = signals[k], signals[outputs + k], real(0)
                for other in range(outputs):
                    others += abs2(signals[other]) * (other != k)
                whole, kept, rest = abs2(microphone), abs2(own), abs2(microphone - own)
                products[0, lane], products[1, lane], products[2, lane] = whole, kept, rest
                products[3, lane], products[4, lane] = others, real(own * conj(microphone))
                products[5, lane] = whole * (kept / (kept + rest + TINY))
                products[6, lane] = abs2(signals[2 * outputs]) if len(signals) > 2 * outputs else real(0)
            banded(Bank(weights, spans), products, sums)
            power, seen, before = lanes(sums), lanes(features)[t, k], lanes(past)[k]
            amplitude = total(sqrt(power[0, 0]) + sqrt(power[0, 1])) + 1e-12
            awoken = not past[k, _LEVEL, 0]
            for half in range(BANDS // WIDTH):
                whole = power[0, half] + (1e-4 * amplitude) ** 2
                own = power[1, half] + 1e-3 * whole
                if awoken:
                    before[_LEVEL, half] = log(whole)
                    before[_FORMER, half], before[_FORMER_OWN, half] = whole, own
                before[_LEVEL, half] += 0.01 * (log(whole) - before[_LEVEL, half])
                before[_ECHO, half] = maximum(0.9 * before[_ECHO, half], power[6, half] + TINY)
                seen[LOUDNESS, half] = 4 * sqrt(power[0, half]) / amplitude
                seen[SHAPE, half] = 1 + log(sqrt(whole) / amplitude) / 3
                seen[_KEPT_DB, half] = _ratio(power[1, half], whole)
                seen[_REST_DB, half] = _ratio(power[2, half], whole)
                seen[_OTHERS_DB, half] = _ratio(power[3, half], whole)
                seen[GAIN, half] = clip(power[4, half] / whole, -1, 2)
                seen[_MASK, half] = 2 * power[5, half] / whole
                seen[_ECHO_DB, half] = clip(log(1 + power[6, half] / whole), 0, 10) / 3
                seen[_TAIL_DB, half] = clip(log(1 + before[_ECHO, half] / whole), 0, 10) / 3
                seen[_SWELL, half] = clip(log(whole) - before[_LEVEL, half], -9, 9) / 4
                seen[_RISE, half] = clip(log(whole / before[_FORMER, half]), -3, 3)
                seen[_OWN_RISE, half] = clip(log(own / before[_FORMER_OWN, half]), -3, 3)
                before[_FORMER, half], before[_FORMER_OWN, half] = whole, own
                _sink(seen, half, own, before, lanes(lows)[k], alone)
            _recall(seen, lanes(cues)[t, k], lanes(means)[k])


@step
def _recall(seen: np.ndarray, cues: np.ndarray, means: np.ndarray) -> None:
    """How well the filter has lately kept others out and its person in."""
    for half in range(BANDS // WIDTH):
        theirs, mine = cues[THEIRS, half] * cues[THEIRS, half] / 4, cues[MINE, half] * cues[MINE, half] / 4
        values = seen[_KEPT_DB, half] - 0.5, seen[GAIN, half], seen[_REST_DB, half] - 0.5, seen[GAIN, half]
        weights = theirs * theirs, theirs * theirs, mine * mine, mine * mine
        for i in range(_LASTING):
            means[i, 0, half] = _RECALLED * means[i, 0, half] + weights[i] * values[i] + TINY
            means[i, 1, half] = _RECALLED * means[i, 1, half] + weights[i] + TINY
            seen[_PRESENT + i, half] = means[i, 0, half] / (means[i, 1, half] + 0.75)


@step
def _sink(
    seen: np.ndarray, half: int, own: np.ndarray, past: np.ndarray, lows: np.ndarray, alone: bool
) -> None:
    """Follow the level below which each logarithm lies for a `_LOW` part of the time that it counts."""
    loud, level, usual, echo = above(seen[_SWELL, half], 0), log(own), past[_LEVEL, half], past[_ECHO, half]
    lows[2, half] = minimum(maximum(lows[2, half], usual - _DEEPEST), usual + 1)  # the gain may have jumped
    values = 3 * seen[_KEPT_DB, half] - 1.5, 3 * seen[_REST_DB, half] - 1.5, level, level - log(echo)
    counts = loud, loud, real(1), 2 * above(echo, 0.3 * own)
    for i in range(_LOWS):
        lows[i, half] += _SINKING * counts[i] * (_LOW - above(lows[i, half], values[i]))
    seen[_NULL, half], seen[_FLAW, half] = 1 + lows[0, half] / 2, 1 + lows[1, half] / 2
    seen[_ABOVE_HUSH, half] = clip(level - lows[2, half], -2, 10) / 4
    feared = real(_DREAD + total(lows[3, 0] + lows[3, 1]) / BANDS) if alone else _PESSIMISM + lows[3, half]
    seen[LEFTOVER, half] = 2 * sigmoid(feared - values[3])


@step
def _ratio(power: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return 0.5 + clip(log(power / whole + 1e-3), -7, 4) / 3
