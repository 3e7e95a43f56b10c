"""What audio goes through before any method hears it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rtbss.separators.dc import OffsetRemover
from rtbss.separators.echo import Canceller
from rtbss.separators.health import ChannelMonitor, make_finite


class Piece(NamedTuple):
    microphones: np.ndarray
    """Finite, contiguous float32 (frames, channels)."""
    peaks: np.ndarray
    """For each frame, the largest sample of the working microphones as they came."""
    echo: np.ndarray | None


class Intake:
    """Repairs failing microphones, and cancels the references' echo.

    It takes off DC offsets if asked, and always before a canceller, whose filters they would mislead.
    """

    def __init__(
        self, channels: int, references: int, samplerate: int, *, dc: bool = False, array: bool = False
    ) -> None:
        self.monitor = ChannelMonitor(channels, samplerate, array)
        self.canceller = Canceller(channels, references, samplerate) if references else None
        self._channels = channels
        self._offsets = OffsetRemover(channels, samplerate) if dc or references else None
        self._played_offsets = OffsetRemover(references, samplerate)

    def pieces(self, frames: np.ndarray, names: Sequence[int] | None = None) -> Iterator[Piece]:
        """Cut `frames` where a verdict on the channels may change. It is logged if they have `names`."""
        while len(frames):
            microphones, peaks = self.monitor.admit(frames[:, : self._channels])
            if self._offsets:
                self._offsets.apply(microphones)
            echo = None
            if self.canceller:
                played = frames[: len(peaks), self._channels :].copy()
                make_finite(played, played)
                self._played_offsets.apply(played)
                microphones, echo = self.canceller.process(microphones, played)
            yield Piece(microphones, peaks, echo)
            self.monitor.review(names)
            frames = frames[len(peaks) :]
