"""`rtbss daemon`: the engine, run for good from a YAML file."""

import os
from pathlib import Path
from typing import Annotated

import typer

from rtbss.daemon import signals


def daemon(config: Annotated[Path, typer.Argument(help="The YAML file; see configs/ for examples.")]) -> None:
    """Run without a terminal, from a YAML file.

    SIGHUP reloads the file. SIGTERM and Ctrl-C finish the recordings and stop.
    """
    caught = signals.catch()
    # Recordings are private. A mask that keeps other users out already was chosen, and may let a group in.
    if (inherited := os.umask(0o077)) & 0o007 == 0o007:
        os.umask(inherited)
    from rtbss.daemon.service import serve

    # Everything is finished and written by now. A plain exit could wait for, or crash in, a compiling thread.
    os._exit(serve(config, caught))
