"""Joint diagonalisation of positive matrices: Pham and Cardoso, section 3.1, equations 15 to 17."""

import logging
from dataclasses import dataclass
from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from rtbss.algebra.stacks import congruence, stack, transform_pair
from rtbss.errors import RtbssError
from rtbss.jit import kernel, step

log = logging.getLogger(__name__)

_RIDGE = 1e-14  # a few rounding errors: it keeps the logarithms of singular matrices finite
_SLACK = 1e-5  # how far from Hermitian and positive single-precision sums can stray


@dataclass(frozen=True)
class Convergence:
    converged: bool
    sweeps: int
    criterion: np.ndarray
    """Σ w off(B R Bᴴ), with weights that sum to 1: at the start, then after each sweep."""


@overload
def joint_diagonalize(
    matrices: ArrayLike,
    weights: ArrayLike | None = ...,
    *,
    start: ArrayLike | None = ...,
    tolerance: float = ...,
    max_sweeps: int = ...,
    report: Literal[False] = ...,
) -> np.ndarray: ...
@overload
def joint_diagonalize(
    matrices: ArrayLike,
    weights: ArrayLike | None = ...,
    *,
    start: ArrayLike | None = ...,
    tolerance: float = ...,
    max_sweeps: int = ...,
    report: Literal[True],
) -> tuple[np.ndarray, Convergence]: ...
def joint_diagonalize(
    matrices: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    start: ArrayLike | None = None,
    tolerance: float = 1e-12,
    max_sweeps: int = 1000,
    report: bool = False,
) -> np.ndarray | tuple[np.ndarray, Convergence]:
    """The (K, K) matrix B that makes every B R Bᴴ as diagonal as it can, for (L, K, K) `matrices` R.

    They are real or complex, Hermitian, and have no negative eigenvalue; they may be singular.
    Sweeps begin at `start`, and stop when one lowers the criterion by less than about `tolerance`.
    B's rows are scaled so that the weighted mean of B R Bᴴ has a unit diagonal.
    With `report`, the result is B and its `Convergence`.

    >>> A = np.array([[1.0, 0.5], [0.3, 1.0]])
    >>> B = joint_diagonalize([A @ np.diag(powers) @ A.T for powers in ([1, 7], [7, 1])])
    >>> np.abs(B @ A).round(6).tolist()
    [[0.5, 0.0], [0.0, 0.5]]
    """
    matrices = _numbers(matrices, "matrices")
    if matrices.ndim != 3 or matrices.shape[1] != matrices.shape[2] or not matrices.size:
        raise RtbssError(f"matrices must be shaped (L, K, K), not {matrices.shape}")
    matrices, weights, units = _positive(matrices, _weights(weights, len(matrices)))
    basis = np.eye(len(units)) if start is None else _start(start, len(units)) * units
    basis = basis.astype(np.result_type(basis, matrices), order="C")
    current = congruence(basis, stack(matrices.astype(basis.dtype, copy=False)))

    volume = weights @ np.linalg.slogdet(matrices)[1] if report else 0.0
    history = [_criterion(basis, current, weights, volume)] if report else []
    sweeps, converged = 0, False
    while sweeps < max_sweeps and not converged:
        sweeps, converged = sweeps + 1, sweep(basis, current, weights) < tolerance
        if report:
            history.append(_criterion(basis, current, weights, volume))
    basis /= np.sqrt(weights @ np.abs(current.diagonal()))[:, None] * units
    if report:
        return basis, Convergence(converged, sweeps, np.array(history))
    if not converged:
        log.warning("joint diagonalisation stopped after %d sweeps, unconverged: raise max_sweeps", sweeps)
    return basis


@step
def rectify(
    g_ij: complex, g_ji: complex, w_ij: float, w_ji: float, damping: float
) -> tuple[complex, complex]:
    """Solve [[ω_ij, 1], [1, ω_ji]] h = g, of equations 17 and 23, with each ω scaled by 1 + damping.

    The system is singular when two variance profiles are proportional, so it is solved along its
    eigenvectors, where only the one that vanishes needs the damping.
    """
    mean, ratio = max(1.0, np.sqrt(w_ij * w_ji)) * (1 + damping), np.sqrt(w_ji / w_ij)
    total, difference = (ratio * g_ij + g_ji) / (mean + 1), (ratio * g_ij - g_ji) / (mean - 1)
    return (total + difference) / 2, (total - difference) / (2 * ratio)


