"""A sound card as the input. Time never stops: whatever fails to arrive is given as silence."""

import logging
import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from rtbss import limits
from rtbss.audio.arrays import recognise
from rtbss.audio.base import READ_WAIT_S, DeviceUnavailable, Input, choose_microphones
from rtbss.audio.devices import Device
from rtbss.audio.link import Layout, Link, Stream
from rtbss.audio.ring import OVERFLOWS, callback_code
from rtbss.errors import RtbssError

log = logging.getLogger(__name__)

BLOCK_FRAMES = 128
_RING_S = 6
_LONGEST_READ_S = 0.25
_MOST_DRIFT = 0.001
_SILENT_S = 2
_LOOK_EVERY_S = 1
_REPORT_AFTER_S = 0.5


class DeviceInput(Input):
    realtime = True

    def __init__(
        self,
        name: str | None = None,
        samplerate: int | None = None,
        channels: Sequence[int] | None = None,
        block_frames: int | None = None,
        wait: Callable[[str], bool] | None = None,
        references: Sequence[int] | None = (),
        warn_of_silence: bool = True,
    ) -> None:
        """While the device is absent, `wait` is told why, and says whether to keep looking.

        With None, `references` are the loopback channels of a known array.
        """
        self._block, self._patient = block_frames or BLOCK_FRAMES, wait is not None
        self._link = Link(
            name or "auto", "input", lambda device: self._plan(device, samplerate, channels, references)
        )
        try:
            callback_code("input")  # while the host starts
            device, layout = self._find(wait)
        except BaseException:
            self._link.close()
            raise
        self.name, self.samplerate = device.name, layout.samplerate
        self.channels = len(layout.columns) - self.references
        self.chosen = layout.columns[: self.channels]
        self._array = array = recognise(device.name)
        if array and array.positions_mm and set(self.chosen) <= set(array.raw):
            self.positions_mm = tuple(array.positions_mm[array.raw.index(channel)] for channel in self.chosen)
        self._poll_s = min(max(self._block / self.samplerate / 2, 0.0005), 0.004)
        self._stream: Stream | None = None
        self._overflows = self._given = self._owed = self._reported = 0
        self._epoch = self._heard_at = self._lost_at = math.nan
        self._silent = 0 if warn_of_silence else math.inf

    @property
    def connected(self) -> bool:  # type: ignore[override]
        return self._link.stream is not None

    def start(self) -> None:
        self._link.start(wait=self._patient)
        self._stream = self._link.stream
        self._epoch = self._heard_at = time.monotonic()

    def read(self) -> np.ndarray:
        deadline = time.monotonic() + READ_WAIT_S
        while (block := self._next()) is None:
            if time.monotonic() > deadline:
                return self._nothing()
            time.sleep(self._poll_s if self._stream else READ_WAIT_S / 2)
        self._given += len(block)
        return block

    def close(self) -> None:
        self._link.close()

    def _next(self) -> np.ndarray | None:
        longest = round(_LONGEST_READ_S * self.samplerate)
        if not self._owed:
            self._account()
        if self._owed:
            frames = min(self._owed, longest)
            self._owed -= frames
            self._lose(frames)
            return np.zeros((frames, self.channels + self.references), np.float32)
        if not self._stream or not (fill := self._stream.ring.fill):
            return None
        block, overwritten = self._stream.ring.take(min(fill, longest))
        self.delay += 0.05 * (len(block) / self.samplerate - self.delay)  # what its first frame waited
        if overwritten:
            self._lose(overwritten)
        elif self.lost > self._reported and time.monotonic() > self._lost_at + _REPORT_AFTER_S:
            milliseconds, self._reported = 1000 * (self.lost - self._reported) / self.samplerate, self.lost
            log.warning("%.0f ms of input was lost, and replaced by silence", milliseconds)
        self._listen_for_silence(block)
        return block

    def _account(self) -> None:
        """Work out the silence that is owed. A device never says how much it lost, but the clock does."""
        stream, now = self._stream, time.monotonic()
        if stream is not self._link.stream and not (stream and stream.ring.fill):
            stream, self._stream, self._overflows = None, self._link.stream, 0
        fill = self._stream.ring.fill if self._stream else 0
        epoch = now - (self._given + fill) / self.samplerate  # when frame 0 came, if none was lost
        if stream and not self._given:  # nothing can be lost before the first frame
            self._overflows, self._epoch = stream.ring[OVERFLOWS], epoch if fill else self._epoch
        elif stream is None or (fill and stream.ring[OVERFLOWS] != self._overflows):
            self._overflows = stream.ring[OVERFLOWS] if stream else 0
            behind = int((epoch - self._epoch) * self.samplerate)
            self._owed = max(0, behind - behind % self._block)
        elif fill:
            slowest = self._epoch + _MOST_DRIFT * (now - self._heard_at)
            self._epoch = min(epoch, slowest)
        if fill:
            self._heard_at = now

    def _lose(self, frames: int) -> None:
        self.lost += frames
        self._lost_at = time.monotonic()

    def _listen_for_silence(self, block: np.ndarray) -> None:
        if self._silent == math.inf:
            return
        self._silent = math.inf if np.count_nonzero(block) else self._silent + len(block) / self.samplerate
        if _SILENT_S < self._silent < math.inf:
            self._silent = math.inf
            remedy = self._array and self._array.silence
            remedy = remedy or "unmute it, and let this program use the microphone"
            log.warning("%s gives only digital silence: %s", self.name, remedy)

    def _find(self, wait: Callable[[str], bool] | None) -> tuple[Device, Layout]:
        while True:
            try:
                return self._link.find()
            except DeviceUnavailable as error:
                for _ in range(10):  # often, so that a stop is prompt
                    if not (wait and wait(str(error))):
                        raise
                    time.sleep(_LOOK_EVERY_S / 10)

    def _plan(
        self,
        device: Device,
        samplerate: int | None,
        channels: Sequence[int] | None,
        references: Sequence[int] | None,
    ) -> Layout:
        available, own_rate = device.channels, device.samplerate
        if array := recognise(device.name):
            available, own_rate = available or array.channel_count, array.samplerate or own_rate
            if channels is None and available < array.channel_count:
                raise RtbssError(
                    f"this {array.title} offers {available} processed channel{'s' * (available > 1)} "
                    f"and no raw microphones: {array.firmware}"
                )
            log.info("%s is a %s", device.name, array.title)
            channels = channels or [each for each in array.raw if each not in (references or ())]
            if references is None and available >= array.channel_count:
                references = [each for each in array.loopback if each not in channels]
        if available is None and channels is None:
            log.warning(
                "%s does not say how many microphones it has, so 2 are taken: "
                "list more with --channels, or under 'channels' in a config",
                device.name,
            )
        width = available or max(1, *(channels or [1]), *(references or ())) + 1
        microphones, references = choose_microphones(device.name, width, channels, references)
        columns, self.references = microphones + references, len(references)
        if samplerate is None and own_rate > limits.MAX_SAMPLERATE:
            samplerate = 48_000
        # A sound server keeps what we are late for. A bare driver loses it, so it gets the deeper buffer.
        rate = samplerate or own_rate
        latency = 2 * self._block / rate if device.card else "high"
        return Layout(rate, width, columns, self._block, latency, _RING_S)
