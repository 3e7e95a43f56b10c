"""Cuts a stream into hops of one length, so that results do not depend on the sizes of its blocks."""

from collections.abc import Iterator

import numpy as np


class Hops:
    """
    >>> hops = Hops(4, channels=1)
    >>> [(len(piece), full) for size in (3, 6) for piece, full in hops.cut(np.ones((size, 1)))]
    [(3, False), (1, True), (4, True), (1, False)]
    """

    def __init__(self, frames: int, channels: int) -> None:
        self.hop = np.zeros((frames, channels), np.float32)
        """The hop that is being gathered. Its memory is used again for the next."""
        self.filled = 0

    def cut(self, block: np.ndarray) -> Iterator[tuple[np.ndarray, bool]]:
        """Copy `block` into `hop`. Gives each piece as a view of `hop`, and whether it fills the hop."""
        while len(block):
            piece = self.hop[self.filled : self.filled + len(block)]
            piece[:], block = block[: len(piece)], block[len(piece) :]
            self.filled = (self.filled + len(piece)) % len(self.hop)
            yield piece, not self.filled
