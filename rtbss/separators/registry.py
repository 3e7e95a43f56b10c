"""Separators by name. Ours and other packages' alike come from the `rtbss.separators` entry points."""

from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any

from rtbss.errors import RtbssError, suggest
from rtbss.separators.base import Separator
from rtbss.separators.directions import Positions

Method = str | type[Separator]
"""A name, or a plug-in's class."""
DEFAULT = "room"


@cache
def _entries() -> EntryPoints:
    return entry_points(group="rtbss.separators")


def methods() -> list[str]:
    """The names that `create` accepts."""
    return sorted(_entries().names)


def find(method: Method) -> type[Separator]:
    if isinstance(method, type) and issubclass(method, Separator):
        return method
    if not isinstance(method, str):
        raise RtbssError(f"{method!r} is not a method: give a name, or a subclass of rtbss.Separator")
    if method not in methods():
        raise RtbssError(f"unknown on-line method '{method}': {suggest(method, methods())}")
    entry = _entries()[method]
    try:
        return entry.load()
    except Exception as error:
        raise RtbssError(
            f"method '{method}' ({entry.value}) failed to load: {error}; repair or remove its package"
        ) from error


def create(
    method: Method = DEFAULT,
    *,
    channels: int,
    samplerate: int,
    sources: int | None = None,
    references: int = 0,
    positions: Positions | None = None,
    realtime: bool = False,
    **options: Any,
) -> Separator:
    """A streaming separator. With `realtime` it is compiled at once, and never waits for its learner.

    `channels` counts the microphones. The `references`, which loudspeakers play, follow them in each block.

    >>> with create("room", channels=4, samplerate=16000, sources=2) as separator:
    ...     separator.process([[0, 0, 0, 0]] * 160).shape
    (160, 2)
    """
    return find(method)(
        channels,
        samplerate,
        sources,
        references=references,
        positions=positions,
        realtime=realtime,
        **options,
    )
