"""Two people in one direction are one to the tracker, but their echoes differ, and long frames show that.

Frames that one of them fills are alike in every bin, so the frames' similarities have one strong axis. A lone
voice has such an axis too, from its onsets to their echoes or from side to side, but that one follows its
level or its movement. So only those who keep still are told apart.
"""

import numpy as np
from scipy.special import expit

from rtbss.algebra.lane_matrices import TINY
from rtbss.algebra.lanes import WIDTH, unpack
from rtbss.separators.room.grid import OVERLAP
from rtbss.separators.room.learner.memory import BACKGROUND, Memory
from rtbss.separators.room.learner.model import Model, Selection

_LOW_HZ, _HIGH_HZ, _LEAST_S = 220, 4000, 2.5
_FAINT, _NOISY, _LOADING = 0.03, 30, 0.02
_STRONG, _WANDER = 0.03, 0.07  # the latter of the delays, in samples
_TOGETHER, _ECHOING = 0.13, 0.3  # correlations
_LEEWAY = 1.7


class Twins:
    def __init__(self, memory: Memory) -> None:
        self._memory, self._leans = memory, np.zeros(len(memory.used))
        self._bands = slice(memory.grid.band(_LOW_HZ), memory.grid.band(_HIGH_HZ))

    def fit(self, row: int, frames: Selection, spare: int, found: bool) -> Model | None:
        """A settled model of a person as two, if they are. Once they are `found`, less evidence will do."""
        memory, slots, leeway = self._memory, frames.slots, _LEEWAY if found else 1
        own = slots[(memory.owners[slots] == row) & ~memory.imagined[slots]]
        own = own[memory.stamps[own].argsort()]
        if not self._lean(row, own, leeway):
            return None
        model = Model(memory, [row, row], slots, spare)
        model.settle(frames, 2 * expit(np.outer([2, -2], self._leans[slots])).astype(np.float32))
        envelopes = model.envelopes[self._bands, :2][..., own].swapaxes(0, 1)
        return model if _dependence(envelopes) < leeway else None

    def _lean(self, row: int, own: np.ndarray, leeway: float) -> bool:
        """Note to which of two each of a person's frames leans, if there seem to be two."""
        memory, bands, pair = self._memory, self._bands, [0, len(self._memory.channels) // 2]
        places = memory.places[own, row][:, memory.channels]
        if (
            len(own) < memory.grid.hops(_LEAST_S)
            or (places.T - places.mean(1)).var(1).mean() > (_WANDER * leeway) ** 2
        ):
            return False
        person, floor = memory.guide[bands, [row, BACKGROUND]][..., own].repeat(WIDTH, 0).T.swapaxes(0, 1)
        sound = unpack(memory.spectra[bands, own[:, None], pair])
        leans, strength = _axis(sound, (_FAINT * person.mean(0) + _NOISY * floor) / WIDTH)
        leans *= np.copysign(1, leans @ self._leans[own])  # so that they keep their outputs
        self._leans[:], self._leans[own] = 0, leans / abs(leans).mean()
        return strength > _STRONG / leeway


def _dependence(envelopes: np.ndarray) -> float:
    """Of (2, bands, frames). Over 1 if they change together, or one follows the other as an echo does."""

    def correlation(one: np.ndarray, other: np.ndarray) -> float:
        return np.corrcoef(one.ravel(), other.ravel())[0, 1]

    levels = np.log(envelopes / envelopes.mean(2, keepdims=True) + 0.01)
    levels -= levels.mean(2, keepdims=True)
    echoing = max(correlation(levels[k, :, :-1], levels[1 - k, :, 1:]) for k in range(2))
    return max(correlation(*np.diff(levels)) / _TOGETHER, echoing / _ECHOING)


def _axis(sound: np.ndarray, faint: np.ndarray) -> tuple[np.ndarray, float]:
    """Where each of (frames, 2, bins) lies on the axis, and how much that looks like two voices."""
    powers = np.square(abs(sound)).sum(1) + TINY
    similarities = _similarities(sound / np.sqrt(powers)[:, None], powers / (powers + faint))
    overlapping = abs(np.subtract.outer(*2 * [np.arange(len(sound))])) < OVERLAP
    similarities[overlapping] = 0  # those are alike whoever speaks, and are filled in from the rest
    for _ in range(3):
        strengths, axes = np.linalg.eigh(similarities)
        leans = axes[:, -1]
        similarities[overlapping] = strengths[-1] * np.outer(leans, leans)[overlapping]
    level = np.log(powers / powers.mean(0) + _FAINT).mean(1)
    known = np.column_stack([np.ones(len(level)), *(np.roll(level, lag) for lag in range(-1, OVERLAP))])
    rest = leans - known @ np.linalg.lstsq(known, leans, rcond=None)[0]
    return leans, (strengths[-1] - strengths[-2]) * (rest @ rest) * (1 - abs(leans[2:] @ leans[:-2]))


def _similarities(directions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Between frames, as points on a sphere for each bin, once the usual direction has been taken out."""

    def mean(values: np.ndarray) -> np.ndarray:
        return (weights * values).sum(0) / weights.sum(0)

    first, second = directions.swapaxes(0, 1)
    power = mean(abs(first) ** 2) + _LOADING
    second = second - first * mean(second * first.conj()) / power
    first, second = first / np.sqrt(power), second / np.sqrt(mean(abs(second) ** 2) + _LOADING)
    cross, one, other = 2 * first * second.conj(), abs(first) ** 2, abs(second) ** 2
    axes = [each / (one + other + TINY) for each in (cross.real, cross.imag, one - other)]
    points = np.hstack([(each - mean(each)) * weights for each in axes])
    return points @ points.T / np.square(weights).sum()
