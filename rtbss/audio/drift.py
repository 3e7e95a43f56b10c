"""Holds a buffer at its target while the clocks on its two sides drift apart."""

import numpy as np
import samplerate as libsamplerate

from rtbss.audio.ring import Ring

RESAMPLER_FRAMES = 46
"""The look-ahead of sinc_medium, at the lower of its two rates."""
_WINDOW_S = 0.25
_STARVED_S = 0.05
_JUMP_S = 0.012
_LEEWAY_S, _PATIENCE = 0.001, 4  # an error counts once it is this large for this many windows
_GLIDE = 0.004  # 7 cents
_MOST_DRIFT = 0.005
_MEMORY_S = 600


class Steering:
    """Small errors are resampled away, too slowly to hear. What a stall leaves is cut or filled at once.

    Between corrections the ratio stands still, and on one clock it is exactly 1: an echo canceller cannot
    follow a delay that wobbles.
    """

    def __init__(self, target_s: float) -> None:
        self.target_s = self.margin_s = target_s
        self.ratio = 1.0
        """By which to stretch the audio."""
        self._drift = self._to_glide_s = 0.0
        self._made_up_s = self._age_s = 0.0  # their quotient is the drift
        self._settled = False
        self._halfway_s = target_s  # the next margin is above this if that block comes at twice the pace
        self._margins: list[float] = []
        self._errors: list[float] = []
        self._span_s = self._starved_s = 0.0

    def update(self, margin_s: float, block_s: float) -> float:
        """From what is still buffered as a block arrives, the seconds to insert or, if negative, skip."""
        catching_up = self._halfway_s < margin_s < self.target_s - _JUMP_S
        self._halfway_s = margin_s + block_s / 2
        self._advance(block_s)
        if catching_up:  # a backlog makes up for its own lateness
            return 0.0
        self._margins.append(margin_s + self._to_glide_s)
        # If block after block is too late, time was lost for good.
        self._starved_s = self._starved_s + block_s if margin_s + block_s < 0 else 0.0
        recent = self._margins[-3:]
        if self._starved_s > _STARVED_S and len(recent) == 3 and recent[-1] < recent[0] + block_s:
            return self._jump(margin_s)
        return self._judge() if self._span_s >= _WINDOW_S and len(self._margins) >= 4 else 0.0

    def retarget(self, target_s: float, at_once: bool = False) -> float:
        """Glide to another target. If `at_once`, gives the seconds to insert instead."""
        self._margins = [margin + target_s - self.target_s for margin in self._margins]
        self._to_glide_s += target_s - self.target_s
        self.target_s = target_s
        step = max(0.0, self._to_glide_s) if at_once else 0.0
        self._to_glide_s -= step
        self.margin_s += step
        return step

    def _advance(self, block_s: float) -> None:
        glide_s = _clamp(self._to_glide_s, _GLIDE * block_s)
        self._to_glide_s -= glide_s
        self.ratio = 1 + self._drift + glide_s / block_s
        kept = max(0.0, 1 - block_s / _MEMORY_S)
        self._made_up_s = kept * self._made_up_s + self._drift * block_s
        self._age_s = kept * self._age_s + block_s
        self._span_s += block_s

    def _judge(self) -> float:
        margins, quarter = sorted(self._margins), len(self._margins) // 4
        middle = margins[quarter:-quarter]
        error = self.target_s - sum(middle) / len(middle)
        self.margin_s = self.target_s - error - self._to_glide_s
        far = max(_JUMP_S, self.target_s / 2)  # a device with a deep buffer takes a lot at a time
        if middle[0] > self.target_s + far or margins[-1] < max(0.0, self.target_s - far):
            return self._jump(self.margin_s)
        self._margins, self._span_s = [], 0.0
        if not self._settled:  # this much comes from where we started, not from the clocks
            self._settled = True
            self._to_glide_s += error
        elif abs(error) < max(_LEEWAY_S, middle[-1] - middle[0]):
            self._errors = []
        else:
            self._errors = [*(each for each in self._errors if each * error > 0), error]
            if len(self._errors) == _PATIENCE:
                self._correct(sum(self._errors[-2:]) / 2)
        return 0.0

    def _correct(self, error_s: float) -> None:
        self._errors = []
        self._to_glide_s += error_s
        self._made_up_s += error_s
        # One error may be a hiccup. Drift adds up.
        adds_up = abs(self._made_up_s) > 1.5 * abs(error_s)
        self._drift = _clamp(self._made_up_s / self._age_s, _MOST_DRIFT) if adds_up else 0.0

    def _jump(self, margin_s: float) -> float:
        self._margins, self._errors, self._settled = [], [], False
        self._span_s = self._starved_s = self._to_glide_s = 0.0
        self.margin_s = self.target_s
        return self.target_s - margin_s


class Bridge:
    """Resamples audio from one clock into a ring that is emptied by another."""

    def __init__(self, ring: Ring, source_rate: int, samplerate: int, target_s: float) -> None:
        self.steering = Steering(target_s)
        self.lag_s = RESAMPLER_FRAMES / min(source_rate, samplerate)
        self._ring, self._samplerate, self._nominal = ring, samplerate, samplerate / source_rate
        self._resampler = libsamplerate.Resampler("sinc_medium", ring.width)
        self._skip = 0

    @property
    def margin_s(self) -> float:
        return (self._ring.lead - self._skip) / self._samplerate

    def shift(self, seconds: float) -> None:
        """Insert silence or, if negative, skip what comes next."""
        frames = round(seconds * self._samplerate) - self._skip
        self._skip = max(0, -frames)
        self._ring.pad(max(0, min(frames, self._room)))

    def resample(self, block: np.ndarray) -> np.ndarray:
        audio = self._resampler.process(block, self.steering.ratio * self._nominal)
        return audio.reshape(-1, self._ring.width)

    def put(self, audio: np.ndarray) -> bool:
        """Says whether there was room."""
        audio, self._skip = audio[self._skip :], max(0, self._skip - len(audio))
        if fits := len(audio) <= self._room:
            self._ring.put(audio)
        return fits

    @property
    def _room(self) -> int:
        return self._ring.capacity * 3 // 4 - self._ring.fill


def _clamp(value: float, most: float) -> float:
    return max(-most, min(most, value))
