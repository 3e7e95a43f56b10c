"""The rules that span several keys. Each yields the mistakes that it finds."""

from collections.abc import Iterable, Iterator

from rtbss.settings.fields import Choice, For, Section
from rtbss.settings.mistakes import Key, Mistake
from rtbss.settings.model import InputSettings, OutputSettings, Settings


def check_keys(settings: Settings) -> Iterator[Mistake]:
    """Keys that are missing, exclude each other, or would have no effect."""
    yield from _check_input(settings.input)
    if settings.array:
        yield from _check_kind(settings.array, ("array",))
    for index, output in enumerate(settings.outputs):
        yield from _check_output(output, ("outputs", index))
        if output.pipe and any(other.pipe for other in settings.outputs[:index]):
            yield Mistake(("outputs", index, "pipe"), "standard output is already taken: keep one pipe")


def _check_input(source: InputSettings) -> Iterator[Mistake]:
    yield from _check_kind(source, ("input",))
    for name in ("samplerate", "channel_count") if source.pipe else ():
        if getattr(source, name) is None:
            key: Key = ("input", name)
            yield Mistake(key, "is missing: raw PCM does not describe itself, so add it", rests_on=(key,))
    if not (reference := source.reference):
        return
    key = ("input", "reference")
    yield from _any_of(reference, key, type(reference).model_fields)
    if reference.device and reference.file:
        yield Mistake(key, "has both device and file: keep one")
    elif (reference.device and source.file) or (reference.file and source.device):
        yield Mistake(key, "a file and a device do not start together: take both from files, or from devices")
    elif reference.file and source.loop:
        yield Mistake(key, "a second file cannot loop with the first: make it a channel of the recording")
    elif (reference.device or reference.file) and reference.channels == ():
        yield Mistake((*key, "channels"), "is empty: list one or two, or remove the key")


def _check_output(output: OutputSettings, key: Key) -> Iterator[Mistake]:
    yield from _check_kind(output, key)
    if output.path and output.keep and not output.rotate:
        problem = "deletes old files of a series: add rotate, or remove keep"
        yield Mistake((*key, "keep"), problem, rests_on=((*key, "rotate"),))
    if output.activity and output.rotate and output.rotate.megabytes:
        yield Mistake((*key, "rotate", "megabytes"), "counts audio, and turns have none: rotate by seconds")
    for name, limits in (("rotate", output.rotate), ("keep", output.keep)):
        if limits:
            yield from _any_of(limits, (*key, name), type(limits).model_fields)


def _check_kind(section: Choice, key: Key) -> Iterator[Mistake]:
    yield from _any_of(section, key, section.KINDS)
    given, fields = _given(section, section.KINDS), type(section).model_fields
    if len(given) > 1:
        remedy = "start each output with '- '" if key[0] == "outputs" else "keep one"
        yield Mistake(key, f"has both {given[0]} and {given[1]}: {remedy}")
    for name in _given(section, fields) if len(given) == 1 else ():
        for kinds in (mark.kinds for mark in fields[name].metadata if isinstance(mark, For)):
            if given[0] not in kinds:
                problem = f"is for {' or '.join(map(_a, kinds))}, and this is {_a(given[0])}: remove it"
                yield Mistake((*key, name), problem)


def _a(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


def _any_of(section: Section, key: Key, names: Iterable[str]) -> Iterator[Mistake]:
    if not _given(section, names):
        yield Mistake(key, f"is incomplete: add one of {', '.join(names)}", rests_on=(key,))


def _given(section: Section, names: Iterable[str]) -> list[str]:
    return [name for name in names if getattr(section, name) != type(section).model_fields[name].default]
