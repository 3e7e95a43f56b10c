"""Where a fit starts: the strongest directions in each bin, which are all that the model looks at."""

import numpy as np

from rtbss.algebra.lane_matrices import add_loading, covariance, inner, norm2
from rtbss.algebra.lanes import (
    as_complex,
    complex_matrix,
    conj,
    lanes,
    real,
    real_matrix,
    sqrt,
)
from rtbss.jit import kernel

_SUBSPACE_STEPS = 3


@kernel
def start(
    spectra: np.ndarray,
    slots: np.ndarray,
    demix: np.ndarray,
    mixing: np.ndarray,
    hiss: np.ndarray,
    loading: float,
) -> None:
    """Set `demix` to whiten each bin's strongest directions, and `mixing` to undo it."""
    rows, microphones = demix.shape[1:]
    ones, spread = real_matrix(len(slots), 1), complex_matrix(microphones, microphones)
    turned = complex_matrix(1, microphones)
    for t in range(len(slots)):
        ones[t, 0] = real(1)
    for band in range(len(spectra)):
        axes, back = lanes(demix)[band], lanes(mixing)[band]
        covariance(lanes(spectra)[band], slots, ones, spread)
        level = add_loading(spread, 1e-4)
        lanes(hiss)[band] = loading * level
        for i in range(microphones):
            for j in range(microphones):
                spread[i, j] /= level
                if i < rows:
                    axes[i, j] = as_complex(1.0 if j == i * microphones // rows else 0.0)
        for turn in range(_SUBSPACE_STEPS * rows):  # orthogonal iteration
            row = turn % rows
            for j in range(microphones):
                turned[0, j] = inner(axes, row, spread, j)
            for other in range(2 * row):  # twice, against rounding
                along = inner(turned, 0, axes, other % row)
                for j in range(microphones):
                    turned[0, j] -= along * axes[other % row, j]
            length = sqrt(norm2(turned, 0))
            back[row, 0] = as_complex(sqrt(length * level))
            for j in range(microphones):
                axes[row, j] = turned[0, j] / length
        for row in range(rows):
            deviation = real(back[row, 0])
            for j in range(microphones):
                back[row, j] = conj(axes[row, j]) * deviation
                axes[row, j] /= deviation
