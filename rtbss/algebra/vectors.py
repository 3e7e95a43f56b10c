"""Plain vectors inside kernels, where a call to BLAS would cost more than the work."""

import numpy as np

from rtbss.jit import step


@step
def dot(first: np.ndarray, second: np.ndarray) -> np.float32:
    value = np.float32(0)
    for i in range(len(first)):
        value += first[i] * second[i]
    return value
