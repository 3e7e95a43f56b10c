"""Elementary functions of lanes, good to about four digits. The library's own do not vectorise."""

import numpy as np

from rtbss.algebra.lanes import complex_of, frexp, imag, maximum, minimum, real, rounded
from rtbss.jit import step


@step
def clip(x: np.ndarray, low: float, high: float) -> np.ndarray:
    return minimum(maximum(x, low), high)


@step
def log(x: np.ndarray) -> np.ndarray:
    parts = frexp(x)
    z = (real(parts) - 2**0.5) / (real(parts) + 2**0.5)
    return (imag(parts) + 0.5) * np.log(2) + z * (2 + z * z * (2 / 3 + z * z * 0.4))


@step
def tanh(x: np.ndarray) -> np.ndarray:
    """Lambert's continued fraction, up to where it reaches 1."""
    x = clip(x, -4.97, 4.97)
    s = x * x
    return x * (135135 + s * (17325 + s * (378 + s))) / (135135 + s * (62370 + s * (3150 + s * 28)))


@step
def sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * tanh(0.5 * x)


@step
def turned(turns: np.ndarray) -> np.ndarray:
    """exp(2πi turns)"""
    x = (turns - rounded(turns)) * (np.pi / 2)
    s = x * x
    quarter = complex_of(
        1 - s * (1 / 2 - s * (1 / 24 - s * (1 / 720))), x * (1 - s * (1 / 6 - s * (1 / 120 - s * (1 / 5040))))
    )
    half = quarter * quarter
    return half * half
