"""`rtbss live`: microphones in, talkers out."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rtbss.cli.run_flags import RunFlags, with_run_flags
from rtbss.errors import RtbssError


@with_run_flags
def live(
    shared: RunFlags,
    input: Annotated[
        str,
        typer.Option(
            "--input",
            "-i",
            metavar="DEVICE",
            help="A part of the device's name, or - for raw PCM on standard input. "
            "auto is a known array if one is plugged in, and else the system's default.",
        ),
    ] = "auto",
    capture: Annotated[
        Path | None,
        typer.Option("--capture", metavar="FILE", help="Also record the microphones, for `rtbss replay`."),
    ] = None,
    samplerate: Annotated[
        int | None,
        typer.Option("--samplerate", "-r", metavar="HZ", help="The input's rate. Default: the device's own."),
    ] = None,
    block_frames: Annotated[
        int | None,
        typer.Option("--block-frames", metavar="N", help="Frames per block from the device. Default: 128."),
    ] = None,
    channel_count: Annotated[
        int | None, typer.Option("--channel-count", metavar="N", help="How many channels the raw PCM has.")
    ] = None,
    input_format: Annotated[
        str,
        typer.Option("--input-format", metavar="FORMAT", help="The raw PCM's samples: s16, s24, s32 or f32."),
    ] = "s16",
) -> None:
    """Separate a microphone array as people speak.

    With no output it shows levels only, so it never plays sound by surprise.
    """
    if input == "-" and not (samplerate and channel_count):
        raise RtbssError("raw PCM does not describe itself: add --samplerate and --channel-count")
    source: dict[str, Any] = {"pipe": "stdin"} if input == "-" else {"device": input}
    source |= {
        "samplerate": samplerate,
        "block_frames": block_frames,
        "channel_count": channel_count,
        "format": input_format,
    }
    shared.run(source, capture=capture)
