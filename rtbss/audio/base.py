"""What the engine expects of an input and of an output."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from rtbss.errors import RtbssError
from rtbss.limits import MAX_REFERENCES

READ_WAIT_S = 0.05


class DeviceUnavailable(RtbssError):
    """A device is absent, busy or not answering. Unlike a wrong setting, this may pass."""


class Input(ABC):
    """A source of float32 blocks, shaped (frames, channels + references)."""

    name: str
    samplerate: int
    channels: int
    """How many microphones."""
    chosen: Sequence[int]
    """For each microphone, its number on the device or in the file."""
    references = 0
    """How many columns after the microphones carry what the loudspeakers play."""
    reference_away = False
    """Whether they come from another device, and that is absent."""
    frames: int | None = None
    """The length, when it is known."""
    paths: tuple[Path, ...] = ()
    """The files that are read, which no output may replace."""
    realtime = False
    """Whether audio arrives by a clock, so that the separator must not wait for its learner."""
    connected = True
    lost = 0
    """Frames that never arrived, and were replaced by silence."""
    delay = 0.0
    """Seconds from the microphone to `read`."""
    positions_mm: tuple[tuple[float, ...], ...] | None = None
    """Where each microphone is, for a known array."""

    @property
    def can_wait(self) -> bool:
        """Whether nothing would be lost if the engine now waited for a slow output."""
        return not self.realtime

    def start(self) -> None:  # noqa: B027
        """Let audio flow."""

    @abstractmethod
    def read(self) -> np.ndarray | None:
        """The next block, which the caller keeps. Empty if none came in READ_WAIT_S; None at the end."""

    def close(self) -> None:  # noqa: B027
        """Let go of the files or the device."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _nothing(self) -> np.ndarray:
        return np.empty((0, self.channels + self.references), np.float32)


class NamedTurn(NamedTuple):
    """A stretch of one person's speech, in seconds from the start of the output that is told of it."""

    start_s: float
    end_s: float
    talker: int
    output: int | None = None
    name: str | None = None
    generation: int = 0
    """Goes up when ids lose their meaning, as after a reset."""

    @property
    def label(self) -> str:
        return f"talker{self.talker}" + (f".{self.generation}" if self.generation else "")


class Output(ABC):
    """A place for float32 blocks. The engine calls `write` and `close` on a thread that serves it alone."""

    name: str
    paths: tuple[Path, ...] = ()
    """The files that are written."""
    queue_s = 2.0
    """How far it may fall behind before audio is dropped. 0: it has its own queue, and never blocks."""
    gather_s = 0.0
    """How long live audio may gather between writes. Fewer, longer writes cost less."""
    keeps_time = False
    """Whether dropped audio is replaced by silence of the same length."""
    connected = True
    problem: str | None = None
    """Why it is not connected."""
    clipped = 0
    """Samples that were beyond full scale, and were held at it."""
    dropouts = 0
    """Gaps that the output itself noticed."""
    dropped = 0
    """The frames in those gaps."""
    delay: float | None = None
    """Seconds from `write` to the loudspeaker, if there is one."""

    def open(self) -> None:  # noqa: B027
        """Take hold of the file or device. The constructor only checks, so a refused run harms nothing."""

    @abstractmethod
    def write(self, block: np.ndarray) -> None:
        """May block. An exception ends this output, and no other."""

    def note(self, turn: NamedTurn) -> None:  # noqa: B027
        """Hear of a turn that has ended, on the thread that writes. Only an output with a queue does."""

    def close(self) -> None:  # noqa: B027
        """Finish. Also called when `open` was not, or failed."""

    def __enter__(self) -> Self:
        self.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def choose_channels(name: str, available: int, wanted: Sequence[int] | None) -> list[int]:
    """The channels to use out of `available`: all of them, unless some are wanted."""
    if wanted is None:
        return list(range(available))
    if beyond := [channel for channel in wanted if not 0 <= channel < available]:
        raise RtbssError(f"{name} has no channel {beyond[0]}: its channels are 0 to {available - 1}")
    return list(wanted)


def check_reference_file(path: Path, channels: int) -> None:
    """Refuse a file of which too many channels would be references."""
    if channels > MAX_REFERENCES:
        raise RtbssError(
            f"{path} has {channels} channels, and at most {MAX_REFERENCES} can be references: "
            f"choose them, as in --reference {path}@0,1"
        )


def choose_microphones(
    name: str, available: int, channels: Sequence[int] | None, references: Sequence[int] | None
) -> tuple[list[int], list[int]]:
    """The microphones and the references. Unless `channels` says otherwise, what is no reference is one."""
    references = choose_channels(name, available, references or ())
    if len(references) > MAX_REFERENCES:
        raise RtbssError(f"{len(references)} references are too many: name at most {MAX_REFERENCES}")
    if both := [channel for channel in channels or () if channel in references]:
        raise RtbssError(f"channel {both[0]} is named as both a microphone and a reference: choose one")
    microphones = [each for each in choose_channels(name, available, channels) if each not in references]
    if not microphones:
        raise RtbssError(f"every channel of {name} is named as a reference: leave one as the microphone")
    return microphones, references
