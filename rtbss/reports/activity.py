"""Who spoke when, and the RTTM format that diarisation tools exchange it in."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rtbss.reports.text_output import TextOutput
from rtbss.separators.activity import ActivityMeter


class Turn(NamedTuple):
    start_s: float
    end_s: float
    talker: int


class Timeline:
    """Collects the turns of each output."""

    def __init__(self, samplerate: int, sources: int) -> None:
        self._samplerate = samplerate
        self._meter = ActivityMeter(sources, samplerate)
        self._frames = 0
        self._ended: list[Turn] = []
        self._since: dict[int, float] = {}

    @property
    def seconds(self) -> float:
        return self._frames / self._samplerate

    def write(self, talkers: np.ndarray) -> None:
        before, first_step = self._meter.active, self._frames // self._meter.step
        decisions = self._meter.update(np.require(talkers, np.float32, ["C", "W"]))
        for step, talker in np.argwhere(np.diff(decisions, axis=0, prepend=before[None])).tolist():
            time = (first_step + step) * self._meter.step / self._samplerate
            if decisions[step, talker]:
                self._since[talker] = time
            else:
                self._ended.append(Turn(self._since.pop(talker), time, talker))
        self._frames += len(talkers)

    def turns(self) -> list[Turn]:
        """All turns so far, in order of their start."""
        return sorted(
            self._ended + [Turn(since, self.seconds, talker) for talker, since in self._since.items()]
        )


class RttmOutput(TextOutput):
    """Takes the talkers, and writes a line for each turn."""

    def __init__(
        self, path: Path, samplerate: int, sources: int, recording: str, force: bool = False
    ) -> None:
        super().__init__(path, force)
        self._recording = "_".join(recording.split()) or "recording"  # RTTM splits its fields at spaces
        self._timeline = Timeline(samplerate, sources)

    def write(self, block: np.ndarray) -> None:
        self._timeline.write(block)

    def _text(self) -> Iterator[str]:
        for start, end, talker in self._timeline.turns():
            when = f"{start:.3f} {end - start:.3f}"
            yield f"SPEAKER {self._recording} 1 {when} <NA> <NA> talker{talker} <NA> <NA>\n"
