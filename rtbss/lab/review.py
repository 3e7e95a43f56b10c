"""The outputs behind `--report` and `--activity`."""

from pathlib import Path

from rtbss.audio.base import Input
from rtbss.engine.ports import Route
from rtbss.reports.activity import RttmOutput
from rtbss.reports.report import ReportOutput


def review_routes(
    source: Input, sources: int, report: Path | None, activity: Path | None, force: bool
) -> list[Route]:
    """A route for each of the files that is asked for. Nothing is written until its output is opened."""
    recording = source.paths[0] if source.paths else Path(source.name)
    routes = []
    if report:
        page = ReportOutput(report, source.samplerate, sources, recording.name, force)
        routes.append(Route(page, microphones=[0]))
    if activity:
        routes.append(Route(RttmOutput(activity, source.samplerate, sources, recording.stem, force)))
    return routes
