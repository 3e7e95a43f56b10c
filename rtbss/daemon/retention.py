"""Deletes a series' old recordings, and nothing else.

A ledger beside the series lists each file that the daemon wrote. A file that is not listed, or that
anyone has changed or replaced since, is never touched, whatever its name.
"""

import logging
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import filelock
import pydantic

from rtbss.daemon.disk import replace_file
from rtbss.errors import RtbssError
from rtbss.settings.model import Retention

_TIME_STEP_S = 2  # FAT, as on memory cards, rounds modification times

log = logging.getLogger(__name__)


class _File(NamedTuple):
    name: str
    inode: int
    size: int
    modified: float


class _Take(NamedTuple):
    """One line of the ledger: the file, or the split files, of one stretch of time."""

    version: Literal[1]
    finished: bool
    files: tuple[_File, ...]


_LINE = pydantic.TypeAdapter(_Take)


class Ledger:
    """The recordings of the series that is named after `path`, oldest first. Any thread may use it."""

    def __init__(self, path: Path) -> None:
        self._series, self._path = path, path.with_name(f".{path.name}.ledger")
        self._lock = threading.Lock()
        self._takes: dict[str, _Take] = {}
        self._lines = 0
        self._is_stale = False
        self._claim: filelock.BaseFileLock | None = None

    def claim(self) -> None:
        """Take the series for as long as this process lives. Two writers would interleave their files."""
        with self._lock:
            if not self._claim:
                claim = filelock.FileLock(
                    self._path.with_suffix(".lock"), thread_local=False, is_singleton=True
                )
                try:
                    claim.acquire(blocking=False)
                except filelock.Timeout:
                    raise RtbssError(
                        f"another rtbss daemon is recording {self._series}: stop it, or choose another name"
                    ) from None
                self._claim = claim
                self._load()

    def note(self, paths: Sequence[Path], *, finished: bool) -> None:
        """List files that were just made, and again when they are complete."""
        if not (files := _describe(paths)):
            return
        with self._lock:
            self._takes[files[0].name] = take = _Take(1, finished, files)
            try:
                with self._path.open("ab") as ledger:
                    ledger.write(b"\n" + _LINE.dump_json(take))
                self._lines += 1
            except OSError:
                self._is_stale = True

    def prune(self, keep: Retention | None) -> None:
        with self._lock:
            for take in self._expired(keep) if keep else ():
                if all([self._delete(file) for file in take.files]):  # noqa: C419
                    del self._takes[take.files[0].name]
            if self._is_stale or self._lines > 4 * len(self._takes) + 16:
                with suppress(OSError):
                    replace_file(self._path, b"\n".join(map(_LINE.dump_json, self._takes.values())))
                    self._lines, self._is_stale = len(self._takes), False

    def _expired(self, keep: Retention) -> list[_Take]:
        """The newest stays whatever its size, or a limit below that would leave nothing at all."""
        takes = [take for take in self._takes.values() if take.finished]
        size = sum(file.size for take in takes for file in take.files)
        for index, take in enumerate(takes):
            if not (
                (keep.files and len(takes) - index > keep.files)
                or (keep.megabytes and size > keep.megabytes * 1e6 and take is not takes[-1])
                or (keep.days and time.time() - take.files[0].modified > keep.days * 86400)
            ):
                return takes[:index]
            size -= sum(file.size for file in take.files)
        return takes

    def _delete(self, file: _File) -> bool:
        """False when it is worth another try."""
        path = self._beside(file)
        for now in _describe([path]):
            if now.size != file.size or abs(now.modified - file.modified) > _TIME_STEP_S:
                log.info("%s was changed after it was recorded, so it stays", path)
                return True
            try:
                path.unlink()
            except OSError as error:
                log.warning("cannot delete the old recording %s: %s", path, error.strerror)
                return False
            log.info("deleted the old recording %s", path)
        return True

    def _load(self) -> None:
        listed: dict[str, _Take] = {}
        with suppress(OSError), self._path.open("rb") as ledger:
            for line in ledger:
                self._lines += 1
                with suppress(pydantic.ValidationError, IndexError):  # cut short by a crash
                    take = _LINE.validate_json(line)
                    listed[take.files[0].name] = take
        for take in listed.values():
            present = {now.name: now for now in _describe(map(self._beside, take.files))}
            files = tuple(file for file in take.files if file.name in present)
            if not take.finished:  # the daemon was killed while it wrote them
                files = tuple(present[file.name] for file in files if present[file.name].inode == file.inode)
                self._is_stale = True
            if files:
                self._takes[files[0].name] = _Take(1, True, files)

    def _beside(self, file: _File) -> Path:
        return self._path.parent / Path(file.name).name


def _describe(paths: Iterable[Path]) -> tuple[_File, ...]:
    files = []
    for path in paths:
        with suppress(OSError, ValueError):
            status = path.lstat()
            files.append(_File(path.name, status.st_ino, status.st_size, status.st_mtime))
    return tuple(files)
