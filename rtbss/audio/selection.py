"""Which of a device's channels to take, and at what rate."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from rtbss import limits
from rtbss.audio.arrays import KnownArray
from rtbss.audio.base import choose_microphones
from rtbss.audio.devices import Device
from rtbss.errors import RtbssError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    samplerate: int
    width: int
    """How many channels the device is opened with."""
    microphones: list[int]
    references: list[int]
    array: KnownArray | None

    @property
    def columns(self) -> list[int]:
        return self.microphones + self.references


@dataclass(frozen=True)
class Wish:
    """What the user asked for. None leaves it to the device, or to what is known of the array."""

    samplerate: int | None
    channels: Sequence[int] | None
    references: Sequence[int] | None

    def select(self, device: Device, array: KnownArray | None) -> Selection:
        channels, references = self.channels, self.references
        own_rate = (array and array.samplerate) or device.samplerate
        if array and device.lacks_raw_channels:
            if channels is None:
                raise RtbssError(
                    f"this {array.title} offers {device.channels} processed channel"
                    f"{'s' * (device.channels != 1)} and no raw microphones: {device.raw_remedy}"
                )
            array = None
        if array:
            channels, references = array.fill_in(channels, references)
        width = device.channels or (array.channel_count if array else self._guess_width(device))
        samplerate = self.samplerate or (48_000 if own_rate > limits.MAX_SAMPLERATE else own_rate)
        return Selection(
            samplerate, width, *choose_microphones(device.name, width, channels, references), array
        )

    def _guess_width(self, device: Device) -> int:
        if self.channels is None:
            log.warning(
                "%s does not say how many microphones it has, so 2 are taken: "
                "list more with --channels, or under 'channels' in a config",
                device.name,
            )
        return 1 + max(1, *(self.channels or [1]), *(self.references or ()))
