"""Each output sits behind its own bounded queue and thread, so that it can hold up no other."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import soxr

from rtbss.audio.base import READ_WAIT_S, NamedTurn
from rtbss.engine.routes import Route
from rtbss.engine.status import OutputStatus
from rtbss.errors import RtbssError

log = logging.getLogger(__name__)

FINISH_S = 1.5
"""How long outputs get to finish, once they are told to."""
_COMPLAIN_EVERY_S = 10
_SILENCE_FRAMES = 16384


class Port:
    """`offer` and `tell` are for the processing thread, and never block."""

    def __init__(self, route: Route, sources: int, samplerate: int) -> None:
        self.talkers = list(range(sources) if route.talkers is None else route.talkers)
        self.route, self.output = replace(route, talkers=self.talkers), route.output
        self.origin_s = 0.0
        """When, on the engine's clock, its audio began."""
        self._width = len(self.talkers) + len(route.microphones)
        self._resampler = None
        if route.samplerate not in (None, samplerate):
            self._resampler = soxr.ResampleStream(samplerate, route.samplerate, self._width)
        self.error: str | None = None
        self.has_room = threading.Event()
        self.has_room.set()
        self._capacity = self.output.queue_s * samplerate
        self._queue: deque[np.ndarray | int | NamedTurn] = deque()  # a number stands for that much silence
        self._queued = self._taken = 0  # one thread adds to each
        self._frames = self._dropouts = self._dropped = self._gap = 0
        self._complained = -math.inf
        self._hurry = False
        self._wake, self._finishing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._serve, name="rtbss-output", daemon=True)

    def open(self) -> None:
        self.output.open()
        self._thread.start()

    @property
    def is_open(self) -> bool:
        return self._thread.ident is not None

    @property
    def full(self) -> bool:
        return self._queued - self._taken > self._capacity and not self.error

    def offer(self, talkers: np.ndarray, microphones: np.ndarray, *, hurry: bool, keep: bool) -> None:
        """`hurry`: audio comes faster than real time. `keep`: take the block even if the queue is full."""
        if self.error:
            return
        block = self.route.select(talkers, microphones)
        if not self._capacity:
            self._write(block)
        elif self.full and not keep:
            self._drop(len(block))
        else:
            self._close_gap()
            self._queued += len(block)
            self._queue.append(block)
            self._hurry = hurry
            if not self._wake.is_set():
                self._wake.set()

    def tell(self, turn: NamedTurn) -> None:
        start_s, end_s = max(0.0, turn.start_s - self.origin_s), turn.end_s - self.origin_s
        if end_s > start_s and self._capacity and not self.error:
            self._queue.append(turn._replace(start_s=start_s, end_s=end_s))
            self._wake.set()

    def finish(self) -> None:
        """Have the output closed, once it has taken what is queued."""
        if not self.is_open:
            self.output.close()
        self._close_gap()
        self._finishing.set()
        self._wake.set()

    def join(self, timeout: float) -> bool:
        if self._thread.is_alive():
            self._thread.join(max(timeout, 0))
        return not self._thread.is_alive()

    def abandon(self) -> None:
        self._dropouts += 1
        self._dropped += self._queued - self._taken
        log.warning("%s did not take its last audio in time, and was left", self.output.name)

    def status(self) -> OutputStatus:
        output = self.output
        return OutputStatus(
            name=output.name,
            frames=self._frames,
            dropouts=self._dropouts + output.dropouts,
            dropped_frames=self._dropped + output.dropped,
            clipped_samples=output.clipped,
            connected=output.connected and not self.error,
            problem=None if output.connected else output.problem,
            error=self.error,
        )

    def _drop(self, frames: int) -> None:
        self._dropouts += not self._gap
        self._gap += frames
        self._dropped += frames
        if time.monotonic() > self._complained + _COMPLAIN_EVERY_S:
            self._complained = time.monotonic()
            log.warning("%s is not keeping up, so audio for it is being dropped", self.output.name)

    def _close_gap(self) -> None:
        if self._gap and self.output.keeps_time:
            self._queue.append(self._gap)
        self._gap = 0

    def _serve(self) -> None:
        last = False
        while not last and not self.error:
            self._wake.wait()
            if not self._hurry:
                self._finishing.wait(self.output.gather_s)
            self._wake.clear()
            last = self._finishing.is_set()
            self._drain()
        self._queue.clear()
        self.has_room.set()
        if self._resampler and not self.error:
            self._write(np.zeros((0, self._width), np.float32), last=True)
        self._attempt(self.output.close)

    def _drain(self) -> None:
        while self._queue and not self.error:
            blocks, turns, frames = [], [], 0
            while self._queue and frames < _SILENCE_FRAMES:
                item = self._queue.popleft()
                if isinstance(item, NamedTurn):
                    turns.append(item)
                    continue
                if isinstance(item, int):
                    if item > _SILENCE_FRAMES:
                        self._queue.appendleft(item - _SILENCE_FRAMES)
                    item = np.zeros((min(item, _SILENCE_FRAMES), self._width), np.float32)
                    self._taken -= len(item)  # it took no room in the queue
                blocks.append(item)
                frames += len(item)
            if blocks:
                self._write(np.concatenate(blocks) if len(blocks) > 1 else blocks[0])
            for turn in turns:
                self._attempt(self.output.note, turn)
            self._taken += frames
            self.has_room.set()

    def _write(self, block: np.ndarray, last: bool = False) -> None:
        audio = self._resampler.resample_chunk(block, last) if self._resampler else block
        if not len(audio) or self._attempt(self.output.write, audio):
            self._frames += len(block)

    def _attempt(self, action: Callable[..., None], *arguments: object) -> bool:
        try:
            action(*arguments)
        except Exception as error:
            self._fail(error)
            self._wake.set()
            return False
        return True

    def _fail(self, error: Exception) -> None:
        if not self.error:
            expected = isinstance(error, RtbssError)
            self.error = str(error) if expected else f"{self.output.name} failed: {error!r}"
            log.error("%s", self.error, exc_info=None if expected else error)


def finish(ports: Sequence[Port], deadline: Callable[[], float] | None = None) -> None:
    """Close outputs side by side: within FINISH_S, or by a deadline that may come closer meanwhile."""
    soon = time.monotonic() + FINISH_S
    for port in ports:
        port.finish()
    for port in ports:
        while not port.join(READ_WAIT_S):
            if time.monotonic() > (deadline() if deadline else soon):
                port.abandon()
                break
