"""One self-contained page about a separated recording: players, spectrograms and who spoke when."""

from base64 import b64encode
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from string import Template

import numpy as np

from rtbss.audio.base import NamedTurn
from rtbss.audio.writing import explained
from rtbss.reports.sound import Sound
from rtbss.reports.spectrogram import TOP_HZ, Spectrograms
from rtbss.reports.text_output import TextOutput
from rtbss.separators.health import make_finite
from rtbss.separators.intake import Intake

_PAGE = Path(__file__).with_name("report.html")
_COLOURS = Path(__file__).parents[1] / "web" / "page" / "colours.css"  # a person looks the same in both
_VOICES = 12
_TICK_STEPS_S = (0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10_800, 43_200)


@dataclass
class _Person:
    turns: list[NamedTurn] = field(default_factory=list)

    @property
    def name(self) -> str:
        last = self.turns[-1]
        return escape(last.name or last.label.replace("talker", "Talker "))

    @property
    def seconds(self) -> float:
        return sum(turn.end_s - turn.start_s for turn in self.turns)

    @property
    def colour(self) -> str:
        return f'data-voice="{self.turns[0].talker % _VOICES}"'


class ReportOutput(TextOutput):
    """Takes a column for each output, and then the microphones. The first that works is the mixture."""

    def __init__(self, path: Path, samplerate: int, sources: int, title: str, force: bool = False) -> None:
        super().__init__(path, force)
        self._title, self._samplerate, self._sources = title, samplerate, sources
        self._spectrograms = Spectrograms(samplerate, sources + 1)
        self._people: dict[tuple[int, int], _Person] = {}
        self._intake: Intake | None = None
        self._waiting: list[np.ndarray] = []
        self._frames = self._encoded = 0

    def open(self) -> None:
        with explained(self.path):
            self._sounds = [Sound(self._samplerate) for _ in range(self._sources + 1)]
        super().open()

    def write(self, block: np.ndarray) -> None:
        """Gathers a second at a time, so that a dead microphone is known before any of it is used."""
        for start in range(0, len(block), self._samplerate):
            self._waiting.append(np.array(block[start : start + self._samplerate], np.float32, order="C"))
            self._frames += len(self._waiting[-1])
            if self._frames >= self._encoded + self._samplerate:
                self._encode()

    def note(self, turn: NamedTurn) -> None:
        self._people.setdefault((turn.generation, turn.talker), _Person()).turns.append(turn)

    def _encode(self) -> None:
        audio = np.concatenate(self._waiting)
        self._waiting, self._encoded = [], self._frames
        make_finite(audio, audio)
        microphone = self._first_working(audio[:, self._sources :])
        tracks = audio[:, [*range(self._sources), self._sources + microphone]]
        self._spectrograms.write(tracks)
        with explained(self.path):
            for sound, track in zip(self._sounds, np.ascontiguousarray(tracks.T), strict=True):
                sound.write(track)

    def _first_working(self, microphones: np.ndarray) -> int:
        self._intake = self._intake or Intake(microphones.shape[1], 0, self._samplerate)
        for _ in self._intake.pieces(microphones):  # only its verdicts are wanted
            pass
        return self._intake.monitor.usable[0]

    def _text(self) -> Iterator[str]:
        if self._waiting:
            self._encode()
        seconds, people = self._frames / self._samplerate, [self._people[k] for k in sorted(self._people)]
        head, track, tail = _PAGE.read_text(encoding="utf-8").split("<!-- track -->")
        ticks, pictures = _ticks(seconds), self._spectrograms.pictures()
        yield Template(head).substitute(
            title=escape(self._title),
            colours=_COLOURS.read_text(encoding="utf-8"),
            facts=f"{_clock(seconds)} at {self._samplerate / 1000:g} kHz",
            seconds=seconds,
            top=TOP_HZ // 1000,
            ticks=ticks,
            lanes="".join(_lane(person, seconds) for person in people) or "<p>Nobody spoke.</p>",
        )
        headings = {-1: ("Mixture", "the first microphone that works", "")}
        headings |= {output: _heading(output, people) for output in range(self._sources)}
        for output, (name, note, colour) in headings.items():
            picture = b64encode(pictures[output]).decode()
            fields = {"name": name, "note": note, "colour": colour, "picture": picture, "ticks": ticks}
            before_sound, after_sound = map(Template, track.split("$sound"))
            yield before_sound.substitute(fields, output=output)
            yield from self._sounds[output].base64()
            yield after_sound.substitute(fields)
        yield tail


def add_gains(report: Path, gains_db: Mapping[int, float], explanation: str) -> None:
    """Put each output's gain into a finished report, since it can be measured only from finished files."""
    additions = {f"gain {output}": f'<b class="gain">{gain:+.1f} dB</b>' for output, gain in gains_db.items()}
    additions["explanation"] = f'<p class="explanation">{escape(explanation)}</p>'
    with explained(report):
        page = report.read_text(encoding="utf-8")
        for place, addition in additions.items():
            page = page.replace(f"<!-- {place} -->", addition)
        report.write_text(page, encoding="utf-8")


def _heading(output: int, people: list[_Person]) -> tuple[str, str, str]:
    """A track's name, note and colour. It has a person's name if it is theirs alone, and their only one."""
    holders = [person for person in people if any(turn.output == output for turn in person.turns)]
    if len(holders) == 1 and {turn.output for turn in holders[0].turns} <= {output, None}:
        return holders[0].name, f"speaks for {_clock(holders[0].seconds)}", holders[0].colour
    return f"Output {output}", ", ".join(person.name for person in holders) or "nobody speaks", ""


def _lane(person: _Person, seconds: float) -> str:
    bars = "".join(f"M{turn.start_s:.2f} 0H{turn.end_s:.2f}V1H{turn.start_s:.2f}Z" for turn in person.turns)
    return (
        f'<div class="lane" {person.colour}><p><span dir="auto">{person.name}</span>'
        f"<small>{_clock(person.seconds)}</small></p>"
        f'<svg viewBox="0 0 {seconds} 1" preserveAspectRatio="none" aria-hidden="true">'
        f'<path d="{bars}"/></svg></div>'
    )


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
    return f"{minutes}:{rest:02}" if minutes else f"{round(seconds, 1):g} s"


def _ticks(seconds: float) -> str:
    step = next((step for step in _TICK_STEPS_S if seconds <= 6 * step), seconds)
    return "".join(
        f'<span style="left:{time / seconds:.2%}">{_clock(time)}</span>'
        for time in np.arange(0, 0.88 * seconds, step)
    )
