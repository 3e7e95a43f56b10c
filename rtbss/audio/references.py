"""Inputs whose last columns are references: what the loudspeakers play."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from rtbss.audio.base import Input, check_reference_file
from rtbss.audio.reading import FileInput
from rtbss.audio.track import SideBySide, resampled
from rtbss.errors import RtbssError


class Reference(Protocol):
    """Audio from elsewhere, on the microphones' clock."""

    channels: int
    lag: int
    """The frames by which it comes late."""

    @property
    def connected(self) -> bool: ...

    def start(self) -> None: ...
    def take(self, frames: int) -> np.ndarray: ...
    def close(self) -> None: ...


class Referenced(Input):
    """These channels of an input that gives all its own, and then those of `other`. Closes both."""

    def __init__(
        self,
        source: Input,
        microphones: Sequence[int],
        references: Sequence[int],
        other: Reference | None = None,
        lead_s: float = 0.0,
    ) -> None:
        """`lead_s` puts `other` ahead of the microphones, which then come that much later."""
        self._source, self._other = source, other
        self._columns = [list(source.chosen).index(channel) for channel in (*microphones, *references)]
        self.name, self.samplerate, self.frames = source.name, source.samplerate, source.frames
        self.realtime, self.positions_mm = source.realtime, source.positions_mm
        self.chosen, self.channels = list(microphones), len(microphones)
        self.references = len(references) + (other.channels if other else 0)
        self.paths = source.paths + (other.paths if isinstance(other, ReferenceFile) else ())
        self._held = np.empty((0, len(self._columns)), np.float32)
        self._early = other.lag + round(lead_s * self.samplerate) if other else 0

    @property
    def can_wait(self) -> bool:
        return self._source.can_wait

    def start(self) -> None:
        if self._other:
            self._other.start()
        self._source.start()

    def read(self) -> np.ndarray | None:
        source, block = self._source, self._source.read()
        self.connected, self.lost = source.connected, source.lost
        self.reference_away = bool(self._other and not self._other.connected)
        self.delay = source.delay + len(self._held) / self.samplerate
        if block is None:
            if len(self._held):
                return self._joined(self._held[:0], len(self._held))
            if isinstance(self._other, ReferenceFile) and self._other.error:
                raise self._other.error
            return None
        return self._joined(block[:, self._columns], len(block)) if len(block) else self._nothing()

    def close(self) -> None:
        self._source.close()
        if self._other:
            self._other.close()

    def _joined(self, own: np.ndarray, frames: int) -> np.ndarray:
        """The microphones wait for a reference that lags: no canceller can use one that follows its echo."""
        if not self._other:
            return np.ascontiguousarray(own)
        other, self._early = self._other.take(frames)[self._early :], max(0, self._early - frames)
        own, self._held = np.split(np.concatenate((self._held, own)), [len(other)])
        return np.concatenate((own[: len(other)], other[: len(own)]), axis=1)


class ReferenceFile:
    """A recording that starts with the microphones', at any rate. After its end it is silence."""

    lag, connected = 0, True
    error: RtbssError | None = None
    """Why it ended early. That is told last, so that the microphones are not cut short too."""

    def __init__(self, path: Path, channels: Sequence[int] | None, samplerate: int) -> None:
        self._file = file = FileInput(path, channels)
        self.channels, self.paths = file.channels, file.paths
        try:
            check_reference_file(path, self.channels)
        except RtbssError:
            file.close()
            raise
        blocks = resampled(self._blocks(), self.channels, file.samplerate, samplerate)
        self._audio = SideBySide([blocks], [self.channels])

    def start(self) -> None:
        """It is read as it is needed."""

    def take(self, frames: int) -> np.ndarray:
        block = self._audio.take(frames)
        return np.pad(block, ((0, frames - len(block)), (0, 0))) if len(block) < frames else block

    def close(self) -> None:
        self._file.close()

    def _blocks(self) -> Iterator[np.ndarray]:
        try:
            yield from self._file.blocks()
        except RtbssError as error:
            self.error = error
