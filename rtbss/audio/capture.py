"""A sound card as the input. Time never stops: whatever fails to arrive is given as silence."""

import logging
import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from rtbss.audio.base import READ_WAIT_S, DeviceUnavailable, Input
from rtbss.audio.devices import Device
from rtbss.audio.header import OVERFLOWS
from rtbss.audio.link import Layout, Link, Stream
from rtbss.audio.losses import LossClock
from rtbss.audio.ring import callback_code
from rtbss.audio.rotation import LISTEN_S, Unrotator, identify
from rtbss.audio.selection import Selection, Wish

log = logging.getLogger(__name__)

BLOCK_FRAMES = 128
_RING_S = 6
_LONGEST_READ_S = 0.25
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
    ) -> None:
        """While the device is absent, `wait` is told why, and says whether to keep looking.

        With None, `references` are the loopback channels of a known array.
        """
        self._block, self._patient = block_frames or BLOCK_FRAMES, wait is not None
        self._wish, self._rotates = Wish(samplerate, channels, references), False
        self._link = Link(name or "auto", "input", self._plan)
        try:
            callback_code("input")  # while the host starts
            selection = self._find(wait)
        except BaseException:
            self._link.close()
            raise
        self.name, self.samplerate, self.chosen = self._link.name, selection.samplerate, selection.microphones
        self.channels, self.references = len(selection.microphones), len(selection.references)
        self._array, self._columns = selection.array, selection.columns
        if self._array:
            log.info("%s is a %s", self.name, self._array.title)
            self.positions_mm = self._array.places(self.chosen)
        self._poll_s = min(max(self._block / self.samplerate / 2, 0.0005), 0.004)
        self._stream: Stream | None = None
        self._unrotator: Unrotator | None = None
        self._overflows = self._given = self._owed = self._reported = 0
        self._lost_at = math.nan
        self._silent: float = 0

    @property
    def connected(self) -> bool:  # type: ignore[override]
        return self._link.stream is not None

    def start(self) -> None:
        self._link.start(wait=self._patient)
        self._clock = LossClock(time.monotonic())
        self._follow(self._link.stream)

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
            self._owed = round(self._missing_s() * self.samplerate)
        if self._owed:
            frames = min(self._owed, longest)
            self._owed -= frames
            self._lose(frames)
            return np.zeros((frames, len(self._columns)), np.float32)
        if not self._stream or (fill := self._stream.ring.fill) < self._needs:
            return None
        block, overwritten = self._stream.ring.take(min(fill, longest))
        if self._unrotator:
            block = self._unrotator.pick(block, self._columns)
        self.delay += 0.05 * (len(block) / self.samplerate - self.delay)  # what its first frame waited
        if overwritten:
            self._lose(overwritten)
        elif self.lost > self._reported and time.monotonic() > self._lost_at + _REPORT_AFTER_S:
            milliseconds, self._reported = 1000 * (self.lost - self._reported) / self.samplerate, self.lost
            log.warning("%.0f ms of input was lost, and replaced by silence", milliseconds)
        self._listen_for_silence(block)
        return block

    @property
    def _needs(self) -> int:
        return self._unrotator.needs if self._unrotator else 1

    def _missing_s(self) -> float:
        stream = self._stream
        if stream is not self._link.stream and not (stream and stream.ring.fill >= self._needs):
            stream = None
            self._follow(self._link.stream)
        fill = self._stream.ring.fill if self._stream else 0
        now, audio_s = time.monotonic(), (self._given + fill) / self.samplerate
        if stream:
            if not fill:
                return 0.0
            overflows, self._overflows = stream.ring[OVERFLOWS] - self._overflows, stream.ring[OVERFLOWS]
            if not (overflows and self._given):  # nothing can be lost before the first frame
                return self._clock.see(now, audio_s)
        block_s = self._block / self.samplerate  # less than this may still be on its way
        return self._clock.behind(now, audio_s) // block_s * block_s

    def _follow(self, stream: Stream | None) -> None:
        self._stream, self._overflows = stream, 0
        self._unrotator = Unrotator(self.samplerate) if self._rotates else None
        self._clock.restart()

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

    def _find(self, wait: Callable[[str], bool] | None) -> Selection:
        while True:
            try:
                device, layout = self._link.find()
                if self._rotates:
                    frames = round(LISTEN_S * layout.samplerate)
                    heard = self._link.sample(3 * frames)[frames:]  # converters start with a thump
                    self._selection = self._wish.select(device, identify(device.name, heard))
                return self._selection
            except DeviceUnavailable as error:
                for _ in range(10):  # often, so that a stop is prompt
                    if not (wait and wait(str(error))):
                        raise
                    time.sleep(_LOOK_EVERY_S / 10)

    def _plan(self, device: Device) -> Layout:
        self._selection = selection = self._wish.select(device, array := device.array)
        self._rotates = bool(array and array.rotates and selection.width == array.channel_count)
        columns = list(range(selection.width)) if self._rotates else selection.columns
        return Layout(selection.samplerate, selection.width, columns, self._block, "high", _RING_S)
