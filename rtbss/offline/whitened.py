"""Whiten, then rotate: Belouchrani and Amin's method, and SOBI, their baseline."""

from typing import Literal

import numpy as np
from pydantic import Field

from rtbss.algebra.distributions import Distribution, auto_terms, strongest
from rtbss.algebra.jacobi import unitary_diagonalize
from rtbss.algebra.whitening import whiten
from rtbss.offline.recording import Recording
from rtbss.separators.instantaneous.tfd import DistributionOptions
from rtbss.separators.options import Options


class TimeFrequency(DistributionOptions):
    """The identification procedure of section 4."""

    selection: Literal["auto-terms", "strongest"] = "auto-terms"
    """Single-source points from every instant, or the paper's points of highest power in the whole plane."""
    points: int = Field(8, ge=1, le=256)
    """How many points: from each instant for `auto-terms`, and in all for `strongest`."""

    def identify(self, recording: Recording, sources: int) -> np.ndarray:
        whitener = whiten(recording.covariance, sources)[0][:sources]
        distribution = Distribution(self.kernel, recording.span(self.window_ms, 16) - 1, self.sigma)
        everywhere = self.selection == "strongest"
        most = 1 << 13 if everywhere else min(1 << 13, (1 << 21) // (self.points * sources**2))
        choose = strongest if everywhere else auto_terms
        chosen = []
        for segments in recording.windows(
            distribution.length, 1 if everywhere else distribution.length // 4, most
        ):
            chosen.append(choose(distribution(whitener @ (segments - recording.mean[:, None])), self.points))
            if everywhere:
                chosen = [strongest(np.concatenate(chosen), self.points)]
        return unitary_diagonalize(np.concatenate(chosen)) @ whitener


class Sobi(Options):
    """Second-order blind identification: the same steps, on covariances at several lags."""

    lags: int = Field(8, ge=1, le=1000)
    """How many lags."""
    longest_ms: float = Field(0.5, ge=0, le=1000)
    """They are spread evenly from one sample up to this, but at least one sample apart."""

    def identify(self, recording: Recording, sources: int) -> np.ndarray:
        whitener = whiten(recording.covariance, sources)[0][:sources]
        lags = np.linspace(1, recording.span(self.longest_ms, self.lags), self.lags).round().astype(int)
        sums = np.zeros((len(lags), sources, sources), whitener.dtype)
        past = np.zeros((lags[-1], sources))
        for block in recording.blocks():
            white = np.concatenate([past, (block - recording.mean) @ whitener.T])
            for total, lag in zip(sums, lags, strict=True):
                total += white[len(past) :].T @ white[len(past) - lag : -lag].conj()
            past = white[-len(past) :]
        return unitary_diagonalize(sums) @ whitener
