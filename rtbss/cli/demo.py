"""`rtbss demo`: a simulated recording, through the same engine as live audio."""

import itertools
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rtbss.cli import console, flags
from rtbss.cli.web import Listen, Web, control_settings
from rtbss.errors import RtbssError

if TYPE_CHECKING:
    from rtbss.lab.scene import Scene

_WINDOW_S = 10
_EXPLANATION = (
    "The voices are synthetic, and the room and the people's movements are simulated. "
    "Each talker's figure says how much further they stand out from everything else than in the mixture "
    "(the gain in SI-SDR): at 10 dB, a tenth of the rest is left."
)


def demo(
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="DIR", help="Where the files go. Default: a new rtbss-demo folder."
        ),
    ] = None,
    sources: Annotated[
        int, typer.Option("--sources", "-n", metavar="N", help="2, or 3 with one who walks.")
    ] = 2,
    method: flags.Method = "room",
    channels: flags.Channels = None,
    assignments: flags.Set = None,
    web: Web = False,
    listen: Listen = None,
    force: flags.Force = False,
) -> None:
    """Separate people in a simulated room, and measure the result. Needs no microphone."""
    console.end_at_once_on_interrupt()
    from rtbss.audio.base import choose_channels
    from rtbss.lab.demo import ROOM, demo_scene
    from rtbss.separators.registry import find

    if sources not in (2, 3):
        raise RtbssError(f"the demo has 2 or 3 talkers, not {sources}: for other scenes use rtbss simulate")
    microphones = choose_channels("the demo", len(ROOM.microphones), flags.numbers(channels))
    find(method).count_sources(len(microphones), sources)
    find(method).Options.parse(flags.options(assignments))
    shared = {
        "separator": flags.separator(method, sources, assignments),
        "array": {"positions_mm": (1000 * ROOM.microphones[microphones]).tolist()},
        "control": control_settings(listen),
    }
    scene = demo_scene(sources, microphones=microphones)
    if output or not (web or listen):
        _measure(scene, shared, output or _new_folder(), force)
    if web or listen:
        _serve(scene, shared)


def _new_folder() -> Path:
    names = ("rtbss-demo" + f"-{number}" * (number > 1) for number in itertools.count(1))
    return Path(next(itertools.filterfalse(os.path.lexists, names)))


def _measure(scene: Scene, shared: dict[str, Any], folder: Path, force: bool) -> None:
    from rtbss.audio.reading import FileInput
    from rtbss.audio.writing import check_writable, split_paths
    from rtbss.cli import session
    from rtbss.lab.evaluate import METRICS, evaluate
    from rtbss.lab.scene import MIX
    from rtbss.lab.tracks import Slices
    from rtbss.reports.report import add_gains
    from rtbss.settings import parse
    from rtbss.settings.build import build_engine

    talker, report = folder / "talker.wav", folder / "report.html"
    talkers = split_paths(talker, scene.truth.shape[1])
    for path in (*talkers, report):
        check_writable(path, force)
    scene.save(folder, force)
    settings = parse(
        shared
        | {"input": {"file": folder / MIX}, "outputs": [{"file": talker, "split": True}, {"report": report}]}
    )
    with build_engine(settings, force=force) as engine:
        typer.echo(
            f"{len(talkers)} synthetic voices talk at once, swaying and turning, in a simulated room",
            err=True,
        )
        session.run(engine, settings)
    with FileInput(talkers) as result:
        found = evaluate(scene.truth, Slices(result), scene.mix, scene.samplerate, window_s=_WINDOW_S)
    spans, metric = [*found.over_time, found.overall], METRICS.index("si_sdr")
    add_gains(
        report, dict(zip(found.outputs, found.overall.improvement[:, metric], strict=True)), _EXPLANATION
    )
    typer.echo("\nSI-SDR improvement over the first microphone, learning from nothing:")
    typer.echo(" " * 14 + "".join(f"{f'{span.start_s:g}-{span.end_s:g} s':>11}" for span in spans))
    for output, source in sorted(zip(found.outputs, itertools.count())):
        gains = "".join(f"{span.improvement[source, metric]:+8.1f} dB" for span in spans)
        typer.echo(f"  {talkers[output].name}{gains}")
    typer.echo(f"\nTo hear {MIX} and each talker, open {report.absolute().as_uri()}")
    typer.echo("To watch it happen live, run this again with --web")


def _serve(scene: Scene, shared: dict[str, Any]) -> None:
    from rtbss.cli import session
    from rtbss.lab.scene import MIX
    from rtbss.settings import parse
    from rtbss.settings.build import build_engine

    with TemporaryDirectory() as temporary:
        folder = Path(temporary, "demo")
        scene.save(folder)
        settings = parse(shared | {"input": {"file": folder / MIX, "realtime": True, "loop": True}})
        engine = build_engine(settings)
        engine.input.name = "the demo (synthetic voices)"
        session.run(engine, settings, web=True)
