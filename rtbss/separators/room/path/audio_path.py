"""From the microphones to the outputs: each seated person's filter, and then the band gains."""

from typing import NamedTuple

import numpy as np

from rtbss.separators.room.grid import Grid
from rtbss.separators.room.options import RoomOptions
from rtbss.separators.room.path.bands import BANDS
from rtbss.separators.room.path.convolver import Convolver, Filter
from rtbss.separators.room.path.cues import CUES
from rtbss.separators.room.path.features import Features
from rtbss.separators.room.path.gains import Gains
from rtbss.separators.room.path.network import HINDSIGHT


class Timing(NamedTuple):
    """How the latency is spent, in frames."""

    wait: int
    """Only for recordings: the tracker and the learner hear the sound this much before the filters."""
    ahead: int
    """The filters' reach into the future."""
    gains: int
    """That of the band gains' short filters."""
    hindsight: int
    """How long the network listens on before it decides."""

    @classmethod
    def of(cls, grid: Grid, options: RoomOptions, wait: int) -> Timing:
        latency = int(options.latency_ms * grid.samplerate / 1000)
        if not options.postfilter:
            return cls(wait, latency, 0, 0)
        hindsight = HINDSIGHT * grid.step if latency > 2 * HINDSIGHT * grid.step else 0
        gains = min(latency // 2, grid.step // 4)
        return cls(wait, latency - gains - hindsight, gains, hindsight)


class Delay:
    """A queue of rows that starts with `length` zeros."""

    def __init__(self, length: int, *shape: int) -> None:
        self._rows, self._start, self._length = np.zeros((2 * length, *shape), np.float32), 0, length

    def __call__(self, new: np.ndarray) -> np.ndarray:
        """As many rows as are `new`, valid until the next call."""
        if not self._length:
            return new
        start, end = self._start, self._start + self._length
        if end + len(new) > len(self._rows):
            spare = np.empty((max(self._length, 4 * len(new)), *new.shape[1:]), np.float32)
            self._rows, start, end = np.concatenate([self._rows[start:end], spare]), 0, self._length
        self._rows[end : end + len(new)], self._start = new, start + len(new)
        return self._rows[start : start + len(new)]


class AudioPath:
    def __init__(
        self, grid: Grid, timing: Timing, channels: int, outputs: int, strength: float, echo: bool
    ) -> None:
        self.timing, self._columns = timing, [0] * outputs
        self._convolver = Convolver(channels, outputs, grid.step, timing.ahead + grid.long // 2)
        self._echo, self._waiting = [channels] * echo, Delay(timing.wait, channels + echo)
        self._unfiltered = Delay(timing.ahead, outputs + echo)
        self._cues = Delay((timing.wait + timing.ahead) // grid.step, outputs, CUES, BANDS)
        self._features = Features(grid, outputs, echo, channels == 1)
        self.gains = Gains(grid, outputs, timing.gains, strength, timing.hindsight > 0) if strength else None
        if self.gains:
            self.gains.alone = channels == 1

    def change(self, filters: list[tuple[Filter, float]], homes: list[int]) -> None:
        """Fade to other filters and gains, whose people are wanted as the microphones `homes` hear them."""
        self._convolver.change(filters)
        self._columns = homes

    def process(self, block: np.ndarray, cues: np.ndarray) -> np.ndarray:
        """`block` has the microphones and then any echo, and `cues` are for the steps that end in it."""
        block = self._waiting(block)
        filtered = self._convolver.process(block)
        if not self.gains:
            return filtered
        signals = np.concatenate([filtered, self._unfiltered(block.take(self._columns + self._echo, 1))], 1)
        return self.gains.process(signals, self._features.read(signals, self._cues(cues)))
