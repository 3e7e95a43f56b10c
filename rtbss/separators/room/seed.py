"""A first guess at who speaks when, from where the sound of each frame comes.

Frames that one talker fills point the same way in every bin. In the leading eigenvectors of the
frames' similarities they therefore gather at one corner of a simplex, and mixed frames lie between
the corners. This uses all bins at once, so it cannot confuse the talkers from one bin to the next.
"""

import numpy as np

from rtbss.algebra.lanes import abs2, complex_matrix, conj, imag, lanes, real_matrix, sqrt, total
from rtbss.jit import kernel, step
from rtbss.separators.room.direct import direct_sound
from rtbss.separators.room.matrices import TINY, add_loading, covariance, inner, norm2, whitener
from rtbss.separators.room.memory import Memory
from rtbss.separators.room.options import OVERLAP

_LOADING = 0.1
_LEAST_SHARE = 0.02
_REFILLS = 2
_SURE = 20.0


def guess_envelopes(memory: Memory, talkers: int) -> np.ndarray:
    """How loud each talker is in each band and slot: (bands, talkers, capacity)."""
    grid, slots = memory.grid, memory.slots
    shares = _shares(memory, talkers).astype(np.float32)
    trusted = memory.spectra[: grid.speech.stop]
    direct = direct_sound(_products(trusted, slots, np.linalg.pinv(shares)), grid.bands)
    closeness, power = _closeness(memory.spectra, slots, direct)
    closeness -= (abs(direct) ** 2).sum(2, keepdims=True) / 2
    local = shares.T * np.exp(_SURE * (closeness - closeness.max(1, keepdims=True)))
    local /= local.sum(1, keepdims=True)
    envelopes = np.zeros((grid.bands, talkers, memory.capacity), np.float32)
    envelopes[:, :, slots] = local * power[:, None]
    return envelopes


@kernel
def _products(spectra: np.ndarray, slots: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each talker's weighted sum of the frames' normalised products: (bands, talkers, pairs)."""
    microphones = spectra.shape[2]
    pairs = np.empty(microphones * (microphones + 1) // 2, np.complex64)
    products = np.zeros((len(spectra), len(weights), len(pairs)), np.complex64)
    for band in range(len(spectra)):
        for t, slot in enumerate(slots):
            _pairs(lanes(spectra)[band], slot, pairs)
            for talker in range(len(weights)):
                for pair in range(len(pairs)):
                    products[band, talker, pair] += weights[talker, t] * pairs[pair]
    return products


@kernel
def _closeness(spectra: np.ndarray, slots: np.ndarray, direct: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's likeness to the direct sounds, (bands, talkers, frames), and its power in each band."""
    bands, talkers, count = direct.shape
    pairs = np.empty(count, np.complex64)
    closeness = np.zeros((bands, talkers, len(slots)), np.float32)
    power = np.empty((bands, len(slots)), np.float32)
    for band in range(bands):
        for t, slot in enumerate(slots):
            power[band, t] = _pairs(lanes(spectra)[band], slot, pairs)
            for talker in range(talkers):
                for pair in range(count):
                    closeness[band, talker, t] += (pairs[pair] * direct[band, talker, pair].conjugate()).real
    return closeness, power


@step
def _pairs(x: np.ndarray, slot: int, pairs: np.ndarray) -> float:
    """The products of each two microphones in one band of one frame, over its power, which is returned."""
    power, pair = total(norm2(x, slot)), 0
    for i in range(x.shape[1]):
        for j in range(i, x.shape[1]):
            product = x[slot, i] * conj(x[slot, j]) * (1 / power)
            pairs[pair] = complex(total(product), total(imag(product)))
            pair += 1
    return power


def _shares(memory: Memory, talkers: int) -> np.ndarray:
    slots = memory.slots
    similarity = _similarities(memory.spectra[memory.grid.speech], slots).astype(float)
    # Frames that overlap are alike whoever speaks, so those entries are filled in from the rest.
    overlapping = abs(memory.times[slots, None] - memory.times[slots]) < OVERLAP
    similarity[overlapping] = similarity[~overlapping].mean()
    for _ in range(_REFILLS):
        means = similarity.mean(0)
        background = means[:, None] + means - means.mean()
        strengths, axes = np.linalg.eigh(similarity - background)
        points = axes[:, 1 - talkers :] * np.sqrt(abs(strengths[1 - talkers :]))
        similarity[overlapping] = (background + points @ points.T)[overlapping]
    points = np.c_[points / (points.std() + TINY), np.ones(len(slots))]
    shares = (points @ np.linalg.pinv(points[_corners(points)])).clip(_LEAST_SHARE, 1)
    return shares / shares.sum(1, keepdims=True)


def _corners(points: np.ndarray) -> list[int]:
    """Successive projection: the farthest point, then the farthest from the span of those found."""
    corners = []
    for _ in range(points.shape[1]):
        corners.append(int((points**2).sum(1).argmax()))
        corner = points[corners[-1]]
        points = points - np.outer(points @ corner, corner) / (corner @ corner + TINY)
    return corners


@kernel
def _similarities(spectra: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """The squared cosine between each two frames' whitened vectors, summed over the bins."""
    frames, microphones = len(slots), spectra.shape[2]
    weights, directions = real_matrix(frames, 1), complex_matrix(frames, microphones)
    spread, whiten = complex_matrix(microphones, microphones), complex_matrix(microphones, microphones)
    similarity = np.zeros((frames, frames), np.float32)
    for band in range(len(spectra)):
        x = lanes(spectra)[band]
        for t, slot in enumerate(slots):
            weights[t, 0] = 1 / norm2(x, slot)
        covariance(x, slots, weights, spread)
        add_loading(spread, _LOADING)
        whitener(spread, whiten)
        for t, slot in enumerate(slots):
            for i in range(microphones):
                directions[t, i] = whiten[i, 0] * x[slot, 0]
                for j in range(1, i + 1):
                    directions[t, i] += whiten[i, j] * x[slot, j]
            shrink = 1 / sqrt(norm2(directions, t))
            for i in range(microphones):
                directions[t, i] *= shrink
            for other in range(t):
                similarity[t, other] += total(abs2(inner(directions, t, directions, other)))
                similarity[other, t] = similarity[t, other]
    return similarity
