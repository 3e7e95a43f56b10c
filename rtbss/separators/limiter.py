"""No output may be more than twice the microphones' peak nearby in time, whatever a method does.

A talker is never louder than the mixture by that much. A filter can be: when it was learned before a source
began, or from tones that left it nothing to go by.
"""

import numpy as np

from rtbss.jit import brief_kernel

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
        """Make `out` finite and duck it, in place. `peaks` has one for each frame that went in meanwhile."""
        _limit(out, peaks, self._frames, self._step, self._release, self._waiting, self._held, self._gains)
        self._frames += len(out)


@brief_kernel
def _limit(
    out: np.ndarray,
    peaks: np.ndarray,
    frames: int,
    step: int,
    release: np.float32,
    waiting: np.ndarray,
    held: np.ndarray,
    gains: np.ndarray,
) -> None:
    slot, position, nearby = frames % len(waiting), frames % step, np.float32(0)
    for t in range(len(out)):
        if t == 0 or position == 0:
            nearby = np.float32(0)
            for s in range(_STEPS):
                if position == 0:
                    held[s] = held[s + 1] if s + 1 < _STEPS else 0
                nearby = max(nearby, held[s])
        waiting[slot] = peaks[t]
        slot, position = (
            slot + 1 if slot + 1 < len(waiting) else 0,
            position + 1 if position + 1 < step else 0,
        )
        held[-1] = max(held[-1], waiting[slot])
        nearby = max(nearby, held[-1])
        for k in range(len(gains)):
            size = abs(out[t, k])
            if size <= _HEADROOM * nearby and gains[k] == 1:
                continue
            gains[k] = min(np.float32(1), gains[k] + release)
            if nearby > 0 and size < np.inf:
                gains[k] = min(gains[k], nearby / size)  # once it is a blast, down to the microphones' level
                out[t, k] *= gains[k]
            else:
                out[t, k] = 0
