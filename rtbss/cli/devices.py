"""`rtbss devices`: the sound devices that can be named."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from rtbss.errors import RtbssError

if TYPE_CHECKING:
    from rtbss.audio.devices import Device


def devices(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """List sound devices, and the known arrays among them."""
    from dataclasses import asdict

    from rtbss.audio.devices import NO_DEVICES

    found = _survey()
    if as_json:
        typer.echo(json.dumps([asdict(device) for device in found], indent=2))
        return
    if not found:
        raise RtbssError(NO_DEVICES)
    served_cards = {device.card for device in found}
    labels = {
        each: each.full_label if each.name in served_cards - {each.address} else each.label for each in found
    }
    width = max(map(len, labels.values()))
    for kind, heading in (("input", "Inputs (--input)"), ("output", "Outputs (--play)")):
        typer.secho(heading, bold=True)
        for device in sorted((each for each in found if each.kind == kind), key=lambda each: each.monitor):
            channels = f"{device.channels or 'any':>3} channel{' ' if device.channels == 1 else 's'}"
            row = f"  {labels[device]:<{width}}  {channels}  {device.samplerate:>6} Hz  {_notes(device)}"
            typer.echo(row.rstrip())


def _survey() -> list[Device]:
    """Every device, with the one default of each kind, and the card behind each ALSA name of a server."""
    from dataclasses import replace

    from rtbss.audio.devices import defaults
    from rtbss.audio.hosting import Host

    found = []
    with Host() as host:
        listed = host.devices()
        chosen = defaults(listed, "input") + defaults(listed, "output")
        for device in listed:
            device = replace(device, default=device in chosen)
            with suppress(RtbssError):
                device = host.resolve(device)
            found.append(device)
    return found


def _notes(device: Device) -> str:
    notes = ["the default"] if device.default else []
    if device.address not in (None, device.name):
        notes.append(f"leads to {device.address}")
    elif device.description not in ("", device.name):
        notes.append(device.description)
    return "; ".join(notes + _array_note(device))


def _array_note(device: Device) -> list[str]:
    if not (array := device.array):
        return []
    if device.lacks_raw_channels:
        return [f"{array.title}, no raw channels: {device.raw_remedy}"]
    if array.rotates:
        return [f"{array.title} or linear kit"]
    return [f"{array.title}, raw channels {array.raw[0]}-{array.raw[-1]}"]
