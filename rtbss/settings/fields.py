"""What every section of the settings is made of."""

import os
import unicodedata
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from rtbss import limits

MAX_DEVICE_CHANNELS = 256


class Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


class Choice(Section):
    """A section in which exactly one of the keys `KINDS` is given."""

    KINDS: ClassVar[tuple[str, ...]]

    @property
    def kind(self) -> str:
        return next((kind for kind in self.KINDS if getattr(self, kind) is not None), "")


class For:
    """Marks a key of a `Choice` that has a meaning for these kinds only."""

    def __init__(self, *kinds: str) -> None:
        self.kinds = kinds


def _printable(text: Any) -> Any:
    if not isinstance(text, str):
        return text
    if not text.strip():
        raise ValueError("is empty: give a value, or remove the key")
    if any(unicodedata.category(character) == "Cc" for character in text):
        raise ValueError("holds a control character: use one line, and 'single quotes' around a backslash")
    if text[0] in "“„‘" and text[-1] in "”“’":
        raise ValueError("is in typographic quotes: use straight ones, or none")
    return text


def _locate(path: Path, info: pydantic.ValidationInfo) -> Path:
    try:
        os.fsencode(path)
        return (info.context or {}).get("folder", Path()) / path.expanduser()
    except UnicodeEncodeError:
        raise ValueError("cannot be a file's name in this locale: set LANG=C.UTF-8") from None
    except RuntimeError:
        raise ValueError(f"{path.parts[0]} is nobody's home folder: write the path in full") from None


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if twice := [value for value in values if values.count(value) > 1]:
        raise ValueError(f"has {twice[0]!r} twice: list each once")
    return values


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Text = Annotated[str, Field(max_length=255), BeforeValidator(_printable)]
Location = Annotated[Path, BeforeValidator(_printable), AfterValidator(_locate)]
"""A path. `~` is the home folder, and a relative path starts at the config's folder."""
Locations = Annotated[
    tuple[Location, ...],
    Field(min_length=1, max_length=MAX_DEVICE_CHANNELS),
    BeforeValidator(_listed, json_schema_input_type=Path | list[Path]),
]
Index = Annotated[int, Field(ge=0, lt=MAX_DEVICE_CHANNELS)]
Indices = Annotated[tuple[Index, ...], Field(min_length=1, max_length=MAX_DEVICE_CHANNELS)]
DistinctIndices = Annotated[Indices, AfterValidator(_distinct)]
ReferenceChannels = Annotated[tuple[Index, ...], Field(max_length=2), AfterValidator(_distinct)]
Samplerate = Annotated[int, Field(ge=limits.MIN_SAMPLERATE, le=limits.MAX_SAMPLERATE)]
SampleFormat = Literal["s16", "s24", "s32", "f32"]
