"""The one engine behind every command: input, separator, outputs and counters."""

from rtbss.engine.core import Engine
from rtbss.engine.routes import Route
from rtbss.engine.status import OutputStatus, State, Status
from rtbss.engine.tags import Tags
from rtbss.engine.tuning import favour_audio

__all__ = ["Engine", "OutputStatus", "Route", "State", "Status", "Tags", "favour_audio"]
