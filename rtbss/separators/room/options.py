"""The room method's options, and the frame counts that follow from them."""

from typing import NamedTuple, Self

from pydantic import Field

from rtbss.algebra.lanes import WIDTH
from rtbss.separators.options import Options

OVERLAP = 3
_PARTITION_S = 0.008
_SPEECH_HZ = 4000


class Grid(NamedTuple):
    """How time and frequency are cut up at one sample rate."""

    samplerate: int
    partition: int
    """Frames in one block of the audio path's convolution."""
    hop: int
    """Frames from one of the learner's spectra to the next."""

    @classmethod
    def of(cls, samplerate: int, frame_ms: float) -> Self:
        # Whole bands and whole partitions, also when halved.
        partition = 2 * WIDTH * round(_PARTITION_S * samplerate / (2 * WIDTH))
        pairs = round(frame_ms * samplerate / 1000 / OVERLAP / (2 * partition))
        return cls(samplerate, partition, 2 * partition * pairs)

    def halved(self) -> Self:
        return self._replace(hop=self.hop // 2)

    @property
    def size(self) -> int:
        return OVERLAP * self.hop

    @property
    def bands(self) -> int:
        return self.size // 2 // WIDTH + 1

    @property
    def speech(self) -> slice:
        """The bands that tell talkers apart: those of a telephone, and a little lower."""
        return slice(2, _SPEECH_HZ * self.size // self.samplerate // WIDTH)

    def seconds(self, hops: int) -> float:
        return hops * self.hop / self.samplerate

    def hops(self, seconds: float) -> int:
        return round(seconds * self.samplerate / self.hop)


class RoomOptions(Options):
    latency_ms: float = Field(8, ge=2, le=256)
    """The delay of the audio path. The filters look ahead by all of it."""
    frame_ms: float = Field(432, ge=96, le=768)
    """The learner's frames, halved for the first seconds. Longer ones undo more echo, and learn slower."""
    memory_s: float = Field(20, ge=4, le=60)
    """How much speech the learner remembers."""
    effort: float = Field(1, ge=0.1, le=4)
    """How much work the learner does; its CPU time is about proportional."""
    postfilter: float = Field(0, ge=0, le=1)
    """Suppresses crosstalk further, at the price of naturalness. 0 keeps the output linear."""

    def delays(self, grid: Grid) -> tuple[int, int]:
        """In frames: the latency, and the part of it that the post-filter leaves to the filters."""
        latency = int(self.latency_ms * grid.samplerate / 1000)
        return latency, latency - (min(latency // 2, grid.partition) if self.postfilter else 0)
