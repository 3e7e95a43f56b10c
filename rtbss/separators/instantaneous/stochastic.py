"""What the two stochastic rules of Pham and Cardoso, section 3.2, share."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from rtbss.algebra.pham import rectify
from rtbss.algebra.stacks import congruence, transform_pair
from rtbss.jit import kernel, step
from rtbss.separators.instantaneous.base import Instantaneous
from rtbss.separators.options import Options

# B stands still for a step, and then takes all of the step's updates at once. It moves so little in that
# time that the result is the paper's, and the sums over time vectorise.
_STEP_S = 0.004
_STEPS_PER_HOP = 16
_ALIKE = 0.5  # a squared correlation
_DAMPING = 0.01  # the Newton rule's system is singular where it starts, at ω = 1


class StochasticOptions(Options):
    memory_s: float = Field(1.5, ge=0.05, le=600)
    """The time over which the matrix adapts: the paper's 1 / λ."""
    variance: Literal["smoothed", "bayesian"] = "smoothed"
    """How a source's variance is estimated: by equation 19, or from each sample and a prior (section 5)."""
    smoothing_ms: float = Field(10, ge=0.5, le=1000)
    """The time constant of the smoothed variance: the paper's 1 / ρ."""
    prior_weight: float = Field(1, gt=0, le=1000)
    """How many samples the Bayesian prior is worth: the paper's n₀. Its σ₀² is the power over `memory_s`."""


class Stochastic(Instantaneous):
    Options = StochasticOptions
    rectified: ClassVar[bool]
    """Whether the gradient is multiplied by the inverse of the Hessian."""

    def begin(self) -> int:
        options = self.options
        self._step = round(_STEP_S * self.samplerate)
        self._variances = np.zeros(self.channels)
        self._omega = np.ones((self.channels, self.channels))
        rate = 1 / (options.memory_s * self.samplerate)
        if options.variance == "bayesian":
            self._rates = rate, rate, 1 / (1 + options.prior_weight)
        else:
            self._rates = rate, 1000 / (options.smoothing_ms * self.samplerate), 0.0
        return _STEPS_PER_HOP * self._step

    def learn(self, basis: np.ndarray, hop: np.ndarray, covariance: np.ndarray, dither: np.ndarray) -> None:
        _part(basis, congruence(basis, self._presence.recent.reshape(*basis.shape, 1)))
        if self._variances[0] == 0:
            self._variances[:] = (basis @ (covariance + np.diag(dither)) @ basis.T).diagonal()
        adapt(basis, self._variances, self._omega, hop, dither, self._step, *self._rates, self.rectified)


@kernel
def _part(basis: np.ndarray, outputs: np.ndarray) -> None:
    """Where two rows have lately carried much the same signal, take it out of the fainter one.

    With more channels than sources the rules start that way, and would shrink both rows for many seconds.
    """
    for i in range(len(basis)):
        for j in range(i):
            first, second, shared = outputs[i, i, 0], outputs[j, j, 0], outputs[i, j, 0]
            if shared * shared > _ALIKE * first * second and min(first, second) > 1e-9:
                lead = 0.0
                for c in range(len(basis)):
                    lead += first * basis[j, c] ** 2 - second * basis[i, c] ** 2
                u, v = (0.0, -shared / first) if lead > 0 else (-shared / second, 0.0)
                transform_pair(basis, outputs, i, j, 1.0, u, v)


@kernel
def adapt(
    basis: np.ndarray,
    variances: np.ndarray,
    omega: np.ndarray,
    hop: np.ndarray,
    dither: np.ndarray,
    samples: int,
    rate: float,
    smoothing: float,
    own_share: float,
    rectified: bool,
) -> None:
    """Equation 18, or 21 to 23 if `rectified`, in steps of `samples`. `rate` is λ, and `smoothing` is ρ.

    A sample's variance is `own_share` of its own square; the rest is the smoothed value in `variances`.
    """
    size = len(basis)
    work = np.zeros((3, size, samples), np.float32)
    sources, power, precision = work[0], work[1], work[2]
    sums = np.zeros((3, size, size))
    change, ratio, before = sums[0], sums[1], sums[2]
    for start in range(0, hop.shape[1], samples):
        _weigh(basis, variances, hop, start, dither, smoothing, own_share, sources, power, precision)
        for i in range(size):
            for j in range(size):
                before[i, j], g, w = basis[i, j], np.float32(0), np.float32(0)
                for t in range(samples if i != j else 0):
                    g += precision[i, t] * sources[i, t] * sources[j, t]
                    w += precision[i, t] * power[j, t]
                change[i, j], ratio[i, j] = rate * g, rate * w
        for i in range(size):
            for j in range(i):
                if rectified:
                    omega[i, j] += ratio[i, j] - rate * samples * omega[i, j]
                    omega[j, i] += ratio[j, i] - rate * samples * omega[j, i]
                    change[i, j], change[j, i] = rectify(
                        change[i, j], change[j, i], omega[i, j], omega[j, i], _DAMPING
                    )
                else:
                    # Beside a nearly silent source the plain step overshoots: stop at the minimum.
                    change[i, j] /= max(1.0, ratio[i, j])
                    change[j, i] /= max(1.0, ratio[j, i])
        for i in range(size):
            for j in range(size):
                for c in range(size):
                    basis[i, c] -= change[i, j] * before[j, c]


@step
def _weigh(
    basis: np.ndarray,
    variances: np.ndarray,
    hop: np.ndarray,
    start: int,
    dither: np.ndarray,
    smoothing: float,
    own_share: float,
    sources: np.ndarray,
    power: np.ndarray,
    precision: np.ndarray,
) -> None:
    """Fill in a step's separated samples, their variances (equation 19), and the reciprocals of those."""
    size, samples = sources.shape
    new, old = np.float32(smoothing), 1 - smoothing
    own, prior = np.float32(own_share), np.float32(1 - own_share)
    for i in range(size):
        floor = np.float32(0)
        for t in range(samples):
            sources[i, t] = 0
        for c in range(size):
            weight, channel = np.float32(basis[i, c]), hop[c, start:]
            floor += weight * weight * np.float32(dither[c])
            for t in range(samples):
                sources[i, t] += weight * channel[t]
        for t in range(samples):
            power[i, t] = new * (sources[i, t] * sources[i, t] + floor)
        variance = variances[i]
        for pair in range(samples // 2):  # two at a time halves the chain of results that wait for each other
            first, second = power[i, 2 * pair], power[i, 2 * pair + 1]
            power[i, 2 * pair] = old * variance + first
            power[i, 2 * pair + 1] = variance = old * old * variance + (old * first + second)
        if samples % 2:
            power[i, -1] = variance = old * variance + power[i, -1]
        variances[i] = variance
        for t in range(samples):
            power[i, t] = prior * power[i, t] + own * sources[i, t] * sources[i, t]
            precision[i, t] = np.float32(1) / power[i, t]
