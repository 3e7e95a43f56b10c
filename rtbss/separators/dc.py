"""Takes DC offsets off the microphones. A learner would take them for one more source."""

import numpy as np

from rtbss.jit import brief_kernel

_FIRST_S, _LATER_S = 0.005, 1.5  # it averages over all that it has heard, within these bounds


class OffsetRemover:
    def __init__(self, channels: int, samplerate: int) -> None:
        self._offsets, self._counts = np.zeros(channels), np.full(channels, _FIRST_S * samplerate)
        self._most = _LATER_S * samplerate

    def apply(self, block: np.ndarray) -> None:
        """In place."""
        _remove(block, self._offsets, self._counts, self._most)


@brief_kernel
def _remove(block: np.ndarray, offsets: np.ndarray, counts: np.ndarray, most: float) -> None:
    for t in range(len(block)):
        for channel in range(len(offsets)):
            sample = block[t, channel]
            if sample != 0:  # digital silence stays silent
                sample -= offsets[channel]
                counts[channel] = min(counts[channel] + 1, most)
                offsets[channel] += sample / counts[channel]
            block[t, channel] = sample
