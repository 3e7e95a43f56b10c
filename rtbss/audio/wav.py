"""WAV where libsndfile falls short: written so that it is valid at every moment, and read without end."""

import io
import struct
from dataclasses import dataclass
from typing import BinaryIO, Literal

import numpy as np
import soundfile

from rtbss.audio import pcm

RIFF_LIMIT = 0xFFFF_FFFF
_LONGEST_HEADER = 1 << 24
# Programs that cannot know the length put 0 in the header, or a number just below 2 or 4 GiB.
_PLACEHOLDER = 0x7FF0_0000


class WavWriter:
    """Updates the header after every write, and turns into RF64 when it outgrows 4 GiB."""

    def __init__(self, file: io.FileIO, samplerate: int, channels: int, format: str) -> None:
        self._file, self._format = file, format
        bits, self._frame_size = 8 * pcm.width(format), channels * pcm.width(format)
        fields = (channels, samplerate, samplerate * self._frame_size, self._frame_size, bits)
        if format == "f32":
            self._description = b"fmt " + struct.pack("<IHHIIHHH", 18, 3, *fields, 0)
        else:
            self._description = b"fmt " + struct.pack("<IHHIIHH", 16, 1, *fields)
        self._size = 0
        self._start = len(self._header())
        self._put(0, self._header())

    def write(self, block: np.ndarray) -> None:
        data = pcm.encode(block, self._format)
        try:
            self._put(self._start + self._size, data + bytes((self._size + len(data)) % 2))
            self._size += len(data)
        except OSError:  # keep the whole frames that fitted; in pairs, which need no padding byte
            fitted = self._file.tell() - self._start
            self._size = max(self._size, fitted - fitted % (2 * self._frame_size))
            self._file.truncate(self._start + self._size + self._size % 2)
            raise
        finally:
            self._put(0, self._header())

    def close(self) -> None:
        self._file.close()

    def _header(self) -> bytes:
        frames, description = self._size // self._frame_size, self._description
        if self._format == "f32":  # every format but integer PCM must count its frames too
            description += struct.pack("<4sII", b"fact", 4, min(frames, RIFF_LIMIT))
        riff_size = 48 + len(description) + self._size + self._size % 2
        if riff_size < RIFF_LIMIT:
            opening = struct.pack("<4sI4s4sI28x", b"RIFF", riff_size, b"WAVE", b"JUNK", 28)
            return opening + description + struct.pack("<4sI", b"data", self._size)
        sizes = struct.pack("<IQQQI", 28, riff_size, self._size, frames, 0)
        return b"RF64\xff\xff\xff\xffWAVEds64" + sizes + description + b"data\xff\xff\xff\xff"

    def _put(self, position: int, data: bytes) -> None:
        self._file.seek(position)
        rest = memoryview(data)
        while rest:
            rest = rest[self._file.write(rest) :]


@dataclass(frozen=True)
class WavHeader:
    samplerate: int
    channels: int
    subtype: str
    size: int | None
    """The bytes of audio, or None when the writer may not have known."""
    endian: Literal["little", "big"]


def read_header(stream: BinaryIO) -> tuple[bytes, WavHeader | None]:
    """Read up to the first sample. Gives the bytes read and, for an uncompressed WAV, their sense."""

    def take(count: int) -> bytes:
        data = b""
        while len(data) < count and (more := stream.read(count - len(data))):
            data += more
        return data

    seen, description = take(12), b""
    if seen[:4] not in (b"RIFF", b"RIFX", b"RF64") or seen[8:] != b"WAVE":
        return seen, None
    endian: Literal["little", "big"] = "big" if seen[:4] == b"RIFX" else "little"
    long_size = 0
    while True:
        chunk = take(8)
        seen += chunk
        size = int.from_bytes(chunk[4:], endian)
        if chunk[:4] == b"data":
            break
        if len(chunk) < 8 or not chunk[:4].strip(b"\0") or len(seen) + size > _LONGEST_HEADER:
            return seen, None
        body = take(size + size % 2)
        seen += body
        if chunk[:4] == b"fmt ":
            description = chunk + body
        elif chunk[:4] == b"ds64":
            long_size = int.from_bytes(body[8:16], "little")
    try:
        opening = b"RIFX" if endian == "big" else b"RIFF"
        sample = b"data" + (16).to_bytes(4, endian) + bytes(16)
        info = soundfile.info(io.BytesIO(opening + b"\0\1\1\0WAVE" + description + sample))
    except soundfile.LibsndfileError:
        return seen, None
    if info.subtype not in pcm.WIDTHS:
        return seen, None
    if seen[:4] == b"RF64":
        size, known = long_size, long_size > 0
    else:  # counting chunks after the audio shows that the header was finished
        known = 0 < size < _PLACEHOLDER or len(seen) + size < int.from_bytes(seen[4:8], endian) < RIFF_LIMIT
    return seen, WavHeader(info.samplerate, info.channels, info.subtype, size if known else None, endian)
