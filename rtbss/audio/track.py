"""One sound file, which can be read from its start any number of times, and several side by side."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile
import soxr

from rtbss.audio import pcm, wav
from rtbss.errors import RtbssError

log = logging.getLogger(__name__)

BLOCK_FRAMES = 16384


class Track(ABC):
    samplerate: int
    channels: int
    frames: int | None
    """What the header leads us to expect, which for an MP3 may be a guess."""
    cut_off_s: float | None = None
    """Where the sound ends, if that is before it should. Known once it has been read to there."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        self._noted: set[str] = set()

    @abstractmethod
    def blocks(self) -> Iterator[np.ndarray]:
        """All the sound that is really there, as float32 (frames, channels) blocks of any length."""

    def note(self, warning: str) -> None:
        """Once, however often the file is read."""
        if warning not in self._noted:
            self._noted.add(warning)
            log.warning("%s", warning)


class WavTrack(Track):
    """Uncompressed WAV, read as it is from a pipe. FFmpeg misreads 24 bits in 32, and some RIFX."""

    def __init__(self, path: Path, name: str, header: wav.WavHeader, start: int, size: int) -> None:
        super().__init__(path, name)
        self.samplerate, self.channels = header.samplerate, header.channels
        self._start, self._header = start, header
        self._frame_size = header.channels * pcm.WIDTHS[header.subtype]
        present = size - start
        # A header may never have been finished, or its size may have wrapped at 4 GiB.
        stated = present if header.size is None or present - header.size > wav.RIFF_LIMIT else header.size
        self.frames: int = min(stated, present) // self._frame_size
        if stated // self._frame_size > self.frames:
            self.cut_off_s = self.frames / self.samplerate

    def blocks(self) -> Iterator[np.ndarray]:
        with open_file(self.path) as file:
            file.seek(self._start)
            for done in range(0, self.frames, BLOCK_FRAMES):
                data = file.read(min(BLOCK_FRAMES, self.frames - done) * self._frame_size)
                whole = len(data) - len(data) % self._frame_size
                yield pcm.decode(data[:whole], self.channels, self._header.subtype, self._header.endian)


class UnfinishedTrack(Track):
    """AIFF or Wave64 from a pipe or a crashed recorder. FFmpeg refuses these when they state no length."""

    def __init__(self, path: Path, name: str) -> None:
        super().__init__(path, name)
        info = soundfile.info(path)
        self.samplerate, self.channels, self.frames = info.samplerate, info.channels, info.frames

    def blocks(self) -> Iterator[np.ndarray]:
        return soundfile.blocks(self.path, BLOCK_FRAMES, dtype="float32", always_2d=True)


def open_track(path: Path, name: str | None = None) -> Track:
    name = name or str(path)
    with open_file(path) as file:
        seen, header = wav.read_header(file)
        size = os.fstat(file.fileno()).st_size
    if not seen:
        raise RtbssError(f"{name} is empty: record or copy it again")
    if not size:
        raise RtbssError(f"{name} is a pipe or a device, which cannot be one file of several: save it first")
    if header:
        return WavTrack(path, name, header, len(seen), size)
    from rtbss.audio.decoding import DecodedTrack  # FFmpeg's libraries are slow to load

    try:
        return DecodedTrack(path, name)
    except RtbssError:
        if seen.startswith((b"FORM", b"riff")):
            with suppress(soundfile.LibsndfileError):
                return UnfinishedTrack(path, name)
        raise


def open_file(path: Path) -> BinaryIO:
    try:
        return path.open("rb", buffering=0)
    except IsADirectoryError:
        raise RtbssError(f"{path} is a folder: name the sound files in it") from None
    except OSError as error:
        raise RtbssError(
            f"cannot read {path}: {error.strerror}; check the name and its permissions"
        ) from None


def cut_off(name: str, seconds: float) -> RtbssError:
    return RtbssError(
        f"{name} is cut off after {seconds:.2f} s, and only that much was used: look for a whole copy"
    )


def check_whole(tracks: Sequence[Track]) -> None:
    """For when they have been read, and what they held has been put to use."""
    for track in tracks:
        if track.cut_off_s is not None:
            raise cut_off(track.name, track.cut_off_s)


def resampled(blocks: Iterable[np.ndarray], channels: int, rate: float, to: float) -> Iterator[np.ndarray]:
    """With no delay. At the same rate, the very same samples."""
    if rate == to:
        yield from blocks
        return
    resampler = soxr.ResampleStream(rate, to, channels)
    for block in blocks:
        yield resampler.resample_chunk(np.ascontiguousarray(block))
    yield resampler.resample_chunk(np.empty((0, channels), np.float32), last=True)


def silence(frames: int, channels: int) -> Iterator[np.ndarray]:
    for start in range(0, frames, BLOCK_FRAMES):
        yield np.zeros((min(BLOCK_FRAMES, frames - start), channels), np.float32)


class SideBySide:
    """The columns of several streams of blocks. One that ends before the others is padded with silence."""

    def __init__(self, streams: Sequence[Iterator[np.ndarray]], widths: Sequence[int]) -> None:
        self._streams = streams
        self._held = [np.empty((0, width), np.float32) for width in widths]

    def take(self, frames: int) -> np.ndarray:
        """Fewer only at the end."""
        parts = [self._take(index, frames) for index in range(len(self._streams))]
        if len(parts) == 1:
            return parts[0]
        longest = max(map(len, parts))
        return np.hstack([np.pad(part, ((0, longest - len(part)), (0, 0))) for part in parts])

    def __iter__(self) -> Iterator[np.ndarray]:
        while len(block := self.take(BLOCK_FRAMES)):
            yield block

    def _take(self, index: int, frames: int) -> np.ndarray:
        pieces = [self._held[index]]
        count = len(pieces[0])
        while count < frames and (piece := next(self._streams[index], None)) is not None:
            pieces.append(piece)
            count += len(piece)
        joined = np.ascontiguousarray(np.concatenate(pieces) if pieces[1:] else pieces[0])
        self._held[index] = joined[frames:]
        return joined[:frames]
