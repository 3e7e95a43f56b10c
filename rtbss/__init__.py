"""Real-time blind audio source separation. Audio is float32, shaped (frames, channels)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rtbss.errors import RtbssError

if TYPE_CHECKING:
    from rtbss.algebra.pham import joint_diagonalize
    from rtbss.offline import separate
    from rtbss.separators.base import Separator
    from rtbss.separators.options import Options
    from rtbss.separators.registry import create, methods
    from rtbss.separators.talkers import Talker, Turn

__version__ = "0.1.0"

__all__ = [
    "Options",
    "RtbssError",
    "Separator",
    "Talker",
    "Turn",
    "create",
    "joint_diagonalize",
    "methods",
    "separate",
]

# Loaded on first use, so that `rtbss --help` does not wait for NumPy and Numba.
_HOMES = {
    "Options": "rtbss.separators.options",
    "Talker": "rtbss.separators.talkers",
    "Turn": "rtbss.separators.talkers",
    "Separator": "rtbss.separators.base",
    "create": "rtbss.separators.registry",
    "methods": "rtbss.separators.registry",
    "joint_diagonalize": "rtbss.algebra.pham",
    "separate": "rtbss.offline",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rtbss' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
