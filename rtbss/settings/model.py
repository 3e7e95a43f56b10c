"""The settings, as both flags and a YAML file build them. What spans several keys is in rules.py."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from rtbss import limits
from rtbss.settings.fields import (
    MAX_DEVICE_CHANNELS,
    Choice,
    DistinctIndices,
    For,
    Index,
    Indices,
    Location,
    Locations,
    ReferenceChannels,
    SampleFormat,
    Samplerate,
    Section,
    Text,
)


class ReferenceSettings(Section):
    """What the loudspeakers play, so that its echo can be cancelled."""

    device: Text | None = None
    """Another capture device, such as the loudspeakers' monitor."""
    file: Location | None = None
    """A sound file that starts with the input."""
    channels: ReferenceChannels | None = None
    """One or two channels of that device or file or, without either, of the input."""


def _as_section(value: Any) -> Any:
    """`reference: [4, 5]`, `reference: 5` and `reference: none` are short for their channels."""
    if isinstance(value, str) and value.lower() == "none":
        return {"channels": []}
    if isinstance(value, int) or (isinstance(value, str) and value.isdecimal()):
        return {"channels": [value]}
    if isinstance(value, str):
        raise ValueError("write channels as [4, 5], or {device: NAME}, {file: PATH} or none")
    return {"channels": value} if isinstance(value, list | tuple) else value


class InputSettings(Choice):
    """Where the microphones' audio comes from: one of device, file and pipe."""

    KINDS = ("device", "file", "pipe")

    device: Text | None = None
    """A part of the sound card's name, as `rtbss devices` shows it."""
    file: Locations | None = None
    """A sound file, or a list with one mono file for each microphone."""
    pipe: Literal["stdin"] | None = None
    """Raw PCM on standard input. Needs samplerate and channel_count."""
    samplerate: Annotated[Samplerate | None, For("device", "pipe")] = None
    """In Hz. A device runs at its own rate unless this is set."""
    channels: DistinctIndices | None = None
    """The channels that are microphones, counted from 0. By default a known array's raw ones, or all."""
    reference: Annotated[
        ReferenceSettings | None,
        BeforeValidator(
            _as_section,
            json_schema_input_type=ReferenceSettings | ReferenceChannels | Index | Literal["none"] | None,
        ),
    ] = None
    """What the loudspeakers play: channels of the input, a section, or none. By default, a loopback."""
    channel_count: Annotated[Annotated[int, Field(ge=1, le=MAX_DEVICE_CHANNELS)] | None, For("pipe")] = None
    """How many channels the pipe carries."""
    format: Annotated[SampleFormat, For("pipe")] = "s16"
    """The pipe's samples, little-endian."""
    block_frames: Annotated[Annotated[int, Field(ge=16, le=65536)] | None, For("device", "file")] = None
    """How many frames the device or the file delivers at a time."""
    realtime: Annotated[bool, For("file")] = False
    """Play the file at its own pace, not at full speed."""
    loop: Annotated[bool, For("file")] = False
    """Start the file again when it ends."""

    @property
    def reference_channels(self) -> tuple[int, ...] | None:
        """The input's own channels that are references. None leaves that to a known array."""
        if not (reference := self.reference):
            return None
        return () if reference.device or reference.file else reference.channels

    @property
    def names_reference(self) -> bool:
        return self.reference is not None and self.reference.channels != ()

    @property
    def hears_loudspeakers(self) -> bool:
        """Whether what rtbss plays is a reference."""
        return not self.file and (not self.reference or self.names_reference)


class SeparatorSettings(Section):
    """How the talkers are separated."""

    method: Text = "room"
    """room, gradient, newton, block-jd, tfd, or a plug-in's name."""
    sources: Annotated[int, Field(ge=1, le=limits.MAX_CHANNELS)] | None = None
    """How many outputs there are. By default 2 for room, and one for each channel otherwise."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The method's own options, such as latency_ms."""


class Rotation(Section):
    """When a recording goes on in a new file: at whichever limit comes first."""

    seconds: Annotated[float, Field(ge=1, le=1e8)] | None = None
    """The length of each file."""
    megabytes: Annotated[float, Field(ge=0.1, le=1e7)] | None = None
    """The most audio in each file, before compression, in millions of bytes."""


class Retention(Section):
    """Which finished recordings stay. Past any of the limits, the oldest are deleted."""

    days: Annotated[float, Field(gt=0, le=1e5)] | None = None
    """The age of the oldest."""
    files: Annotated[int, Field(ge=1)] | None = None
    """How many. The files of a split recording count as one."""
    megabytes: Annotated[float, Field(gt=0)] | None = None
    """Their total size, in millions of bytes."""


