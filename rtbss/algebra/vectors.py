"""Plain vectors inside kernels, where a call to BLAS would cost more than the work."""

import numpy as np

from rtbss.algebra.lanes import real, run
from rtbss.jit import step


@step
def dot(first: np.ndarray, second: np.ndarray) -> np.float32:
    value = np.float32(0)
    for i in range(len(first)):
        value += first[i] * second[i]
    return value


@step
def slid(taps: np.ndarray, first: int, count: int, samples: np.ndarray, start: int) -> np.ndarray:
    """As lanes, the dot products of `count` taps with the samples from `start`, from `start` + 1, and so on.

    `first` and `start` index the arrays as if they were flat, and `count` is a multiple of 4.
    """
    a = b = c = d = real(0)
    for i in range(0, count, 4):
        tap, at = first + i, start + i
        a, b = a + taps.flat[tap] * run(samples, at), b + taps.flat[tap + 1] * run(samples, at + 1)
        c, d = c + taps.flat[tap + 2] * run(samples, at + 2), d + taps.flat[tap + 3] * run(samples, at + 3)
    return a + b + c + d
