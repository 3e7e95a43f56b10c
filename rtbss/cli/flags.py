"""The flags that commands share, and their translation into the settings' terms."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rtbss.errors import RtbssError

if TYPE_CHECKING:
    from rtbss.settings import Settings


def _outputs(text: str) -> int:
    if not re.fullmatch(r"\s*[-+]?[0-9]{1,9}\s*", text):
        raise typer.BadParameter(f"'{text}' is no number, and only `rtbss separate` can count the people")
    return int(text)


Method = Annotated[
    str,
    typer.Option(
        "--method", "-m", metavar="NAME", help="room, gradient, newton, block-jd, tfd or a plug-in."
    ),
]
Sources = Annotated[
    int | None,
    typer.Option(
        "--sources",
        "-n",
        metavar="N",
        parser=_outputs,
        help="How many outputs. Default: 2 for room, else one per channel.",
    ),
]
Channels = Annotated[
    str | None,
    typer.Option("--channels", "-c", metavar="LIST", help="The microphones, from 0, as in 1,2,3,4 or 1-4."),
]
Reference = Annotated[
    str | None,
    typer.Option(
        "--reference",
        metavar="SOURCE",
        help="What the loudspeakers play, to cancel its echo: channels of the input, as in 4,5; "
        "a second file or, when live, another device; or none.",
    ),
]
Set = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="OPTION=VALUE", help="An option of the method, as in latency_ms=4. Repeatable."
    ),
]
Split = Annotated[bool, typer.Option("--split", help="Write one file per talker: OUT-0.wav, OUT-1.wav, ...")]
Force = Annotated[bool, typer.Option("--force", "-f", help="Replace files that exist.")]
Format = Annotated[
    str | None,
    typer.Option(
        "--format",
        metavar="FORMAT",
        help="Output samples: s16, s24, s32 or f32. Default: f32; s24 in FLAC; s16 on standard output.",
    ),
]
Outputs = Annotated[
    list[str] | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="A sound file for the talkers, or - for raw PCM on standard output. "
        "FILE@1 takes output 1 only. Repeatable.",
    ),
]
Play = Annotated[
    list[str] | None,
    typer.Option(
        "--play",
        "-p",
        metavar="DEVICE",
        help="Play the talkers on the device whose name holds this. DEVICE@1 plays output 1 only; "
        "DEVICE@0:2,1:3 puts outputs 0 and 1 on channels 2 and 3. Repeatable.",
    ),
]
BufferMs = Annotated[
    float | None,
    typer.Option(
        "--buffer-ms", metavar="MS", help="The least audio held ready for --play. It grows after a dropout."
    ),
]
PlaySamplerate = Annotated[
    int | None,
    typer.Option("--play-samplerate", metavar="HZ", help="The rate for --play. Default: the device's own."),
]
OutputSamplerate = Annotated[
    int | None,
    typer.Option("--output-samplerate", metavar="HZ", help="The rate for -o. Default: the input's."),
]
Duration = Annotated[
    float | None, typer.Option("--duration", "-d", metavar="SECONDS", help="Stop after this much audio.")
]
Report = Annotated[
    Path | None,
    typer.Option(
        "--report", metavar="FILE.html", help="Write a page with players, spectrograms and who spoke when."
    ),
]
Activity = Annotated[
    Path | None, typer.Option("--activity", metavar="FILE.rttm", help="Write who spoke when.")
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show only warnings and errors.")]


def numbers(text: str | None, flag: str = "--channels") -> list[int] | None:
    """ "1,2,5-7" as a list."""
    if text is None:
        return None
    found: list[int] = []
    for part in text.strip(" ,").split(","):
        match = re.fullmatch(r"\s*([0-9]{1,4})\s*(?:-\s*([0-9]{1,4})\s*)?", part)
        span = match and range(int(match[1]), int(match[2] or match[1]) + 1)
        if not span:
            raise RtbssError(f"{flag} {text}: give numbers from 0, as in 1,2,3,4 or 1-4")
        found += span
    return found


def reference(text: str | None, kind: str) -> dict[str, Any] | None:
    """The settings' input.reference. What is no list of channels names a `kind`: a file or a device."""
    if text is None:
        return None
    if text.strip().lower() == "none":
        return {"channels": []}
    if re.fullmatch(r"[-0-9, ]*", text):
        return {"channels": numbers(text, "--reference")}
    if picked := re.fullmatch(r"(.+)@([-0-9, ]+)", text):
        return {kind: picked[1], "channels": numbers(picked[2], "--reference")}
    return {kind: text}


def options(assignments: list[str] | None) -> dict[str, str]:
    """The --set flags as a dictionary. The method turns the text into values."""
    found = {}
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not (equals and name.strip()):
            raise RtbssError(f"--set {assignment}: write it as option=value, as in latency_ms=4")
        found[name.strip().replace("-", "_")] = value.strip()
    return found


def separator(method: str, sources: int | None, assignments: list[str] | None) -> dict[str, Any]:
    """The settings' separator section."""
    return {"method": method, "sources": sources, "options": options(assignments)}


def routed(text: str) -> tuple[str, dict[str, Any]]:
    """An output's name, and the talkers and channels that may follow it: NAME@1 or NAME@0:2,1:3."""
    name, at, route = text.rpartition("@")
    if not (at and re.fullmatch(r"[0-9][0-9:, ]*", route)):
        return text, {}
    pairs = [[part.strip() for part in pair.split(":")] for pair in route.split(",")]
    if {len(pair) for pair in pairs} not in ({1}, {2}) or not all(map(all, pairs)):
        raise RtbssError(f"{text}: after @ list talkers, as in @1,0, or talker:channel pairs, as in @0:2,1:3")
    return name, dict(zip(("talkers", "channels"), zip(*pairs, strict=True), strict=False))


_FLAGS = {
    "input.device": "--input",
    "input.format": "--input-format",
    "outputs.file": "--output",
    "outputs.pipe": "--output",
    "outputs.device": "--play",
    "outputs.samplerate": "--output-samplerate",
    "outputs.talkers": "the talkers after @",
    "outputs.channels": "the channels after @",
    "array.preset": "--array",
    "array.positions_mm": "--array",
    "control.host": "--listen",
    "control.port": "--listen",
}
"""The keys whose flag is not just their last word."""


def settings(sections: dict[str, Any]) -> Settings:
    """The same settings that a YAML file builds. A mistake is named by its flag."""
    from rtbss.settings import SettingError, parse

    try:
        return parse(sections)
    except SettingError as error:
        key = error.mistake.key
        section, name, *_ = *(part for part in key if isinstance(part, str)), ""
        if not name:
            raise
        flag = _FLAGS.get(f"{section}.{name}") or "--" + name.replace("_", "-")
        if flag == "--output-samplerate" and "device" in sections[section][key[1]]:
            flag = "--play-samplerate"
        raise RtbssError(f"{flag}: {error.mistake.problem}") from None
