"""Who said what, and when: each person's track is cut by their turns, and given to a recogniser."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from rtbss.audio.base import NamedTurn

RATE, LONGEST_S = 16_000, 30
"""What Whisper takes."""
_MARGIN_S, _PAUSE_S = 0.2, 1.0
_LEVEL, _FULL_STOPS = 0.1, tuple(".?!。？！")

Recognise = Callable[[np.ndarray, str], Iterable[tuple[float, float, str]]]
"""From a stretch of speech and its talker, the start, end and text of each word."""


class Phrase(NamedTuple):
    start_s: float
    end_s: float
    talker: str
    text: str


@dataclass
class _Piece:
    turn: NamedTurn
    at_s: float
    speech: np.ndarray


def transcribe(
    tracks: Path, turns: Sequence[NamedTurn], recognise: Recognise, progress: Callable[[float], None]
) -> list[Phrase]:
    """Whole tracks would not do: Whisper invents words for silence, and misses a quiet voice.

    Nor would single turns, as it needs context and takes as long for one word as for thirty seconds.
    """
    turns, phrases = _joined(turns), []
    with soundfile.SoundFile(tracks) as file:
        for talker, own in groupby(turns, lambda turn: turn.label):
            for pieces in _packed(piece for turn in own for piece in _pieces(file, turn)):
                phrases += _phrases(
                    pieces, recognise(np.concatenate([each.speech for each in pieces]), talker)
                )
                progress((turns.index(pieces[-1].turn) + 1) / len(turns))
    return sorted(phrases)


def _packed(pieces: Iterable[_Piece]) -> Iterator[list[_Piece]]:
    pack: list[_Piece] = []
    for piece in pieces:
        if pack and sum(len(each.speech) for each in (*pack, piece)) > LONGEST_S * RATE:
            yield pack
            pack = []
        pack.append(piece)
    yield from filter(None, [pack])


def _phrases(pieces: list[_Piece], words: Iterable[tuple[float, float, str]]) -> list[Phrase]:
    """Put each word back into its turn. A phrase ends with its turn or its sentence."""
    starts_s = np.cumsum([0, *(len(piece.speech) / RATE for piece in pieces[:-1])])
    phrases: list[Phrase] = []
    for k, said in groupby(words, lambda word: starts_s.searchsorted((word[0] + word[1]) / 2, "right") - 1):
        turn, ended = pieces[k].turn, True
        for *span, text in said:
            start_s, end_s = np.clip(np.add(span, pieces[k].at_s - starts_s[k]), *turn[:2]).tolist()
            before = Phrase(start_s, end_s, turn.label, "") if ended else phrases.pop()
            end_s, ended = max(end_s, before.start_s + _MARGIN_S), text.endswith(_FULL_STOPS)
            phrases.append(before._replace(end_s=end_s, text=before.text + text))
    spoken = [phrase for phrase in phrases if any(map(str.isalnum, phrase.text))]
    return [phrase._replace(text=" ".join(phrase.text.split())) for phrase in spoken]


def _joined(turns: Sequence[NamedTurn]) -> list[NamedTurn]:
    """A sentence is better heard whole, with its pauses."""
    joined: list[NamedTurn] = []
    for turn in sorted(turns, key=lambda turn: (turn.talker, turn.start_s)):
        if joined and joined[-1][2:] == turn[2:] and turn.start_s - joined[-1].end_s < _PAUSE_S:
            joined[-1] = joined[-1]._replace(end_s=turn.end_s)
        else:
            joined.append(turn)
    return joined


def _pieces(file: soundfile.SoundFile, turn: NamedTurn) -> Iterator[_Piece]:
    """A turn's sound at one level. A long one is cut where it is quietest."""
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
            yield _Piece(
                turn, start / rate, soxr.resample((sound - sound.mean()) * (_LEVEL / sound.std()), rate, RATE)
            )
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
