"""A recording that is read again and again, a little at a time."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rtbss.separators.samples import Read

_LARGEST = 1e10
_BATCH = 1 << 18  # numbers in each batch of windows


class Recording:
    """Making one takes a first pass, for the length, mean and covariance."""

    def __init__(self, read: Read, channels: int, samplerate: float) -> None:
        self._read, self.channels, self.samplerate = read, channels, samplerate
        self.frames = 0
        total, products = np.zeros(channels), np.zeros((channels, channels))
        for block in self.blocks():
            self.frames += len(block)
            total, products = total + np.ones(len(block)) @ block, products + block.T @ block.conj()
        self.mean = total / max(1, self.frames)
        self.covariance = products / max(1, self.frames) - np.outer(self.mean, self.mean.conj())

    def blocks(self) -> Iterator[np.ndarray]:
        """In double precision, with silence for NaN, infinity and absurd values."""
        for block in self._read():
            yield np.where(np.abs(block) < _LARGEST, block, 0).astype(
                np.result_type(block, float), copy=False
            )

    def span(self, milliseconds: float, least: int) -> int:
        """A window's length in frames: as asked, unless a short recording would hold fewer than 16."""
        return min(
            self.frames, max(least, min(round(milliseconds * self.samplerate / 1000), self.frames // 16))
        )

    def windows(self, length: int, hop: int, most: int | None = None) -> Iterator[np.ndarray]:
        """Batches, (windows, channels, length), of the whole windows that start `hop` frames apart.

        If there would be more than `most`, they are spread further apart.
        """
        hop = max(hop, 1, -(-self.frames // most) if most else 0)
        batch = max(1, _BATCH // (length * self.channels**2))
        held, skip = np.zeros((0, self.channels)), 0
        for block in self.blocks():
            held, skip = np.concatenate([held, block[skip:]]), max(0, skip - len(block))
            if len(held) >= length:
                windows = sliding_window_view(held, length, axis=0)[::hop]
                for start in range(0, len(windows), batch):
                    yield np.ascontiguousarray(windows[start : start + batch])
                used = len(windows) * hop
                held, skip = held[used:], max(0, used - len(held))
