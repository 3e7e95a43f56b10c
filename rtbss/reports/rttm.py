"""Who spoke when, in the RTTM format that diarisation tools exchange."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rtbss.audio.base import NamedTurn
from rtbss.audio.writing import explained
from rtbss.reports.text_output import TextOutput


def rttm_line(recording: str, turn: NamedTurn) -> str:
    recording = "_".join(recording.split()) or "recording"  # RTTM splits its fields at spaces
    when = f"{turn.start_s:.3f} {turn.end_s - turn.start_s:.3f}"
    return f"SPEAKER {recording} 1 {when} <NA> <NA> {turn.label} <NA> <NA>\n"


class RttmOutput(TextOutput):
    """A line for each turn as it ends, so that a kill loses none. Closing sorts them by their starts."""

    def __init__(self, path: Path, recording: str, force: bool = False) -> None:
        super().__init__(path, force)
        self._recording = recording
        self._turns: list[NamedTurn] = []

    def write(self, block: np.ndarray) -> None:
        """The turns say it all."""

    def note(self, turn: NamedTurn) -> None:
        self._turns.append(turn)
        if self._file and self._file.seekable():
            with explained(self.path):
                self._file.write(rttm_line(self._recording, turn))
                self._file.flush()

    def close(self) -> None:
        if self._file and self._file.seekable():
            with explained(self.path):
                self._file.seek(0)
        super().close()

    def _text(self) -> Iterator[str]:
        return (rttm_line(self._recording, turn) for turn in sorted(self._turns, key=lambda turn: turn[:3]))
