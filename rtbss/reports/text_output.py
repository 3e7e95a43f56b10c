"""What the outputs that describe the audio, instead of carrying it, have in common."""

from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from rtbss.audio.base import Output
from rtbss.audio.writing import check_writable, explained


class TextOutput(Output):
    """Listens to every block, and writes one text file when it is closed."""

    queue_s, gather_s, keeps_time = 10.0, 0.1, True

    def __init__(self, path: Path, force: bool) -> None:
        check_writable(path, force)
        self.path, self.paths, self.name = path, (path,), str(path)
        self._force = force
        self._file: TextIO | None = None

    def open(self) -> None:
        with explained(self.path):
            self.path.parent.mkdir(exist_ok=True)
            self._file = self.path.open("w" if self._force else "x", encoding="utf-8", errors="replace")

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with explained(self.path), file:
                file.writelines(self._text())

    @abstractmethod
    def _text(self) -> Iterator[str]:
        """The file, a piece at a time."""
