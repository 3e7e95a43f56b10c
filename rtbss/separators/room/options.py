"""The room method's options."""

from pydantic import Field

from rtbss.separators.options import Options


class RoomOptions(Options):
    latency_ms: float = Field(8, ge=2, le=256)
    """The delay of the audio path. The band gains take half of it, up to 2 ms, and the filters the rest."""
    frame_ms: float = Field(432, ge=96, le=768)
    """The learner's frames. Longer ones undo more echo, and learn slower."""
    memory_s: float = Field(20, ge=4, le=60)
    """How much speech the learner remembers."""
    effort: float = Field(1, ge=0.1, le=4)
    """How much work the learner does."""
    postfilter: float = Field(1.0, ge=0, le=1)
    """How far the band gains act. 0 keeps the output a linear filter of the microphones."""
