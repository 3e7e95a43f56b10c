"""How each track sounds at the microphones.

A signature starts as pure delays. What the track's bins show is added to that, for each band and each bin,
so that heads, housings, unequal microphones and early reflections are learned. A movement turns all of it.
"""

import numpy as np

from rtbss.algebra.lane_matrices import TINY, norm2
from rtbss.algebra.lanes import (
    COMPLEX,
    WIDTH,
    abs2,
    as_complex,
    complex_matrix,
    complex_of,
    conj,
    imag,
    lanes,
    pack,
    real,
    sqrt,
    total,
    unpack,
    zeros,
)
from rtbss.jit import brief_kernel, step
from rtbss.separators.room.talkers.steering import CYCLES, delayed, strongest, weighed

DELAY, VELOCITY, DRIFT, UNREST, ANCHOR = range(5)
"""Of a track's delays: now; their change in a review, and in about a second; that change's usual square; and
what they were when the track was last silent."""
_INERTIA = 35  # how much evidence moves the delays half way
_COASTING, _STEERING, _DRIFTING = 0.85, 0.3, 0.93
_MEMORY = 25  # observations of a bin
_BAND_WEIGHT, _DELAY_WEIGHT = 0.1, 2  # in observations of a bin, beside those of the bin itself
_FREE_BAND = 2.5  # below it, directions differ so little that a track would learn its neighbour's bass
_ALIKE, _BETTER = 0.3, 1.03
_DISCOUNT = 0.5  # not all: at first, the reverberation is learned from the very person who is sought
_CALMING, _LEAP = 0.01, 0.2


