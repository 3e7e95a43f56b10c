"""Standard input and output, and named pipes."""

import io
import math
import queue
import shutil
import stat
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from rtbss.audio import pcm, wav
from rtbss.audio.base import READ_WAIT_S, Input, Output, choose_channels
from rtbss.audio.reading import FileInput
from rtbss.audio.track import Track, cut_off, open_file, open_track
from rtbss.audio.writing import explained
from rtbss.errors import RtbssError

STDIN = Path("/dev/stdin")
_CHUNK_BYTES = 1 << 16
_QUEUED_CHUNKS = 256
_BURST_S = 2
_OPENINGS = (
    b"RIF",
    b"RF64",
    b"riff",
    b"fLaC",
    b"FORM",
    b"caff",
    b"OggS",
    b"ID3",
    b"\xff\xfb",
    b".snd",
    b"\x1aE\xdf\xa3",
)


class PipeInput(Input):
    """Raw PCM that may never end, from standard input or another stream."""

    def __init__(
        self,
        samplerate: int,
        channel_count: int,
        format: str = "s16",
        channels: Sequence[int] | None = None,
        *,
        stream: BinaryIO | None = None,
        path: Path = STDIN,
        size: int | None = None,
    ) -> None:
        """`format` is one of ours or libsndfile's. `size` is the bytes of audio, when that is known."""
        self.name, self.paths = "standard input" if path == STDIN else str(path), (path,)
        self._stream, self._left = stream or _stdin(), sys.maxsize if size is None else size
        self._size = size
        self._count, self._subtype = channel_count, pcm.SUBTYPES.get(format, format)
        self._frame_size = channel_count * pcm.WIDTHS[self._subtype]
        self.chosen = choose_channels(self.name, channel_count, channels)
        self.samplerate, self.channels = samplerate, len(self.chosen)
        self._chunks: queue.Queue[bytes] = queue.Queue(_QUEUED_CHUNKS)
        self._rest, self._ended = b"", False
        self._ahead_until = 0.0

    @property
    def can_wait(self) -> bool:
        """A recorder cannot wait. What runs ahead of the clock is a program reading a file, and can."""
        return self._ahead_until > time.monotonic()

    def start(self) -> None:
        threading.Thread(target=self._receive, name="rtbss-pipe", daemon=True).start()

    def read(self) -> np.ndarray | None:
        if self._ended:
            return None
        try:
            chunks = [self._chunks.get(timeout=READ_WAIT_S)]
        except queue.Empty:
            return self._nothing()
        while len(chunks) < 8 and not self._chunks.empty():
            chunks.append(self._chunks.get())
        self._ended = not chunks[-1]
        data = self._rest + b"".join(chunks)
        whole = len(data) - len(data) % self._frame_size
        self._rest = data[whole:]
        return pcm.decode(data[:whole], self._count, self._subtype).take(self.chosen, axis=1)

    def close(self) -> None:
        self._left = 0

    def _receive(self) -> None:
        began = time.monotonic()
        with suppress(OSError), self._stream:
            while self._left > 0 and (chunk := self._stream.read(min(self._left, _CHUNK_BYTES))):
                self._left -= len(chunk)
                # Only what comes at over twice its own pace, for more than a burst, gets ahead.
                seconds = len(chunk) / self._frame_size / self.samplerate
                self._ahead_until = max(self._ahead_until, time.monotonic() - _BURST_S) + seconds / 2
                if self._chunks.full() and self.can_wait:
                    self._ahead_until = math.inf
                self._chunks.put(chunk)
        if self.can_wait or time.monotonic() < began + _BURST_S:
            self._ahead_until = math.inf
        self._chunks.put(b"")


