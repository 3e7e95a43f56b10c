"""How a method declares its options."""

from collections.abc import Mapping
from typing import Any, Self

import pydantic

from rtbss.errors import RtbssError, suggest


class Options(pydantic.BaseModel):
    """A method's options. Times are in seconds or milliseconds, so that they hold at any sample rate."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        try:
            return cls(**options)
        except pydantic.ValidationError as error:
            mistake = error.errors()[0]
            name = ".".join(map(str, mistake["loc"]))
            if mistake["type"] == "extra_forbidden":
                raise RtbssError(f"unknown option '{name}': {suggest(name, cls.model_fields)}") from None
            reason = mistake["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            raise RtbssError(f"option {name}={mistake['input']!r}: {reason}" if name else reason) from None
