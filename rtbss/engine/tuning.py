"""Settings of the whole process. Commands apply them; the library never does."""

import gc
import sys

from rtbss.audio import priority

_SWITCH_INTERVAL_S = 0.0002
_YOUNG_OBJECTS = 700  # few, so that each collection is brief


def favour_audio(realtime: bool = False) -> None:
    """Keep other Python threads and the garbage collector from holding up a block. Call it once set up."""
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    if realtime:
        priority.favour_threads()
