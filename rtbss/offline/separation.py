"""A separator on its way through a recording."""

import logging
from collections.abc import Generator, Iterator

import numpy as np

from rtbss.separators.aligned import Aligned
from rtbss.separators.base import Separator
from rtbss.separators.samples import Read
from rtbss.separators.talkers import Talker, Turn

log = logging.getLogger(__name__)


class Separation(Iterator[np.ndarray]):
    """Gives blocks of (frames, sources) that line up with the recording, and says who is in them."""

    def __init__(self, read: Read, separator: Separator) -> None:
        self.separator, self.sources = separator, separator.sources
        self.faults: dict[int, str] = {}
        """The channels that have been of no use at some time so far, each with its latest reason."""
        self._turns: list[Turn] = []
        self._blocks = self._run(read)

    @property
    def talkers(self) -> tuple[Talker, ...]:
        return self.separator.talkers

    @property
    def clipped(self) -> int:
        return self.separator.clipped

    def turns(self) -> list[Turn]:
        """The turns that have ended since the last call. After the last block, none is open."""
        turns, self._turns = self._turns, []
        return turns

    def close(self) -> None:
        """For a reader that stops early."""
        self._blocks.close()
        self.separator.close()

    def __next__(self) -> np.ndarray:
        return next(self._blocks)

    def _run(self, read: Read) -> Generator[np.ndarray]:
        with self.separator as separator:
            aligned = Aligned(separator)
            for block in read():
                yield from self._noted(aligned.process(block))
            yield from self._noted(aligned.flush())
            if separator.clipped:
                log.warning("%s input samples are clipped: record with less gain", f"{separator.clipped:,}")
            if advice := separator.advice():
                log.warning("%s", advice)

    def _noted(self, block: np.ndarray) -> list[np.ndarray]:
        self._turns += self.separator.turns()
        self.faults = self.faults | self.separator.faults
        return [block] if len(block) else []