@kernel
def sweep(basis: np.ndarray, matrices: np.ndarray, weights: np.ndarray) -> float:
    """Transform each pair of rows once, in B and in the stack of B R Bᴴ. Estimates the criterion's fall."""
    fall = 0.0
    for i in range(len(basis)):
        for j in range(i):
            g_ij = g_ji = 0 * basis[0, 0]
            w_ij = w_ji = 0.0
            for m in range(len(weights)):
                first, second = abs(matrices[i, i, m].real), abs(matrices[j, j, m].real)
                over_first, over_second = weights[m] / first, weights[m] / second
                g_ij += matrices[i, j, m] * over_first
                g_ji += matrices[i, j, m] * over_second  # like h_ji below, the conjugate of the paper's
                w_ij += second * over_first
                w_ji += first * over_second
            h_ij, h_ji = rectify(g_ij, g_ji, w_ij, w_ji, 1e-9)
            fall += (g_ij * h_ij.conjugate() + g_ji * h_ji.conjugate()).real
            # Equation 16 in the form that also holds for complex matrices.
            product, middle = h_ij * h_ji, 1 - 2 * (h_ij * h_ji.conjugate()).real
            product *= 2 / (middle + np.sqrt(max(0.0, middle * middle - 4 * abs(product) ** 2)))
            t_ij, t_ji = h_ij + product * h_ij.conjugate(), h_ji + product * h_ji.conjugate()
            transform_pair(basis, matrices, i, j, 1.0, -t_ij, -t_ji.conjugate())
    return fall


def _criterion(basis: np.ndarray, current: np.ndarray, weights: np.ndarray, volume: float) -> float:
    """Σ w off(B R Bᴴ), given Σ w log det R."""
    logs = np.log(np.abs(current.diagonal())).sum(1)
    return float(weights @ logs - 2 * np.linalg.slogdet(basis)[1] - volume)


def _numbers(values: ArrayLike, name: str) -> np.ndarray:
    try:
        array = np.asarray(values)
        array = array.astype(complex if array.dtype.kind == "c" else float, copy=False)
    except TypeError, ValueError:
        raise RtbssError(f"{name} must be a rectangular array of numbers") from None
    if not np.isfinite(array).all():
        raise RtbssError(f"there is NaN or infinity in {name}: every entry must be finite")
    return array


def _weights(weights: ArrayLike | None, count: int) -> np.ndarray:
    if weights is None:
        return np.ones(count)
    weights = _numbers(weights, "weights")
    if weights.shape != (count,) or weights.dtype != float or (weights < 0).any():
        raise RtbssError(f"weights must be {count} real numbers, one for each matrix, and none negative")
    return weights


def _start(start: ArrayLike, size: int) -> np.ndarray:
    start = _numbers(start, "start")
    if start.shape != (size, size) or np.linalg.matrix_rank(start) < size:
        raise RtbssError(f"start must be an invertible matrix shaped ({size}, {size})")
    return start


def _positive(matrices: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The matrices that count, made definite and free of units; their weights; and each row's unit."""
    (kept,) = np.nonzero((weights > 0) & matrices.any(axis=(1, 2)))
    if not len(kept):
        raise RtbssError("there is nothing to diagonalise: every matrix is zero or has no weight")
    matrices, weights = matrices[kept], weights[kept] / weights[kept].sum()
    units = np.sqrt(weights @ np.abs(matrices.diagonal(0, 1, 2)))
    units[units == 0] = 1
    matrices /= np.outer(units, units)
    sizes = np.abs(matrices.diagonal(0, 1, 2)).sum(1)

    mirrored = matrices.conj().swapaxes(1, 2)
    if (skewed := np.abs(matrices - mirrored).max(axis=(1, 2)) > _SLACK * sizes).any():
        raise RtbssError(f"matrix {kept[skewed.argmax()]} is not Hermitian: pass (R + Rᴴ) / 2")
    identity = np.eye(len(units))
    matrices = (matrices + mirrored) / 2 + (_RIDGE * sizes)[:, None, None] * identity
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        lowest = np.linalg.eigvalsh(matrices)[:, 0]
        if (negative := lowest < -_SLACK * sizes).any():
            raise RtbssError(
                f"matrix {kept[negative.argmax()]} has a negative eigenvalue: "
                "pass covariances, or use rtbss.algebra.jacobi.unitary_diagonalize"
            ) from None
        matrices += (_RIDGE * sizes - 2 * np.minimum(lowest, 0))[:, None, None] * identity
    return matrices, weights, units