class Signatures:
    """Arrays with a row for each track."""

    def __init__(self, tracks: int, bins: int, channels: int) -> None:
        self.motions = np.zeros((tracks, 5, channels), np.float32)
        self.vectors, self.learned, self.fresh = zeros((3, tracks, bins // WIDTH, channels), COMPLEX)
        """The signature, of length 1 under the precision; all that was seen; and that since `refine`."""
        self.voices = zeros((tracks, WIDTH))
        """How its power below 500 Hz is spread, which follows the pitch of a voice."""
        self.unexplained = zeros((bins // WIDTH, channels, channels), COMPLEX)
        """The products of the latest rising bins that are nobody's."""

    @property
    def delays(self) -> np.ndarray:
        return self.motions[:, DELAY]

    def anchor(self, track: int) -> None:
        """Note where a silent track is. A neighbour who begins to speak may drag it some way off."""
        self.motions[track, ANCHOR] = self.motions[track, DELAY]

    def refine(self, track: int, precision: np.ndarray) -> None:
        _refine(self.fresh[track], self.learned[track], self.motions[track], precision, self.vectors[track])

    def realign(self, track: int) -> None:
        """Search for the delays again. Followed in small steps, one that is a period out would stay so."""
        seen = unpack(self.learned[track])
        rough = seen / np.sqrt(np.linalg.norm(seen, axis=0) + TINY)
        found = self.sketch(pack(rough[:, None] * rough.conj()))[0]
        both = np.stack([self.delays[track], found])[..., None]
        aligned = seen * np.exp(2j * np.pi * CYCLES[: seen.shape[1]] * both)
        signs = np.sign((aligned * aligned[:, :1].conj()).real.sum(2, keepdims=True))  # one may be inverted
        before, after = abs((aligned * signs).sum(1)).sum(1)
        if after > _BETTER * before:
            self.delays[track] = found + np.median(self.delays[track] - found)

    def discard(self, track: int) -> None:
        """Learn nothing from what was seen since the last `refine`."""
        self.fresh[track].view(np.float32).fill(0)

    def unexplained_bins(self) -> float:
        return float(np.einsum("biil->", self.unexplained["re"]))

    def begin(self, track: int, coherence: np.ndarray, precision: np.ndarray) -> None:
        """Point a track at the strongest sound that is nobody's, apart from the reverberation."""
        products = self.unexplained.copy()
        diffuse = coherence.reshape(products["re"].shape)
        scale = np.einsum("biil->bl", products["re"]) / (np.einsum("biil->bl", diffuse) + 4)
        products["re"] -= _DISCOUNT * diffuse * scale[:, None, None]
        self.put(track, *self.sketch(products), np.zeros(WIDTH), precision)
        self.unexplained.view(np.float32)[:] *= 0.5

    def sketch(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `delays` and `learned` of the strongest sound in the microphones' `products`."""
        delays, learned = np.empty_like(self.delays[0]), np.empty_like(self.learned[0])
        strongest(products, delays, learned)
        return delays, learned

    def put(
        self, track: int, delays: np.ndarray, learned: np.ndarray, voice: np.ndarray, precision: np.ndarray
    ) -> None:
        self.motions[track] = 0
        self.delays[track], self.learned[track], self.voices[track] = delays, learned, voice
        self.discard(track)
        self.anchor(track)
        self.refine(track, precision)

    def copy(self, track: int, source: int) -> None:
        for array in self.motions, self.vectors, self.learned, self.fresh, self.voices:
            array[track] = array[source]

    def leap(self, track: int, source: int) -> None:
        """Move a track to where `source` is. It stays as restless as it was, and more."""
        unrest = self.motions[track, UNREST] + _LEAP * np.square(self.delays[source] - self.delays[track])
        self.copy(track, source)
        self.motions[track, UNREST] = unrest

    def powers(self, track: int, bands: slice) -> np.ndarray:
        """How loud each microphone hears a track."""
        seen = self.learned[track, bands].view(np.float32)
        return np.square(seen).reshape(len(seen), self.delays.shape[1], -1).sum((0, 2))


@step
def _lag(seen: np.ndarray, expected: np.ndarray, m: int) -> float:
    """How much later microphone `m` is in `seen` than in `expected`, as far as the evidence goes."""
    slope = curvature = real(0)
    for band in range(len(seen)):
        radians = lanes(CYCLES)[band] * (2 * np.pi)
        product = (
            seen[band, m] * conj(expected[band, m]) * (radians * seen.shape[1] / sqrt(norm2(expected, band)))
        )
        slope += imag(product)
        curvature += sqrt(abs2(product)) * radians
    return -total(slope) / (total(curvature) + _INERTIA)


@step
def _overall(seen: np.ndarray, pure: np.ndarray) -> np.ndarray:
    """Each microphone's gain beyond its delay, over all bins. Nearly equal ones count as equal."""
    bands, channels = seen.shape
    gains, level, powers = complex_matrix(1, channels), real(0), np.ones(channels, np.float32)
    for band in range(bands):
        for m in range(channels):
            powers[m] += total(abs2(seen[band, m]))
    for m in range(channels):
        residue, prior = as_complex(0), _DELAY_WEIGHT * np.sqrt(powers[m] / powers.sum())
        for band in range(bands):
            residue += seen[band, m] * conj(pure[band, m]) * (1 / bands)
        residue += np.copysign(prior, total(residue) + TINY)  # it may be inverted
        gains[0, m] = complex_of(total(residue), total(imag(residue))) * (1 / WIDTH)
        level += sqrt(abs2(gains[0, m])) * (1 / channels)
    for m in range(channels):
        odd = abs2((gains[0, m] - level) / level)
        gains[0, m] = level + (gains[0, m] - level) * (odd * odd / (odd * odd + _ALIKE**4))
    return gains


@brief_kernel
def _refine(
    fresh: np.ndarray,
    learned: np.ndarray,
    motion: np.ndarray,
    precision: np.ndarray,
    vectors: np.ndarray,
) -> None:
    new, seen, signature = lanes(fresh), lanes(learned), lanes(vectors)
    (bands, channels), delays, velocities = new.shape, motion[DELAY], motion[VELOCITY]
    moved, pure, rough = np.empty(channels), complex_matrix(bands, channels), complex_matrix(1, channels)
    for m in range(channels):
        lag = _lag(new, signature, m)
        velocities[m] = _COASTING * velocities[m] + _STEERING * lag
        moved[m] = lag + velocities[m]
    mean = moved.mean()
    for band in range(bands):
        kept = 1 / (1 + sqrt(norm2(new, band)) * (1 / _MEMORY))
        for m in range(channels):
            seen[band, m] = seen[band, m] * kept * delayed(band, moved[m] - mean) + new[band, m]
            new[band, m], pure[band, m] = as_complex(0), delayed(band, delays[m] + moved[m] - mean)
    overall, expected = _overall(seen, pure), complex_matrix(bands, channels)
    for m in range(channels):
        for band in range(bands):
            expected[band, m] = pure[band, m] * overall[0, m]
    for m in range(channels):
        motion[DRIFT, m] = _DRIFTING * motion[DRIFT, m] + moved[m] - mean
        motion[UNREST, m] += _CALMING * (motion[DRIFT, m] ** 2 - motion[UNREST, m])
        delays[m] += moved[m] - mean + 0.5 * _lag(seen, expected, m)
    for band in range(bands):
        free = min(1.0, (band + 0.1) / _FREE_BAND) ** 2
        for m in range(channels):
            residue = seen[band, m] * conj(pure[band, m])
            common = complex_of(total(residue), total(imag(residue))) * (free * _BAND_WEIGHT)
            rough[0, m] = free * seen[band, m] + pure[band, m] * common + expected[band, m]
        length = real(TINY)
        for m in range(channels):
            length += real(weighed(lanes(precision)[band], rough, 0, m) * conj(rough[0, m]))
        for m in range(channels):
            signature[band, m] = rough[0, m] / sqrt(length)
