"""The numbers by which the judge tells a real direction from an alias, and one person from another."""

import numpy as np

from rtbss.algebra.lane_functions import log
from rtbss.algebra.lane_matrices import TINY, norm2
from rtbss.algebra.lanes import (
    WIDTH,
    abs2,
    as_complex,
    complex_matrix,
    conj,
    lanes,
    real,
    sqrt,
    total,
)
from rtbss.jit import brief_kernel
from rtbss.separators.room.talkers.signatures import ANCHOR, DELAY, DRIFT, UNREST
from rtbss.separators.room.talkers.steering import delayed, weighed

COMPARED, ANGLE = 17, 4


@brief_kernel
def inspect(learned: np.ndarray, delays: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """In four ranges: how much was seen, how like pure delays, and how unlike any sound of the room."""
    found, seen, pure = np.zeros(12, np.float32), lanes(learned), complex_matrix(1, len(delays))
    for band in range(len(seen)):
        along, odd, part = as_complex(0), real(0), 0 if band < 1 else 1 if band < 3 else 2 if band < 7 else 3
        for m in range(len(delays)):
            pure[0, m] = delayed(band, delays[m])
        for m in range(len(delays)):
            along += seen[band, m] * conj(pure[0, m])
            odd += real(weighed(lanes(precision)[band], pure, 0, m) * conj(pure[0, m]))
        found[part] += total(sqrt(norm2(seen, band)))
        found[4 + part] += total(sqrt(abs2(along) / len(delays)))
        found[8 + part] += total(log(odd / len(delays) + 1e-3)) / (WIDTH * 2**part)
    everything = found[0] + found[1] + found[2] + found[3] + 1
    for part in range(4):
        found[4 + part], found[part] = (
            (found[4 + part] + 1) / (found[part] + 1.2),
            np.sqrt(found[part] / everything),
        )
    return found


@brief_kernel
def compare(
    motions: np.ndarray,
    vectors: np.ndarray,
    voices: np.ndarray,
    young: int,
    known: int,
    precision: np.ndarray,
) -> np.ndarray:
    """How far apart two tracks are, which way the known one is moving, and how alike they sound.

    `motions` has only the usable channels.
    """
    found, (_, bands, channels) = np.zeros(COMPARED, np.float32), vectors.shape
    own = theirs = apart = from_anchor = drift = towards = 1e-4
    for m in range(motions.shape[2]):  # between neighbouring microphones, a common delay cancels
        mine = motions[young, DELAY, m] - motions[young, DELAY, m - 1]
        other = motions[known, DELAY, m] - motions[known, DELAY, m - 1]
        drifted = motions[known, DRIFT, m] - motions[known, DRIFT, m - 1]
        own, theirs, apart = own + mine**2, theirs + other**2, apart + (mine - other) ** 2
        from_anchor += (mine - motions[known, ANCHOR, m] + motions[known, ANCHOR, m - 1]) ** 2
        drift, towards = drift + drifted**2, towards + drifted * (mine - other)
    reach = max(own, theirs) + 0.01
    for i, square in enumerate((own, theirs, apart, from_anchor)):
        found[i] = np.log(np.sqrt(square / motions.shape[2]) + 0.02)
    for i, square in enumerate((apart, from_anchor, drift)):
        found[ANGLE + i] = min(np.sqrt(square / reach), 2)  # about an angle, in radians
    found[7] = towards / np.sqrt(apart * (drift + 0.01 * reach))
    for i, track in enumerate((young, known)):
        found[15 + i] = np.log(motions[track, UNREST].sum() / reach + 1e-4)
    for band in range(bands):
        product = as_complex(0)
        for m in range(channels):
            white = weighed(lanes(precision)[band], lanes(vectors)[young], band, m)
            product += white * conj(lanes(vectors)[known, band, m])
        found[8 + min(band, 8) // 2] += total(abs2(product)) / WIDTH / (2 if band < 8 else bands - 8)
    first, second = voices[young, 2:].sum() + TINY, voices[known, 2:].sum() + TINY
    for f in range(2, WIDTH):
        mine, other = voices[young, f] / first, voices[known, f] / second
        found[13] += np.sqrt(mine * other)
        found[14] += abs(np.log((mine + 0.01) / (other + 0.01))) if f < 8 else 0
    return found
