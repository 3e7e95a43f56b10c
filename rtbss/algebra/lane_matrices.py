"""Small Hermitian matrices, a band at a time. Vectors are the rows of a matrix of lanes."""

import numpy as np

from rtbss.algebra.lanes import abs2, as_complex, complex_of, conj, imag, real, sqrt
from rtbss.jit import step

TINY = 1e-30


@step
def norm2(rows: np.ndarray, row: int) -> np.ndarray:
    power = real(TINY)
    for i in range(rows.shape[1]):
        power += abs2(rows[row, i])
    return power


@step
def inner(left: np.ndarray, i: int, right: np.ndarray, j: int) -> np.ndarray:
    """In two sums, so that neither waits long for its last term."""
    product = quadrature = as_complex(0)
    for m in range(left.shape[1]):
        product += left[i, m] * real(right[j, m])
        quadrature += left[i, m] * imag(right[j, m])
    return complex_of(real(product) + imag(quadrature), imag(product) - real(quadrature))


@step
def gram(rows: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        for j in range(i + 1):
            out[i, j] = inner(rows, i, rows, j)
            out[j, i] = conj(out[i, j])


@step
def add_loading(matrix: np.ndarray, share: float) -> np.ndarray:
    """Add `share` of the mean diagonal to the diagonal, and return that mean."""
    mean = real(TINY)
    for i in range(len(matrix)):
        mean += real(matrix[i, i]) * (1 / len(matrix))
    for i in range(len(matrix)):
        matrix[i, i] += share * mean
    return mean


@step
def whitener(matrix: np.ndarray, out: np.ndarray) -> None:
    """The lower triangular W with W matrix W* = I: the inverse of the Cholesky factor."""
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            out[i, j] = as_complex(1.0 if i == j else 0.0)
        rest = real(matrix[i, i])
        for j in range(i):
            factor = as_complex(0)
            for m in range(j + 1):
                factor += matrix[i, m] * conj(out[j, m])
            rest -= abs2(factor)
            for m in range(j + 1):
                out[i, m] -= factor * out[j, m]
        for m in range(i + 1):
            out[i, m] /= sqrt(rest)
