"""A small recurrent network that gives one output's band gains, a step at a time.

All bands share its weights, and it sees only ratios and the tracker's cues. So one set of weights serves
every array, level and number of people. tools/train makes them, and defines the same layers in PyTorch.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rtbss.algebra.lane_functions import sigmoid, tanh
from rtbss.algebra.lanes import ONE_REGISTER, lanes, maximum, real, total
from rtbss.algebra.vectors import dot
from rtbss.jit import step
from rtbss.separators.room.path.bands import BANDS

WEIGHTS = Path(__file__).with_name("network.npz")
UNITS, BLOCKS = 32, 3
HINDSIGHT = 7
"""For recordings: how many later steps have a say in each step's gains."""
VOTES = 4
"""On the gains of the filtered sound and of the rest; and for each, on exactly 1, for a lone talker."""


class Weights(NamedTuple):
    """Matrices are (outputs, inputs)."""

    first: np.ndarray
    place: np.ndarray
    """(UNITS, BANDS): each band's own bias."""
    overall: np.ndarray
    """On the cues that all bands share."""
    beside: np.ndarray
    """(BLOCKS, UNITS, 3 UNITS): on the band below, the band itself and the band above."""
    pooled: np.ndarray
    """(BLOCKS, UNITS, 2 UNITS + 1): on the bands' plain mean, their mean by amplitude, and 1."""
    gates: np.ndarray
    """(BLOCKS, 2 UNITS, UNITS + 1)"""
    last: np.ndarray
    """(VOTES, UNITS + 1)"""
    hindsight: np.ndarray
    """(VOTES (HINDSIGHT + 1), UNITS + 1): in place of `last`, votes on this step and on those before it."""


@cache
def weights() -> Weights:
    with np.load(WEIGHTS) as arrays:
        return Weights(**{name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()})


@step
def infer(
    w: Weights,
    last: np.ndarray,
    features: np.ndarray,
    overall: np.ndarray,
    loudness: np.ndarray,
    state: np.ndarray,
    work: np.ndarray,
) -> np.ndarray:
    """The votes of the layer `last`, from (features, BANDS). `work` has 6 UNITS + 1 rows of BANDS."""
    around, inner, gates = (
        work[: 3 * UNITS],
        work[3 * UNITS : 4 * UNITS + 1],
        work[4 * UNITS + 1 : 6 * UNITS + 1],
    )
    h, means = lanes(around)[UNITS : 2 * UNITS], np.ones(2 * UNITS + 1, np.float32)
    _product(w.first, features, inner)
    for unit in range(UNITS):
        bias = dot(w.overall[unit], overall)
        for half in range(2):
            h[unit, half] = maximum(lanes(inner)[unit, half] + lanes(w.place)[unit, half] + bias, 0)
    inner[UNITS] = 1
    for block in range(BLOCKS):
        for unit in range(UNITS):
            means[unit] = total(h[unit, 0] + h[unit, 1]) / BANDS
            means[UNITS + unit] = total(h[unit, 0] * lanes(loudness)[0] + h[unit, 1] * lanes(loudness)[1])
            own, below, above = around[UNITS + unit], around[unit], around[2 * UNITS + unit]
            below[0] = above[-1] = 0
            for band in range(BANDS - 1):
                below[band + 1], above[band] = own[band], own[band + 1]
        _product(w.beside[block], around, inner)
        for unit in range(UNITS):
            bias = dot(w.pooled[block, unit], means)
            for half in range(2):
                lanes(inner)[unit, half] = maximum(lanes(inner)[unit, half] + bias, 0)
        _product(w.gates[block], inner, gates)
        for unit in range(UNITS):
            for half in range(2):
                kept = lanes(state)[block, unit, half]
                kept += sigmoid(lanes(gates)[unit, half]) * (tanh(lanes(gates)[UNITS + unit, half]) - kept)
                lanes(state)[block, unit, half] = kept
                h[unit, half] += kept + lanes(inner)[unit, half]
    for unit in range(UNITS):
        for half in range(2):
            lanes(inner)[unit, half] = h[unit, half]
    _product(last, inner, gates)
    return gates[: len(last)]


@step
def _product(matrix: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
    """Four rows at a time, so that several sums are under way; both halves if the registers hold them."""
    x, y = lanes(inputs), lanes(outputs)
    for row in range(0, len(matrix), 4):
        one, two, three, four = matrix[row], matrix[row + 1], matrix[row + 2], matrix[row + 3]
        for half in range(1 if ONE_REGISTER else 2):
            a = b = c = d = e = f = g = h = real(0)
            for i in range(matrix.shape[1]):
                low, high = x[i, half], x[i, 1]
                a, b, c, d = a + one[i] * low, b + two[i] * low, c + three[i] * low, d + four[i] * low
                e, f, g, h = e + one[i] * high, f + two[i] * high, g + three[i] * high, h + four[i] * high
            y[row, half], y[row + 1, half], y[row + 2, half], y[row + 3, half] = a, b, c, d
            if ONE_REGISTER:  # otherwise the compiler drops these sums
                y[row, 1], y[row + 1, 1], y[row + 2, 1], y[row + 3, 1] = e, f, g, h
