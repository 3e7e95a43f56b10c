"""`rtbss evaluate`: scores against true sources."""

import json
import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from rtbss.cli import flags
from rtbss.errors import RtbssError

log = logging.getLogger(__name__)


def evaluate(
    result: Annotated[
        list[Path],
        typer.Argument(
            metavar="RESULT...",
            help="Files to compare, or one mono file per talker. An .rttm has its turns scored.",
        ),
    ],
    scene: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A folder with mix.wav and truth.wav, as simulate writes."),
    ] = None,
    truth: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="The sources as the first microphone hears them. Repeat for mono files."
        ),
    ] = None,
    mix: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The recording that was separated.")
    ] = None,
    turns: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The true turns, as RTTM. Default: whenever a true source sounds."),
    ] = None,
    channels: flags.Channels = None,
    start: Annotated[
        float, typer.Option("--from", metavar="SECONDS", help="Leave the opening out of the overall scores.")
    ] = 0,
    window: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="The step of the scores over time. Default: a tenth."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
) -> None:
    """Score results against the true sources: SI-SDR, SDR, SIR, and who spoke when."""
    from rtbss.audio.reading import FileInput
    from rtbss.cli.score_tables import Result, document, tables
    from rtbss.lab.diarization import read_rttm, score_turns, turns_of
    from rtbss.lab.evaluate import evaluate
    from rtbss.lab.scene import MIX, TRUTH
    from rtbss.lab.tracks import Slices

    if scene:
        truth, mix = truth or [scene / TRUTH], mix or scene / MIX
    timed = [path for path in result if path.suffix.lower() == ".rttm"]
    sounds = [path for path in result if path not in timed]
    if sounds and not (truth and mix):
        raise RtbssError("scoring needs the true sources and the mixture: give --scene, or --truth and --mix")
    if timed and not (truth or turns):
        raise RtbssError("scoring turns needs the true ones: give --turns, --scene or --truth")
    results: dict[Path, Result] = {}
    with ExitStack() as closing:

        def opened(paths: Path | list[Path], picked: list[int] | None = None) -> FileInput:
            return closing.enter_context(FileInput(paths, picked))

        if sounds and truth and mix:
            wanted, heard = opened(truth), opened(mix, flags.numbers(channels))
            several = all(opened(path).channels >= max(2, wanted.channels) for path in sounds)
            sources, microphones = Slices(wanted), Slices(heard)
            for got in map(opened, sounds) if several else [opened(sounds)]:
                for other in (wanted, got):
                    if other.samplerate != heard.samplerate:
                        raise RtbssError(
                            f"{other.name} is at {other.samplerate} Hz and {heard.name} at "
                            f"{heard.samplerate} Hz: resample them to one rate"
                        )
                try:
                    found = evaluate(sources, Slices(got), microphones, heard.samplerate, start, window)
                except RtbssError as error:
                    raise RtbssError(f"{got.name}: {error}") from None
                if found.delay_s:
                    off = f"{abs(1000 * found.delay_s):.4g} ms {'late' if found.delay_s > 0 else 'early'}"
                    log.warning("%s is %s, and is scored as if it were aligned", got.name, off)
                results[got.paths[0]] = Result(got.name, found)
        if timed:
            if turns:
                true_turns = read_rttm(turns)
            else:
                wanted = opened(truth or [])
                true_turns = turns_of(Slices(wanted), wanted.samplerate)
            for path in timed:
                its_audio = next((each for each in results if each.with_suffix(path.suffix) == path), path)
                scores = score_turns(true_turns, read_rttm(path), start)
                results.setdefault(its_audio, Result(str(path))).turns = scores
    scored = list(results.values())
    if as_json:
        typer.echo(
            json.dumps(document(scored[0]) if len(scored) == 1 else list(map(document, scored)), indent=2)
        )
    else:
        typer.echo("\n\n".join("\n".join(table) for table in tables(scored)))
