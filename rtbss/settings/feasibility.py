"""Whether settings can work with the method, the array and the files that they name. Opens no device."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pydantic

from rtbss import limits
from rtbss.audio import arrays
from rtbss.audio.reading import FileInput
from rtbss.audio.references import ReferenceFile
from rtbss.audio.writing import choose_format, split_paths
from rtbss.errors import RtbssError
from rtbss.separators.registry import find
from rtbss.settings.fields import MAX_DEVICE_CHANNELS
from rtbss.settings.inputs import split_channels
from rtbss.settings.mistakes import Key, Mistake, explain, spell
from rtbss.settings.model import ArraySettings, InputSettings, OutputSettings, SeparatorSettings, Settings

_SOURCES: tuple[Key, ...] = (("separator", "method"), ("separator", "sources"))
_CHANNELS: tuple[Key, ...] = (("input", "channels"), ("input", "reference"))


def check_feasibility(settings: Settings) -> list[Mistake]:
    review = _Review()
    review.input(settings.input, arrays.ARRAYS.get((settings.array and settings.array.preset) or ""))
    review.separator(settings.separator)
    review.names(settings.talkers)
    if settings.array:
        review.array(settings.array)
    for index, output in enumerate(settings.outputs):
        review.output(("outputs", index), output, settings.input)
    if settings.state:
        review.writes(("state", "file"), settings.state.file)
    if settings.control and (token := settings.control.token_file):
        review.claim(("control", "token_file"), token)
    return review.mistakes


class _Review:
    def __init__(self) -> None:
        self.mistakes: list[Mistake] = []
        self._microphones: int | None = None  # unknown for a device, unless they are listed
        self._sources: int | None = None
        self._references = 0
        self._finds_people = False
        self._files: dict[str, Key] = {}

    def input(self, settings: InputSettings, array: arrays.KnownArray | None) -> None:
        name, available, reference = "the pipe", settings.channel_count, settings.reference
        if settings.device and (array := arrays.recognise(settings.device)):
            name, available = f"a {array.title}", array.channel_count
        elif settings.file:
            name, available = "the recording", self._file_channels(settings.file)
        self._references = int(settings.names_reference)
        if reference and reference.file:
            self.claim(("input", "reference", "file"), reference.file)
            with self._at(("input", "reference", "file")):
                ReferenceFile(reference.file, reference.channels, limits.MIN_SAMPLERATE).close()
        with self._at(("input", "reference" if settings.reference_channels else "channels"), _CHANNELS):
            if not (available or settings.channels):
                return
            microphones, references = split_channels(settings, name, available or MAX_DEVICE_CHANNELS, array)
            self._references = self._references or len(references)
            if not (2 - bool(self._references)) <= len(microphones) <= limits.MAX_CHANNELS:
                raise RtbssError(
                    f"2 to {limits.MAX_CHANNELS} microphones are needed, or one and a reference, "
                    f"not {len(microphones)}: list their channels"
                )
            self._microphones = len(microphones)

    def separator(self, settings: SeparatorSettings) -> None:
        method = None
        with self._at(("separator", "method")):
            method = find(settings.method)
        if method is None:
            return
        self._finds_people = method.finds_talkers
        with self._at(("separator", "sources"), _SOURCES + _CHANNELS):
            if self._microphones or settings.sources or method.default_sources:
                microphones = self._microphones or limits.MAX_CHANNELS
                self._sources = method.count_sources(microphones, settings.sources, self._references)
        try:
            method.Options.model_validate(settings.options)
        except pydantic.ValidationError as failure:
            for error in failure.errors():
                key = ("separator", "options", *error["loc"])
                self.mistakes.append(Mistake(key, explain(error, method.Options), rests_on=_SOURCES[:1]))

    def names(self, names: tuple[str, ...]) -> None:
        with self._at(("talkers",), _SOURCES):
            if self._sources and not self._finds_people and len(names) > self._sources:
                raise RtbssError(
                    f"names {len(names)} of {self._sources} sources: remove some, or raise separator.sources"
                )

    def array(self, settings: ArraySettings) -> None:
        with self._at(("array", "preset" if settings.preset else "positions_mm"), _CHANNELS):
            positions = (
                arrays.preset(settings.preset).positions_mm if settings.preset else settings.positions_mm
            )
            if settings.preset and not positions:
                raise RtbssError("this array's geometry is not known: give positions_mm instead")
            if positions and self._microphones not in (None, len(positions)):
                raise RtbssError(
                    f"has {len(positions)} microphones, not {self._microphones}: match input.channels"
                )
            if positions and len(set(map(len, positions))) > 1:
                raise RtbssError("mixes [x, y] with [x, y, z]: give z for all or for none")

    def output(self, key: Key, settings: OutputSettings, source: InputSettings) -> None:
        columns = len(settings.talkers or range(self._sources or 0))
        counted = (*_SOURCES, (*key, "talkers"))
        with self._at((*key, "talkers"), counted):
            if self._sources and (last := max(settings.talkers or [0])) >= self._sources:
                raise RtbssError(
                    f"there is no talker {last}: use 0 to {self._sources - 1}, or raise separator.sources"
                )
        with self._at((*key, "channels"), counted):
            if settings.device and settings.channels and columns not in (0, len(settings.channels)):
                raise RtbssError(
                    f"lists {len(settings.channels)} for {columns} talkers: give one channel for each talker"
                )
        with self._at((*key, "device"), (("input", "realtime"),)):
            if settings.device and source.file and not source.realtime:
                raise RtbssError(
                    "cannot play a file that is read at full speed: add realtime: true to the input"
                )
        place = (*key, settings.kind)
        if settings.report and (source.loop or not source.file):
            self.mistakes.append(
                Mistake(place, "is written when the input ends: use it with a file that does")
            )
        if path := settings.path:
            with self._at(place, ((*key, "split"), (*key, "talkers"))):
                if settings.capture:
                    columns = self._microphones or 0
                if settings.file or settings.capture:
                    choose_format(path, 1 if settings.split else columns, settings.format)
                for each in split_paths(path, columns) if settings.split else ():
                    self.claim(place, each)
                self.writes(place, path)

    def writes(self, key: Key, path: Path) -> None:
        """The daemon makes missing folders, and never writes into an existing file."""
        self.claim(key, path)
        with self._at(key):
            if path.is_dir():
                raise RtbssError(f"{path} is a folder: name a file in it")
            folder = next(parent for parent in path.parents if os.path.lexists(parent))
            if not folder.is_dir():
                raise RtbssError(f"{folder} is not a folder: choose another place")
            if not os.access(folder, os.W_OK):
                raise RtbssError(f"this user cannot write in {folder}: choose another place, or allow it")

    def claim(self, key: Key, path: Path) -> None:
        if (owner := self._files.setdefault(os.path.realpath(path), key)) != key:
            self.mistakes.append(Mistake(key, f"is the same file as {spell(owner)}: give each its own"))

    def _file_channels(self, paths: tuple[Path, ...]) -> int | None:
        for path in paths:
            self.claim(("input", "file"), path)
        with self._at(("input", "file")):
            # A look would eat a pipe's audio.
            if not any(path.is_fifo() or path.is_char_device() for path in paths):
                with FileInput(paths) as recording:
                    limits.check_samplerate(recording.samplerate)
                    return recording.channels
        return None

    @contextmanager
    def _at(self, key: Key, rests_on: tuple[Key, ...] = ()) -> Iterator[None]:
        """An error raised within is a mistake at `key`."""
        try:
            yield
        except RtbssError as error:
            self.mistakes.append(Mistake(key, str(error), rests_on=rests_on))
        except OSError as error:
            self.mistakes.append(Mistake(key, f"{error.strerror}: choose another path", rests_on=rests_on))