_SOUND_FILES = ("file", "capture")
_SERIES = For(*_SOUND_FILES, "activity")


class OutputSettings(Choice):
    """One of device, file and pipe for the talkers; or capture, activity or report."""

    KINDS = ("device", "file", "pipe", "capture", "activity", "report")

    device: Text | None = None
    """A part of the sound card's name, as `rtbss devices` shows it."""
    file: Location | None = None
    """A sound file. Its ending chooses the kind, such as .wav or .flac."""
    pipe: Literal["stdout"] | None = None
    """Raw PCM on standard output."""
    capture: Location | None = None
    """A sound file for the microphones, and then the references that input.reference names."""
    activity: Location | None = None
    """An RTTM file of who spoke when."""
    report: Location | None = None
    """A page with players, spectrograms and who spoke when, for an input that ends."""
    talkers: Annotated[Indices | None, For("device", "file", "pipe")] = None
    """The separator's outputs that go here, in this order, counted from 0. By default all."""
    channels: Annotated[DistinctIndices | None, For("device")] = None
    """The device's channel for each of those talkers. By default 0, 1 and so on."""
    samplerate: Annotated[
        Annotated[int, Field(ge=limits.MIN_SAMPLERATE, le=384_000)] | None,
        For("device", "pipe", *_SOUND_FILES),
    ] = None
    """The rate in Hz to resample to. By default a device's own, and otherwise the input's."""
    buffer_ms: Annotated[Annotated[float, Field(ge=1, le=2000)] | None, For("device")] = None
    """The least audio held ready for the device. It grows after a dropout."""
    format: Annotated[SampleFormat | None, For("pipe", *_SOUND_FILES)] = None
    """The samples of the file or the pipe."""
    split: Annotated[bool, For(*_SOUND_FILES)] = False
    """Write one file for each channel."""
    rotate: Annotated[Rotation | None, _SERIES] = None
    """Record into a series of files with dated names."""
    keep: Annotated[Retention | None, _SERIES] = None
    """Delete old files of the series. Without this, nothing is ever deleted."""

    @property
    def path(self) -> Path | None:
        """Of any kind that is a file."""
        place = getattr(self, self.kind, None)
        return place if isinstance(place, Path) else None


Position = Annotated[
    tuple[Annotated[float, Field(ge=-20_000, le=20_000)], ...], Field(min_length=2, max_length=3)
]


class ArraySettings(Choice):
    """Where the microphones are: one of preset and positions_mm. Separation does not need it."""

    KINDS = ("preset", "positions_mm")

    preset: Text | None = None
    """The name of a known array."""
    positions_mm: (
        Annotated[tuple[Position, ...], Field(min_length=2, max_length=limits.MAX_CHANNELS)] | None
    ) = None
    """[x, y] or [x, y, z] of each microphone, in the order of input.channels."""


class ControlSettings(Section):
    """The HTTP server: control, audio streams, metrics and the page."""

    host: Text = "127.0.0.1"
    """The address to listen on. Anything but loopback offers the microphone to the network."""
    port: Annotated[int, Field(ge=0, le=65535)] = 8765
    """0 picks a free port."""
    token_file: Location | None = None
    """Holds the access token, and is made if it is missing."""
    allowed_hosts: tuple[Text, ...] = ()
    """Other names by which clients may reach the server."""
    max_clients: Annotated[int, Field(ge=1, le=1024)] = 32
    """How many may listen at once."""


class StateSettings(Section):
    """Keeps what was learned across restarts. The file holds no audio."""

    file: Location
    """Where it is kept."""
    save_every_seconds: Annotated[float, Field(ge=1, le=1e6)] = 300
    """How often it is saved, besides on stopping."""


class LogSettings(Section):
    """The daemon's log, on standard error."""

    format: Literal["auto", "text", "journald", "json"] = "auto"
    """auto is journald under systemd, and text elsewhere."""
    level: Literal["debug", "info", "warning", "error"] = "info"
    """The least that is worth a line."""


class Settings(Section):
    """The settings of rtbss."""

    version: Annotated[int, Field(ge=1, le=1)] = 1
    """The version of this format."""
    input: InputSettings
    separator: SeparatorSettings = Field(default_factory=SeparatorSettings)
    outputs: Annotated[tuple[OutputSettings, ...], Field(max_length=32)] = ()
    """Any number of places at once."""
    talkers: Annotated[tuple[Text, ...], Field(max_length=limits.MAX_CHANNELS)] = ()
    """Names for talkers 0, 1 and so on."""
    array: ArraySettings | None = None
    control: ControlSettings | None = None
    """Without this section there is no server."""
    state: StateSettings | None = None
    log: LogSettings = Field(default_factory=LogSettings)
