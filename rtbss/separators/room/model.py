"""The remembered sound as a sum of talkers and a steady background.

In each bin every source is Gaussian, with a fixed spatial covariance and a variance that changes
from frame to frame. One matrix diagonalises all the covariances: Pham and Cardoso's likelihood,
with rows that may carry several sources.
"""

import numpy as np

from rtbss.algebra import lanes
from rtbss.algebra.lanes import COMPLEX, REAL
from rtbss.separators.room import likelihood, readings, subspace
from rtbss.separators.room.matrices import TINY
from rtbss.separators.room.memory import BACKGROUND, QUIET, Memory
from rtbss.separators.room.priors import Priors

_HISS = 1e-6
_OTHERS_GAIN = 0.5
_BACKGROUND_GAIN = 1e-3
_STEADY_GAIN = 20
_LEAST_GAIN = 5e-5
_TRUST = 0.8
_HOLD = 3
_LOW_REPEATS = 3
_HIGH_EVERY = 3


class Model:
    """Sources 0 to `talkers` - 1 are talkers, and the last is the background."""

    def __init__(self, memory: Memory, envelopes: np.ndarray, sweeps: int) -> None:
        """Fit from scratch, given roughly how loud each talker is: (bands, talkers, memory's capacity)."""
        self.memory = memory
        self.envelopes = np.pad(envelopes, ((0, 0), (0, 1), (0, 0)))
        """Each source's variance in each band and slot."""
        (bands, self.talkers, _), microphones = envelopes.shape, len(memory.channels)
        rows = min(microphones, self.talkers + 1)
        self.demix = lanes.zeros((bands, rows, microphones), COMPLEX)
        self.mixing = lanes.zeros((bands, rows, microphones), COMPLEX)
        """How each row sounds at the microphones."""
        self.gains = _first_gains(envelopes.sum(1)[:, memory.slots], self.talkers, rows)
        self.hiss = lanes.zeros((bands,), REAL)
        """Noise that every microphone is assumed to have, which keeps the fit well conditioned."""
        self._priors = Priors(memory, spare_row=rows > self.talkers)
        self._sweeps = 0
        subspace.start(memory.spectra, memory.slots, self.demix, self.mixing, self.hiss, _HISS)
        given = self._priors.of_all(self.envelopes)
        for _ in range(_HOLD):  # the given envelopes hold until the rows have found their talkers
            self._sweep(np.arange(bands), given)
        self.improve(sweeps)
        self._assign(memory.slots)

    def improve(self, sweeps: int) -> None:
        """The low bands are few, loud and slow to settle. The high ones hold little, and take turns."""
        bands = np.arange(len(self.demix))
        for _ in range(sweeps):
            self._sweeps += 1
            due = (bands < self.memory.grid.speech.stop) | ((bands + self._sweeps) % _HIGH_EVERY == 0)
            self._sweep(bands[due], self._priors.of_all(self.envelopes))
            for _ in range(_LOW_REPEATS):
                priors = self._priors.of_low(self.envelopes)
                self._sweep(bands[: len(priors)], priors)

    def explain(self, slots: np.ndarray) -> None:
        """Take in new frames without learning from them yet."""
        likelihood.explain(self.memory.spectra, slots, self.demix, self.gains, self.hiss, self.envelopes)
        self._assign(slots)

    def levels(self) -> np.ndarray:
        """What turns an envelope into power at the first microphone: (bands, sources, 1)."""
        first = self.mixing[:, :, 0]
        return np.einsum("bsrl,brl->bs", self.gains["re"], first["re"] ** 2 + first["im"] ** 2)[..., None]

    def shares(self, slots: np.ndarray) -> np.ndarray:
        """The part of each frame's speech bands that each source fills: (slots, sources)."""
        speech = self.memory.grid.speech
        powers = self.envelopes[speech].take(slots, axis=2) * self.levels()[speech]
        return (powers / (powers.sum(1, keepdims=True) + TINY)).mean(0).T

    def misfit(self, slots: np.ndarray, span: int) -> float:
        speech = self.memory.grid.speech
        spectra, demix, hiss = self.memory.spectra[speech], self.demix[speech], self.hiss[speech]
        return readings.misfit(spectra, slots, span, demix, hiss, self.gains)

    def signatures(self) -> np.ndarray:
        """How each talker sounds at the microphones, as unit vectors: (talkers, microphones, bins)."""
        signatures = lanes.zeros((len(self.mixing), self.talkers, self.mixing.shape[2]), COMPLEX)
        readings.principal(self.mixing, self.gains, signatures)
        return lanes.unpack(signatures)

    def statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """What the filters are fitted to: covariances, and (bands, talkers, microphones) targets."""
        bands, _, microphones = self.demix.shape
        covariances = lanes.zeros((bands, microphones, microphones), COMPLEX)
        targets = lanes.zeros((bands, self.talkers, microphones), COMPLEX)
        spatial = self.demix, self.mixing, self.gains, self.hiss
        priors = self._priors.of_all(self.envelopes)
        readings.statistics(self.memory.spectra, self.memory.slots, *spatial, priors, covariances, targets)
        return covariances, targets

    def _assign(self, slots: np.ndarray) -> None:
        """Tell the memory whose frames these are."""
        slots = slots[self.memory.owners[slots] != QUIET]
        owners = self.shares(slots).argmax(1)
        self.memory.owners[slots] = np.where(owners < self.talkers, owners, BACKGROUND)

    def _sweep(self, bands: np.ndarray, priors: np.ndarray) -> None:
        spatial = self.demix, self.mixing, self.gains, self.hiss
        likelihood.sweep(
            self.memory.spectra,
            self.memory.slots,
            bands,
            *spatial,
            priors,
            self.envelopes,
            _TRUST,
            _LEAST_GAIN,
        )


def _first_gains(powers: np.ndarray, talkers: int, rows: int) -> np.ndarray:
    """Every source is a little in every row, and the background more where `powers` hardly change."""
    gains = lanes.zeros((len(powers), talkers + 1, rows), REAL)
    gains["re"][:, :-1] = np.where(np.arange(rows) % talkers == np.c_[:talkers], 1, _OTHERS_GAIN)[..., None]
    steadiness = np.sort(powers)[:, powers.shape[1] // 5] / (powers.mean(1) + TINY)
    steadiness[0] = 0  # below hearing, and often a talker's own rumble
    gains["re"][:, -1] = (_BACKGROUND_GAIN + _STEADY_GAIN * steadiness**2)[:, None, None]
    return gains
