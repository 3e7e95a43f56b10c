"""A sound card as an output, at its own rate and on its own clock."""

import math
import time
from collections.abc import Sequence

import numpy as np

from rtbss.audio.base import Output, choose_channels
from rtbss.audio.cushion import Cushion
from rtbss.audio.devices import Device
from rtbss.audio.drift import Bridge
from rtbss.audio.header import GAPS, MISSED, PERIOD, UNDERFLOWS
from rtbss.audio.link import Layout, Link, Stream
from rtbss.audio.ring import callback_code
from rtbss.errors import RtbssError
from rtbss.jit import brief_kernel

_BUFFER_S = 0.018  # the driver's and ours together
_SPARE_S = 0.005
_DRIVER_S = 0.015  # PortAudio's own buffer cannot grow while it runs
_RING_S = 4
_SETTLE_S = 0.05
_SAME_GAP_S = 0.1  # a backlog is cut out piece by piece
_LONGEST_DRAIN_S = 1.0
_UNREPORTED_S = 0.15  # a sound server holds more than the driver admits


class DeviceOutput(Output):
    """Its ring is its queue: the processing thread writes there, and never waits."""

    queue_s = 0

    def __init__(
        self,
        name: str,
        source_rate: int,
        columns: int,
        channels: Sequence[int] | None = None,
        samplerate: int | None = None,
        buffer_ms: float | None = None,
        wait: bool = False,
    ) -> None:
        """`channels` gives each of the `columns` its place on the device. With `wait` it may be absent."""
        if channels is not None and len(channels) != columns:
            raise RtbssError(
                f"{name} is given {columns} talkers and {len(channels)} channels: give one for each"
            )
        self._source_rate, self._columns, self._wait = source_rate, columns, wait
        self._buffer_s = (buffer_ms or 0) / 1000
        self._link = Link(name, "output", lambda device: self._plan(device, channels, samplerate))
        self._stream: Stream | None = None
        self._underflows = self._dropouts = self._dropped = 0
        self._away, self._jumped_at = False, -math.inf
        _limit(np.zeros((1, columns), np.float32))  # compiles
        callback_code("output")

    @property
    def name(self) -> str:  # type: ignore[override]
        return self._link.name

    @property
    def connected(self) -> bool:  # type: ignore[override]
        return self._link.stream is not None

    @property
    def problem(self) -> str | None:  # type: ignore[override]
        return self._link.problem

    @property
    def dropouts(self) -> int:  # type: ignore[override]
        stream = self._stream
        return self._dropouts + (stream.ring[GAPS] if stream else 0)

    @property
    def dropped(self) -> int:  # type: ignore[override]
        stream = self._stream
        return self._dropped + (stream.ring[MISSED] * self._source_rate // stream.samplerate if stream else 0)

    @property
    def delay(self) -> float:  # type: ignore[override]
        if not (stream := self._stream):
            return 0.0
        return self._bridge.lag_s + max(0.0, self._bridge.steering.margin_s) + stream.latency

    def open(self) -> None:
        self._link.start(self._wait)
        if stream := self._link.stream:  # a device starts by filling its own buffer in one go
            self._link.flows(stream, round((stream.latency + _SETTLE_S) * stream.samplerate))

    def write(self, block: np.ndarray) -> None:
        if (stream := self._link.stream) is not self._stream:
            self._follow(stream)
        elif stream and len(block):
            self._steer(stream, len(block) / self._source_rate)
        if stream is None:
            self._dropouts += not self._away
            self._dropped += len(block)
            self._away = True
            return
        audio = self._bridge.resample(block)
        self.clipped += _limit(audio)
        if not self._bridge.put(audio):
            self._dropped += len(block)

    def close(self) -> None:
        if stream := self._stream:  # let the end be heard
            time.sleep(
                min(
                    max(0, stream.ring.lead) / stream.samplerate + stream.latency + _UNREPORTED_S,
                    _LONGEST_DRAIN_S,
                )
            )
        self._link.close()

    def _follow(self, stream: Stream | None) -> None:
        self._dropouts, self._dropped, self._stream = self.dropouts, self.dropped, None
        if not stream:
            return
        # By default, leave room for a device that takes a lot at a time.
        needed_s = self._buffer_s / 2 or _SPARE_S + stream.ring[PERIOD] / stream.samplerate
        least_s = max(needed_s, (self._buffer_s or _BUFFER_S) - stream.latency)
        self._cushion = Cushion(least_s)
        self._bridge = Bridge(stream.ring, self._source_rate, stream.samplerate, least_s)
        self._bridge.shift(least_s + self._bridge.lag_s - self._bridge.margin_s)
        self._stream, self._underflows, self._away = stream, stream.ring[UNDERFLOWS], False

    def _steer(self, stream: Stream, block_s: float) -> None:
        ring, steering, margin_s = stream.ring, self._bridge.steering, self._bridge.margin_s
        starved = ring.fill < 0  # there is a gap now, which the callback counts, and which may as well grow
        underflows, self._underflows = ring[UNDERFLOWS] - self._underflows, ring[UNDERFLOWS]
        size_s = self._cushion.update(abs(margin_s - steering.margin_s), block_s, starved or underflows > 0)
        if size_s != steering.target_s or starved:
            self._bridge.shift(steering.retarget(size_s, at_once=starved))
        if jump_s := steering.update(self._bridge.margin_s, block_s):
            if jump_s < 0 or not starved:
                self._dropouts += time.monotonic() > self._jumped_at + _SAME_GAP_S
                self._jumped_at = time.monotonic()
                self._dropped += round(abs(jump_s) * self._source_rate)
            self._bridge.shift(jump_s)

    def _plan(self, device: Device, channels: Sequence[int] | None, samplerate: int | None) -> Layout:
        available = device.channels or max(2, self._columns, max(channels or [0]) + 1)
        if channels is None and self._columns > available:
            raise RtbssError(
                f"{device.name} has {available} channels, too few for {self._columns} talkers: "
                "choose which to play, as in --play DEVICE@0,1, or 'talkers: [0, 1]' in a config"
            )
        columns = choose_channels(device.name, available, channels or range(self._columns))
        driver_s = self._buffer_s / 2 or _DRIVER_S
        return Layout(samplerate or device.samplerate, available, columns, 0, driver_s, _RING_S)


@brief_kernel
def _limit(block: np.ndarray) -> int:
    """Hold samples within full scale, and count those that were not."""
    samples, clipped = block.reshape(-1), 0
    for i in range(len(samples)):
        clipped += abs(samples[i]) > 1
        samples[i] = min(max(samples[i], np.float32(-1)), np.float32(1))
    return clipped
