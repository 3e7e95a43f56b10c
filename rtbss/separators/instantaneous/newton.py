"""`newton`: the Newton-like rule with recursive σ² and ω. Pham and Cardoso, section 3.2b."""

import numpy as np

from rtbss.algebra.stacks import congruence
from rtbss.jit import brief_kernel
from rtbss.separators.instantaneous.stochastic import Stochastic


class Newton(Stochastic):
    """B ← B − λ H B, where each pair h_ij, h_ji solves equation 23."""

    rectified = True

    def learn(self, basis: np.ndarray, hop: np.ndarray, covariance: np.ndarray, dither: np.ndarray) -> None:
        _forget(self._omega, congruence(basis, covariance.reshape(*basis.shape, 1)))
        super().learn(basis, hop, covariance, dither)


@brief_kernel
def _forget(omega: np.ndarray, outputs: np.ndarray) -> None:
    """Lower ω towards its present value for outputs that are plainly correlated.

    Good separation makes ω huge. When the mixture then changes, it would brake the rule for many memories.
    """
    for i in range(len(omega)):
        for j in range(len(omega)):
            own, other = outputs[i, i, 0], outputs[j, j, 0]
            if own > 0 and other > 0:
                doubt = min(1.0, outputs[max(i, j), min(i, j), 0] ** 2 / (own * other)) ** 2 / 2
                present = max(other / own, 4 / omega[j, i])  # well clear of the singular ω_ij ω_ji = 1
                omega[i, j] -= doubt * max(0.0, omega[i, j] - present)
