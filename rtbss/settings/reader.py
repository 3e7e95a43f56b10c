"""The two ways to `Settings`: from the flags' values, and from a YAML file."""

import copy
from collections.abc import Mapping
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import pydantic

from rtbss.settings.mistakes import ConfigError, Key, Mistake, SettingError, explain
from rtbss.settings.model import Settings
from rtbss.settings.rules import check_keys

MAX_CONFIG_BYTES = 128 * 1024
MAX_REPORTED = 100


def parse(data: Mapping[str, Any]) -> Settings:
    """Settings from nested dictionaries shaped like the YAML. Raises SettingError on the first mistake."""
    settings, mistakes = _review(copy.deepcopy(dict(data)), Path(), thorough=False)
    if mistakes:
        raise SettingError(mistakes[0])
    return settings


def load(path: Path, *, thorough: bool = True) -> Settings:
    """Settings from a YAML file. Raises ConfigError with every mistake. No device is opened.

    `thorough` also holds them against the method, the known arrays and the files that they name.
    """
    from rtbss.settings.document import Document, Unreadable

    try:
        document = Document(_read(path))
    except Unreadable as error:
        raise ConfigError(f"{path}:{error.mistake.line}: {error.mistake}") from None
    data = {} if document.data is None else document.data
    if not isinstance(data, dict):
        raise ConfigError(f"{path}:1: this is not a config: start with a line like 'input: {{device: NAME}}'")
    settings, mistakes = _review(data, path.absolute().parent, thorough=thorough)
    placed = [(each.line or document.line_of(each.key), str(each)) for each in document.mistakes + mistakes]
    if placed:
        lines = [f"{path}:{line}: {text}" for line, text in sorted(set(placed))]
        more = [f"and {len(lines) - MAX_REPORTED} more"] if len(lines) > MAX_REPORTED else []
        raise ConfigError("\n".join(lines[:MAX_REPORTED] + more))
    return settings


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}; give the path of a YAML config") from None
    if len(text) > MAX_CONFIG_BYTES:
        raise ConfigError(f"{path} is over the limit of {MAX_CONFIG_BYTES // 1024} KiB: is it a YAML config?")
    return text


def _review(data: dict[str, Any], folder: Path, *, thorough: bool) -> tuple[Settings, list[Mistake]]:
    """The settings without their wrong values, so that the rest is still judged; and the mistakes."""
    mistakes: list[Mistake] = []
    dropped: set[Key] = set()
    while True:
        data["input"] = {} if data.get("input") is None else data["input"]
        try:
            settings = Settings.model_validate(data, context={"folder": folder})
            break
        except pydantic.ValidationError as failure:
            errors = failure.errors(include_url=False)
            inner = {error["loc"][:n] for error in errors for n in range(len(error["loc"]))}
            mistakes += [
                Mistake(error["loc"], explain(error))
                for error in errors
                if error["loc"] not in inner and error["loc"] not in dropped
            ]
            culprits = {_culprit(data, error["loc"]) for error in errors}
            for key in sorted(culprits, key=len, reverse=True):
                _drop(data, key)
            dropped |= culprits

    def is_doubtful(key: Key) -> bool:
        return any(key[: len(gone)] == gone[: len(key)] for gone in dropped)

    found = list(check_keys(settings))
    if thorough:
        from rtbss.settings.feasibility import check_feasibility

        found += check_feasibility(settings)
    return settings, mistakes + [each for each in found if not any(map(is_doubtful, each.rests_on))]


def _culprit(data: Any, key: Key) -> Key:
    """The innermost output or named value that is present on the way to `key`."""
    reached = 0
    for depth, part in enumerate(key, 1):
        if not (
            part in data
            if isinstance(data, dict)
            else isinstance(data, list | tuple) and isinstance(part, int)
        ):
            break
        if isinstance(data, dict) or key[: depth - 1] == ("outputs",):
            reached = depth
        data = data[part]
    return key[:reached]


def _drop(data: Any, key: Key) -> None:
    section = reduce(getitem, key[:-1], data)
    if isinstance(section, dict):
        del section[key[-1]]
    else:
        section[key[-1]] = {}  # the later outputs keep their numbers
