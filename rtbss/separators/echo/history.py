"""The last seconds of the input, in one piece."""

import numpy as np

from rtbss.jit import brief_kernel


class History:
    def __init__(self, channels: int, references: int, hop: int, kept_hops: int) -> None:
        self._hop, self._kept = hop, kept_hops * hop
        self.microphones = np.zeros((channels, 2 * self._kept), np.float32)
        self.references = np.zeros((references, 2 * self._kept), np.float32)
        self.now = self._kept
        """The place after the newest sample."""
        self.hops = 0

    def add(self, microphones: np.ndarray, references: np.ndarray, first: int, count: int) -> None:
        """Take `count` of these (frames, channels), from `first` on. They must not pass the end of a hop."""
        if self.now == 2 * self._kept:
            self.now = self._kept
            for samples in self.microphones, self.references:
                samples[:, : self._kept] = samples[:, self._kept :]
        _add(microphones, references, first, count, self.now, self.microphones, self.references)
        self.now += count
        self.hops += self.now % self._hop == 0

    def latest(self, hops: int) -> np.ndarray:
        """Of the microphones."""
        return self.microphones[:, self.now - hops * self._hop : self.now]


@brief_kernel
def _add(
    microphones: np.ndarray,
    references: np.ndarray,
    first: int,
    count: int,
    now: int,
    past_microphones: np.ndarray,
    past_references: np.ndarray,
) -> None:
    for block, past in (microphones, past_microphones), (references, past_references):
        for c in range(len(past)):
            for t in range(count):
                past[c, np.uintp(now + t)] = block[np.uintp(first + t), c]
