"""Separates a whole recording from file to file, as a job that any thread or machine can run."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rtbss import offline
from rtbss.audio.base import NamedTurn
from rtbss.audio.track import SideBySide, check_whole
from rtbss.audio.writing import FileOutput, check_writable, split_paths
from rtbss.batch.opening import Opening
from rtbss.batch.plan import Files
from rtbss.batch.staging import Staging
from rtbss.batch.take import Take
from rtbss.errors import RtbssError
from rtbss.offline.separation import Separation
from rtbss.reports.report import ReportOutput
from rtbss.reports.rttm import RttmOutput
from rtbss.separators import health

Progress = Callable[[float], None]
"""Told what share of the output is written. It may raise, which ends the job and leaves no file."""


@dataclass(frozen=True)
class Job:
    """Plain data, so that it can travel to another machine."""

    files: Files
    method: str = "room"
    sources: int | None = None
    options: dict[str, Any] = field(default_factory=dict)
    channels: list[int] | None = None
    references: list[int] | None = None
    format: str | None = None
    split: bool = False
    force: bool = False


@dataclass
class Result:
    channels: int = 0
    sources: int = 0
    seconds: float = 0.0
    took_s: float = 0.0
    talkers: dict[int, int | None] = field(default_factory=dict)
    """Each talker's latest output."""
    turns: list[NamedTurn] = field(default_factory=list)
    written: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    """What is wrong with an input of which the rest was separated."""


def separate_file(job: Job, progress: Progress = lambda share: None) -> Result:
    """Run one job. Its memory does not grow with the recording's length."""
    began, files, result = time.monotonic(), job.files, Result()
    with _keeping(result.warnings), ExitStack() as held, Staging(job.force) as staging:
        take = Take(held, files.inputs, job.channels, job.references, files.reference)
        _check(job, take)
        result.notes = take.align()
        opening = Opening(take)

        def read() -> Iterator[np.ndarray]:
            for block in opening.hidden():
                progress(min(1, result.seconds * take.samplerate / (take.frames or np.inf)))
                yield block

        stream = offline.separate_stream(
            read,
            take.channels,
            take.samplerate,
            job.method,
            job.sources,
            references=take.references,
            channel_numbers=take.chosen,
            **job.options,
        )
        result.channels, result.sources = take.channels, stream.sources
        with closing(stream):
            _write(job, take, opening, stream, staging, result)
        result.written = staging.publish()
    if job.split and (spare := split_paths(files.output, stream.sources + 1)[-1]).exists():
        result.warnings.append(f"{spare} is not from this run, which has only {stream.sources} tracks")
    try:
        check_whole(take.tracks)
    except RtbssError as error:
        result.error = str(error)
    result.took_s = time.monotonic() - began
    return result


def _check(job: Job, take: Take) -> None:
    """Refuse what can be refused before the work."""
    files = job.files
    if take.channels + take.references == 1 and files.one_of_many:
        raise RtbssError(
            f"{take.name} has one channel, and separation needs two or more: "
            "for one file per microphone, name one output, as in -o talkers.wav"
        )
    sources = offline.check(job.method, take.channels, job.sources, job.options, take.references)
    _audio(job, files.output, take.samplerate, sources or 1)
    for path in filter(None, (files.report, files.activity)):
        check_writable(path, job.force)


def _audio(job: Job, path: Path, samplerate: int, sources: int) -> FileOutput:
    return FileOutput(path, samplerate, sources, format=job.format, split=job.split, force=job.force)


def _write(
    job: Job, take: Take, opening: Opening, stream: Separation, staging: Staging, result: Result
) -> None:
    files, rate, recording = job.files, take.samplerate, job.files.inputs[0]
    _audio(job, files.output, rate, stream.sources)  # now that the count is known
    with ExitStack() as opened:
        audio = opened.enter_context(_audio(job, staging.stand_in(files.output), rate, stream.sources))
        report = rttm = None
        if files.report:
            report = ReportOutput(staging.stand_in(files.report), rate, stream.sources, recording.name)
            opened.enter_context(report)
        if files.activity:
            rttm = opened.enter_context(RttmOutput(staging.stand_in(files.activity), recording.stem))
        heard = SideBySide([take.blocks()], [take.channels + take.references])
        frames = 0
        for block in opening.given_back(stream, stream.sources):
            audio.write(block)
            if report:
                report.write(np.hstack([block, heard.take(len(block))[:, : take.channels]]))
            frames += len(block)
            result.seconds = frames / rate
            _note_turns(stream, result)
        _note_turns(stream, result)
        result.turns = opening.with_own(result.turns, result.talkers)
        for output in filter(None, (report, rttm)):
            for turn in result.turns:
                output.note(turn)
    if audio.clipped:
        result.warnings.append(f"{audio.clipped:,} samples were clipped: write a .wav file with --format f32")


def _note_turns(stream: Separation, result: Result) -> None:
    """With fewer outputs than people, someone may have lost theirs since the turn ended."""
    for talker in stream.talkers:
        if talker.output is not None or talker.id not in result.talkers:
            result.talkers[talker.id] = talker.output
    result.turns += [NamedTurn(*turn, result.talkers.get(turn.talker)) for turn in stream.turns()]


def is_held(record: logging.LogRecord) -> bool:
    """Whether it is shown with the job's result: a warning, or word that a channel works again."""
    return record.levelno >= logging.WARNING or record.name == health.log.name


@contextmanager
def _keeping(lines: list[str]) -> Iterator[None]:
    """What this thread logs is kept, so that it can be shown beside its recording's name."""
    thread = threading.get_ident()

    class Keeper(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.thread == thread and is_held(record) and record.getMessage() not in lines:
                lines.append(record.getMessage())

    keeper = Keeper()
    logging.getLogger("rtbss").addHandler(keeper)
    try:
        yield
    finally:
        logging.getLogger("rtbss").removeHandler(keeper)
