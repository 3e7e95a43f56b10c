"""A mistake in the settings: where it is, what is wrong and what to do, in the user's words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

from pydantic_core import ErrorDetails

from rtbss.errors import RtbssError, suggest
from rtbss.settings.fields import Section
from rtbss.settings.model import Settings

Key = tuple[str | int, ...]
"""The way to a value, as in ("outputs", 0, "file")."""

_LONGEST_QUOTE = 60


@dataclass(frozen=True)
class Mistake:
    key: Key
    problem: str
    line: int | None = None
    """By default, the key's."""
    rests_on: tuple[Key, ...] = ()
    """Not reported while any of these holds a mistake of its own, of which it may be just an echo."""

    def __str__(self) -> str:
        return f"{spell(self.key)}: {self.problem}" if self.key else self.problem


class ConfigError(RtbssError):
    """Every mistake in a config, one to a line."""


class SettingError(RtbssError):
    """One mistake, for a caller who knows its key by another name."""

    def __init__(self, mistake: Mistake) -> None:
        super().__init__(str(mistake))
        self.mistake = mistake


def spell(key: Key) -> str:
    """outputs[0].file"""
    parts = (f"[{part}]" if isinstance(part, int) else f".{quote(part)[1:-1]}" for part in key)
    return "".join(parts).removeprefix(".")


def quote(value: Any) -> str:
    """A user's value, short and on one line."""
    if isinstance(value, dict | list | tuple):
        return "a section" if isinstance(value, dict) else "a list"
    text = "" if value is None else str(value)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")


def explain(error: ErrorDetails, root: Any = Settings) -> str:
    """Pydantic's complaint about a value under the model `root`, as a cause and a remedy."""
    key, value, bounds = error["loc"], quote(error["input"]), error.get("ctx", {})
    bounds = {name: f"{bound:.12g}" if isinstance(bound, float) else bound for name, bound in bounds.items()}
    match error["type"]:
        case "extra_forbidden":
            return f"unknown key: {_home_of(str(key[-1]), _section_at(root, key[:-1]))}"
        case "missing":
            return "is missing: add it"
        case "value_error":
            return str(bounds["error"])
        case "int_parsing" | "int_type" | "int_from_float" | "int_parsing_size":
            return f"{value} is not a whole number: write digits only, without a unit"
        case "float_parsing" | "float_type" | "finite_number":
            return f"{value} is not a number: write it like 1500 or 0.5, without a unit"
        case "bool_parsing" | "bool_type":
            return f"{value} is neither yes nor no: write true or false"
        case "string_type" | "path_type":
            return f"{value} is not text: give one name, in quotes if it holds : [ or {{"
        case "tuple_type":
            return f"{value} is not a list: write [first, second], or start each entry with '- '"
        case "model_type":
            keys = ", ".join(_section_at(root, key).model_fields)
            return f"{value} is not a section: write 'key: value' pairs, from {keys}"
        case "dict_type":
            return f"{value} is not a section: write 'key: value' pairs"
        case "literal_error":
            choices = [word.strip("'") for word in bounds["expected"].replace(" or ", ", ").split(", ")]
            return f"{value} is not allowed: {suggest(str(error['input'])[:_LONGEST_QUOTE].lower(), choices)}"
        case "less_than_equal" if key == ("version",):
            return f"{value} is newer than this rtbss, which reads up to {bounds['le']}: upgrade rtbss"
        case kind if kind in _BOUNDS:
            return _BOUNDS[kind].format(value=value, **bounds)
    return error["msg"].replace("Input should", f"{value} should")


_BOUNDS = {
    "greater_than_equal": "{value} is too small: use {ge} or more",
    "greater_than": "{value} is too small: use more than {gt}",
    "less_than_equal": "{value} is too large: use {le} or less",
    "less_than": "{value} is too large: use less than {lt}",
    "too_short": "has too few entries: give at least {min_length}",
    "too_long": "has too many entries: give at most {max_length}",
    "string_too_long": "is too long: use at most {max_length} characters",
}


def _home_of(name: str, section: type[Section]) -> str:
    """Where an unknown key belongs, or what it may have meant."""
    remedy = suggest(name[:_LONGEST_QUOTE].lower(), section.model_fields)
    homes = [home for home, other in _sections(Settings, "the top level") if name in other.model_fields]
    if remedy.startswith("choose") and homes:
        return f"it belongs in {' or '.join(homes)}; check the indentation"
    if remedy.startswith("choose") and "options" in section.model_fields:
        return f"{remedy}; the method's own settings go under options"
    return remedy


def _sections(section: type[Section], name: str) -> Iterator[tuple[str, type[Section]]]:
    yield name, section
    for key, field in section.model_fields.items():
        if inner := _section_in(field.annotation):
            yield from _sections(inner, key)


def _section_at(section: Any, key: Key) -> type[Section]:
    for part in key:
        if isinstance(part, str):
            section = _section_in(section.model_fields[part].annotation)
    return section


def _section_in(annotation: Any) -> Any:
    """The model within `X`, `X | None` or `tuple[X, ...]`."""
    return next((kind for kind in (annotation, *get_args(annotation)) if hasattr(kind, "model_fields")), None)
