"""`rtbss simulate`: a mixture whose true sources are known."""

import math
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rtbss import limits
from rtbss.cli import flags
from rtbss.cli.console import clock, count
from rtbss.cli.web import array_settings
from rtbss.errors import RtbssError

if TYPE_CHECKING:
    import numpy as np

LONGEST_S = 3600


def simulate(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for mix.wav and truth.wav.")
    ],
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[SOURCE...]", help="Dry mono files. Default: the embedded synthetic voices."),
    ] = None,
    sources: Annotated[
        int | None,
        typer.Option(
            "--sources", "-n", metavar="N", help="How many embedded voices. Default: one per place, or 2."
        ),
    ] = None,
    array: Annotated[
        str | None,
        typer.Option(
            "--array",
            metavar="ARRAY",
            help='In mm: circle:COUNT:RADIUS, line:COUNT:SPACING, "x,y x,y ...", or a preset such as '
            "respeaker-usb. Default: circle:4:32.",
        ),
    ] = None,
    room: Annotated[
        str | None, typer.Option(metavar="XxYxZ", help="In metres. Default: 5.5x4.6x2.7.")
    ] = None,
    rt60: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Reverberation time; 0 for no walls. Default: 0.3."),
    ] = None,
    at: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DEGREES,METRES",
            help="A source's place, seen from the array. Give one for each. "
            "With 30,1.2,120 it walks from 30 to 120 degrees and back.",
        ),
    ] = None,
    motion: Annotated[
        str | None,
        typer.Option(metavar="HOW", help="How people sway and turn: still, calm or lively. Default: still."),
    ] = None,
    matrix: Annotated[
        str | None,
        typer.Option(metavar="ROWS", help='Mix by gains and no room, a row per microphone: "1,0.7; 0.6,1".'),
    ] = None,
    snr: Annotated[
        float | None,
        typer.Option(metavar="DB", help="Speech above microphone hiss. Default: 40; 80 by matrix."),
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(metavar="S", help="The length. Default: the longest file's, or 30.")
    ] = None,
    samplerate: Annotated[
        int | None, typer.Option(metavar="HZ", help="Default: the files' highest, or 16000.")
    ] = None,
    force: flags.Force = False,
) -> None:
    """Make a test scene, in a simulated room or by a matrix."""
    from rtbss.audio.writing import check_writable, same_file
    from rtbss.lab.scene import MIX, TRUTH
    from rtbss.lab.simulate import Room, by_matrix, in_room

    for path in (output / MIX, output / TRUTH):
        if any(same_file(path, file) for file in files or ()):
            raise RtbssError(f"{path} is a source: write to another folder")
        check_writable(path, force)
    if snr is not None and not -60 <= snr <= 200:
        raise RtbssError(f"--snr {snr:g}: give -60 to 200 dB")
    noise: dict[str, Any] = {} if snr is None else {"snr_db": snr}
    if matrix is not None:
        if array or room or at or motion or rt60 is not None:
            raise RtbssError(
                "--matrix mixes without a room: leave out --array, --room, --rt60, --at and --motion"
            )
        rows = matrix.strip("; ").split(";")
        width = len(re.split(r"[,\s]+", rows[0].strip()))
        gains = [
            _numbers(row, width, f'--matrix {matrix}: give rows of one length, as in "1,0.7; 0.6,1"')
            for row in rows
        ]
        dry, rate = _dry(files, sources, width, len(gains), samplerate, seconds)
        scene, how = by_matrix(dry, rate, gains, **noise), "by a matrix"
    else:
        mistake = "give degrees and metres, as in 40,1.2, or 40,1.2,130 to walk to 130 degrees"
        places = [_numbers(place, 2, f"--at {place}: {mistake}", optional=1) for place in at or ()]
        size = (
            _numbers(room, 3, f"--room {room}: give three lengths in metres, as in 6x5x2.8") if room else None
        )
        chosen: dict[str, Any] = {
            "microphones": _microphones(array) if array else None,
            "size": size,
            "rt60": rt60,
        }
        hall = Room(**{name: value for name, value in chosen.items() if value is not None})
        dry, rate = _dry(files, sources, len(places) or 2, len(hall.microphones), samplerate, seconds)
        scene = in_room(dry, rate, hall, places, motion=motion or "still", **noise)
        how = f"in a room with an RT60 of {hall.rt60:g} s"
    scene.save(output, force)
    (frames, microphones), talkers = scene.mix.shape, scene.truth.shape[1]
    folder, mix = shlex.quote(str(output)), shlex.quote(str(output / MIX))
    typer.echo(
        f"mixed {count(talkers, 'source' if files else 'synthetic voice')} {how}: "
        f"{microphones} microphones, {clock(frames / rate)} at {rate} Hz\n"
        f"wrote {output / MIX}, {output / TRUTH}\nto separate and score it:\n"
        f"  rtbss replay {mix} --sources {talkers}{' --method newton' if matrix else ''} -o talkers.wav\n"
        f"  rtbss evaluate talkers.wav --scene {folder}",
        err=True,
    )


