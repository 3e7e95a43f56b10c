"""The `rtbss` command. Each command's module imports anything heavy inside its function."""

import gc
import os
import signal
import sys
from importlib import import_module
from typing import Annotated, Any

import typer

from rtbss import __version__
from rtbss.cli.console import show_log
from rtbss.daemon.exits import OUT_OF_MEMORY
from rtbss.errors import RtbssError

# Each is a function, or a Typer group, with the name of its module in this package.
COMMANDS = [
    "demo",
    "live",
    "replay",
    "separate",
    "transcribe",
    "devices",
    "daemon",
    "check",
    "ctl",
    "simulate",
    "evaluate",
]

# Imports make many objects and no garbage. Looking through them all would add a fifth to the start.
_START_UP_OBJECTS = 500_000

_UsageError: Any = typer.BadParameter.__base__  # Typer does not export it

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Rich would double the time that --help takes
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"rtbss {__version__}")
        raise typer.Exit


@app.callback()
def rtbss(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Real-time blind audio source separation: each voice on its own channel, live."""


for _name in COMMANDS:
    _command = getattr(import_module(f"rtbss.cli.{_name}"), _name)
    if isinstance(_command, typer.Typer):
        app.add_typer(_command, name=_name)
    else:
        app.command(_name)(_command)


def main() -> None:
    # Our matrices are small: a pool of BLAS threads only costs time to start, and spins beside the audio.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(_START_UP_OBJECTS)
    show_log()
    try:
        sys.exit(app(prog_name="rtbss", standalone_mode=False))
    except _UsageError as error:
        message = error.format_message()
        if not message.startswith("Usage:"):  # no arguments at all get the help
            command = error.ctx.command_path if error.ctx else "rtbss"
            message = f"error: {message.rstrip('.')}; see `{command} --help`"
        typer.echo(message, err=True)
        sys.exit(2)
    except RtbssError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(1)
    except MemoryError:
        typer.echo(f"error: {OUT_OF_MEMORY}", err=True)
        sys.exit(1)
    except KeyboardInterrupt, typer.Abort:
        sys.exit(128 + signal.SIGINT)
