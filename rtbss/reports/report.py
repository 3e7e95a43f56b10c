"""One self-contained page about a separated recording: players, spectrograms and who spoke when."""

from base64 import b64encode
from collections.abc import Iterator
from html import escape
from pathlib import Path
from string import Template
from tempfile import TemporaryFile

import numpy as np
import soundfile

from rtbss.audio.writing import explained
from rtbss.reports.activity import Timeline, Turn
from rtbss.reports.spectrogram import TOP_HZ, Spectrograms
from rtbss.reports.text_output import TextOutput
from rtbss.separators.health import make_finite

_PAGE = Path(__file__).with_name("report.html")
_ENCODED_AT_ONCE = 16_384  # libsndfile's Vorbis encoder overflows the stack on large blocks
_TICK_STEPS_S = (0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10_800, 43_200)


class ReportOutput(TextOutput):
    """Takes a column for each talker, and then the first microphone."""

    def __init__(self, path: Path, samplerate: int, sources: int, title: str, force: bool = False) -> None:
        super().__init__(path, force)
        self._title, self._samplerate, self._sources = title, samplerate, sources
        self._timeline = Timeline(samplerate, sources)
        self._spectrograms = Spectrograms(samplerate, sources + 1)

    def open(self) -> None:
        with explained(self.path):
            self._sounds = [_Sound(self._samplerate) for _ in range(self._sources + 1)]
        super().open()

    def write(self, block: np.ndarray) -> None:
        for start in range(0, len(block), _ENCODED_AT_ONCE):
            piece = np.array(block[start : start + _ENCODED_AT_ONCE], np.float32, order="C")
            make_finite(piece, piece)
            self._timeline.write(piece[:, :-1])
            self._spectrograms.write(piece)
            with explained(self.path):
                for sound, track in zip(self._sounds, piece.T, strict=True):
                    sound.encoder.write(track)

    def _text(self) -> Iterator[str]:
        seconds, turns = self._timeline.seconds, self._timeline.turns()
        by_talker = [[turn for turn in turns if turn.talker == k] for k in range(self._sources)]
        head, track, tail = _PAGE.read_text(encoding="utf-8").split("<!-- track -->")
        before_sound, after_sound = map(Template, track.split("$sound"))
        ticks, pictures = _ticks(seconds), self._spectrograms.pictures()
        yield Template(head).substitute(
            title=escape(self._title),
            facts=f"{_clock(seconds)} at {self._samplerate / 1000:g} kHz",
            seconds=seconds,
            top=TOP_HZ // 1000,
            ticks=ticks,
            lanes="".join(_lane(k, own, seconds) for k, own in enumerate(by_talker)),
        )
        tracks = [(-1, "Mixture", "the first microphone", "gray")] + [
            (k, f"Talker {k}", f"speaks for {_clock(sum(end - start for start, end, _ in own))}", _colour(k))
            for k, own in enumerate(by_talker)
        ]
        for k, name, note, colour in tracks:
            yield before_sound.substitute(name=name, note=note, colour=colour)
            yield from self._sounds[k].base64()
            yield after_sound.substitute(name=name, picture=b64encode(pictures[k]).decode(), ticks=ticks)
        yield tail


class _Sound:
    """One track, compressed into a nameless file as it comes."""

    def __init__(self, samplerate: int) -> None:
        self._file = TemporaryFile()  # noqa: SIM115 (`base64` closes it)
        self.encoder = soundfile.SoundFile(
            self._file.fileno(), "w", samplerate, 1, format="OGG", closefd=False
        )

    def base64(self) -> Iterator[str]:
        self.encoder.close()
        with self._file:
            self._file.seek(0)
            while data := self._file.read(3 << 18):  # a multiple of 3, so that the pieces join
                yield b64encode(data).decode()


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
    return f"{minutes}:{rest:02}" if minutes else f"{round(seconds, 1):g} s"


def _colour(talker: int) -> str:
    return f"hsl({(190 + 200 * talker) % 360} 70% 48%)"


def _ticks(seconds: float) -> str:
    step = next((step for step in _TICK_STEPS_S if seconds <= 7 * step), seconds)
    return "".join(
        f'<span style="left:{time / seconds:.2%}">{_clock(time)}</span>'
        for time in np.arange(0, 0.92 * seconds, step)
    )


def _lane(talker: int, turns: list[Turn], seconds: float) -> str:
    bars = "".join(f"M{start:.2f} 0H{end:.2f}V1H{start:.2f}Z" for start, end, _ in turns)
    return (
        f'<svg class="lane" viewBox="0 0 {seconds} 1" preserveAspectRatio="none" role="img">'
        f'<title>Talker {talker}</title><path fill="{_colour(talker)}" d="{bars}"/></svg>'
    )
