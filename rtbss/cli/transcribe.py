"""`rtbss transcribe`: who said what, and when."""

import logging
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from rtbss.cli import flags
from rtbss.cli.console import count
from rtbss.cli.separate import Inputs, Sources, progress_bar, read_flags, summarise
from rtbss.errors import RtbssError

log = logging.getLogger(__name__)


def transcribe(
    inputs: Inputs,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .txt, .srt, .vtt or .json file.")
    ],
    model: Annotated[
        str, typer.Option(metavar="NAME", help="A Whisper model: its name on Hugging Face, or a folder.")
    ] = "openai/whisper-base",
    language: Annotated[
        str | None, typer.Option(metavar="CODE", help="As in en or de. Default: found for each person.")
    ] = None,
    method: flags.Method = "room",
    sources: Sources = "auto",
    channels: flags.Channels = None,
    reference: flags.Reference = None,
    assignments: flags.Set = None,
    force: flags.Force = False,
    quiet: flags.Quiet = False,
) -> None:
    """Write who said what, and when.

    The INs are one recording, which is separated as by `rtbss separate`. Needs the transcribe extra.
    """
    from rtbss.audio.pipes import check_readable
    from rtbss.audio.writing import check_writable, explained
    from rtbss.batch import transcript
    from rtbss.batch.job import separate_file
    from rtbss.batch.plan import plan
    from rtbss.batch.staging import Staging
    from rtbss.batch.whisper import Whisper
    from rtbss.cli.pools import hold_warnings

    if not (write := transcript.FORMATS.get(output.suffix.lower())):
        raise RtbssError(
            f"cannot tell what kind of file {output} should be: end it in {', '.join(transcript.FORMATS)}"
        )
    played, make_job = read_flags(method, sources, channels, reference, assignments)
    files, *_ = plan(inputs, str(output), reference=played)
    check_writable(output, force)
    for path in filter(None, (*inputs, played)):
        check_readable(path)  # before a model is fetched
    hold_warnings(quiet)
    whisper = Whisper(model, language, quiet or not sys.stderr.isatty())
    with TemporaryDirectory(prefix="rtbss-") as folder:
        job = make_job(replace(files, output=Path(folder, "talkers.wav")))
        with progress_bar(1, quiet, "Learning", "Separating") as show:
            result = separate_file(job, partial(show, 0))
        summarise(job, result)
        with progress_bar(1, quiet, "Transcribing", "Transcribing") as show:
            phrases = transcript.transcribe(job.files.output, result.turns, whisper, partial(show, 0))
    with Staging(force) as staging, explained(output):
        staging.stand_in(output).write_text(write(phrases), encoding="utf-8")
        staging.publish()
    log.info(f"wrote {count(sum(len(phrase.text.split()) for phrase in phrases), 'word')} to {output}")
    if result.error:
        raise RtbssError(result.error)
