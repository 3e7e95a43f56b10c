"""`--web` and its flags, for every command that runs the engine."""

import re
from typing import Annotated, Any

import typer

from rtbss.errors import RtbssError

Web = Annotated[bool, typer.Option("--web", help="Serve a page on which to watch and hear the talkers.")]
Listen = Annotated[
    str | None,
    typer.Option(
        "--listen",
        metavar="HOST:PORT",
        help="Where the page is served. Implies --web. Default: 127.0.0.1:8765.",
    ),
]
Array = Annotated[
    str | None,
    typer.Option(
        "--array",
        metavar="SHAPE",
        help="For directions: a known array's name, or each microphone in mm, as in '-30,0 30,0'.",
    ),
]


def array_settings(text: str | None) -> dict[str, Any] | None:
    """The settings' array section."""
    if text is None:
        return None
    if "," not in text:
        return {"preset": text}
    places = re.findall(r"[^\s;()\[\]]+", re.sub(r"(?<=[\d.])\s*,\s*", ",", text))
    try:
        return {"positions_mm": [[float(x) for x in place.split(",")] for place in places if place != ","]}
    except ValueError:
        raise RtbssError(f"--array {text}: give x,y in mm for each microphone, as in '-30,0 30,0'") from None


def control_settings(text: str | None) -> dict[str, Any] | None:
    """The settings' control section, from HOST, PORT or HOST:PORT."""
    if text is None:
        return None
    if text.isdecimal():
        return {"port": text}
    match = re.fullmatch(r"(?:\[([^\]]+)\]|([^:\[\]]*))(?::([0-9]+))?", text)
    if not match or not text:
        raise RtbssError(f"--listen {text}: write it as in 192.168.1.20:8765, 8765 or [::1]:8765")
    given = {"host": match[1] or match[2], "port": match[3]}
    return {key: value for key, value in given.items() if value}
