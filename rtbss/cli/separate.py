"""`rtbss separate`: the best result for files, one or many."""

import logging
import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, as_completed
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rtbss import limits
from rtbss.cli import flags
from rtbss.cli.console import clock, count
from rtbss.errors import RtbssError, suggest

if TYPE_CHECKING:
    from rtbss.batch.job import Job, Result
    from rtbss.cli.pools import Show

log = logging.getLogger(__name__)

Inputs = Annotated[
    list[Path],
    typer.Argument(metavar="IN...", help="Sound or video files, or - for standard input.", readable=False),
]
Sources = Annotated[
    str,
    typer.Option(
        "--sources",
        "-n",
        metavar="N",
        help="How many tracks. auto: one for each person with room, and else one per channel.",
    ),
]


def separate(
    inputs: Inputs,
    output: Annotated[
        str,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A file: the INs are one recording, such as a file per microphone or recorder. "
            "A folder: each IN is a recording of its own.",
        ),
    ],
    method: Annotated[
        str,
        typer.Option(
            "--method",
            "-m",
            metavar="NAME",
            help="room or another of replay's methods; or block-likelihood, mutual-information or sobi.",
        ),
    ] = "room",
    sources: Sources = "auto",
    channels: flags.Channels = None,
    reference: flags.Reference = None,
    assignments: flags.Set = None,
    split: flags.Split = False,
    format: flags.Format = None,
    report: Annotated[
        str | None,
        typer.Option(metavar="FILE.html", help="Also write a page to see and hear. For many: a folder."),
    ] = None,
    activity: Annotated[
        str | None, typer.Option(metavar="FILE.rttm", help="Also write who spoke when. For many: a folder.")
    ] = None,
    jobs: Annotated[
        int, typer.Option("--jobs", "-j", metavar="N", help="How many recordings at a time.")
    ] = 1,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Run on this Dask cluster, which must see the same files."),
    ] = None,
    force: flags.Force = False,
    quiet: flags.Quiet = False,
) -> None:
    """Separate recordings into a track for each person, clean from the first sample.

    It looks ahead, which live audio cannot, and so does better than `rtbss replay`.
    """
    from rtbss.audio.pcm import SUBTYPES
    from rtbss.batch.plan import plan
    from rtbss.cli import pools

    if format is not None and format not in SUBTYPES:
        raise RtbssError(f"--format {format}: {suggest(format, SUBTYPES)}")
    if jobs < 1:
        raise RtbssError(f"--jobs {jobs}: give 1 or more")
    if Path("-") in inputs and (scheduler or inputs[1:]):
        raise RtbssError("standard input cannot be shared among jobs or machines: save it to a file first")
    played, job = read_flags(method, sources, channels, reference, assignments)
    work = [
        job(files.absolute() if scheduler else files, format=format, split=split, force=force)
        for files in plan(inputs, output, report, activity, played, split)
    ]
    pools.hold_warnings(quiet)
    failed = 0
    with (
        progress_bar(len(work), quiet, "Learning", "Separating") as show,
        pools.on_cluster(work, scheduler)
        if scheduler
        else pools.on_this_machine(work, jobs, show, quiet) as futures,
    ):
        running = {future: number for number, future in enumerate(futures)}
        for future in as_completed(running):
            show(running[future], 1)
            failed += not _tell(work[running[future]], future)
    if failed and len(work) > 1:
        log.error("%d of %d recordings could not be separated whole: see above", failed, len(work))
    raise typer.Exit(1 if failed else 0)


def read_flags(
    method: str, sources: str, channels: str | None, reference: str | None, assignments: list[str] | None
) -> tuple[Path | None, Callable[..., Job]]:
    """The reference's file, and what makes a job. A mistake is told once, however many jobs there are."""
    from rtbss import offline
    from rtbss.batch.job import Job

    picked, options = flags.numbers(channels), flags.options(assignments)
    played = flags.reference(reference, "file") or {}
    if not re.fullmatch(r"auto|[0-9]{1,9}", sources):
        raise typer.BadParameter(f"'{sources}' is no number, nor auto", param_hint="--sources")
    wanted = None if sources == "auto" else int(sources)
    references = len(played.get("channels", played))
    offline.check(method, len(picked) if picked else limits.MAX_CHANNELS, wanted, options, references)
    if picked and len(set(picked)) < len(picked):
        raise RtbssError(f"--channels {channels}: name each channel once")
    job = partial(
        Job,
        method=method,
        sources=wanted,
        options=options,
        channels=picked,
        references=played.get("channels"),
    )
    return Path(played["file"]) if "file" in played else None, job


def _tell(job: Job, future: Future[Result]) -> bool:
    """Say how a job went, and return whether it went well."""
    if error := future.exception():
        log.error(_named(job, error if isinstance(error, RtbssError) else repr(error)))
        return False
    result = future.result()
    summarise(job, result)
    log.info(f"wrote {', '.join(map(str, result.written))}")
    if result.error:
        log.error(result.error)
    return not result.error


def summarise(job: Job, result: Result) -> None:
    for note in result.notes:
        log.info(note)
    for warning in result.warnings:
        log.warning(_named(job, warning))
    log.info(
        f"separated {clock(result.seconds)} of {job.files.name} ({count(result.channels, 'channel')}) into "
        f"{count(result.sources, 'track')} with {job.method}: took {clock(result.took_s)}"
    )
    for line in _speaking_times(result):
        log.info(line)


def _named(job: Job, line: object) -> str:
    return str(line) if str(job.files.inputs[0]) in str(line) else f"{job.files.name}: {line}"


def _speaking_times(result: Result) -> Iterator[str]:
    if not result.turns:
        yield "  nobody was heard to speak"
        return
    for talker, output in sorted(result.talkers.items()):
        spans = [turn.end_s - turn.start_s for turn in result.turns if turn.talker == talker]
        track = f", on track {output}" if output not in (talker, None) else ""
        speech = f"speaks for {clock(sum(spans))} in {count(len(spans), 'turn')}" if spans else "never speaks"
        yield f"  talker{talker} {speech}{track}"


@contextmanager
def progress_bar(total: int, quiet: bool, preparing: str, working: str) -> Iterator[Show]:
    if quiet or not sys.stderr.isatty():
        yield lambda number, share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    shares = [0.0] * total
    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(preparing, total=None)

        def show(number: int, share: float) -> None:
            if share:
                bar.update(task, description=working, total=total, advance=share - shares[number])
                shares[number] = share

        yield show
