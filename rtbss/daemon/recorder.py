"""File outputs for months: they rotate, never overwrite, and resume when a full disk has room again."""

import logging
import math
import os
import shutil
import time
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from rtbss.audio import pcm
from rtbss.audio.base import NamedTurn, Output
from rtbss.audio.writing import FileOutput, choose_format, explained, split_paths
from rtbss.daemon.retention import Ledger
from rtbss.errors import RtbssError
from rtbss.reports.rttm import RttmOutput, rttm_line
from rtbss.settings.model import OutputSettings

RETRY_S = 2.0
_HEADER_BYTES = 4200  # room for the longest, which is CAF's
_FULL_BYTES = 1 << 16
_LONGEST_TURN_FILES = 1000

log = logging.getLogger(__name__)


class Recorder(Output):
    queue_s, gather_s, keeps_time = FileOutput.queue_s, FileOutput.gather_s, True

    def __init__(
        self, settings: OutputSettings, samplerate: int, columns: int, ledger: Ledger | None
    ) -> None:
        """`ledger` lists the files of a series that rotates."""
        assert settings.path
        self._path, self._settings, self._ledger = settings.path, settings, ledger
        self._samplerate, self._columns = samplerate, columns
        self.name, self.paths = str(self._path), self._paths(self._path)
        self._length = math.inf
        if (rotate := settings.rotate) and rotate.seconds:
            self._length = round(rotate.seconds * samplerate)
        if rotate and rotate.megabytes:
            width = 1 if settings.split else columns
            frame_bytes = width * pcm.width(choose_format(self._path, width, settings.format))
            self._length = min(self._length, (rotate.megabytes * 1e6 - _HEADER_BYTES) // frame_bytes)
        self._file: Output | None = None
        self._position = 0  # of all frames, also those that a pause dropped
        self._written = self._stamp = 0
        self._retry_at = 0.0

    def open(self) -> None:
        try:
            self._begin()
        except RtbssError as error:
            if not _is_full(self._path):
                raise
            self._pause(error)

    def write(self, block: np.ndarray) -> None:
        try:
            while len(block) and time.monotonic() >= self._retry_at:
                file = self._file or self._begin()
                part = block[: int(min(len(block), self._length - self._written))]
                file.write(part)
                self.clipped, file.clipped = self.clipped + file.clipped, 0
                if not self._written:
                    log.info("recording to %s", file.name)
                    self._note(file, finished=False)
                self._position += len(part)
                self._written, self.connected, block = self._written + len(part), True, block[len(part) :]
                if self._written == self._length:
                    self.close()
        except RtbssError as error:
            self._pause(error)
        self.dropped += len(block)
        self._position += len(block)

    def close(self) -> None:
        file, self._file = self._file, None
        if file is None:
            return
        try:
            file.close()
        finally:
            if self._written:
                self._note(file, finished=True)
            else:
                _discard(file)
            self.prune()

    def prune(self) -> None:
        if self._ledger:
            self._ledger.prune(self._settings.keep)

    def _make(self, path: Path) -> Output:
        format, split = self._settings.format, self._settings.split
        return FileOutput(path, self._samplerate, self._columns, format=format, split=split)

    def _begin(self) -> Output:
        with explained(self._path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if self._ledger:
                self._ledger.claim()
        self._file = self._make(self._free_name())
        self._written = 0
        try:
            self._file.open()
        except RtbssError as error:
            if isinstance(error.__context__, FileExistsError):  # made just now, and not by us
                self._file = None
            raise
        return self._file

    def _note(self, file: Output, *, finished: bool) -> None:
        if self._ledger:
            self._ledger.note(file.paths, finished=finished)

    def _pause(self, error: RtbssError) -> None:
        with suppress(RtbssError):
            self.close()
        if self.connected:
            log.error("%s (this recording pauses, and goes on in a new file as soon as it can)", error)
            self.dropouts += 1
        self.problem, self.connected, self._retry_at = str(error), False, time.monotonic() + RETRY_S

    def _free_name(self) -> Path:
        """Dated in UTC, which never repeats an hour, so that names sort in the order of the audio."""
        path = None if self._settings.rotate else self._path
        while path is None or any(map(os.path.lexists, self._paths(path))):
            self._stamp = max(self._stamp + 1, int(time.time()))
            date = datetime.fromtimestamp(self._stamp, UTC)
            path = self._path.with_stem(f"{self._path.stem}-{date:%Y-%m-%dT%H%M%SZ}")
        return path

    def _paths(self, path: Path) -> tuple[Path, ...]:
        return split_paths(path, self._columns) if self._settings.split else (path,)


class TurnRecorder(Recorder):
    """RTTM files, cut where sound files with the same `rotate.seconds` are. Lines come as turns end."""

    def __init__(
        self, settings: OutputSettings, samplerate: int, columns: int, ledger: Ledger | None
    ) -> None:
        super().__init__(settings, samplerate, columns, ledger)
        self._starts: deque[tuple[Output, float]] = deque(maxlen=_LONGEST_TURN_FILES)

    def note(self, turn: NamedTurn) -> None:
        """A turn that began before this file did is shared out among the earlier ones."""
        end_s = turn.end_s
        try:
            for file, origin_s in reversed(self._starts):
                part = turn._replace(start_s=max(0.0, turn.start_s - origin_s), end_s=end_s - origin_s)
                if part.end_s > part.start_s and file.paths[0].exists():
                    with (
                        explained(file.paths[0]),
                        file.paths[0].open("a", encoding="utf-8", errors="replace") as text,
                    ):
                        text.write(rttm_line(file.paths[0].stem, part))
                    if file is not self._file:
                        self._note(file, finished=True)
                if (end_s := min(end_s, origin_s)) <= turn.start_s:
                    break
        except RtbssError as error:
            self._pause(error)

    def _make(self, path: Path) -> Output:
        self._starts.append((file := RttmOutput(path, path.stem), self._position / self._samplerate))
        return file


def _discard(file: Output) -> None:
    for path in file.paths:
        with suppress(OSError):
            path.unlink()


def _is_full(path: Path) -> bool:
    folder = next(parent for parent in path.parents if os.path.lexists(parent))
    with suppress(OSError):
        usage = shutil.disk_usage(folder)
        return usage.free < _FULL_BYTES < usage.total
    return False
