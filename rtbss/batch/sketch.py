"""A small copy of one recorder's sound, to be compared with another's at any place."""

from collections.abc import Iterable
from typing import IO

import numpy as np

from rtbss.audio.track import SideBySide, resampled

RATE = 8000
_STEP = RATE // 10
_LOUDEST = 1000.0  # far beyond full scale, and within half precision


class Sketch:
    """Mono at RATE. It is kept in a file, so that an hour needs no more memory than a minute."""

    def __init__(self, name: str, blocks: Iterable[np.ndarray], samplerate: int, store: IO[bytes]) -> None:
        self.name, self._store = name, store
        self.frames = 0
        """The recording's exact length, at its own rate."""
        powers = [np.empty(0)]

        def mono() -> Iterable[np.ndarray]:
            for block in blocks:
                self.frames += len(block)
                mixed = block @ np.full((block.shape[1], 1), 1 / block.shape[1], np.float32)
                yield np.where(np.abs(mixed) < _LOUDEST, mixed, 0)

        reader = SideBySide([resampled(mono(), 1, samplerate, RATE)], [1])
        while len(piece := reader.take(100 * _STEP)):
            store.write(piece.astype(np.float16).tobytes())
            steps = piece[: len(piece) - len(piece) % _STEP].reshape(-1, _STEP)
            powers.append(np.diff(steps).var(axis=1))  # deaf to rumble
        self.samplerate, self.seconds = samplerate, self.frames / samplerate
        levels = np.concatenate(powers)
        background, loud = np.percentile(levels, [5, 99]) if len(levels) else (0, 0)
        self.silent = not levels.any()
        self.sounding = levels > max(10 * background, loud / 1000)
        """For each tenth of a second, whether it is well above the background and near the loudest parts."""

    def excerpt(self, start: int, length: int) -> np.ndarray:
        """With silence for what lies outside the recording."""
        out, before = np.zeros(length, np.float32), min(max(-start, 0), length)
        self._store.seek(2 * max(start, 0))
        found = np.frombuffer(self._store.read(2 * (length - before)), np.float16)
        out[before : before + len(found)] = found
        return out
