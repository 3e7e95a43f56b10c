"""Who said what, and when: each person's track is cut by their turns, and given to a recogniser."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from rtbss.audio.base import NamedTurn

RATE, LONGEST_S = 16_000, 30
"""What Whisper takes."""
_MARGIN_S, _PAUSE_S = 0.2, 1.0
_LEVEL = 0.1

Recognise = Callable[[np.ndarray, str], Iterable[tuple[float, float, str]]]
"""From a stretch of speech and its talker, the start, end and words of each phrase."""


class Phrase(NamedTuple):
    start_s: float
    end_s: float
    talker: str
    text: str


def transcribe(
    tracks: Path, turns: Sequence[NamedTurn], recognise: Recognise, progress: Callable[[float], None]
) -> list[Phrase]:
    """Whole tracks would not do: Whisper invents words for silence, and misses a quiet voice."""
    # The longest come first, as they tell best which language a person speaks.
    turns = sorted(_joined(turns), key=lambda turn: turn.start_s - turn.end_s)
    phrases = []
    with soundfile.SoundFile(tracks) as file:
        for done, turn in enumerate(turns, 1):
            for at_s, speech in _pieces(file, turn):
                for start_s, end_s, text in recognise(speech, turn.label):
                    start_s, end_s = np.clip(
                        [at_s + start_s, at_s + end_s], turn.start_s, turn.end_s
                    ).tolist()
                    if any(map(str.isalnum, text)):
                        end_s = max(end_s, start_s + _MARGIN_S)
                        phrases.append(Phrase(start_s, end_s, turn.label, " ".join(text.split())))
            progress(done / len(turns))
    return sorted(phrases)


def _joined(turns: Sequence[NamedTurn]) -> list[NamedTurn]:
    """A sentence is better heard whole, with its pauses."""
    joined: list[NamedTurn] = []
    for turn in sorted(turns, key=lambda turn: (turn.talker, turn.start_s)):
        if joined and joined[-1][2:] == turn[2:] and turn.start_s - joined[-1].end_s < _PAUSE_S:
            joined[-1] = joined[-1]._replace(end_s=turn.end_s)
        else:
            joined.append(turn)
    return joined


def _pieces(file: soundfile.SoundFile, turn: NamedTurn) -> Iterator[tuple[float, np.ndarray]]:
    """A turn's sound at one level, with its time. A long one is cut where it is quietest."""
    rate, step = file.samplerate, file.samplerate // 5
    start = max(0, round((turn.start_s - _MARGIN_S) * rate))
    end = min(file.frames, round((turn.end_s + _MARGIN_S) * rate))
    while start < end:
        file.seek(start)
        tracks = file.read(min(end - start, LONGEST_S * rate), "float32", always_2d=True)
        sound = tracks.sum(1) if turn.output is None else tracks[:, turn.output]  # they had no track
        if start + len(sound) < end:
            powers = sound[: len(sound) - len(sound) % step].reshape(-1, step).var(axis=1)
            half = len(powers) // 2
            sound = sound[: step * (half + powers[half:-5].argmin()) + step // 2]
        if sound.std() > 0:
            yield start / rate, soxr.resample((sound - sound.mean()) * (_LEVEL / sound.std()), rate, RATE)
        start += len(sound)


def _time(seconds: float, point: str = ".") -> str:
    ms = round(1000 * seconds)
    return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{point}{ms % 1000:03}"


def _txt(phrases: list[Phrase]) -> str:
    return "".join(f"[{_time(start)[:-4]}] {talker}: {text}\n" for start, _, talker, text in phrases)


def _srt(phrases: list[Phrase]) -> str:
    return "".join(
        f"{number}\n{_time(start, ',')} --> {_time(end, ',')}\n{talker}: {text}\n\n"
        for number, (start, end, talker, text) in enumerate(phrases, 1)
    )


def _vtt(phrases: list[Phrase]) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_time(start)} --> {_time(end)}\n<v {talker}>{escape(text, quote=False)}\n\n"
        for start, end, talker, text in phrases
    )


def _json(phrases: list[Phrase]) -> str:
    rounded = [Phrase(round(start, 3), round(end, 3), talker, text) for start, end, talker, text in phrases]
    return json.dumps([phrase._asdict() for phrase in rounded], indent=2, ensure_ascii=False) + "\n"


FORMATS = {".txt": _txt, ".srt": _srt, ".vtt": _vtt, ".json": _json}
