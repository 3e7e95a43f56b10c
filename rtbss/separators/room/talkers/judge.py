"""Is a young track nobody, somebody known, or somebody else? A small network, made by tools/train, says."""

import math
from functools import cache
from pathlib import Path

import numpy as np

from rtbss.separators.room.talkers.likeness import COMPARED
from rtbss.separators.room.talkers.track import State, Track
from rtbss.separators.room.talkers.trials import Rivalry

WEIGHTS = Path(__file__).with_name("judge.npz")
_LONG = 200  # reviews: any longer is all the same


def describe(young: Track, microphones: int, signature: np.ndarray, now: int) -> list[float]:
    """`signature` is what `likeness.inspect` finds."""
    return [
        *signature.tolist(),
        1 / microphones,
        math.log(microphones),
        young.state is State.CANDIDATE,
        young.echo / young.bins,
        math.log1p(min(now - young.born, _LONG)),
        math.log1p(young.heard),
        math.log1p(young.noticed),
        math.log1p(10 * young.led),
        math.log1p(young.bins),
        math.log1p(max(0, young.gain)),
        math.log1p(max(0, 10 * young.gain / young.bins)),
        young.fit / young.bins,
        young.peak,
    ]


def compare(young: Track, person: Track, rivalry: Rivalry, likeness: np.ndarray, now: int) -> list[float]:
    """`likeness` is what `likeness.compare` finds."""
    return [
        1,
        *likeness.tolist(),
        math.log((rivalry.theirs + 5) / (rivalry.mine + 5)),
        rivalry.product / (rivalry.my_square + 1),
        rivalry.product / ((rivalry.my_square + 1) * (rivalry.their_square + 1)) ** 0.5,
        math.log1p(10 * rivalry.my_lead),
        math.log1p(10 * rivalry.their_lead),
        math.log1p(rivalry.changes),
        math.log1p(min(rivalry.heard, _LONG)),
        math.log1p(min(rivalry.silent_before, _LONG)),
        math.log1p(min(now - person.heard_at, _LONG)),
        math.log1p(min(person.heard, _LONG)),
        person.fit / person.bins,
        person.busy,
        math.log1p(min(person.rested, _LONG)),
        math.log1p(min(abs(young.born - person.woke_at), _LONG)),
    ]


ALONE = [0.0] * (COMPARED + 15)
"""In place of a comparison, when nobody is known."""


def judge(features: np.ndarray) -> np.ndarray:
    """The chances of NOBODY, SAME and OTHER for each row, as the mean of a few networks."""
    *hidden, last = _layers()
    for layer in hidden:
        features = np.maximum(features @ layer[:, :-1] + layer[:, -1:], 0)
    odds = np.exp((features @ last[:, :-1] + last[:, -1:]).clip(-30, 30))
    return (odds / odds.sum(2, keepdims=True)).mean(0)


@cache
def _layers() -> list[np.ndarray]:
    with np.load(WEIGHTS) as layers:
        return list(layers.values())
