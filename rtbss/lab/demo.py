"""The demo's recording: the embedded voices, as people who sway and turn in a simulated room."""

from collections.abc import Sequence
from dataclasses import replace

from rtbss.lab.scene import Scene
from rtbss.lab.simulate import Room, circle, in_room
from rtbss.lab.voices import SAMPLERATE, SECONDS, voices

ROOM = Room(microphones=circle(4, 0.035), size=(5.6, 4.4, 2.7), rt60=0.3)
PLACES = [(35.0, 1.1), (155.0, 1.2), (232.0, 1.0, 318.0)]  # the walk ends where it began, so the scene loops


def demo_scene(
    talkers: int = 2, seconds: float = SECONDS, microphones: Sequence[int] = range(4), motion: str = "calm"
) -> Scene:
    """One to three people who talk at once, on four microphones at 16 kHz. The third walks."""
    room = replace(ROOM, microphones=ROOM.microphones[list(microphones)])
    return in_room(voices(talkers, seconds=seconds), SAMPLERATE, room, PLACES[:talkers], motion=motion)
