"""Streams on a sound server that carry one device's channels untouched, and end rather than leave it."""

import ctypes
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Any

from rtbss.audio import priority
from rtbss.audio.header import DUE, LATENCY, OUTPUT_UNDERFLOW, READ, UNDERFLOWS, WRITTEN
from rtbss.audio.host import libpulse
from rtbss.audio.host.callback import Callback
from rtbss.audio.host.libpulse import NONE
from rtbss.audio.host.server import Server

_INTACT = libpulse.NO_REMAP_CHANNELS | libpulse.NO_REMIX_CHANNELS | libpulse.DONT_MOVE
_QUEUE_S = 0.5
_SAME_GAP_S = 0.05  # a server tells of one gap late, and more than once


class _Stream(ABC):
    KIND: str

    def __init__(self, callback: Callback, address: str, samplerate: int, channels: int, block: int) -> None:
        self._server = server = Server()
        self._api, self._callback = server.api, callback
        self._handlers: list[Any] = []  # libpulse holds no reference to them
        self._samplerate, self._frame_bytes = samplerate, 4 * channels
        index, positions = server.find(self.KIND, address)
        if positions.channels != channels:
            raise LookupError(f"it now has {positions.channels} channels")
        _avoid_mixed_map(positions)
        spec = libpulse.SampleSpec(libpulse.FLOAT32, samplerate, channels)
        self._stream = self._api.pa_stream_new(server.context, self.KIND.encode(), spec, positions)
        if not self._stream or self._connect(address.encode(), block * self._frame_bytes) < 0:
            raise server.error()
        server.reach(libpulse.STREAM_READY, lambda: self._api.pa_stream_get_state(self._stream))
        if self._api.pa_stream_get_device_index(self._stream) != index:
            raise LookupError("the sound server offers another device in its place")
        for event in ("state", "moved"):
            self._on(event, lambda: self._api.pa_mainloop_quit(server.loop, 0))
        self._begin()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def active(self) -> bool:
        return self._thread.is_alive()

    def close(self) -> None:  # noqa: B027
        """The end of the process does it."""

    @abstractmethod
    def _connect(self, address: bytes, block_bytes: int) -> int: ...

    @abstractmethod
    def _begin(self) -> None: ...

    def _on(self, event: str, handler: Callable[[], Any]) -> None:
        self._handlers.append(libpulse.OnEvent(handler))
        getattr(self._api, f"pa_stream_set_{event}_callback")(self._stream, self._handlers[-1], None)

    def _run(self) -> None:
        with priority.real_time(priority.DEVICE, inherited=False):
            self._api.pa_mainloop_run(self._server.loop, None)


class Recording(_Stream):
    KIND = "input"

    def _connect(self, address: bytes, block_bytes: int) -> int:
        sizes = libpulse.BufferAttr(NONE, NONE, NONE, NONE, fragsize=block_bytes)
        return self._api.pa_stream_connect_record(
            self._stream, address, sizes, _INTACT | libpulse.ADJUST_LATENCY
        )

    def _begin(self) -> None:
        self._on("read", self._read)

    def _read(self) -> None:
        samples, size = ctypes.c_void_p(), ctypes.c_size_t()
        while self._api.pa_stream_peek(self._stream, samples, size) == 0 and size.value:
            self._callback(samples or bytes(size.value), size.value // self._frame_bytes)  # a hole is null
            self._api.pa_stream_drop(self._stream)


class Playback(_Stream):
    """The server gets all that the ring has, so one buffer covers a late separator and a late host alike.

    Its queue is long and never filled. With no `prebuf` it plays on when that runs dry, as the ring does.
    """

    KIND = "output"

    def _connect(self, address: bytes, block_bytes: int) -> int:
        queue_bytes = round(_QUEUE_S * self._samplerate) * self._frame_bytes
        sizes = libpulse.BufferAttr(NONE, queue_bytes, prebuf=0, minreq=block_bytes, fragsize=NONE)
        flags = _INTACT | libpulse.EARLY_REQUESTS | libpulse.AUTO_TIMING_UPDATE
        return self._api.pa_stream_connect_playback(self._stream, address, sizes, flags, None, None)

    def _begin(self) -> None:
        self._sizes = self._api.pa_stream_get_buffer_attr(self._stream).contents  # kept up to date
        self._samples = ctypes.create_string_buffer(self._sizes.maxlength)
        self._bites: deque[int] = deque(maxlen=8)
        self._queued = self._period = self._flags = self._same_gap_until = 0
        self._on("write", self._write)
        self._on("underflow", self._ran_dry)
        self._on("latency_update", self._note_latency)
        self._write()

    def _write(self) -> None:
        header, size = self._callback.header, self._frame_bytes
        room = min(self._api.pa_stream_writable_size(self._stream), len(self._samples)) // size
        queued = self._sizes.tlength // size - room
        # What the server takes at a time must be there when it next looks. A late look sees several bites.
        self._bites.append(self._queued - queued)
        self._period = max(self._sizes.minreq // size, min(self._bites))
        header[DUE] = header[READ] + self._period - queued
        frames = max(0, min(room, max(header[DUE], header[WRITTEN]) - header[READ]))
        self._queued = queued + frames
        if frames:
            self._callback(self._samples, frames, self._flags)
            self._api.pa_stream_write(self._stream, self._samples, frames * size, None, 0, 0)
            self._flags = 0
        if header[READ] > header[WRITTEN]:
            self._note_gap()

    def _ran_dry(self) -> None:
        header = self._callback.header
        if header[WRITTEN] and header[READ] > self._same_gap_until:
            self._flags = OUTPUT_UNDERFLOW
            header[UNDERFLOWS] += 1
            self._note_gap()

    def _note_gap(self) -> None:
        self._same_gap_until = self._callback.header[READ] + round(_SAME_GAP_S * self._samplerate)

    def _note_latency(self) -> None:
        if timing := self._api.pa_stream_get_timing_info(self._stream):
            in_card = timing.contents.sink_usec * self._samplerate // 1_000_000
            self._callback.header[LATENCY] = self._period + in_card


def _avoid_mixed_map(channel_map: Any) -> None:
    """With the device's own map there is nothing to mix or to reorder, but PipeWire silences the auxiliary
    channels of a stream that also has named ones. Those are made auxiliary too, and it links them in order.
    """
    positions = channel_map.positions[: channel_map.channels]
    if set(positions) & set(libpulse.AUXILIARY):
        unused = (each for each in libpulse.AUXILIARY if each not in positions)
        for channel, position in enumerate(positions):
            channel_map.positions[channel] = position if position in libpulse.AUXILIARY else next(unused)
