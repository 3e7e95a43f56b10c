"""Measuring levels, and the load."""

import math

import numpy as np

from rtbss.jit import brief_kernel

_MEMORY_S = 0.15
SILENCE_DB = -120.0
_FLOOR = 10 ** (SILENCE_DB / 10)


class Load:
    """The share of real time that processing has needed, over the last second or so of audio."""

    share = _busy_s = _audio_s = 0.0

    def update(self, busy_s: float, audio_s: float) -> None:
        kept = math.exp(-audio_s)
        self._busy_s, self._audio_s = kept * self._busy_s + busy_s, kept * self._audio_s + audio_s
        self.share = self._busy_s / self._audio_s


class Meter:
    """Each channel's recent RMS level."""

    def __init__(self, channels: int, samplerate: int) -> None:
        self._memory = round(_MEMORY_S * samplerate)
        self._power = np.zeros(channels)
        self.update(np.zeros((1, channels), np.float32))  # compiles before audio flows

    def update(self, block: np.ndarray) -> None:
        _measure(block, self._memory, self._power)

    @property
    def decibels(self) -> tuple[float, ...]:
        return tuple(10 * math.log10(max(power, _FLOOR)) for power in self._power.tolist())


@brief_kernel
def _measure(block: np.ndarray, memory: int, power: np.ndarray) -> None:
    first = max(0, len(block) - memory)
    kept = math.exp(-len(block) / memory)
    for channel in range(len(power)):
        total = 0.0
        for frame in range(first, len(block)):
            total += block[frame, channel] ** 2
        mean = total / (len(block) - first)
        power[channel] = kept * power[channel] + (1 - kept) * (mean if mean < 1e30 else 0.0) + 1e-30
