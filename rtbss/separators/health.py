"""Watches the input: repairs impossible samples, and names the channels that are of no use."""

import logging
from collections.abc import Sequence

import numpy as np

from rtbss.jit import brief_kernel

log = logging.getLogger(__name__)

_PERIOD_S = 0.256
_READINGS = 1024  # in a period: a level needs only a sample of the frames
_STEPS = 8  # levels in a period
_PERIODS = 4  # of levels kept
_LARGEST = 1e10  # above any integer format's range, and its square still fits float32
_DEAD, _ALIVE = 1e-5, 1e-2  # of the loudest channel's power
_SAME = 1e-7
_STEADY, _LIVELY = 2.0, 8.0  # mean level over lowest level
_LATE_S = 0.03  # sound crosses no array so slowly
_LAG_PERIODS = 12
_FINE, _SILENT, _HISSING = -1, -2, -3  # any other verdict is the channel that this one copies


@brief_kernel
def make_finite(block: np.ndarray, out: np.ndarray) -> None:
    """Copy `block`, with silence for NaN, infinity and absurd values."""
    samples, cleaned = block.reshape(-1), out.reshape(-1)
    for i in range(len(samples)):
        cleaned[i] = samples[i] if abs(samples[i]) < np.float32(_LARGEST) else np.float32(0)


class ChannelMonitor:
    """Judges the channels at fixed frame positions, so that its verdicts do not depend on block sizes."""

    def __init__(self, channels: int, samplerate: int) -> None:
        self.faults: dict[int, str] = {}
        self.usable = list(range(channels))
        self._period = np.zeros((round(_PERIOD_S * samplerate), channels), np.float32)
        self._filled = 0
        self._readings = np.zeros((channels, _READINGS), np.float32)
        self._levels = np.zeros((channels, _PERIODS * _STEPS))
        self._verdicts = np.full(channels, _FINE)
        self._reading_s = len(self._period) // _READINGS / samplerate
        self._agreement = np.zeros((channels, _READINGS + 1), np.complex64)
        self._lag_periods = _LAG_PERIODS if channels > 2 else 0  # it takes a majority to tell who is late
        self.late: dict[int, str] = {}

    def admit(self, frames: np.ndarray) -> np.ndarray:
        """A finite copy of as many of `frames` as fit before the next verdict."""
        piece = self._period[self._filled : self._filled + len(frames)]
        make_finite(frames[: len(piece)], piece)
        self._filled += len(piece)
        return piece

    def review(self, names: Sequence[int] | None) -> None:
        """Give a verdict, if one is due, and log it under the channels' `names` if there are any."""
        if self._filled < len(self._period):
            return
        self._filled = 0
        changed, lively = _judge(self._period, self._readings, self._levels, self._verdicts)
        if lively and self._lag_periods:
            self._lag_periods -= 1
            self._find_late()
        elif not changed:
            return
        numbers = names or range(len(self._verdicts))
        reasons = {_SILENT: "silent", _HISSING: "only noise"}
        faults = self.late | {
            channel: reasons.get(verdict) or f"a copy of channel {numbers[verdict]}"
            for channel, verdict in enumerate(self._verdicts.tolist())
            if verdict != _FINE
        }
        for channel in faults.keys() - self.faults.keys() if names else ():
            log.warning("channel %d is %s", numbers[channel], faults[channel])
        for channel in self.faults.keys() - faults.keys() if names else ():
            log.info("channel %d works again", numbers[channel])
        self.faults = faults
        self.usable = [channel for channel in range(len(self._verdicts)) if channel not in faults] or [0]

    def _find_late(self) -> None:
        """Some arrays add a processed mix to their microphones. It gives itself away by coming late."""
        phases = np.fft.rfft(self._readings, 2 * _READINGS, norm="ortho")
        phases /= abs(phases) + 1e-30
        phases[self._verdicts != _FINE] = 0
        self._agreement += phases * (phases.sum(0) - phases).conj()
        correlations = abs(np.fft.irfft(self._agreement, norm="ortho"))
        lags = correlations.argmax(1)
        near = round(_LATE_S / self._reading_s)
        rivals = np.maximum(correlations[:, :near].max(1), correlations[:, -near:].max(1))
        late = (correlations.max(1) > 2.5 * rivals) & (lags < _READINGS)
        for channel in np.flatnonzero(late).tolist():
            self.late[channel] = f"{1000 * lags[channel] * self._reading_s:.0f} ms behind the microphones"


@brief_kernel
def _judge(
    period: np.ndarray, readings: np.ndarray, levels: np.ndarray, verdicts: np.ndarray
) -> tuple[bool, bool]:
    """Bring `verdicts` up to date. Returns whether any changed, and whether the sound is like speech."""
    channels, stride = len(readings), len(period) // _READINGS
    powers, swings = np.zeros(channels), np.zeros(channels)
    loudest = 0.0
    for c in range(channels):
        for i in range(1, _READINGS):
            readings[c, i] = period[i * stride, c] - period[(i - 1) * stride, c]  # deaf to a DC offset
        for step in range(levels.shape[1] - _STEPS):
            levels[c, step] = levels[c, step + _STEPS]
        for step in range(_STEPS):
            level = 0.0
            for i in range(_READINGS // _STEPS):
                level += np.float64(readings[c, step * (_READINGS // _STEPS) + i]) ** 2
            levels[c, step - _STEPS] = level
            powers[c] += level
        lowest, mean = levels[c, 0], 0.0
        for level in levels[c]:
            lowest, mean = min(lowest, level), mean + level / levels.shape[1]
        swings[c] = mean / lowest if lowest > 0 else 0.0  # 0: unknown, for the channel was silent lately
        loudest = max(loudest, powers[c])
    lively_channels = working = 0
    for c in range(channels):
        lively_channels += swings[c] > _LIVELY
        working += swings[c] > 0
    lively, changed = 2 * lively_channels >= max(working, 1), False
    for c in range(channels if loudest > 0 else 0):
        verdict = verdicts[c]
        if powers[c] < _DEAD * loudest:
            verdict = _SILENT
        elif lively and 0 < swings[c] < _STEADY:
            verdict = _HISSING
        elif verdict >= 0 or swings[c] > _LIVELY or (verdict == _SILENT and powers[c] > _ALIVE * loudest):
            verdict = _FINE
        for other in range(c if verdict == _FINE else 0):
            difference = np.float32(0)
            for i in range(_READINGS):
                difference += (readings[c, i] - readings[other, i]) ** 2
            if difference < _SAME * powers[c]:
                verdict = other
                break
        changed |= verdict != verdicts[c]
        verdicts[c] = verdict
    return changed, lively
