"""Who is speaking, judged from the separated outputs."""

import numpy as np

from rtbss.jit import brief_kernel
from rtbss.separators.talkers import Turn

STEP_S = 0.032
_READINGS_PER_S = 4000  # a level needs only a sample of the frames
_ABOVE_NOISE = 8.0
_BELOW_LOUDEST = 0.06  # anything fainter beside another output is taken for its crosstalk
_BELOW_PEAK = 1e-3
_NOISE_RISE, _PEAK_FALL, _LOUDEST_FALL = 1.02, 0.997, 0.8  # per step
_HOLD_STEPS = 9  # bridges the gaps between words
_SUM, _NOISE, _HOLD, _LAST = range(4)


class ActivityMeter:
    """Decides every `step` frames which outputs carry speech."""

    def __init__(self, sources: int, samplerate: int) -> None:
        self._stride = max(1, samplerate // _READINGS_PER_S)
        self.step = round(STEP_S * samplerate)
        self._samplerate = samplerate
        self._position = self._steps = 0
        self._since: dict[int, int] = {}
        self._outputs = np.zeros((4, sources))
        self._loudness = np.zeros(2)

    @property
    def active(self) -> np.ndarray:
        return self._outputs[_HOLD] > 0

    def update(self, talkers: np.ndarray) -> np.ndarray:
        """The decisions, (steps, sources), for each step that ends within float32 `talkers`."""
        decisions = np.empty(((self._position + len(talkers)) // self.step, talkers.shape[1]), np.bool_)
        self._position = _listen(
            talkers, self._position, self.step, self._stride, self._outputs, self._loudness, decisions
        )
        return decisions

    def follow(self, talkers: np.ndarray, latency: int) -> list[Turn]:
        """The turns that end within float32 `talkers`, which are `latency` frames behind the input."""
        ended = []
        for decision in self.update(talkers).tolist():
            for talker, speaking in enumerate(decision):
                if speaking:
                    self._since.setdefault(talker, self._steps * self.step)
                elif talker in self._since:
                    ended.append(self._end(talker, self._steps * self.step, latency))
            self._steps += 1
        return ended

    def conclude(self, latency: int) -> list[Turn]:
        """End the open turns."""
        self._outputs[[_HOLD, _SUM, _LAST]] = 0
        now = self._steps * self.step + self._position
        return [self._end(talker, now, latency) for talker in list(self._since)]

    def _end(self, talker: int, frame: int, latency: int) -> Turn:
        start = self._since.pop(talker)
        return Turn((start - latency) / self._samplerate, (frame - latency) / self._samplerate, talker)


@brief_kernel
def _listen(
    talkers: np.ndarray,
    position: int,
    step: int,
    stride: int,
    outputs: np.ndarray,
    loudness: np.ndarray,
    decisions: np.ndarray,
) -> int:
    start = decided = 0
    while start < len(talkers):
        end = min(len(talkers), start + step - position)
        for frame in range(start + -position % stride, end, stride):
            for k in range(talkers.shape[1]):
                change = talkers[frame, k] - outputs[_LAST, k]  # deaf to a DC offset
                outputs[_SUM, k] += change * change
                outputs[_LAST, k] = talkers[frame, k]
        position, start = (position + end - start) % step, end
        if position == 0:
            _decide(outputs, loudness, decisions[decided])
            decided += 1
    return position


@brief_kernel
def _decide(outputs: np.ndarray, loudness: np.ndarray, decision: np.ndarray) -> None:
    loudest, peak = loudness[0] * _LOUDEST_FALL, loudness[1] * _PEAK_FALL
    for power in outputs[_SUM]:
        loudest, peak = max(loudest, power), max(peak, power)
    loudness[0], loudness[1] = loudest, peak
    for k in range(len(decision)):
        power, noise = outputs[_SUM, k], outputs[_NOISE, k]
        noise = min(power, noise * _NOISE_RISE) if noise > 0 else power
        speaking = power > max(_ABOVE_NOISE * noise, _BELOW_LOUDEST * loudest, _BELOW_PEAK * peak)
        outputs[_HOLD, k] = _HOLD_STEPS if speaking else max(0.0, outputs[_HOLD, k] - 1)
        outputs[_SUM, k], outputs[_NOISE, k] = 0, noise
        decision[k] = outputs[_HOLD, k] > 0
