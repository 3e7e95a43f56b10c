"""The inverse of a small real matrix, inside kernels."""

import numpy as np

from rtbss.jit import step

_LARGEST = 1e7  # with an inverse beyond this, a matrix counts as singular


@step
def invert(matrix: np.ndarray, inverse: np.ndarray) -> bool:
    """Gauss-Jordan elimination; false when singular. Numba's own would load LAPACK, and raise."""
    size = len(matrix)
    work = np.zeros((size, 2 * size))
    for i in range(size):
        work[i, size + i] = 1
        for j in range(size):
            work[i, j] = matrix[i, j]
    for k in range(size):
        best = k
        for i in range(k + 1, size):
            best = i if abs(work[i, k]) > abs(work[best, k]) else best
        pivot = work[best, k]
        for j in range(2 * size):
            work[best, j], work[k, j] = work[k, j], work[best, j] / pivot
        for i in range(size):
            factor = work[i, k] if i != k else 0.0
            for j in range(2 * size):
                work[i, j] -= factor * work[k, j]
    sound = True
    for i in range(size):
        for j in range(size):
            inverse[i, j] = work[i, size + j]
            sound &= abs(inverse[i, j]) < _LARGEST
    return sound
