"""What a separator says about the people whom it hears."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Talker:
    id: int
    """Lasts through `state` and `restore`, and means nothing after `reset`."""
    output: int | None
    """None while others hold all the outputs."""
    speaking: bool
    direction: float | None = None
    """In degrees, counter-clockwise from the x axis of the microphones' positions."""


class Turn(NamedTuple):
    """A stretch of one talker's speech, in seconds from the input's first frame."""

    start_s: float
    end_s: float
    talker: int
