"""Takes DC offsets off the microphones. A learner would take them for one more source."""

import numpy as np

from rtbss.jit import brief_kernel, step

_HOP_S = 0.032
_FEWEST_HOPS, _MEMORY_HOPS = 4, 100
_STEADY = 0.8  # the share of the hops' means, by power, that must be constant
_MEAN, _SQUARE, _HOPS, _FROM, _TO, _LAST = range(6)


class OffsetRemover:
    """Only an offset that persists is taken off. Other audio passes bit for bit, as it would no high-pass."""

    def __init__(self, channels: int, samplerate: int) -> None:
        self._state = np.zeros((6, channels))
        self._hop, self._position = np.zeros((round(_HOP_S * samplerate), channels), np.float32), 0

    def apply(self, block: np.ndarray) -> None:
        """In place."""
        _remove(block, self._state, self._position, self._hop)
        self._position = (self._position + len(block)) % len(self._hop)


@brief_kernel
def _remove(block: np.ndarray, state: np.ndarray, position: int, heard: np.ndarray) -> None:
    """A hop is summed only when it is whole, so that the rounding does not depend on the blocks."""
    (hop, channels), done = heard.shape, 0
    while done < len(block):
        part = block[done : done + hop - position]
        given, kept = part.reshape(-1), heard[position:].reshape(-1)
        for i in range(len(given)):
            kept[i] = given[i]
        for c in range(channels):
            start, change = state[_FROM, c], state[_TO, c] - state[_FROM, c]
            before, state[_LAST, c] = state[_LAST, c], part[-1, c]
            for t in range(len(part) if start or change else 0):
                sample = part[t, c]
                if sample or before:  # digital silence stays silent
                    part[t, c] = sample - (start + change * (position + t + 1) / hop)
                before = sample
        done, position = done + len(part), (position + len(part)) % hop
        for c in range(0 if position else channels):
            total = 0.0
            for t in range(hop):
                total += heard[t, c]
            _estimate(state[:, c], total / hop)


@step
def _estimate(state: np.ndarray, mean: float) -> None:
    state[_FROM] = state[_TO]
    if mean:
        state[_HOPS] = min(state[_HOPS] + 1, _MEMORY_HOPS)
        state[_MEAN] += (mean - state[_MEAN]) / state[_HOPS]
        state[_SQUARE] += (mean * mean - state[_SQUARE]) / state[_HOPS]
    steady = state[_HOPS] >= _FEWEST_HOPS and state[_MEAN] ** 2 > _STEADY * state[_SQUARE]
    state[_TO] = state[_MEAN] if steady else 0.0
