"""A second capture device, such as a loudspeaker's monitor, brought onto the microphones' clock."""

import time
from collections.abc import Sequence

import numpy as np

from rtbss.audio.base import choose_channels
from rtbss.audio.devices import Device
from rtbss.audio.drift import RESAMPLER_FRAMES, Bridge
from rtbss.audio.link import Layout, Link, Stream
from rtbss.audio.ring import Ring

_MARGIN_S = 0.003
_BLOCK_S = 0.002
_POLL_S, _LONGEST_WAIT_S = 0.001, 0.03
_RING_S = 6


class Follower:
    def __init__(
        self, name: str, samplerate: int, channels: Sequence[int] | None = None, wait: bool = False
    ) -> None:
        """By default it gives two channels, of which a mono device fills one. `wait` lets it be absent."""
        self.channels = len(channels) if channels else 2
        self.lag = round(_MARGIN_S * samplerate) + RESAMPLER_FRAMES
        """About how many frames later its audio comes than that of the microphones."""
        self._samplerate, self._wait = samplerate, wait
        self._link = Link(name, "input", lambda device: _plan(device, channels))
        self._stream: Stream | None = None

    @property
    def name(self) -> str:
        return self._link.name

    @property
    def connected(self) -> bool:
        return self._link.stream is not None

    def start(self) -> None:
        self._link.start(self._wait)

    def take(self, frames: int) -> np.ndarray:
        """What came beside the microphones' latest `frames`, and zeros while the device is away."""
        block, stream = np.zeros((frames, self.channels), np.float32), self._link.stream
        if not (frames and stream and (stream is self._stream or stream.ring.fill)):
            return block
        seconds = frames / self._samplerate
        if stream is not self._stream:
            self._begin(stream, seconds)
        self._drain(stream)
        self._bridge.shift(self._bridge.steering.update(self._bridge.margin_s - seconds, seconds))
        # A moment's wait is better than a deeper buffer, which would put it behind its own echo.
        deadline = time.monotonic() + _LONGEST_WAIT_S
        while 0 <= self._ring.fill < frames and time.monotonic() < deadline:
            time.sleep(_POLL_S)
            self._drain(stream)
        block[:, : self._ring.width] = self._ring.take(frames)[0]
        return block

    def close(self) -> None:
        self._link.close()

    def _begin(self, stream: Stream, seconds: float) -> None:
        width = stream.ring.width
        memory = bytearray(Ring.size(_RING_S * self._samplerate, width))
        self._stream, self._ring = stream, Ring(memory, list(range(width)), width)
        self._bridge = Bridge(self._ring, stream.samplerate, self._samplerate, _MARGIN_S)
        self._bridge.shift(seconds + self.lag / self._samplerate - stream.ring.fill / stream.samplerate)

    def _drain(self, stream: Stream) -> None:
        if fill := min(stream.ring.fill, stream.ring.capacity):
            self._bridge.put(self._bridge.resample(stream.ring.take(fill)[0]))


def _plan(device: Device, channels: Sequence[int] | None) -> Layout:
    width = device.channels or max(1, *(channels or [1])) + 1
    columns = choose_channels(device.name, width, channels or range(min(2, width)))
    return Layout(device.samplerate, width, columns, round(_BLOCK_S * device.samplerate), "high", _RING_S)
