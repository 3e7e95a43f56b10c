"""Scores who spoke when: the diarisation error rate, with overlapping speech counted."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from rtbss.errors import RtbssError
from rtbss.lab.evaluate import Audio

Span = tuple[float, float, Hashable]
"""A turn's start and end in seconds, and who speaks. `rtbss.Turn` is one."""

COLLAR_S = 0.25  # either side of a true turn's edge is not scored, as is the custom
_MOST_PEOPLE = 200
_STEP_S, _BRIDGED_S = 0.01, 0.3
_SPEECH = 1e-3  # of a source's loud steps


@dataclass(frozen=True)
class TurnScores:
    """Shares of the true speaking time."""

    missed: float
    false: float
    confused: float
    people: int
    true_people: int

    @property
    def error(self) -> float:
        return self.missed + self.false + self.confused


def score_turns(truth: Sequence[Span], found: Sequence[Span], start_s: float = 0) -> TurnScores:
    """People are paired so that the error is least.

    >>> score_turns([(0, 10.5, "Ada")], [(0.25, 5.25, 7)]).missed
    0.5
    """
    collars = [(edge - COLLAR_S, edge + COLLAR_S, 0) for turn in truth for edge in turn[:2]]
    edges = np.unique([start_s, *(edge for turn in (*truth, *found, *collars) for edge in turn[:2])])
    seconds = np.diff(edges) * (edges[:-1] >= start_s) * ~_speaking(collars, edges).any(0)
    wanted, got = _speaking(truth, edges), _speaking(found, edges)
    if not (total := wanted.sum(0) @ seconds):
        raise RtbssError("the true turns hold no speech to score: check their file, and --from")
    shared = (wanted * seconds) @ got.T
    right = shared[linear_sum_assignment(-shared)].sum()
    excess = got.sum(0) - wanted.sum(0)
    missed, false = (float(np.maximum(sign * excess, 0) @ seconds / total) for sign in (-1, 1))
    return TurnScores(missed, false, max(0.0, float(1 - missed - right / total)), len(got), len(wanted))


def read_rttm(path: Path) -> list[Span]:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise RtbssError(f"cannot read turns from {path}: {error}") from None
    turns: list[Span] = []
    recordings = set()
    for number, line in enumerate(lines, 1):
        if (words := line.split())[:1] == ["SPEAKER"]:
            try:
                start, length, person = float(words[3]), float(words[4]), words[7]
            except IndexError, ValueError:
                start, length, person = -1, -1, ""
            if not (0 <= start < np.inf and 0 <= length < np.inf):
                raise RtbssError(f"line {number} of {path} is not an RTTM turn: repair it or take it out")
            turns.append((start, start + length, person))
            recordings.add(words[1])
    if len(recordings) > 1:
        raise RtbssError(f"{path} holds the turns of {len(recordings)} recordings: keep those of one")
    return turns


def turns_of(sources: Audio, samplerate: int) -> list[Span]:
    """When each clean source is within 30 dB of its loud moments, with short pauses bridged."""
    step = round(_STEP_S * samplerate)
    frames, count = sources.shape[0] // step * step, sources.shape[1]
    pieces = (sources[start : min(frames, start + 1000 * step)] for start in range(0, frames, 1000 * step))
    levels = np.vstack([np.zeros((1, count)), *(p.reshape(-1, step, count).var(1) for p in pieces)]).T
    turns: list[Span] = []
    for source, level in enumerate(levels):
        loud = np.quantile(level[level >= 1e-4 * level.max()], 0.95)
        times = (np.flatnonzero(level > _SPEECH * loud) - 1) * step / samplerate
        runs = np.split(times, np.flatnonzero(np.diff(times) > _BRIDGED_S) + 1)
        turns += [(run[0], run[-1] + _STEP_S, source) for run in runs if len(run)]
    return turns


def _speaking(turns: Iterable[Span], edges: np.ndarray) -> np.ndarray:
    """(people, stretches between `edges`)"""
    rows: dict[Hashable, np.ndarray] = {}
    for start, end, person in turns:
        if person not in rows:
            rows[person] = np.zeros(len(edges) - 1, bool)
        if len(rows) > _MOST_PEOPLE:
            raise RtbssError(f"the turns name more than {_MOST_PEOPLE} people: score one meeting at a time")
        rows[person][slice(*np.searchsorted(edges, [start, end]))] = True
    return np.array(list(rows.values()), bool).reshape(len(rows), len(edges) - 1)
