"""Every kind of sound file but plain WAV, and the sound of videos, through FFmpeg's libraries."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby, repeat
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer

from rtbss.audio.track import Track, open_file, resampled, silence
from rtbss.errors import RtbssError

_STATES_ITS_LENGTH = {"flac": 0.001, "aiff": 0.001, "mov": 0.25, "matroska": 0.25}
"""Containers whose length is no guess, and by how many seconds a whole file may still fall short of it."""
_JITTER_S = 0.05  # in the time stamps of an undamaged lossy stream
_LONGEST_GAP_S = 60  # beyond this it is the time stamps that jumped
_LONGEST_OGG_PAGE = 65_307


class DecodedTrack(Track):
    """The first sound stream. What cannot be decoded becomes silence, so that the rest keeps its time."""

    def __init__(self, path: Path, name: str) -> None:
        super().__init__(path, name)
        with self._open() as (_, container):
            codec = container.streams.audio[0].codec_context
            self.samplerate, self.channels = codec.sample_rate, codec.layout.nb_channels
            seconds = _stated_s(container)
            self.frames = round(seconds * self.samplerate) if seconds else None
            if (count := len(container.streams.audio)) > 1:
                self.note(f"{name} has {count} sound tracks; using the first")

    def blocks(self) -> Iterator[np.ndarray]:
        for rate, pieces in groupby(self._pieces(), key=lambda piece: piece[0]):  # joined files may differ
            yield from resampled((block for _, block in pieces), self.channels, rate, self.samplerate)

    @contextmanager
    def _open(self) -> Iterator[tuple[BinaryIO, InputContainer]]:
        with open_file(self.path) as file:
            try:
                # With no protocol allowed, a playlist cannot make us open other files or addresses.
                container = av.open(file, "r", container_options={"protocol_whitelist": "none"})
            except av.FFmpegError, OSError:
                raise RtbssError(
                    f"{self.name} is no sound or video file, or its header is damaged: "
                    f"see what ffmpeg -i {shlex.quote(self.name)} says of it"
                ) from None
            with container:
                codec = next((stream.codec_context for stream in container.streams.audio), None)
                if not (codec and codec.sample_rate and codec.layout.nb_channels):
                    raise RtbssError(f"{self.name} holds no sound that can be decoded: choose another file")
                yield file, container

    def _pieces(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each decoded frame with its rate, and silence for those that are missing."""
        with self._open() as (file, container):
            stream = container.streams.audio[0]
            stream.codec_context.options = {"err_detect": "crccheck+explode"}
            lossless = not stream.codec_context.codec.lossy
            due = 0.0 if container.format.name == "flac" else None  # the next frame's time stamp
            seconds = lost = latest = 0.0
            failed = torn = False
            for packet in _packets(container):
                if packet is None:
                    torn = True
                    break
                if packet.pts is not None:
                    latest = max(latest, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.stream_index != stream.index:
                    continue
                torn = packet.is_corrupt if packet.size else torn
                try:
                    frames = stream.decode(packet)
                except av.FFmpegError:
                    frames, failed = [], True
                for frame in frames:
                    # Damage near the start leaves one packet of several frames, stamped as its last.
                    stamp = None if frames[1:] and not seconds else frame.time
                    gap = 0 if due is None or stamp is None else stamp - due
                    if (0.002 if failed or lossless else _JITTER_S) < gap < _LONGEST_GAP_S:
                        yield from zip(repeat(frame.rate), silence(round(gap * frame.rate), self.channels))
                        seconds, lost = seconds + gap, lost + gap
                    yield frame.rate, self._samples(frame)
                    length, failed = frame.samples / frame.rate, False
                    due = (stamp if stamp is not None else due or 0) + length
                    seconds += length
            if lost:
                self.note(f"{self.name} is damaged or spliced: {lost:.2f} s of it became silence")
            reached = seconds if len(container.streams) == 1 else max(seconds, latest)
            if torn or _ends_early(file, container, reached):
                self.cut_off_s = seconds

    def _samples(self, frame: av.AudioFrame) -> np.ndarray:
        """Not through FFmpeg's converter, which may mix and reorder channels."""
        raw = frame.to_ndarray()
        block = (raw.T if frame.format.is_planar else raw.reshape(frame.samples, -1)).astype(np.float32)
        if raw.dtype.kind != "f":
            block = block / np.float32(2 ** (8 * raw.itemsize - 1)) - (raw.dtype.kind == "u")
        if block.shape[1] not in (1, self.channels):
            raise RtbssError(
                f"{self.name} goes from {self.channels} to {block.shape[1]} channels: "
                "give the recordings that it was joined from one by one"
            )
        return block if block.shape[1] == self.channels else block.repeat(self.channels, axis=1)


def _packets(container: InputContainer) -> Iterator[av.Packet | None]:
    """Then None, if the container could not be followed to its end."""
    try:
        yield from container.demux()
    except av.FFmpegError:
        yield None


def _stated_s(container: InputContainer) -> float:
    stream = container.streams.audio[0]
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / av.time_base


def _ends_early(file: BinaryIO, container: InputContainer, reached_s: float) -> bool:
    kind, size = container.format.name.split(",")[0], os.fstat(file.fileno()).st_size
    missing_s = _stated_s(container) - reached_s
    if kind == "mp3":  # a length that was guessed from the size agrees with the size
        stated_bytes = _stated_s(container) * (container.streams.audio[0].codec_context.bit_rate or 0) / 8
        return missing_s > 0.25 and stated_bytes > 1.01 * size
    if kind == "ogg":  # it has no length, but its last page is marked, and lists the sizes of its parts
        file.seek(max(0, size - _LONGEST_OGG_PAGE))
        page = file.read().rpartition(b"OggS\0")[2]
        header = 22 + int.from_bytes(page[21:22])
        return len(page) < header + sum(page[22:header]) or not page[0] & 4
    return missing_s > _STATES_ITS_LENGTH.get(kind, np.inf)
