"""`rtbss check`: every mistake in a config, without opening a device."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rtbss.daemon.exits import Exit

if TYPE_CHECKING:
    from rtbss.settings import Settings


def _show_schema(wanted: bool) -> None:
    if wanted:
        from rtbss.settings.schema import json_schema

        typer.echo(json.dumps(json_schema(), indent=2))
        raise typer.Exit


def check(
    config: Annotated[Path, typer.Argument(help="The YAML file.")],
    schema: Annotated[
        bool,
        typer.Option("--schema", callback=_show_schema, is_eager=True, help="Print the JSON Schema instead."),
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the settings in full, with defaults.")
    ] = False,
) -> None:
    """Report every mistake in a daemon's config. Opens no device."""
    from rtbss.settings import ConfigError, load

    try:
        settings = load(config)
    except ConfigError as error:
        typer.echo(error, err=True)
        raise typer.Exit(Exit.CONFIG) from None
    if as_json:
        typer.echo(settings.model_dump_json(indent=2))
        return
    typer.echo(f"{config} is valid")
    for label, text in _describe(settings):
        typer.echo(f"  {label:<10} {text}")


def _describe(settings: Settings) -> Iterator[tuple[str, str]]:
    source, separator = settings.input, settings.separator
    channels = f", channels {','.join(map(str, source.channels))}" if source.channels else ""
    files = ", ".join(map(str, source.file or ()))
    yield "input", (f"device '{source.device}'" if source.device else files or "standard input") + channels
    if reference := source.reference:
        place = f"device '{reference.device}'" if reference.device else str(reference.file or "the input")
        listed = f", channels {','.join(map(str, reference.channels))}" if reference.channels else ""
        yield "reference", "none" if reference.channels == () else place + listed
    yield "separator", separator.method + (f", {separator.sources} sources" if separator.sources else "")
    for output in settings.outputs:
        place = f"device '{output.device}'" if output.device else str(output.path or "standard output")
        label = "output" if output.kind in source.KINDS else output.kind
        yield label, place + ", rotated" * bool(output.rotate) + ", old files deleted" * bool(output.keep)
    if not settings.outputs:
        yield "output", "none"
    yield "server", f"{settings.control.host}, port {settings.control.port}" if settings.control else "off"
    yield "state", str(settings.state.file) if settings.state else "not saved"
