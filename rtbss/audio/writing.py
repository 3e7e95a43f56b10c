"""Sound files as outputs. They stay readable if the process is killed or the disk fills."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import soundfile

from rtbss.audio import pcm
from rtbss.audio.base import Output
from rtbss.audio.wav import WavWriter
from rtbss.errors import RtbssError

KINDS = {".wav": "WAV", ".flac": "FLAC", ".w64": "W64", ".caf": "CAF", ".aiff": "AIFF", ".aif": "AIFF"}
_FLAC_CHANNELS = 8
_AIFF_BYTES = 2**31 - 2**16
_UPDATE_HEADER_NOW = 0x1060  # a libsndfile command that soundfile does not wrap; hence its upper bound


def split_paths(path: Path, count: int) -> tuple[Path, ...]:
    """talkers.wav gives talkers-0.wav, talkers-1.wav and so on."""
    return tuple(path.with_stem(f"{path.stem}-{index}") for index in range(count))


def choose_format(path: Path, channels: int, format: str | None) -> str:
    """The sample format for this kind of file: by default float, which cannot clip, and 24 bits for FLAC."""
    kind = KINDS.get(path.suffix.lower())
    if kind is None:
        raise RtbssError(f"cannot tell what kind of file {path} should be: end it in {', '.join(KINDS)}")
    if kind != "FLAC":
        return format or "f32"
    if channels > _FLAC_CHANNELS:
        raise RtbssError(f"FLAC holds at most {_FLAC_CHANNELS} channels, not {channels}: write a .wav file")
    if format in ("s32", "f32"):
        raise RtbssError(f"FLAC cannot hold {format} samples: choose s16 or s24, or write a .wav file")
    return format or "s24"


def check_writable(path: Path, force: bool = False) -> None:
    """Refuse a path that cannot be written, or that is taken. Its own folder may still be missing."""
    with explained(path):
        if path.is_dir():
            raise RtbssError(f"{path} is a folder: name a file in it")
        if os.path.lexists(path) and not force:
            raise RtbssError(f"{path} already exists: choose another name, or replace it with --force")
        existing = next((place for place in (path, *path.parents[:2]) if place.exists()), None)
        if existing is None or (existing != path and not existing.is_dir()):
            raise RtbssError(f"cannot write {path}: there is no folder {path.parent}; create it first")
        if not os.access(existing, os.W_OK):
            raise RtbssError(f"cannot write {path}: {existing} is read-only; choose another place")


def same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)


def refuse_input(path: Path, inputs: Iterable[Path]) -> None:
    if any(same_file(path, other) for other in inputs):
        raise RtbssError(f"{path} is the input: write to another file")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turns a failure to write `path` into a line for the user."""
    try:
        yield
    except OSError as error:
        raise RtbssError(f"cannot write {path}: {error.strerror}; choose another place") from None
    except soundfile.LibsndfileError:  # its message is empty or says "system error"
        raise RtbssError(f"cannot write {path}: is the disk full? Choose another place") from None


class FileOutput(Output):
    """One file with every channel or, with `split`, one file for each."""

    queue_s, gather_s, keeps_time = 10.0, 0.1, True

    def __init__(
        self,
        path: Path | str,
        samplerate: int,
        channels: int,
        *,
        format: str | None = None,
        split: bool = False,
        force: bool = False,
    ) -> None:
        path = Path(path)
        self._samplerate, self._channels, self._force = samplerate, 1 if split else channels, force
        if os.path.isdir(path):  # noqa: PTH112 (never raises)
            raise RtbssError(f"{path} is a folder: name a file in it, such as {path / 'talkers.wav'}")
        self.format = choose_format(path, self._channels, format)
        self.paths = split_paths(path, channels) if split else (path,)
        self.name = ", ".join(map(str, self.paths))
        for each in self.paths:
            check_writable(each, force)
        self._writers: list[WavWriter | _LibraryWriter] = []
        self._closing = ExitStack()

    def open(self) -> None:
        for path in self.paths:
            with explained(path):
                path.parent.mkdir(exist_ok=True)
                file = self._closing.enter_context(io.FileIO(path, "w" if self._force else "x"))
                kind = KINDS[path.suffix.lower()]
                layout = (self._samplerate, self._channels, self.format)
                writer = WavWriter(file, *layout) if kind == "WAV" else _LibraryWriter(file, kind, *layout)
                self._closing.callback(writer.close)
                self._writers.append(writer)

    def write(self, block: np.ndarray) -> None:
        self.clipped += pcm.count_clipped(block, self.format)
        for path, writer, part in zip(
            self.paths, self._writers, np.hsplit(block, len(self.paths)), strict=True
        ):
            with explained(path):
                writer.write(part)

    def close(self) -> None:
        with explained(self.paths[0]):
            self._closing.close()


class _LibraryWriter:
    """Every kind but WAV."""

    def __init__(self, file: io.FileIO, kind: str, samplerate: int, channels: int, format: str) -> None:
        self._file = file
        self._sound = soundfile.SoundFile(
            file.fileno(), "w", samplerate, channels, pcm.SUBTYPES[format], format=kind, closefd=False
        )

    def write(self, block: np.ndarray) -> None:
        if self._sound.format == "AIFF" and self._file.tell() + block.nbytes > _AIFF_BYTES:
            raise RtbssError(f"{self._file.name} is full, as AIFF ends at 2 GiB: record to .wav instead")
        self._sound.write(block)
        soundfile._snd.sf_command(self._sound._file, _UPDATE_HEADER_NOW, soundfile._ffi.NULL, 0)

    def close(self) -> None:
        self._sound.close()
