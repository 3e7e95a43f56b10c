"""What ties a person's variance in one band to the others, and so keeps them the same person in all."""

import numpy as np

from rtbss.algebra.lane_matrices import TINY
from rtbss.jit import kernel, step

LEAST = np.float32(1e-3)
_HARMONICS = np.float32(0.6)


@kernel
def expected(
    envelopes: np.ndarray,
    guide: np.ndarray,
    sources: np.ndarray,
    slots: np.ndarray,
    unseen: np.ndarray,
    low: int,
    speech: int,
    treble: int,
) -> np.ndarray:
    """(bands, sources, frames), with means near 1. It also starts the `unseen` frames' envelopes.

    The tracker's guide gives those, and the background. Elsewhere a person is expected to move with the rest
    of their voice: vowels with vowels, hisses with hisses, and a fundamental with its next two harmonics.
    """
    bands, count, frames = len(envelopes), len(sources), len(slots)
    found, pools = np.empty((bands, count, frames), np.float32), np.zeros((2, count, frames), np.float32)
    for band in range(bands):
        for source, row in enumerate(sources):
            own, told, out = envelopes[band, source], guide[band, row], found[band, source]
            scale = _mean(told, slots)
            for slot in slots:
                if unseen[slot] or source + 1 == count:
                    own[slot] = told[slot] / scale
            scale = _mean(own, slots)
            for t, slot in enumerate(slots):
                out[t] = own[slot] / scale + LEAST
            if 2 <= band <= treble:
                weight = np.float32(1 / (speech - 2) if band < speech else 1 / (treble + 1 - speech))
                for t in range(frames):
                    pools[int(band >= speech), source, t] += weight * out[t]
    for band in range(bands):
        for source in range(count - 1):
            pool, out = pools[int(band >= speech), source], found[band, source]
            for t in range(frames if band else 0):  # below hearing, nothing moves with the voice
                out[t] = pool[t] * (1 - _HARMONICS) if band < low else pool[t]
            for harmonic in range(2 * band + 1, 3 * band + 4 if 0 < band < low else 0):
                for t in range(frames):
                    out[t] += found[harmonic, source, t] * (_HARMONICS / np.float32(band + 3))
    return found


@step
def _mean(values: np.ndarray, slots: np.ndarray) -> np.float32:
    mean = np.float32(0)
    for slot in slots:
        mean += values[slot]
    return mean / np.float32(len(slots)) + np.float32(TINY)
