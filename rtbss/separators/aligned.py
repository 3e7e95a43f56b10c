"""A separator with its latency taken out."""

import numpy as np

from rtbss.separators.base import Separator


class Aligned:
    """Drops the first `latency` frames. With `flush`, the output lines up with the input and is as long."""

    def __init__(self, separator: Separator) -> None:
        self.separator = separator
        self._early = separator.latency

    def process(self, block: np.ndarray) -> np.ndarray:
        return self._trimmed(self.separator.process(block))

    def flush(self) -> np.ndarray:
        return self._trimmed(self.separator.flush())

    def _trimmed(self, out: np.ndarray) -> np.ndarray:
        early, self._early = self._early, max(0, self._early - len(out))
        return out[early:]