def open_recording(
    paths: Sequence[Path],
    channels: Sequence[int] | None = None,
    *,
    block_frames: int | None = None,
    realtime: bool = False,
    loop: bool = False,
    allow_copies: bool = False,
) -> Input:
    """Files, or a sound file that comes through a pipe; `-` is standard input.

    A WAV in a pipe is streamed, without end. Any other kind is first copied to a temporary file.
    """
    path, copy = input_path(paths[0]), None
    with ExitStack() as undo:
        if len(paths) == 1 and _is_pipe(path):
            stream, seen, header = _begin(path)
            if header and header.endian == "little" and not (realtime or loop):
                layout = (header.samplerate, header.channels, header.subtype, channels)
                return _PipedWav(*layout, stream=stream, path=path, size=header.size)
            paths, copy = [path], undo.enter_context(_saved(stream, seen))
        source = FileInput(
            paths, channels, block_frames=block_frames, realtime=realtime, loop=loop, copy=copy
        )
        if not allow_copies:
            source.refuse_copies()
        source.closing.push(undo.pop_all())
    return source


@contextmanager
def rereadable(path: Path) -> Iterator[Track]:
    """A file as it is, or all that comes through a pipe."""
    path = input_path(path)
    with _saved(*_begin(path)[:2]) if _is_pipe(path) else nullcontext(path) as place:
        yield open_track(place, str(path))


def check_readable(path: Path) -> None:
    """A pipe passes, as a look would eat its audio."""
    if not _is_pipe(input_path(path)):
        open_track(path)


def input_path(path: Path) -> Path:
    return STDIN if str(path) == "-" else path


def _begin(path: Path) -> tuple[BinaryIO, bytes, wav.WavHeader | None]:
    """A pipe, the bytes that have been taken from it, and what they say if it carries a WAV."""
    stream = _stdin() if path == STDIN else open_file(path)
    seen, header = wav.read_header(stream)
    if not seen:
        raise RtbssError(f"nothing came from {path}: check the program that feeds it")
    if not (seen.startswith(_OPENINGS) or seen[4:8] == b"ftyp"):  # raw PCM might fill the disk
        raise RtbssError(
            f"what comes from {path} does not begin like a sound file: convert it with "
            "ffmpeg -i INPUT -f wav -, or give raw PCM to `rtbss live --input -`"
        )
    return stream, seen, header


@contextmanager
def _saved(stream: BinaryIO, seen: bytes) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="rtbss-") as folder:
        copy = Path(folder, "input")
        with explained(copy), stream, copy.open("wb") as file:
            file.write(seen)
            shutil.copyfileobj(stream, file)
        yield copy


class _PipedWav(PipeInput):
    """A recording all the same, so none of it may be dropped, and it may not end before its header says."""

    can_wait = True
    _given = 0

    def read(self) -> np.ndarray | None:
        block = super().read()
        if block is not None:
            self._given += len(block)
        elif self._size and self._given < self._size // self._frame_size:
            raise cut_off(self.name, self._given / self.samplerate)
        return block


class PipeOutput(Output):
    """Raw PCM on standard output."""

    name = "standard output"
    gather_s = 0.005

    def __init__(self, format: str | None = None) -> None:
        if sys.stdout.isatty():
            raise RtbssError("raw audio cannot go to a terminal: pipe it into a program, or name a file")
        self.format = format or "s16"

    def open(self) -> None:
        # Not sys.stdout: a write that is stuck there would hold its lock, and the exit, for ever.
        self._stream = io.FileIO(sys.stdout.fileno(), "w", closefd=False)

    def write(self, block: np.ndarray) -> None:
        self.clipped += pcm.count_clipped(block, self.format)
        rest = memoryview(pcm.encode(block, self.format))
        try:
            while rest:
                rest = rest[self._stream.write(rest) :]
        except BrokenPipeError:
            raise RtbssError("the program reading standard output has ended") from None
        except OSError as error:
            raise RtbssError(f"cannot write to standard output: {error.strerror}") from None


def _stdin() -> BinaryIO:
    if sys.stdin.isatty():
        raise RtbssError("standard input is a terminal: pipe audio into rtbss, or name a file")
    return io.FileIO(sys.stdin.fileno(), closefd=False)


def _is_pipe(path: Path) -> bool:
    with suppress(OSError):
        return path == STDIN or stat.S_ISFIFO(path.stat().st_mode)
    return False
