"""What the network sees: the tracker's cues, and how each filtered output compares with its microphone."""

import numpy as np

from rtbss.algebra.lane_functions import clip, log
from rtbss.algebra.lane_matrices import TINY
from rtbss.algebra.lanes import WIDTH, abs2, conj, lanes, maximum, real, real_matrix, sqrt, total, zeros
from rtbss.jit import brief_kernel, step
from rtbss.separators.room.frames import Frames
from rtbss.separators.room.grid import Grid
from rtbss.separators.room.path.bands import BANDS, Bank, banded
from rtbss.separators.room.path.cues import AWAKE, CUES, IN_BANDS

FEATURES = 12 + CUES
"""Rows of BANDS numbers, with the cues last."""
LOUDNESS = 0
"""The row that holds each band's part of the microphone's amplitude, times 4."""
_LEVEL, _FORMER, _FORMER_OWN, _ECHO = range(4)


class Features:
    def __init__(self, grid: Grid, outputs: int, echo: bool) -> None:
        self._frames, self._bank = Frames(grid, 2 * outputs + echo), Bank.of(grid)
        self._past = zeros((outputs, 4, BANDS))

    def read(self, signals: np.ndarray, cues: np.ndarray) -> np.ndarray:
        """(steps, outputs, FEATURES, BANDS). `signals` are the outputs, their microphones, and any echo."""
        features = np.zeros((*cues.shape[:2], FEATURES, BANDS), np.float32)
        _read(self._frames.hear(signals), *self._bank, cues, self._past, features)
        return features


@brief_kernel
def _read(
    spectra: np.ndarray,
    weights: np.ndarray,
    spans: np.ndarray,
    cues: np.ndarray,
    past: np.ndarray,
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
                    before[_LEVEL, half], before[_FORMER, half], before[_FORMER_OWN, half] = (
                        log(whole),
                        whole,
                        own,
                    )
                before[_LEVEL, half] += 0.01 * (log(whole) - before[_LEVEL, half])
                before[_ECHO, half] = maximum(0.9 * before[_ECHO, half], power[6, half] + TINY)
                seen[LOUDNESS, half] = 4 * sqrt(power[0, half]) / amplitude
                seen[1, half] = 1 + log(sqrt(whole) / amplitude) / 3
                seen[2, half] = _ratio(power[1, half], whole)
                seen[3, half] = _ratio(power[2, half], whole)
                seen[4, half] = _ratio(power[3, half], whole)
                seen[5, half] = clip(power[4, half] / whole, -1, 2)
                seen[6, half] = 2 * power[5, half] / whole
                seen[7, half] = clip(log(1 + power[6, half] / whole), 0, 10) / 3
                seen[8, half] = clip(log(1 + before[_ECHO, half] / whole), 0, 10) / 3
                seen[9, half] = clip(log(whole) - before[_LEVEL, half], -9, 9) / 4
                seen[10, half] = clip(log(whole / before[_FORMER, half]), -3, 3)
                seen[11, half] = clip(log(own / before[_FORMER_OWN, half]), -3, 3)
                before[_FORMER, half], before[_FORMER_OWN, half] = whole, own


@step
def _ratio(power: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return 0.5 + clip(log(power / whole + 1e-3), -7, 4) / 3
