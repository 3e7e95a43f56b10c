"""`room` for files: the learner runs ahead, so each stretch is filtered with what was learned around it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from rtbss.separators.base import Separator
from rtbss.separators.dc import OffsetRemover
from rtbss.separators.health import ChannelMonitor
from rtbss.separators.room.convolver import Convolver, Filters
from rtbss.separators.room.design import Designer
from rtbss.separators.room.learner import CHANGE_S, Learner
from rtbss.separators.room.options import Grid, RoomOptions
from rtbss.separators.room.postfilter import Postfilter

_FILE_DEFAULTS = {"latency_ms": 256, "memory_s": 30}


class Played(Separator):
    """Hands out the blocks of `separate_stream`, which reads the recording for itself."""

    blocks: Iterator[np.ndarray]

    def prepare(self) -> None:
        self._ready = np.empty((0, self.sources), np.float32)

    def separate(self, block: np.ndarray) -> np.ndarray:
        while len(self._ready) < len(block):
            self._ready = np.vstack([self._ready, next(self.blocks)])
        out, self._ready = np.split(self._ready, [len(block)])
        return out


def separate_stream(
    read: Callable[[], Iterable[np.ndarray]], channels: int, samplerate: int, sources: int, **given: Any
) -> Iterator[np.ndarray]:
    """The talkers in the blocks of `read()`, aligned with them. It holds `memory_s` of audio at most."""
    options = RoomOptions.parse(_FILE_DEFAULTS | given)
    grid = Grid.of(int(samplerate), options.frame_ms)
    latency, ahead = options.delays(grid)
    learner = Learner(grid, channels, sources, options)
    stretches = _stretches(_hops(read(), channels, grid), learner, Designer(learner, sources, ahead))
    postfilter = Postfilter(sources, grid.partition, latency - ahead, options.postfilter)
    convolver, early = None, latency
    for taps, hops in stretches:
        filters = Filters.of(taps, grid.partition)
        convolver = convolver or Convolver(filters, grid.partition)
        convolver.change(filters)
        for hop in hops:
            out = postfilter.process(convolver.process(hop))
            yield out[early:]
            early = max(0, early - len(out))
    assert convolver
    yield postfilter.process(convolver.process(np.zeros((latency, channels), np.float32)))[early:]


def _hops(blocks: Iterable[np.ndarray], channels: int, grid: Grid) -> Iterator[tuple[np.ndarray, list[int]]]:
    """Finite audio, a hop at a time but for the last, with the channels that are usable by then."""
    monitor, offset = ChannelMonitor(channels, grid.samplerate), OffsetRemover(channels, grid.samplerate)
    hop, filled = np.empty((grid.hop, channels), np.float32), 0
    for block in blocks:
        rest = np.require(block, np.float32, ["C", "W"])
        while len(rest):
            piece = monitor.admit(rest[: grid.hop - filled])[0]
            offset.apply(piece)
            hop[filled : filled + len(piece)] = piece
            rest, filled = rest[len(piece) :], filled + len(piece)
            monitor.review(None)
            if filled == grid.hop:
                yield hop, monitor.usable
                hop, filled = np.empty_like(hop), 0
    yield hop[:filled], monitor.usable


def _stretches(
    hops: Iterator[tuple[np.ndarray, list[int]]], learner: Learner, designer: Designer
) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Runs of hops, each with its taps. A run also ends where the talkers or the microphones change."""
    grid, waiting = learner.grid, deque[np.ndarray]()
    hold, before = grid.hops(learner.options.memory_s), learner.memory.channels

    def release(keep: int) -> tuple[np.ndarray, list[np.ndarray]]:
        if learner.model:
            designer.design()
        else:
            designer.keep_to_usable_channels()
        return designer.taps, [waiting.popleft() for _ in range(len(waiting) - keep)]

    for hop, usable in hops:
        if usable != before and learner.model:
            yield release(keep=grid.hops(CHANGE_S) if set(usable) < set(before) else 0)
        before = usable
        waiting.append(hop)
        if len(hop) < grid.hop:
            break
        learner.hear(hop, usable)
        if learner.has_changed():
            yield release(keep=grid.hops(CHANGE_S))
            learner.adapt()
        learner.fit()
        if len(waiting) > hold:
            yield release(keep=hold // 2)
    learner.conclude()
    yield release(keep=0)
