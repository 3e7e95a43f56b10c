"""`block-jd`: one sweep of joint diagonalisation for each block. Pham and Cardoso, section 3.2c."""

from typing import Literal

import numpy as np
from pydantic import Field

from rtbss.algebra.pham import sweep
from rtbss.algebra.stacks import congruence
from rtbss.separators.instantaneous.base import Instantaneous, measure_covariance
from rtbss.separators.options import Options


class BlockJD(Instantaneous):
    class Options(Options):
        block_ms: float = Field(40, ge=5, le=1000)
        """The length of a block: the paper's m."""
        blocks: int = Field(100, ge=2, le=2000)
        """How many of the latest covariances are diagonalised: the paper's L."""
        covariance: Literal["block", "exponential"] = "block"
        """Each block's own covariance, or an exponentially filtered one read once a block."""
        smoothing_ms: float = Field(20, ge=1, le=10_000)
        """The time constant of the exponential filter."""

    def begin(self) -> int:
        frames = round(self.options.block_ms * self.samplerate / 1000)
        self._memory = np.repeat(np.eye(self.channels)[:, :, None], self.options.blocks, axis=2)
        self._weights = np.zeros(self.options.blocks)
        self._count = 0
        decay = np.exp(-1000 / (self.options.smoothing_ms * self.samplerate))
        self._taper = np.sqrt(frames * (1 - decay) * decay ** np.arange(frames)[::-1]).astype(np.float32)
        self._carried = decay**frames
        self._filtered = np.zeros((self.channels, self.channels))
        return frames

    def learn(self, basis: np.ndarray, hop: np.ndarray, covariance: np.ndarray, dither: np.ndarray) -> None:
        if self.options.covariance == "exponential":
            past = self._carried * self._filtered
            measure_covariance(hop * self._taper, self._filtered)
            self._filtered += past
            covariance = self._filtered
        self._memory[:, :, self._count % len(self._weights)] = covariance + np.diag(dither)
        self._count += 1
        if self._count <= len(self._weights):
            self._weights[: self._count] = 1 / self._count
        sweep(basis, congruence(basis, self._memory), self._weights)
