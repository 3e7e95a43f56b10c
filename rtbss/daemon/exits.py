"""Why the daemon ended. The codes are those of sysexits.h, which systemd shows by name."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from rtbss.errors import RtbssError

OUT_OF_MEMORY = (
    "there is not enough memory: close other programs, or use fewer channels or a lower sample rate"
)


class Exit(IntEnum):
    OK = 0
    INPUT = 66
    SERVER = 69
    FAULT = 70
    OUTPUT = 73
    CONFIG = 78


class Failure(RtbssError):
    def __init__(self, code: Exit, message: str) -> None:
        super().__init__(message)
        self.code = code


@contextmanager
def failing_as(code: Exit) -> Iterator[None]:
    try:
        yield
    except Failure:
        raise
    except RtbssError as error:
        raise Failure(code, str(error)) from None
