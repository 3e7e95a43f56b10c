"""`rtbss ctl`: asks a running rtbss how it is, and tells it what to do."""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rtbss.cli.console import NO_PRIORITY, clock, count
from rtbss.cli.flags import numbers
from rtbss.errors import RtbssError, suggest

if TYPE_CHECKING:
    from rtbss.web.client import Client

_DEFAULT_URL = "http://127.0.0.1:8765"
_WATCH_EVERY_S = 0.25
_BAR_WIDTH, _BAR_FLOOR_DB = 20, -70
_NOBODY = "nobody has been heard yet"
_ACTIONS = [
    "status",
    "levels",
    "mute",
    "unmute",
    "freeze",
    "unfreeze",
    "reset",
    "method",
    "name",
    "reload",
    "link",
]


def ctl(
    action: Annotated[str, typer.Argument(help="One of the above.")] = "status",
    values: Annotated[list[str] | None, typer.Argument(help="What the action takes.")] = None,
    config: Annotated[
        Path | None, typer.Option("--config", "-c", metavar="FILE", help="Find the daemon by its config.")
    ] = None,
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help=f"Default: {_DEFAULT_URL}.")] = None,
    token_file: Annotated[
        Path | None, typer.Option("--token-file", metavar="FILE", help="Default: ~/.local/state/rtbss/token.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Give status or levels as JSON.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Repeat status or levels until Ctrl-C.")] = False,
) -> None:
    """Control a running daemon, or a command with --web.

    \b
    status              The state, the talkers, the microphones and the outputs
    levels              Each talker's level, with a * while speaking
    mute [TALKER...]    Silence people by their number, or all, in every output and stream
    unmute [TALKER...]
    freeze, unfreeze    Stop learning, or go on
    reset               Forget what was learned
    method NAME         Separate with another method
    name TALKER NAME    Name a talker
    reload              Have the daemon read its config again
    link [STREAM]       The page's address, or that of an output, all, mixture or events
    """
    from rtbss.web.address import events_link, page_link, stream_link

    if action not in _ACTIONS:
        raise RtbssError(f"unknown action '{action}': {suggest(action, _ACTIONS)}")
    client = _connect(config, url, token_file)
    match [action, *(values or [])]:
        case ["status" | "levels"]:
            typer.echo(_show(client.status(), action, as_json))
            while watch:
                time.sleep(_WATCH_EVERY_S)
                typer.echo(_show(client.status(), action, as_json))
        case ["mute" | "unmute", *talkers]:
            chosen = numbers(",".join(talkers), action) if talkers else None
            typer.echo(client.act("mute", talkers=chosen, muted=action == "mute"))
        case ["freeze" | "unfreeze"]:
            typer.echo(client.act("freeze", frozen=action == "freeze"))
        case ["reset" | "reload"]:
            typer.echo(client.act(action))
        case ["method", method]:
            typer.echo(client.act("method", method=method))
        case ["name", talker, *words] if talker.isdecimal() and words:
            typer.echo(client.act("name", talker=int(talker[:9]), name=" ".join(words)))
        case ["link"]:
            client.status()  # a link that would not work is an error
            typer.echo(page_link(client.url, client.token))
        case ["link", "events"]:
            client.status()
            typer.echo(events_link(client.url, client.token))
        case ["link", stream]:
            streams = [*map(str, range(client.status().get("sources", 0))), "all", "mixture", "events"]
            if stream not in streams:
                raise RtbssError(f"there is no stream '{stream}': {suggest(stream, streams)}")
            typer.echo(stream_link(client.url, client.token, stream))
        case _:
            takes = {"method": " NAME", "name": " TALKER NAME, as in name 0 Kitchen", "link": " [STREAM]"}
            raise RtbssError(
                f"that is not what {action} takes: write rtbss ctl {action}{takes.get(action, '')}"
            )


def _connect(config: Path | None, url: str | None, token_file: Path | None) -> Client:
    from rtbss.web.address import server_url
    from rtbss.web.client import Client

    if not config:
        return Client(url or _DEFAULT_URL, token_file)
    from rtbss.settings import load

    control = load(config, thorough=False).control
    if not control:
        raise RtbssError(f"{config} starts no server: add 'control: {{port: 8765}}', and restart the daemon")
    if not (control.port or url):
        raise RtbssError(f"{config} lets the system pick the port: give the address in the log with --url")
    return Client(url or server_url(control.host, control.port), token_file or control.token_file)


def _show(now: dict[str, Any], action: str, as_json: bool) -> str:
    if as_json:
        return json.dumps(now if action == "status" else now["talkers"])
    if "frames" not in now:
        return now["state"] + (f": {now['waiting_for']}" if now["waiting_for"] else "")
    if action == "levels":
        return (
            "   ".join(f"{t['name']} {_meter(t)} {'*' if t['active'] else ' '}" for t in now["talkers"])
            or _NOBODY
        )
    return "\n".join(f"{label:<10} {text}".rstrip() for label, text in _rows(now))


def _rows(now: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [
        ("state", f"{now['state']}, {clock(now['frames'] / now['samplerate'])} of audio"),
        ("input", f"{now['input']}, {now['samplerate']} Hz, {count(now['lost_frames'], 'frame')} lost"),
        ("method", now["method"] + (", learning frozen" if now["frozen"] else "")),
        ("load", f"{now['load']:.1%}, delay {now['delay_ms']:.0f} ms"),
    ]
    if now["echo_removed_db"] is not None:
        rows.append(("echo", f"{now['echo_removed_db']:.0f} dB removed"))
    if now["everyone_muted"]:
        rows.append(("muted", now["silenced"] or "everyone who is not unmuted by number, newcomers too"))
    troubles = [
        now["advice"],
        now["reference_away"] and "the reference device is away, so its echo is not cancelled",
        now["learner_restarts"] and f"the learner began again {count(now['learner_restarts'], 'time')}",
        now["real_time_priority"] is False and (now["dropouts"] or now["lost_frames"]) and NO_PRIORITY,
    ]
    rows += [("warning", trouble) for trouble in troubles if trouble]
    rows += [] if now["talkers"] else [("talkers", _NOBODY)]
    for talker in now["talkers"]:
        notes = [talker["name"]] if talker["name"] != f"Talker {talker['id']}" else []
        notes.append("muted" if talker["muted"] else "speaking" if talker["active"] else "quiet")
        if now["finds_people"]:
            notes.append("no channel" if talker["output"] is None else f"on channel {talker['output']}")
        if sides := [
            f"{talker[key]}" for key in ("direction", "mirror_direction") if talker[key] is not None
        ]:
            notes.append(f"at {' or '.join(dict.fromkeys(sides))} degrees")
        rows.append((f"talker {talker['id']}", f"{_meter(talker)}  {', '.join(notes)}"))
    for microphone in now["microphones"]:
        rows.append((f"mic {microphone['channel']}", f"{_meter(microphone)}  {microphone['fault'] or ''}"))
    for index, output in enumerate(now["outputs"]):
        health = count(output["dropouts"], "dropout") if output["connected"] else output["problem"] or "away"
        rows.append((f"output {index}", output["error"] or f"{output['name']}, {health}"))
    return [*rows, ("listeners", f"{now['listeners']} of {now['max_listeners']}")]


def _meter(source: dict[str, Any]) -> str:
    filled = round(_BAR_WIDTH * min(1, max(0, 1 - source["level_db"] / _BAR_FLOOR_DB)))
    return f"{'#' * filled:.<{_BAR_WIDTH}} {source['level_db']:4.0f} dB"