def _dry(
    files: list[Path] | None,
    sources: int | None,
    expected: int,
    microphones: int,
    samplerate: int | None,
    seconds: float | None,
) -> tuple[np.ndarray, int]:
    from rtbss.lab import voices
    from rtbss.lab.simulate import check_size
    from rtbss.lab.tracks import dry_sources

    if files and sources not in (None, len(files)):
        raise RtbssError(f"--sources {sources} does not match {count(len(files), 'file')}: leave it out")
    number = len(files) if files else expected if sources is None else sources
    if not 1 <= number <= limits.MAX_CHANNELS:
        raise RtbssError(f"cannot mix {number} sources: choose 1 to {limits.MAX_CHANNELS}")
    if seconds is not None and not 0.001 <= seconds <= LONGEST_S:
        raise RtbssError(f"--seconds {seconds:g}: give 0.001 to {LONGEST_S}")
    if samplerate is not None:
        limits.check_samplerate(samplerate)
    if seconds is not None and (samplerate or not files):
        check_size(seconds, samplerate or voices.SAMPLERATE, microphones, number)
    if files:
        return dry_sources(files, samplerate, seconds, LONGEST_S)
    rate = samplerate or voices.SAMPLERATE
    return voices.voices(number, rate, seconds or voices.SECONDS), rate


def _microphones(text: str) -> np.ndarray:
    """(x, y) in metres."""
    import numpy as np

    from rtbss.audio.arrays import preset
    from rtbss.lab.simulate import circle, line

    mistake = f'--array {text}: give mm, as in circle:6:46, line:4:50 or "-30,0 30,0"'
    shape, _, sizes = text.partition(":")
    if shape in ("circle", "line"):
        number, millimetres = _numbers(sizes, 2, mistake)
        if not (number.is_integer() and 2 <= number <= limits.MAX_CHANNELS and millimetres > 0):
            raise RtbssError(
                f"--array {text}: give 2 to {limits.MAX_CHANNELS} microphones, and a size above 0"
            )
        return (circle if shape == "circle" else line)(int(number), millimetres / 1000)
    positions = (array_settings(text) or {}).get("positions_mm") or preset(text).positions_mm
    if not positions:
        raise RtbssError(f'the geometry of {text} is not known: give it in mm, as in --array "-30,0 30,0"')
    if any(len(position) != 2 for position in positions):
        raise RtbssError(mistake)
    return np.array(positions) / 1000


def _numbers(text: str, wanted: int, mistake: str, optional: int = 0) -> tuple[float, ...]:
    try:
        found = tuple(map(float, re.split(r"[,:xX×\s]+", text.strip())))
    except ValueError:
        raise RtbssError(mistake) from None
    if not wanted <= len(found) <= wanted + optional or not all(map(math.isfinite, found)):
        raise RtbssError(mistake)
    return found
