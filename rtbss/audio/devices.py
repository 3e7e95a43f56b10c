"""Which device a name means."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rtbss.audio.arrays import KnownArray, recognise
from rtbss.audio.base import DeviceUnavailable
from rtbss.audio.host import SERVER
from rtbss.errors import RtbssError

NO_DEVICES = (
    "there are no sound devices: plug one in, and check that you may use it (the audio group, on Linux)"
)
# One card is listed by each of these. Any other comes after them.
_PREFERRED = (SERVER, "ALSA", "Core Audio", "Windows WASAPI", "Windows DirectSound", "MME")


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    api: str
    kind: str
    """input or output"""
    channels: int | None
    """None when it accepts any number."""
    samplerate: int
    default: bool
    """Within its API."""
    description: str = ""
    card: str = ""
    """ALSA's name for the card behind a sound server's device."""
    address: str | None = None
    """The sound server's name for it."""
    monitor: bool = False
    """Whether it carries what an output plays."""
    physical: bool = False
    """Whether the sound server has hardware behind it, as opposed to a virtual cable."""

    @property
    def label(self) -> str:
        return self.name if self.api in (SERVER, "ALSA") else self.full_label

    @property
    def full_label(self) -> str:
        return f"{self.name} [{self.api}]"

    @property
    def model(self) -> str:
        """What it is called, without the number that tells twins apart, which may change with a replug."""
        if self.address:
            return re.sub(r"\.\d+$", "", self.address) if self.physical else self.address
        return re.sub(r"\(hw:\d+,", "(hw:,", self.label)

    @property
    def array(self) -> KnownArray | None:
        if self.kind != "input" or self.is_loudspeaker:
            return None
        return recognise("\n".join((self.name, self.description, self.card)))

    @property
    def is_loudspeaker(self) -> bool:
        """Whether this input is no microphone, but a loudspeaker's monitor."""
        return self.monitor and self.physical

    @property
    def lacks_raw_channels(self) -> bool:
        return bool(self.array and self.channels and self.channels < self.array.channel_count)

    @property
    def raw_remedy(self) -> str:
        assert self.array
        return self.array.firmware + ", or choose its multichannel or Pro Audio profile" * bool(self.address)


def choose(devices: Sequence[Device], wanted: str, kind: str) -> Device:
    """The only device whose name is or holds `wanted`, through the best of the APIs that offer it.

    "default" is the system's default. "auto" is a known array if there is one, and else the default.
    """
    matches = _best(_matches(devices, wanted, kind))
    if len(matches) > 1:
        raise RtbssError(f"'{wanted}' fits several {kind} devices: {_labels(matches)}; give more of the name")
    if matches:
        refuse_loudspeaker(matches[0], wanted)
        return matches[0]
    if not (devices := [device for device in devices if device.kind == kind]):
        raise DeviceUnavailable(NO_DEVICES.replace("sound", kind))
    raise DeviceUnavailable(
        f"no {kind} device is called '{wanted}': plug it in, free it, or choose from {_labels(devices)}"
    )


def refuse_loudspeaker(device: Device, wanted: str) -> None:
    """With no microphone, a server offers a loudspeaker's monitor, which would howl."""
    if device.is_loudspeaker and "monitor" not in wanted.casefold():
        raise DeviceUnavailable(
            f"there is no microphone for '{wanted}', only what a loudspeaker plays: plug one in, "
            "or name one from `rtbss devices`"
        )


def defaults(devices: Sequence[Device], kind: str) -> list[Device]:
    """The system's default, if it has one."""
    return _first_api([device for device in devices if device.default and device.kind == kind])


def is_settled(served: Sequence[Device], wanted: str, kind: str) -> bool:
    """Whether the sound server has what is wanted, so that PortAudio could offer nothing better."""
    text = wanted.strip().casefold()
    if not (matches := _best(_matches(served, wanted, kind))) or matches[0].lacks_raw_channels:
        return False
    if text == "auto" and kind == "input":
        return bool(matches[0].array)
    return not matches[0].monitor or "monitor" in text or text == "default"


def has_twin(devices: Sequence[Device], device: Device) -> bool:
    return len(_alike(devices, device)) > 1


def find_again(devices: Sequence[Device], device: Device, had_twin: bool) -> Device:
    """`device` after a replug. Of two of a kind, only the one with the same number will do."""
    alike = _alike(devices, device)
    if had_twin or len(alike) > 1:
        alike = [other for other in alike if (other.address or other.name) == (device.address or device.name)]
    if not alike:
        raise DeviceUnavailable("it is not there")
    name = device.name if device.address else alike[0].name
    return replace(device, index=alike[0].index, address=alike[0].address, name=name)


def _alike(devices: Sequence[Device], device: Device) -> list[Device]:
    key = device.model, device.kind, device.api
    return [other for other in devices if (other.model, other.kind, other.api) == key]


def _matches(devices: Sequence[Device], wanted: str, kind: str) -> list[Device]:
    text = wanted.strip().casefold()
    if text == "default.monitor":
        played = [f"{device.address}.monitor" for device in defaults(devices, "output")]
        return [device for device in devices if device.kind == kind and device.address in played]
    devices = [device for device in devices if device.kind == kind]
    if text == "auto":
        return [device for device in devices if device.array] or defaults(devices, kind)
    if text == "default":
        return defaults(devices, kind) or [device for device in devices if device.name == text]
    exact = [device for device in devices if text in _names(device)]
    # An API's name counts only as it is listed, in brackets: "sound" is not every device of a server.
    searched = slice(None if "[" in text else -1)
    return exact or [device for device in devices if any(text in name for name in _names(device)[searched])]


def _names(device: Device) -> list[str]:
    names = device.label, device.name, device.description, device.card, device.full_label
    return [name.casefold() for name in names if name]


def _best(devices: Sequence[Device]) -> list[Device]:
    def rank(device: Device) -> tuple[bool, ...]:
        return device.is_loudspeaker, device.lacks_raw_channels, device.monitor

    return _first_api([device for device in devices if rank(device) == min(map(rank, devices))])


def _first_api(devices: Sequence[Device]) -> list[Device]:
    offered = [device.api for device in devices]
    api = next((api for api in (*_PREFERRED, *offered) if api in offered), None)
    return [device for device in devices if device.api == api]


def _labels(devices: Sequence[Device]) -> str:
    return ", ".join(f"'{device.label}'" for device in devices)
