"""Arrays that are recognised by name. The figures are from vendors' documents, unchecked on hardware."""

from collections.abc import Sequence
from dataclasses import dataclass

from rtbss.errors import RtbssError, suggest


@dataclass(frozen=True)
class KnownArray:
    title: str
    names: tuple[str, ...]
    """Parts of the device's name. The first array that fits is taken."""
    channel_count: int
    raw: tuple[int, ...]
    """The channels that are unprocessed microphones."""
    samplerate: int | None
    positions_mm: tuple[tuple[float, float], ...] | None
    """(x, y) of each raw channel."""
    firmware: str = "check its driver"
    """What to do when the device offers too few channels."""
    silence: str | None = None
    """What to do when the raw channels are there, but silent."""
    loopback: tuple[int, ...] = ()
    """The channels that carry what the array plays."""
    rotates: bool = False
    """Whether its driver starts at any channel, so that their order must be found by listening."""

    def fill_in(
        self, microphones: Sequence[int] | None, references: Sequence[int] | None
    ) -> tuple[Sequence[int], Sequence[int]]:
        """Whichever the user has not named: the raw channels, and the loopback."""
        microphones = microphones or [each for each in self.raw if each not in (references or ())]
        if references is None:
            references = [each for each in self.loopback if each not in microphones]
        return microphones, references

    def places(self, channels: Sequence[int]) -> tuple[tuple[float, float], ...] | None:
        """Where these channels' microphones are, if that is known of each."""
        if not (self.positions_mm and set(channels) <= set(self.raw)):
            return None
        return tuple(self.positions_mm[self.raw.index(channel)] for channel in channels)


ARRAYS = {
    "respeaker-usb": KnownArray(
        "ReSpeaker USB 4-mic v2",
        ("ReSpeaker 4 Mic Array",),
        6,
        (1, 2, 3, 4),
        16_000,
        ((-32, 0), (0, -32), (32, 0), (0, 32)),
        firmware="flash its 6-channel firmware",
        loopback=(5,),
    ),
    "respeaker-flex": KnownArray(
        "reSpeaker Flex",
        ("Flex XVF3800", "XVF3800 Flex"),
        6,
        (2, 3, 4, 5),
        None,
        None,  # a circle or a line, in an order that the vendor does not give
        firmware="flash its 6-channel firmware",
    ),
    "respeaker-xvf3800": KnownArray(
        "ReSpeaker XVF3800",
        ("XVF3800",),
        6,
        (2, 3, 4, 5),
        16_000,
        ((33, -33), (33, 33), (-33, 33), (-33, -33)),
        firmware="flash its 6-channel firmware",
        silence="turn its capture switches on with `alsamixer -c Array`",
    ),
    "respeaker-2mic-hat": KnownArray("ReSpeaker 2-mic HAT", ("seeed-2mic-voicecard",), 2, (0, 1), None, None),
    "respeaker-4mic-hat": KnownArray(
        "ReSpeaker 4-mic HAT",
        ("seeed-4mic-voicecard",),
        4,
        (0, 1, 2, 3),
        16_000,
        ((-40.5, 0), (0, 40.5), (40.5, 0), (0, -40.5)),
    ),
    "respeaker-6mic-hat": KnownArray(
        "ReSpeaker 6-mic HAT",
        ("seeed-8mic-voicecard",),
        8,
        (0, 1, 2, 3, 4, 5),
        None,
        ((-23.2, 40.1), (-46.3, 0), (-23.2, -40.1), (23.2, -40.1), (46.3, 0), (23.2, 40.1)),
        loopback=(6, 7),
        rotates=True,
    ),
    "respeaker-linear-hat": KnownArray(
        "ReSpeaker 4-mic linear kit",
        ("seeed-8mic-voicecard",),
        8,
        (0, 1, 2, 3),
        None,
        None,
        loopback=(6, 7),
        rotates=True,
    ),
    "uma-8": KnownArray(
        "miniDSP UMA-8",
        ("micArray RAW SPK",),
        8,
        (0, 1, 2, 3, 4, 5, 6),
        None,
        ((0, 0), (0, 43), (37, 21), (37, -21), (0, -43), (-37, -21), (-37, 21)),
        firmware="flash its raw firmware",
    ),
    "playstation-eye": KnownArray(
        "PlayStation Eye",
        ("USB Camera-B4.0",),
        4,
        (0, 1, 2, 3),
        16_000,
        ((-30, 0), (10, 0), (-10, 0), (30, 0)),
    ),
    "kinect": KnownArray(
        "Kinect v1", ("Kinect USB Audio",), 4, (0, 1, 2, 3), 16_000, ((113, 0), (-36, 0), (-76, 0), (-113, 0))
    ),
}
"""By preset name."""


def recognise(device_name: str) -> KnownArray | None:
    name = device_name.casefold().replace("_", " ")  # a sound server's names have no spaces
    return next((array for array in ARRAYS.values() if any(n.casefold() in name for n in array.names)), None)


def preset(name: str) -> KnownArray:
    if name not in ARRAYS:
        raise RtbssError(f"unknown array '{name}': {suggest(name, ARRAYS)}")
    return ARRAYS[name]
