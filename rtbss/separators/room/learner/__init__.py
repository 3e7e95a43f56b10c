"""Learns the room from long frames, guided by the tracker, and designs the filters."""
