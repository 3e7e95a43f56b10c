"""`tfd`: Belouchrani and Amin's time-frequency method, with a sliding memory and one sweep for each hop."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from rtbss.algebra import jacobi
from rtbss.algebra.distributions import Distribution, Kernel, auto_terms
from rtbss.algebra.stacks import congruence
from rtbss.algebra.whitening import whiten
from rtbss.separators.instantaneous.base import Instantaneous
from rtbss.separators.options import Options

_INSTANTS = 3  # in a hop, half a window apart


class DistributionOptions(Options):
    kernel: Kernel = "spectrogram"
    """The member of Cohen's class: the paper's φ."""
    window_ms: float = Field(32, gt=0, le=128)
    """The stretch of signal behind each point: the paper's M."""
    sigma: float = Field(1, gt=0)
    """The Choi-Williams parameter. A smaller one smooths more."""


class TFD(Instantaneous):
    class Options(DistributionOptions):
        window_ms: float = Field(32, ge=8, le=128)
        """The stretch of signal behind each point: the paper's M."""
        points: int = Field(4, ge=1, le=16)
        """How many auto-terms are kept from each instant."""
        memory_s: float = Field(8, ge=0.5, le=30)
        """How long points and the covariance are remembered."""

    def begin(self) -> int:
        options = self.options
        length = round(options.window_ms * self.samplerate / 1000)
        self._distribution = Distribution(options.kernel, length, options.sigma)
        frames = self._distribution.length + (_INSTANTS - 1) * (self._distribution.length // 2)
        self._slots = max(2, round(options.memory_s * self.samplerate / frames))
        self._points = np.zeros((self.channels, self.channels, self._slots, _INSTANTS * options.points))
        self._covariances = np.zeros((self._slots, self.channels, self.channels))
        self._count = 0
        return frames

    def learn(self, basis: np.ndarray, hop: np.ndarray, covariance: np.ndarray, dither: np.ndarray) -> None:
        slot = self._count % self._slots
        self._count += 1
        # Loud hops count no more than ordinary ones, which averages out more chance correlation.
        power = max(covariance.trace(), self._presence.level)
        self._covariances[slot] = (covariance + np.diag(dither)) / power
        whitener, _ = whiten(self._covariances[: self._count].mean(0), self.sources)
        colourer = np.linalg.inv(whitener)

        length = self._distribution.length
        white = whitener @ hop / np.sqrt(power)
        segments = sliding_window_view(white, length, axis=1)[:, :: length // 2].swapaxes(0, 1)
        points = auto_terms(self._distribution(segments), self.options.points)
        self._points[:, :, slot] = (colourer @ points @ colourer.T).transpose(1, 2, 0)

        # The whitener has moved. Start from the rotation that is nearest to the outputs so far.
        rows = basis @ colourer
        left, _, right = np.linalg.svd(rows / np.linalg.norm(rows, axis=1, keepdims=True))
        basis[:] = left @ right @ whitener
        jacobi.sweep(basis, congruence(basis, self._points.reshape(self.channels, self.channels, -1)), 0.0)
