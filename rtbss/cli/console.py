"""What commands say besides their results. It goes to standard error, as standard output may carry audio."""

import logging
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

NO_PRIORITY = "real-time priority was refused, which makes gaps likelier: see docs/devices.md"


class _Lines(logging.Handler):
    """Looks standard error up for each line, so that lines appear above a progress bar that has taken it."""

    def emit(self, record: logging.LogRecord) -> None:
        label = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        try:
            sys.stderr.write(f"{label}{self.format(record)}\n")
            sys.stderr.flush()
        except OSError:
            self.handleError(record)


def show_log() -> None:
    """Show the log of the `rtbss` logger as plain lines. The daemon replaces this handler with its own."""
    logger = logging.getLogger("rtbss")
    logger.handlers[:] = [_Lines()]
    logger.setLevel(logging.INFO)


@contextmanager
def deferred_log() -> Iterator[Callable[[], None]]:
    """Keep lines until the function that this gives is called, so that a stuck terminal cannot stop audio."""
    logger, records = logging.getLogger("rtbss"), deque[logging.LogRecord](maxlen=1000)
    handlers, keeper = logger.handlers, logging.Handler()
    keeper.emit = records.append  # type: ignore[method-assign, assignment]

    def flush() -> None:
        while records:
            record = records.popleft()
            for handler in handlers:
                handler.handle(record)

    logger.handlers = [keeper]
    try:
        yield flush
    finally:
        logger.handlers = handlers
        flush()


def end_at_once_on_interrupt() -> None:
    """For set-up, when nothing is written yet. Inside the compiler, an exception would be late or lost."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def clock(seconds: float) -> str:
    """7.5 s, 2:05 or 1:02:05."""
    if seconds < 60:
        return f"{seconds:.{1 if seconds >= 1 else 3}f} s"
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"
