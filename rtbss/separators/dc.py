"""Takes DC offsets off the microphones. A learner would take them for one more source."""

import numpy as np

from rtbss.jit import brief_kernel

_HOP_S = 0.032
_FEWEST_HOPS, _MEMORY_HOPS = 4, 100
_STEADY = 0.8  # the share of the hops' means, by power, that must be constant
_SUM, _MEAN, _SQUARE, _HOPS, _FROM, _TO, _LAST = range(7)


class OffsetRemover:
    """Only an offset that persists is taken off. Other audio passes bit for bit, as it would no high-pass."""

    def __init__(self, channels: int, samplerate: int) -> None:
        self._state = np.zeros((channels, 7))
        self._hop, self._position = round(_HOP_S * samplerate), 0

    def apply(self, block: np.ndarray) -> None:
        """In place."""
        _remove(block, self._state, self._position, self._hop)
        self._position = (self._position + len(block)) % self._hop


@brief_kernel
def _remove(block: np.ndarray, states: np.ndarray, first: int, hop: int) -> None:
    for channel in range(len(states)):
        state, position = states[channel], first
        for t in range(len(block)):
            sample, position = block[t, channel], position + 1
            state[_SUM] += sample
            if (state[_FROM] or state[_TO]) and (sample or state[_LAST]):  # digital silence stays silent
                block[t, channel] = sample - (state[_FROM] + (state[_TO] - state[_FROM]) * position / hop)
            state[_LAST] = sample
            if position == hop:
                mean, state[_SUM], state[_FROM], position = state[_SUM] / hop, 0, state[_TO], 0
                if mean:
                    state[_HOPS] = min(state[_HOPS] + 1, _MEMORY_HOPS)
                    state[_MEAN] += (mean - state[_MEAN]) / state[_HOPS]
                    state[_SQUARE] += (mean * mean - state[_SQUARE]) / state[_HOPS]
                steady = state[_HOPS] >= _FEWEST_HOPS and state[_MEAN] ** 2 > _STEADY * state[_SQUARE]
                state[_TO] = state[_MEAN] if steady else 0.0
