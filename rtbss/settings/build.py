"""From settings to an engine, for the commands and the daemon alike."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from rtbss.audio.base import Input, Output
from rtbss.audio.pipes import PipeOutput
from rtbss.audio.writing import FileOutput, refuse_input
from rtbss.engine import Engine, Route
from rtbss.limits import MAX_REFERENCES
from rtbss.reports.rttm import RttmOutput
from rtbss.separators.base import Separator
from rtbss.separators.registry import find
from rtbss.settings.inputs import open_input, positions_mm
from rtbss.settings.model import OutputSettings, Settings


class Feed(NamedTuple):
    """What an output is given."""

    samplerate: int
    talkers: tuple[int, ...]
    microphones: tuple[int, ...]

    @property
    def columns(self) -> int:
        return len(self.talkers) + len(self.microphones)


MakeOutput = Callable[[OutputSettings, Feed, Input], Output]


def build_engine(settings: Settings, *, force: bool = False, duration: float | None = None) -> Engine:
    """Ready to start. No file is written until then; with `force`, existing ones are replaced."""
    find(settings.separator.method).Options.parse(settings.separator.options)  # before a device opens
    return assemble(settings, open_input(settings), partial(make_output, force=force), duration)


def assemble(settings: Settings, source: Input, make: MakeOutput, duration: float | None = None) -> Engine:
    """An engine around an open input, with an output for each of the settings'. On failure all is closed."""
    with ExitStack() as undo:
        undo.push(source)
        engine = Engine(source, create_separator(settings, source), duration=duration)
        undo.pop_all()
        undo.push(engine)
        engine.people.retag(lambda tags: tags.configured(settings.talkers))
        for wanted in settings.outputs:
            feed = feed_for(wanted, settings, source, engine.sources)
            engine.change(add=[route(wanted, feed, source, make)])
        undo.pop_all()
    return engine


def create_separator(settings: Settings, source: Input) -> Separator:
    method, _, arguments = separator_recipe(settings, source)
    return method(source.channels, source.samplerate, **arguments, **settings.separator.options)


def separator_recipe(settings: Settings, source: Input) -> tuple[type[Separator], object, dict[str, Any]]:
    """All that a separator is made from, in a form that can be compared."""
    wanted, method = settings.separator, find(settings.separator.method)
    references, places = source.references, positions_mm(settings, source)
    plays = [output for output in settings.outputs if output.device]
    if plays and settings.input.hears_loudspeakers:
        sources = method.count_sources(source.channels, wanted.sources, references or 1)
        played = {talker for output in plays for talker in output.talkers or range(sources)}
        references = max(references, min(MAX_REFERENCES, references + len(played)))
    return (
        method,
        method.Options.parse(wanted.options),
        {
            "sources": method.count_sources(source.channels, wanted.sources, references),
            "realtime": source.realtime or bool(plays),  # by a clock, audio must not wait for the learner
            "references": references,
            "positions": places and [place and tuple(mm / 1000 for mm in place) for place in places],
            "channel_numbers": source.chosen,
        },
    )


def feed_for(wanted: OutputSettings, settings: Settings, source: Input, sources: int) -> Feed:
    # A device has its own resampler, which also follows its clock.
    rate = source.samplerate if wanted.device else wanted.samplerate or source.samplerate
    talkers, microphones = wanted.talkers or tuple(range(sources)), tuple(range(source.channels))
    match wanted.kind:
        case "capture":  # a reference that nobody named would be replayed as a microphone
            return Feed(
                rate, (), tuple(range(source.channels + source.references * bool(settings.input.reference)))
            )
        case "activity":
            return Feed(rate, (), ())
        case "report":
            return Feed(rate, talkers, microphones)
    return Feed(rate, talkers, ())


def route(wanted: OutputSettings, feed: Feed, source: Input, make: MakeOutput) -> Route:
    if wanted.path and not wanted.split:
        refuse_input(wanted.path, source.paths)  # before anyone is told to use --force
    return Route(make(wanted, feed, source), feed.talkers, feed.microphones, feed.samplerate)


def make_output(
    wanted: OutputSettings, feed: Feed, source: Input, *, force: bool = False, wait: bool = False
) -> Output:
    """With `wait`, a device may be absent at first."""
    if wanted.device:
        from rtbss.audio.playback import DeviceOutput

        layout = (feed.columns, wanted.channels, wanted.samplerate, wanted.buffer_ms)
        return DeviceOutput(wanted.device, feed.samplerate, *layout, wait)
    if not (path := wanted.path):
        return PipeOutput(wanted.format)
    if wanted.activity:
        return RttmOutput(path, source.paths[0].stem if source.paths else source.name, force)
    if wanted.report:
        from rtbss.reports.report import ReportOutput

        title = source.paths[0].name if source.paths else source.name
        return ReportOutput(path, feed.samplerate, len(feed.talkers), title, force)
    return FileOutput(
        path, feed.samplerate, feed.columns, format=wanted.format, split=wanted.split, force=force
    )
