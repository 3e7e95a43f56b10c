"""Keeps one device's stream going: opens it, watches its frame counter, and reopens it after a fault."""

import logging
import mmap
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rtbss.audio.base import DeviceUnavailable
from rtbss.audio.devices import Device, find_again, has_twin
from rtbss.audio.header import LATENCY, READ, WRITTEN
from rtbss.audio.hosting import Host
from rtbss.audio.ring import Ring, callback_code
from rtbss.errors import RtbssError

log = logging.getLogger(__name__)

_TICK_S = 0.1
_FROZEN_TICKS = 12
_FIRST_FRAME_S = 3
_FIRST_RETRY_S, _LAST_RETRY_S = 0.1, 1.0
_MEMORY = Path("/dev/shm")


@dataclass(frozen=True)
class Layout:
    """How to open a device."""

    samplerate: int
    width: int
    """How many of its channels."""
    columns: list[int]
    """The ones that the ring carries."""
    block_frames: int
    latency: float | str
    """For PortAudio."""
    ring_s: float


@dataclass(frozen=True)
class Stream:
    ring: Ring
    samplerate: int

    @property
    def latency(self) -> float:
        """Seconds, as the driver tells it."""
        return self.ring[LATENCY] / self.samplerate


class Link:
    """`stream` is None while the device is away, and a new one each time that it is back."""

    def __init__(self, wanted: str, kind: str, plan: Callable[[Device], Layout]) -> None:
        self.name, self._kind, self._plan = wanted, kind, plan
        self.stream: Stream | None = None
        self.problem: str | None = None
        """Why it is away."""
        self._found: tuple[Device, Layout] | None = None
        self._had_twin = False
        self._counter = WRITTEN if kind == "input" else READ
        self._closed, self._replacing = threading.Event(), threading.Lock()
        self._host = Host()

    def find(self) -> tuple[Device, Layout]:
        """Look for the device. Once found, no other is taken for it."""
        with self._replacing:
            if not self._host.alive and not self._closed.is_set():
                self._host.close()
                self._host = Host()
        if self._found:
            device, layout = self._found
            self._found = find_again(self._host.devices_like(device), device, self._had_twin), layout
            return self._found
        device, others = self._host.find(self.name, self._kind)
        self._had_twin = has_twin(others, device)
        self.name, self._found = device.name, (device, self._plan(device))
        return self._found

    def sample(self, frames: int) -> np.ndarray:
        """Some audio from an input that is found and not started. Zeros where none came."""
        stream = self._open()
        self.flows(stream, frames)
        self._host.close()
        self.find()
        return stream.ring.take(frames)[0]

    def start(self, wait: bool = False) -> None:
        """Open the stream, and keep it open. With `wait`, a device that fails now is tried again."""
        try:
            if not self._found:
                self.find()
            self.stream = self._open()
        except DeviceUnavailable as error:
            if not wait:
                raise
            self.problem = str(error)
            log.warning("%s; waiting for it", error)
        threading.Thread(target=self._keep, name="rtbss-device", daemon=True).start()

    def flows(self, stream: Stream, frames: int = 1) -> bool:
        """Wait until the device has moved this many frames."""
        deadline = time.monotonic() + _FIRST_FRAME_S
        while stream.ring[self._counter] < frames:
            if self._closed.wait(0.005) or time.monotonic() > deadline or not self._host.alive:
                return False
        return True

    def close(self) -> None:
        with self._replacing:
            self._closed.set()
        self._host.close()

    def _open(self) -> Stream:
        assert self._found
        device, layout = self._found
        code, symbol = callback_code(self._kind)
        place = _MEMORY if _MEMORY.is_dir() else None
        try:
            with tempfile.TemporaryDirectory(
                prefix="rtbss-", dir=place, ignore_cleanup_errors=True
            ) as folder:
                path = Path(folder, "ring")
                path.write_bytes(
                    bytes(Ring.size(round(layout.ring_s * layout.samplerate), len(layout.columns)))
                )
                with path.open("r+b") as file:
                    ring = Ring(mmap.mmap(file.fileno(), 0), layout.columns, layout.width)
                ring.put(ring.take(0)[0])  # compiles
                ring.pad(0)
                self._host.ask(
                    "open",
                    callback=[str(path), code, symbol],
                    kind=self._kind,
                    index=device.index,
                    address=device.address,
                    layout={
                        "samplerate": layout.samplerate,
                        "channels": layout.width,
                        "blocksize": layout.block_frames,
                        "latency": layout.latency,
                    },
                )
        except OSError as error:
            raise RtbssError(
                f"cannot share memory through {place}: {error.strerror}; make room there"
            ) from None
        except DeviceUnavailable as error:
            if device.address or not self._host.alive:
                raise DeviceUnavailable(f"cannot open {self.name}: {error}") from None
            raise DeviceUnavailable(
                f"cannot open {self.name} with {layout.width} channels at {layout.samplerate} Hz "
                f"({str(error).removeprefix('Error opening _StreamBase: ')}): "
                f"close other programs that use it, or try its own rate, {device.samplerate} Hz"
            ) from None
        return Stream(ring, layout.samplerate)

    def _keep(self) -> None:
        while not self._closed.is_set():
            if self.stream and (fault := self._watch(self.stream)):
                self.stream, self.problem = None, fault
                log.warning("lost %s: %s; waiting for it to come back", self.name, fault)
                self._host.close()
            self._reopen()

    def _watch(self, stream: Stream) -> str | None:
        """Returns with the fault, or with None once closed."""
        position, still = -1, 0
        while not self._closed.wait(_TICK_S):
            if not self._host.alive:
                return None if self._closed.is_set() else "it was unplugged, or its server stopped"
            # Ticks, not time: being suspended ourselves is no fault of the device.
            position, still = (
                stream.ring[self._counter],
                still + 1 if stream.ring[self._counter] == position else 0,
            )
            # An idle PulseAudio device may sleep for two seconds before it notices a new stream.
            starting = position < _TICK_S * stream.samplerate
            if still >= (_FIRST_FRAME_S / _TICK_S if starting else _FROZEN_TICKS):
                return "it is frozen"
        return None

    def _reopen(self) -> None:
        pause, refusal = _FIRST_RETRY_S, ""
        while not self._closed.wait(pause):
            pause = min(2 * pause, _LAST_RETRY_S)
            try:
                self.find()
                if self.flows(stream := self._open()):
                    self.stream, self.problem = stream, None
                    log.info("%s is back", self.name)
                    return
                self._host.close()
            except RtbssError as error:
                if str(error) != refusal and not self._closed.is_set():
                    log.log(
                        logging.DEBUG if isinstance(error, DeviceUnavailable) else logging.ERROR, "%s", error
                    )
                refusal = str(error)
