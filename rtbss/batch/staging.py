"""A result gets its name only when it is complete, so that a killed job leaves nothing that looks done."""

import os
import shutil
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Self

from rtbss.audio.writing import check_writable, explained


class Staging:
    """Files grow in hidden folders beside their places. Leaving `with` removes the unpublished."""

    def __init__(self, force: bool) -> None:
        self._force = force
        self._folders: dict[Path, Path] = {}

    def stand_in(self, path: Path) -> Path:
        """Where to write `path` for now. Its folder may also take files that are named after it."""
        prefix = f".unfinished-{zlib.crc32(os.fsencode(path.name)):08x}-"
        with explained(path):
            path.parent.mkdir(exist_ok=True)
            for left_over in path.parent.glob(f"{prefix}*"):  # by a job that was killed
                shutil.rmtree(left_over, ignore_errors=True)
            self._folders[path] = Path(tempfile.mkdtemp(prefix=prefix, dir=path.parent))
        return self._folders[path] / path.name

    def publish(self) -> list[Path]:
        """The first file that was staged comes last: if it is there, so are the others."""
        moves = {}
        for path, folder in self._folders.items():
            with explained(path):
                for file in sorted(folder.iterdir(), key=lambda file: (len(file.name), file.name)):
                    moves[path.with_name(file.name)] = file
        for path in moves:
            check_writable(path, self._force)
        for path, file in reversed(moves.items()):
            with suppress(OSError):
                shutil.copymode(path, file)  # a file that was private stays so
            with explained(path):
                shutil.move(file, path.resolve())  # a rename, unless a link leads to another disk
        return list(moves)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for folder in self._folders.values():
            shutil.rmtree(folder, ignore_errors=True)
