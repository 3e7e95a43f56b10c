"""`rtbss replay`: a recording through the streaming engine."""

from pathlib import Path
from typing import Annotated

import typer

from rtbss.cli import flags
from rtbss.cli.run_flags import RunFlags, with_run_flags
from rtbss.errors import RtbssError


@with_run_flags
def replay(
    shared: RunFlags,
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT...",
            help="A sound file, one mono file per microphone, or - for a sound file on standard input.",
            readable=False,
        ),
    ],
    realtime: Annotated[
        bool, typer.Option("--realtime", help="Go at the recording's own pace. --play and --web imply it.")
    ] = False,
    loop: Annotated[bool, typer.Option("--loop", help="Start again at the end, until Ctrl-C.")] = False,
    report: flags.Report = None,
) -> None:
    """Stream a recording through the live engine.

    The result is what `rtbss live` would have given, aligned with the input and as long as it.
    """
    realtime = realtime or shared.serves or bool(shared.play)
    if not (shared.output or report or shared.activity or realtime):
        raise RtbssError("there is nowhere for the talkers to go: add -o FILE.wav, --play DEVICE or --web")
    if loop and not realtime and shared.duration is None:
        raise RtbssError("--loop at full speed would fill the disk: add --duration or --realtime")
    shared.run({"file": inputs, "realtime": realtime, "loop": loop}, report=report)
