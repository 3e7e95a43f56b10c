"""Carries audio from the engine to any number of listeners, without ever making the engine wait."""

import asyncio
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from rtbss.audio import pcm
from rtbss.audio.base import Output
from rtbss.engine import Engine
from rtbss.engine.status import TalkerStatus

_POLL_S = 0.01  # waking the server from the engine's thread would cost that thread a system call a block
_MAX_BLOCKS = 1024


@dataclass
class Packet:
    """A stretch of audio, shared by all listeners."""

    lanes: np.ndarray
    """(1 + sources, frames): the mixture, then each output, all in step."""
    start: int
    """In frames, so that a page can give each packet its turn, whichever it has missed."""
    samplerate: int
    talkers: tuple[TalkerStatus, ...]
    _encoded: dict[tuple[range, str], bytes] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return self.lanes.shape[1] / self.samplerate

    def interleaved(self, lanes: range, format: str) -> bytes:
        if (lanes, format) not in self._encoded:
            self._encoded[lanes, format] = pcm.encode(self.lanes[lanes.start : lanes.stop].T, format)
        return self._encoded[lanes, format]


class Listener:
    """One client's backlog. When it is full, the oldest audio is dropped. With none, it gets no audio."""

    def __init__(self, backlog_s: float) -> None:
        self.ended = False
        self.ready = asyncio.Event()
        self.backlog_s = backlog_s
        self._packets: deque[Packet] = deque()
        self._seconds = 0.0

    def put(self, packet: Packet) -> float:
        """Returns the seconds that were dropped to make room."""
        dropped = 0.0
        while self._packets and self._seconds - dropped > self.backlog_s:
            dropped += self._packets.popleft().seconds
        self._packets.append(packet)
        self._seconds += packet.seconds - dropped
        self.ready.set()
        return dropped

    def take(self) -> list[Packet]:
        packets = list(self._packets)
        self._packets.clear()
        self._seconds = 0
        self.ready.clear()
        return packets


class Tap(Output):
    """The server's one output of the engine. It keeps audio only while someone listens."""

    name = "web"
    queue_s = 0

    def __init__(self, engine: Engine, listeners: set[Listener]) -> None:
        self.engine, self.sources = engine, engine.sources
        self._listeners = listeners
        self._blocks: deque[np.ndarray] = deque(maxlen=_MAX_BLOCKS)
        self._frames = 0

    def restart(self) -> None:
        """Before a first listener joins."""
        self._blocks.clear()

    def write(self, block: np.ndarray) -> None:
        if self._listeners:
            self._blocks.append(block)

    def collect(self) -> Packet | None:
        """What has come since the last call. For the server's thread."""
        blocks = [self._blocks.popleft() for _ in range(len(self._blocks))]
        if not blocks:
            return None
        audio, status = np.concatenate(blocks), self.engine.status()
        microphone = next((c for c, each in enumerate(status.microphones) if not each.fault), 0)
        lanes = audio.T[[self.sources + microphone, *range(self.sources)]]
        lanes[0, ~np.isfinite(lanes[0])] = 0
        self._frames += len(audio)
        return Packet(lanes, self._frames - len(audio), self.engine.samplerate, status.talkers)


class Feed:
    """Outlives any one engine, so that listeners can too."""

    def __init__(self) -> None:
        self.tap: Tap | None = None
        self.listeners: set[Listener] = set()
        self.dropped_s = 0.0
        self._wanted = asyncio.Event()

    def follow(self, engine: Engine | None) -> None:
        """Take audio from this engine from now on. Waits for the engine, so not for the server's thread."""
        old = self.tap
        if old and old.engine is engine and old.sources == engine.sources:
            return
        self.tap = Tap(engine, self.listeners) if engine else None
        if self.tap:
            self.tap.engine.add(self.tap, microphones=range(self.tap.engine.channels))
        if old:
            old.engine.remove(old)

    def join(self, listener: Listener) -> None:
        if (tap := self.tap) and not self.listeners:
            tap.restart()
        self.listeners.add(listener)
        self._wanted.set()

    def leave(self, listener: Listener) -> None:
        self.listeners.remove(listener)

    async def pump(self) -> None:
        """Runs until cancelled, and then gives the listeners their last audio."""
        try:
            while await self._wanted.wait():
                await asyncio.sleep(_POLL_S)
                self._pass_on()
                if not self.listeners:
                    self._wanted.clear()
        finally:
            self._pass_on()
            for listener in self.listeners:
                listener.ended = True
                listener.ready.set()

    def _pass_on(self) -> None:
        if (tap := self.tap) and (packet := tap.collect()):
            self.dropped_s += sum(each.put(packet) for each in self.listeners if each.backlog_s)
