"""Acoustic echo cancellation: takes what the loudspeakers play out of the microphones."""

from rtbss.separators.echo.canceller import Canceller, rehearse

__all__ = ["Canceller", "rehearse"]
