"""The flags that `live` and `replay` share, and the run that they describe."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from typing import Any

from rtbss.cli import console, flags
from rtbss.cli.web import Array, Listen, Web, array_settings, control_settings
from rtbss.errors import RtbssError


@dataclass(frozen=True)
class RunFlags:
    output: flags.Outputs = None
    play: flags.Play = None
    method: flags.Method = "room"
    sources: flags.Sources = None
    channels: flags.Channels = None
    reference: flags.Reference = None
    options: flags.Set = None
    duration: flags.Duration = None
    split: flags.Split = False
    format: flags.Format = None
    output_samplerate: flags.OutputSamplerate = None
    buffer_ms: flags.BufferMs = None
    play_samplerate: flags.PlaySamplerate = None
    force: flags.Force = False
    activity: flags.Activity = None
    web: Web = False
    listen: Listen = None
    array: Array = None
    quiet: flags.Quiet = False

    @property
    def serves(self) -> bool:
        return self.web or self.listen is not None

    def run(self, source: dict[str, Any], **files: object) -> None:
        """`source` is the settings' input, and `files` are more outputs by their kind."""
        console.end_at_once_on_interrupt()
        reference = flags.reference(self.reference, "file" if "file" in source else "device")
        others = [{kind: path} for kind, path in (files | {"activity": self.activity}).items() if path]
        settings = flags.settings(
            {
                "input": source | {"channels": flags.numbers(self.channels), "reference": reference},
                "separator": flags.separator(self.method, self.sources, self.options),
                "outputs": self._talker_outputs() + others,
                "array": array_settings(self.array),
                "control": control_settings(self.listen),
            }
        )
        from rtbss.cli import session
        from rtbss.settings.build import build_engine

        engine = build_engine(settings, force=self.force, duration=self.duration)
        session.run(engine, settings, web=self.serves, quiet=self.quiet)

    def _talker_outputs(self) -> list[dict[str, Any]]:
        sections: list[dict[str, Any]] = []
        for name, route in map(flags.routed, self.output or ()):
            place: dict[str, Any] = {"pipe": "stdout"} if name == "-" else {"file": name, "split": self.split}
            sections.append(place | route | {"format": self.format, "samplerate": self.output_samplerate})
        for name, route in map(flags.routed, self.play or ()):
            sections.append(
                {"device": name, "buffer_ms": self.buffer_ms, "samplerate": self.play_samplerate} | route
            )
        for flag, idle, needed in (
            ("--split", self.split and not any("file" in section for section in sections), "-o FILE"),
            ("--format", self.format and not self.output, "-o"),
            ("--output-samplerate", self.output_samplerate is not None and not self.output, "-o"),
            ("--buffer-ms", self.buffer_ms is not None and not self.play, "--play"),
            ("--play-samplerate", self.play_samplerate is not None and not self.play, "--play"),
        ):
            if idle:
                raise RtbssError(f"{flag} has no effect without {needed}: add that, or remove it")
        return sections


def with_run_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the shared flags after the command's own, and hands them over as its first argument."""

    @wraps(command)
    def wrapper(**values: Any) -> None:
        command(RunFlags(**{field.name: values.pop(field.name) for field in fields(RunFlags)}), **values)

    _, *own = inspect.signature(command).parameters.values()
    parameters = [*own, *inspect.signature(RunFlags).parameters.values()]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
