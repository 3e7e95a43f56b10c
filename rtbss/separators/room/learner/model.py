"""The remembered sound as a sum of people and a steady background.

In each bin every source is Gaussian, with a fixed spatial covariance and a variance that changes
from frame to frame. One matrix diagonalises all the covariances: Pham and Cardoso's likelihood,
with rows that may carry several sources.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from rtbss.algebra import lanes
from rtbss.algebra.lane_matrices import TINY
from rtbss.algebra.lanes import COMPLEX, REAL, WIDTH
from rtbss.separators.room.learner import likelihood, priors, subspace
from rtbss.separators.room.learner.memory import BACKGROUND, Memory
from rtbss.separators.room.learner.taps import Statistics

_HISS = 1e-6
_OTHERS_GAIN, _BACKGROUND_GAIN, _NOISE_GAIN = 0.5, 1e-3, 20
_DEEP_HZ, _LOW_HZ, _SPEECH_HZ, _TREBLE_HZ = 110, 600, 4000, 8000
_LOW_REPEATS, _TREBLE_EVERY = 3, 3
_FADING = 1.5e-4  # for each second and hertz: a movement matters in proportion to the frequency
_SETTLING_SWEEPS = 3
_STRANGER_BANDS, _STRANGER_HISS, _STRANGER_LEVEL = 7, 1e-3, 0.5
_NOBODY = np.zeros(0, int)


class Selection(NamedTuple):
    """The frames to fit."""

    slots: np.ndarray
    stakes: np.ndarray
    ages: np.ndarray


class Model:
    """Its sources are the memory's rows `people`, and then the background."""

    def __init__(self, memory: Memory, people: list[int], slots: np.ndarray, spare: int) -> None:
        """A start that knows nothing but the strongest directions in `slots`, and the tracker's guide.

        It has a row for each person and `spare` more, as far as the microphones go.
        """
        self.memory, self.people, self._sources = memory, people, np.array([*people, BACKGROUND])
        grid, (bands, capacity, microphones), count = memory.grid, memory.spectra.shape, len(people)
        rows = min(microphones, count + spare)
        self.demix, self.mixing = lanes.zeros((2, bands, rows, microphones), COMPLEX)
        """What gives uncorrelated rows, and how each row sounds at the microphones."""
        self.hiss = lanes.zeros((bands,), REAL)
        """Noise that every microphone is assumed to have, which keeps the fit well conditioned."""
        self.envelopes = np.zeros((bands, count + 1, capacity), np.float32)
        """Each source's variance in each band and slot."""
        self.gains = lanes.zeros((bands, count + 1, rows), REAL)
        own = np.arange(rows) % count == np.c_[:count] % rows
        told = (memory.guide @ np.isin(np.arange(capacity), slots).astype(np.float32))[:, self._sources]
        noise = told[:, -1] / (told.sum(1) + TINY)
        levels = told[:, :-1] / (told[:, :-1].mean(1, keepdims=True) + TINY) + _BACKGROUND_GAIN
        self.gains["re"][:, :-1] = (np.where(own, 1, _OTHERS_GAIN) * levels[..., None])[..., None]
        self.gains["re"][:, -1] = (_BACKGROUND_GAIN + _NOISE_GAIN * noise**2)[:, None, None]
        self.covariances = lanes.zeros((bands, microphones, microphones), COMPLEX)
        self.targets = lanes.zeros((bands, count, microphones), COMPLEX)
        """What the filters are fitted to."""
        self._hertz = (np.arange(bands, dtype=np.float32) + 0.5) * WIDTH * grid.samplerate / grid.long
        self._deep = slice(1, grid.band(_DEEP_HZ) if rows > count else 1)
        """Under a voice's pitch, what does not move with it is left to the background, if that has a row."""
        self._sweeps = 0
        subspace.start(memory.spectra, slots, self.demix, self.mixing, self.hiss, _HISS)

    def settle(self, frames: Selection, shares: np.ndarray | None = None) -> None:
        """From the start to near the optimum that the tracker points at, or twins' `shares` of its guide."""
        for _ in range(_SETTLING_SWEEPS):
            expected = self._expected(frames, np.ones_like(self.memory.unseen))
            if shares is not None:
                expected[:, :-1] *= shares
                self.envelopes[:, :-1, frames.slots] *= shares
            self._sweep(frames, expected)
        self.improve(frames, _SETTLING_SWEEPS)

    def improve(self, frames: Selection, sweeps: int, homes: np.ndarray = _NOBODY) -> None:
        """Go up the likelihood. With the channels at which people are wanted, also renew the statistics."""
        for left in reversed(range(sweeps)):
            self._sweep(
                frames, self._expected(frames, self.memory.unseen), _LOW_REPEATS, _NOBODY if left else homes
            )

    def statistics(self) -> Statistics:
        return Statistics(self.covariances.copy(), self.targets)

    def stranger(self) -> Statistics:
        """For somebody unknown, at the first microphone, against all that is known.

        They could be anywhere, and so sound like reverberation: the real part, smoothed over frequency.
        """
        covariances, targets = self.covariances.copy(), lanes.zeros(self.targets[:, :1].shape, COMPLEX)
        known = covariances["re"].mean(3)
        levels = np.einsum("bii->b", known)[:, None, None] + TINY
        diffuse = uniform_filter1d(known / levels, _STRANGER_BANDS, 0) + _STRANGER_HISS * np.eye(
            known.shape[1]
        )
        diffuse *= _STRANGER_LEVEL * levels
        covariances["re"] += diffuse[..., None]
        targets["re"] = diffuse[:, :1, :, None]
        return Statistics(covariances, targets)

    def _expected(self, frames: Selection, unseen: np.ndarray) -> np.ndarray:
        edges = map(self.memory.grid.band, (_LOW_HZ, _SPEECH_HZ, _TREBLE_HZ))
        return priors.expected(self.envelopes, self.memory.guide, self._sources, frames.slots, unseen, *edges)

    def _sweep(
        self, frames: Selection, expected: np.ndarray, repeats: int = 1, homes: np.ndarray = _NOBODY
    ) -> None:
        """The low bands are few, loud and slow to settle. The highest hold little, and take turns."""
        self.memory.unseen[:], self._sweeps, bands = False, self._sweeps + 1, np.arange(len(self._hertz))
        resting = (self._hertz > _TREBLE_HZ + 100) & ((bands + self._sweeps) % _TREBLE_EVERY > 0)
        resting |= (self._hertz > _SPEECH_HZ) & ((bands + self._sweeps) % 2 > 0) & (not len(homes))
        resting &= self.covariances["re"][:, 0, 0, 0] > 0 if len(homes) else True
        turns = np.where(self._hertz < _LOW_HZ, repeats, ~resting)
        if repeats > 1:
            self.envelopes[self._deep, :, frames.slots], turns[self._deep] = expected[self._deep], 1
        due = np.repeat(bands, turns)
        fading = _FADING * np.minimum(self._hertz, _TREBLE_HZ)
        spatial, found = (self.demix, self.mixing, self.gains, self.hiss), (self.covariances, self.targets)
        likelihood.sweep(
            self.memory.spectra, *frames, fading, due, *spatial, expected, self.envelopes, homes, *found
        )
