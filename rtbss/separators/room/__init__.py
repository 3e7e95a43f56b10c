"""`room`: track who speaks, learn the room slowly, and filter at once. docs/room.md describes the method."""

from rtbss.separators.room.separator import Room

__all__ = ["Room"]
