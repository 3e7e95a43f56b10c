"""What shows while an engine runs: meters or a progress bar on a terminal, and plain lines elsewhere."""

import logging
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from rtbss.cli.console import clock, count
from rtbss.engine import Engine, Status

if TYPE_CHECKING:
    from rich.console import RenderableType

    from rtbss.settings import Settings

log = logging.getLogger(__name__)
Show = Callable[[Status], None]

_LINE_EVERY_S = 5
_METER_RANGE_DB = 70


def choose(engine: Engine, settings: Settings, quiet: bool) -> AbstractContextManager[Show]:
    source = engine.input
    live = source.realtime or bool(settings.input.pipe)
    if live:
        targets = ", ".join(output.name for output in engine.outputs)
        log.info(
            f"listening to {source.name} (channels {', '.join(map(str, source.chosen))} "
            f"at {source.samplerate / 1000:g} kHz), "
            + (f"sending to {targets}" if targets else "showing levels only: add --play or -o for audio")
        )
    if quiet or not sys.stderr.isatty():
        return nullcontext(_lines(engine, live))
    return _meters(settings) if live else _progress(engine)


def _figures(status: Status) -> str:
    lost = f", {clock(status.lost_frames / status.samplerate)} of input lost" if status.lost_frames else ""
    return (
        f"load {status.load:.0%}, delay {status.delay_ms:.0f} ms, {count(status.dropouts, 'dropout')}{lost}"
    ) + ("" if status.echo_removed_db is None else f", echo down {status.echo_removed_db:.0f} dB")


def _total(engine: Engine) -> float | None:
    lengths = (engine.input.frames, engine.duration and engine.duration * engine.samplerate)
    return min(filter(None, lengths), default=None)


def _lines(engine: Engine, live: bool) -> Show:
    due = time.monotonic() + (1 if live else _LINE_EVERY_S)

    def show(status: Status) -> None:
        nonlocal due
        if time.monotonic() < due:
            return
        due = time.monotonic() + _LINE_EVERY_S
        if live:
            microphones, talkers = (
                " ".join(f"{level:.0f}" for level in levels)
                for levels in ([each.level_db for each in status.microphones], status.source_db)
            )
            levels = f"microphones {microphones} dB, talkers {talkers} dB"
            log.info(f"{clock(status.seconds)} {status.state}: {levels}, {_figures(status)}")
        elif status.frames:
            whole = f" of {clock(total / status.samplerate)}" if (total := _total(engine)) else ""
            log.info(f"{clock(status.seconds)}{whole} done")

    return show


@contextmanager
def _progress(engine: Engine) -> Iterator[Show]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Progress(
        *columns, console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False
    ) as bar:
        task = bar.add_task("separating", total=_total(engine))
        yield lambda status: bar.update(
            task, completed=status.frames, description=f"separating {clock(status.seconds)}", refresh=True
        )


@contextmanager
def _meters(settings: Settings) -> Iterator[Show]:
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True)
    with Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False) as live:
        yield lambda status: live.update(_panel(settings, status, console.width), refresh=True)


def _panel(settings: Settings, status: Status, width: int) -> RenderableType:
    from rich.text import Text

    span = max(10, min(40, width - 40))
    panel = Text(no_wrap=True, overflow="ellipsis")

    def meter(label: str, level: float, colour: str, note: str, note_colour: str) -> None:
        filled = min(span, max(0, math.ceil(span * (1 + level / _METER_RANGE_DB))))
        panel.append(f"{label[:14]:<15}")
        panel.append("━" * filled, "red" if level > -6 else colour)
        panel.append("·" * (span - filled), "dim")
        panel.append(f" {level:4.0f} dB  ")
        panel.append(f"{note}\n", note_colour)

    panel.append(f"\n{status.state}", "bold green" if status.state == "running" else "bold yellow")
    panel.append(f"  {clock(status.seconds)}  {settings.separator.method}\n\n")
    for microphone in status.microphones:
        meter(
            f"microphone {microphone.channel}", microphone.level_db, "blue", microphone.fault or "", "yellow"
        )
    panel.append("\n")
    holders = {talker.output: talker for talker in status.talkers}
    for output, level in enumerate(status.source_db):
        talker = holders.get(output)
        notes = (
            [talker.name * status.finds_people, "muted" if talker.muted else "speaking" * talker.active]
            if talker
            else []
        )
        label = f"{'output' if status.finds_people else 'talker'} {output}"
        meter(label, level, "green", " ".join(filter(None, notes)), "green")
    if status.silenced:
        panel.append("\nsilent until unmuted\n", "yellow")
    panel.append(f"\n{_figures(status)}", "yellow" if status.dropouts or status.lost_frames else "")
    panel.append("   Ctrl-C stops", "dim")
    return panel
