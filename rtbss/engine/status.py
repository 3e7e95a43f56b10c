"""A snapshot of the engine, as plain data. Whatever is added here is in the HTTP status too."""

from dataclasses import dataclass
from enum import StrEnum


class State(StrEnum):
    STARTING = "starting"
    RUNNING = "running"
    WAITING = "waiting for device"
    STOPPING = "stopping"
    STOPPED = "stopped"


@dataclass(frozen=True)
class MicrophoneStatus:
    channel: int
    level_db: float
    """RMS, in dB below full scale, and no lower than -120."""
    fault: str | None
    position_mm: tuple[float, ...] | None


@dataclass(frozen=True)
class TalkerStatus:
    id: int
    name: str
    output: int | None
    active: bool
    """Speaking, and not muted."""
    muted: bool
    level_db: float
    """That of their output."""
    direction: int | None
    mirror_direction: int | None
    speaking_s: float


@dataclass(frozen=True)
class OutputStatus:
    name: str
    frames: int
    """How many it has taken."""
    dropouts: int
    dropped_frames: int
    clipped_samples: int
    connected: bool
    problem: str | None
    """Why it is not connected for now."""
    error: str | None
    """Why it has stopped for good."""


@dataclass(frozen=True)
class Status:
    state: State
    input: str
    samplerate: int
    frames: int
    """How many have come from the input, lost ones included."""
    microphones: tuple[MicrophoneStatus, ...]
    references: int
    reference_away: bool
    echo_removed_db: float | None
    sources: int
    source_db: tuple[float, ...]
    finds_people: bool
    """Otherwise there is one talker for each source."""
    talkers: tuple[TalkerStatus, ...]
    everyone_muted: bool
    silenced: str | None
    generation: int
    frozen: bool
    load: float
    """The share of real time that the processing thread needs, over the last second or so."""
    real_time_priority: bool | None
    """Whether the processing thread was granted it. None when it did not ask."""
    latency_ms: float
    """The separator's own."""
    delay_ms: float
    """From the microphone to the slowest loudspeaker or, without one, to the outputs' queues."""
    lost_frames: int
    clipped_samples: int
    """Input samples at full scale."""
    late_updates: int
    learner_restarts: int
    outputs: tuple[OutputStatus, ...]

    @property
    def seconds(self) -> float:
        return self.frames / self.samplerate

    @property
    def dropouts(self) -> int:
        return sum(output.dropouts for output in self.outputs)
