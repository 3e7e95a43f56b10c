"""The streaming separator: audio goes through the latest filters, while a thread works on the next."""

from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from rtbss.separators.base import Separator
from rtbss.separators.room.convolver import Convolver, Filters
from rtbss.separators.room.design import Designer
from rtbss.separators.room.knowledge import checked
from rtbss.separators.room.learner import Learner
from rtbss.separators.room.lookahead import Played, separate_stream
from rtbss.separators.room.options import Grid, RoomOptions
from rtbss.separators.room.postfilter import Postfilter
from rtbss.separators.samples import Read

_BACKLOG_S = 8  # a learner that is later than this misses some audio


class Room(Separator):
    """Every hop, the learner gets the audio of that hop, and its filters take over one hop later."""

    Options = RoomOptions
    default_sources = 2
    max_sources = 6
    removes_dc = True

    @classmethod
    def for_recording(
        cls, read: Read, channels: int, samplerate: int, sources: int | None, **arguments: Any
    ) -> Separator:
        array = {name: arguments.pop(name) for name in ("references", "positions", "channel_numbers")}
        played = Played(channels, samplerate, sources or 2, **array)
        microphones = lambda: (block[:, :channels] for block in read())  # noqa: E731
        played.blocks = separate_stream(microphones, channels, samplerate, played.sources, **arguments)
        return played

    def prepare(self) -> None:
        self._grid = grid = Grid.of(self.samplerate, self.options.frame_ms)
        self.latency, ahead = self.options.delays(grid)
        self.late_updates = 0
        self._learner = Learner(grid, self.channels, self.sources, self.options)
        self._designer = Designer(self._learner, self.sources, ahead)
        self._convolver = Convolver(self._filters(), grid.partition)
        self._postfilter = Postfilter(
            self.sources, grid.partition, self.latency - ahead, self.options.postfilter
        )
        self._hop, self._filled = np.zeros((grid.hop, self.channels), np.float32), 0
        self._backlog: deque[np.ndarray] = deque(maxlen=grid.hops(_BACKLOG_S))
        self._thread = ThreadPoolExecutor(1, "rtbss-learner")
        self._lesson: Future[Filters | None] | None = None

    def separate(self, block: np.ndarray) -> np.ndarray:
        piece = self._hop[self._filled : self._filled + len(block)]
        piece[:] = block[: len(piece)]
        self._filled += len(piece)
        out = self._postfilter.process(self._convolver.process(piece))
        if self._filled == len(self._hop):
            self._hand_over()
        return out if len(piece) == len(block) else np.vstack([out, self.separate(block[len(piece) :])])

    def close(self) -> None:
        super().close()
        self._thread.shutdown()

    def state(self) -> dict[str, np.ndarray]:
        knowledge = self._designer.knowledge
        return knowledge.arrays(self._grid) if knowledge else {}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        if not state:
            return
        taps, factors = checked(state, self._designer.taps, self._grid)
        self._learner.imagine(factors)
        self._designer.adopt(taps)
        self._convolver = Convolver(self._filters(), self._grid.partition)

    def steering(self) -> tuple[np.ndarray, np.ndarray] | None:
        knowledge = self._designer.knowledge
        return knowledge.steering() if knowledge else None

    def _rehearse(self) -> None:
        """The kernels serve every size, so the smallest will do."""
        with Room(2, 8000, postfilter=self.options.postfilter, effort=0.1) as twin:
            Separator._rehearse(twin)

    def _hand_over(self) -> None:
        if not self.frozen:
            self._backlog.append(self._hop)
        self._hop, self._filled = np.empty_like(self._hop), 0
        if self._lesson:
            if self.realtime and not self._lesson.done():
                self.late_updates += 1
                return
            if filters := self._lesson.result():
                self._convolver.change(filters)
            self._lesson = None
        if self._backlog:
            hops, usable = list(self._backlog), self.usable
            self._lesson = self._thread.submit(_learn, self._learner, self._designer, hops, usable)
            self._backlog.clear()

    def _filters(self) -> Filters:
        return Filters.of(self._designer.taps, self._grid.partition)


def _learn(learner: Learner, designer: Designer, hops: list[np.ndarray], usable: list[int]) -> Filters | None:
    learner.hear(np.concatenate(hops), usable)
    if learner.has_changed():
        learner.adapt()
    if learner.fit():
        designer.design()
    elif not designer.keep_to_usable_channels():
        return None
    return Filters.of(designer.taps, learner.grid.partition)
