"""Where a fit starts: the strongest directions in each bin, which are all that the model looks at."""

import numpy as np

from rtbss.algebra.lane_matrices import add_loading, gram, inner, norm2
from rtbss.algebra.lanes import (
    as_complex,
    complex_matrix,
    conj,
    lanes,
    real,
    sqrt,
)
from rtbss.jit import kernel

_SUBSPACE_STEPS = 3
_SILENCE = 1e-10  # of the frames' even level: an empty bin must not be scaled so that later sound overflows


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
    heard, spread = complex_matrix(microphones, len(slots)), complex_matrix(microphones, microphones)
    turned = complex_matrix(1, microphones)
    for band in range(len(spectra)):
        axes, back = lanes(demix)[band], lanes(mixing)[band]
        for t, slot in enumerate(slots):
            for m in range(microphones):
                heard[m, t] = lanes(spectra)[band, slot, m] * (1 / np.sqrt(len(slots)))
        gram(heard, spread)
        for m in range(microphones):
            spread[m, m] += _SILENCE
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
