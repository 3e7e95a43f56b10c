"""No output may be more than twice the microphones' peak nearby in time, whatever a method does.

A talker is never louder than the mixture by that much. A filter can be: when it was learned before a source
began, or from tones that left it nothing to go by.
"""

import numpy as np

from rtbss.jit import brief_kernel, step

_HEADROOM = np.float32(2)
_STEP_S, _STEPS = 0.032, 6  # "nearby" reaches one step ahead, if the latency allows, and the rest back
_RELEASE_S = 0.02


class Limiter:
    def __init__(self, sources: int, samplerate: int, latency: int) -> None:
        self._step, self._release = round(_STEP_S * samplerate), np.float32(1 / (_RELEASE_S * samplerate))
        self._waiting = np.zeros(max(0, latency - self._step) + 1, np.float32)
        self._held, self._gains = np.zeros(_STEPS, np.float32), np.ones(sources, np.float32)
        self._frames = 0

    def apply(self, out: np.ndarray, peaks: np.ndarray) -> None:
        """Make `out` finite and duck it, in place. It uses up the `peaks` of the frames that went in."""
        _limit(out, peaks, self._frames, self._step, self._release, self._waiting, self._held, self._gains)
        self._frames += len(out)


@brief_kernel
def _limit(
    out: np.ndarray,
    peaks: np.ndarray,
    frames: int,
    period: int,
    release: np.float32,
    waiting: np.ndarray,
    held: np.ndarray,
    gains: np.ndarray,
) -> None:
    slot, done, samples = frames % len(waiting), 0, out.reshape(-1)
    for t in range(len(peaks) if len(waiting) > 1 else 0):
        waiting[slot] = peaks[t]
        slot = slot + 1 if slot + 1 < len(waiting) else 0
        peaks[t] = waiting[slot]
    while done < len(out):
        position, nearby, newest = (frames + done) % period, np.float32(0), np.float32(0)
        end = min(done + period - position, len(out))
        for s in range(_STEPS):
            if position == 0:
                held[s] = held[s + 1] if s + 1 < _STEPS else 0
            nearby = max(nearby, held[s])
        faults = 0
        for i in range(np.uintp(done * len(gains)), np.uintp(end * len(gains))):
            faults += not abs(samples[i]) <= _HEADROOM * nearby
        for gain in gains:
            faults += gain != 1
        for peak in peaks[done:end]:
            newest = peak if peak > newest else newest
        for t in range(done, end if faults else done):
            nearby = max(nearby, peaks[t])
            _duck(out[t], nearby, release, gains)
        held[-1], done = max(held[-1], newest), end


@step
def _duck(frame: np.ndarray, nearby: np.float32, release: np.float32, gains: np.ndarray) -> None:
    for k in range(len(gains)):
        size = abs(frame[k])
        if size <= _HEADROOM * nearby and gains[k] == 1:
            continue
        gains[k] = min(np.float32(1), gains[k] + release)
        if nearby > 0 and size < np.inf:
            gains[k] = min(gains[k], nearby / size)  # once it is a blast, down to the microphones' level
            frame[k] *= gains[k]
        else:
            frame[k] = 0
