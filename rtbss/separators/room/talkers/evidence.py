"""Whose each bin is.

The direction of the microphones' vector is drawn either from one track's direct sound plus reverberation, or
from reverberation alone: complex angular Gaussians. Each step has its own shares of them, fitted to its
rising bins. Tracks learn from a mixture of them all, while the outputs go by one without the candidates.
"""

import numpy as np

from rtbss.algebra.lane_functions import log
from rtbss.algebra.lane_matrices import TINY
from rtbss.algebra.lanes import (
    WIDTH,
    abs2,
    as_complex,
    complex_matrix,
    complex_of,
    conj,
    lanes,
    maximum,
    minimum,
    real,
    real_matrix,
    sqrt,
    total,
)
from rtbss.jit import brief_kernel, step
from rtbss.separators.room.grid import REVIEW
from rtbss.separators.room.talkers.steering import weighed

SHARE, COUNT, KEPT, FIT, GAIN, RISING, ECHO = TALLIES = range(7)
"""What is tallied of a track in each step: its share and number of the rising bins; how many it keeps against
the candidates, and their squared cosines; a candidate's gain in log likelihood; all rising bins; and
those of its own that may be what is left of an echo."""
CHANCE, COSINE, PART = range(3)
"""In each bin: the chance that it is a track's direct sound, how near it points, and a person's part."""

_DIRECT = 1.3  # the direct sound's power over the reverberation's, in a rising bin
_PRIOR_BINS = 8
_LEAST_SHARE = 0.15  # below it, a track's bins are mostly chance, and teach it nothing
_UNEXPLAINED_KEPT, _RINGING = 0.96, 0.85  # from step to step
_SILENT_PART = 0.02


@brief_kernel
def weigh(
    vectors: np.ndarray,
    power: np.ndarray,
    rising: np.ndarray,
    echoing: np.ndarray,
    precision: np.ndarray,
    microphones: int,
    tracks: np.ndarray,
    people: int,
    learning: bool,
    signatures: np.ndarray,
    shares: np.ndarray,
    fresh: np.ndarray,
    voices: np.ndarray,
    unexplained: np.ndarray,
    sums: np.ndarray,
    together: np.ndarray,
    tallies: np.ndarray,
    bins: np.ndarray,
) -> None:
    """Fill the `tracks`' rows of `tallies`, (steps, rows, 7), and of `bins`, (steps, 3, rows, bins).

    Over a review, `sums` come to the tallies' means, and `together` to the products of the kept bins.
    The first tracks are the people.
    `shares` has a row for the mixture with the candidates, and one without.
    """
    _, bands, channels = vectors.shape
    ratios, joint = real_matrix(len(signatures), bands), real_matrix(len(signatures), bands)
    along = complex_matrix(len(signatures), bands)
    for t in range(len(tallies)):
        u, up = lanes(vectors)[t], lanes(rising)[t]
        chance, cosine = lanes(bins)[t, CHANCE], lanes(bins)[t, COSINE]
        _compare(u, lanes(precision), microphones, lanes(signatures), tracks, cosine, ratios, along)
        count = rising[t].sum()
        _share(ratios, up, count, tracks, shares[0], joint)
        _share(ratios, up, count, tracks[:people], shares[1], chance)
        for k, row in enumerate(tracks):
            share, tally = shares[0, row], tallies[t, row]
            gain = fit = own = kept = echo = real(0)
            for band in range(bands):
                part = up[band] * joint[row, band]
                if k >= people:
                    chance[row, band] = joint[row, band]
                    gain -= up[band] * log(maximum(1 - joint[row, band], 1e-4) / (1 - share))
                own, kept, fit = (
                    own + up[band] * chance[row, band],
                    kept + part,
                    fit + part * cosine[row, band],
                )
                echo += part * lanes(echoing)[t, band]
                for m in range(channels if learning and share > _LEAST_SHARE else 0):
                    lanes(fresh)[row, band, m] += u[band, m] * (along[row, band] * (part * min(1, 2 * share)))
            tally[SHARE], tally[COUNT], tally[RISING] = shares[int(k < people), row], total(own), count
            tally[KEPT], tally[GAIN], tally[FIT] = total(kept), total(gain), total(fit)
            tally[ECHO] = total(echo)
            bass = lanes(power)[t, 0]
            lanes(voices)[row, 0] += bass * (tally[KEPT] * share * share / total(bass))
            for i in range(len(tally)):
                sums[row, i] += tally[i] / REVIEW
        for row in tracks:
            for other in tracks:
                together[row, other] += (
                    tallies[t, row, KEPT] * tallies[t, other, KEPT] / (count + _PRIOR_BINS)
                )
        for band in range(bands):
            nobody, products = up[band], lanes(unexplained)[band]
            for row in tracks:
                nobody -= up[band] * joint[row, band]
            for i in range(channels):
                for j in range(i + 1):
                    earlier = (
                        products[i, j] + complex_of(1e-20, 1e-20)
                    ) * _UNEXPLAINED_KEPT  # never denormal
                    products[i, j] = earlier + nobody * u[band, i] * conj(u[band, j])


@brief_kernel
def apportion(
    power: np.ndarray,
    rising: np.ndarray,
    people: np.ndarray,
    speaking: np.ndarray,
    lasting: np.ndarray,
    bins: np.ndarray,
    loudness: np.ndarray,
) -> None:
    """Fill in each person's PART of the power, and add what that comes to to their `loudness`.

    A bin's reverberation is taken to be theirs whose direct sound has lately risen around it.
    """
    bands = power.shape[1] // WIDTH
    near, echoing = np.zeros(bands + 2, np.float32), lanes(lasting)
    for t in range(len(power)):
        p, chance, part = lanes(power)[t], lanes(bins)[t, CHANCE], lanes(bins)[t, PART]
        for row in people:
            for band in range(bands):
                near[band + 1] = total(lanes(rising)[t, band] * chance[row, band]) / WIDTH
            overall = 0.5 * near.sum() / bands
            for band in range(bands):
                claim = 0.15 * (near[band] + near[band + 2]) + 0.4 * near[band + 1] + overall
                claim = claim * (0.05 + chance[row, band]) + 1e-3
                echoing[row, band] = _RINGING * echoing[row, band] + claim * claim * p[band] + TINY
        for band in range(bands):
            everyone = real(TINY)
            for row in people:
                part[row, band] = echoing[row, band] * (1 if speaking[row] else _SILENT_PART)
                everyone += part[row, band]
            for row in people:
                part[row, band] /= everyone
                lanes(loudness)[row, band] += (
                    part[row, band] * p[band] * (1 if speaking[row] else _SILENT_PART)
                )


@step
def _compare(
    u: np.ndarray,
    precision: np.ndarray,
    microphones: int,
    signatures: np.ndarray,
    tracks: np.ndarray,
    cosine: np.ndarray,
    ratios: np.ndarray,
    along: np.ndarray,
) -> None:
    """Each track's likelihood against reverberation alone, and the factor that puts `u` in phase with it."""
    white, peak = complex_matrix(1, u.shape[1]), _DIRECT * max(microphones, 4)
    for band in range(len(u)):
        length = real(TINY)
        for m in range(u.shape[1]):
            white[0, m] = weighed(precision[band], u, band, m)
            length += real(white[0, m] * conj(u[band, m]))
        shrink = 1 / sqrt(length)
        for row in tracks:
            product = as_complex(0)
            for m in range(u.shape[1]):
                product += signatures[row, band, m] * conj(white[0, m])
            along[row, band] = product * shrink
            cosine[row, band] = minimum(abs2(along[row, band]), 1)
            factor, ratios[row, band] = 1 / (1 - peak / (1 + peak) * cosine[row, band]), real(1 / (1 + peak))
            for _ in range(microphones):
                ratios[row, band] *= factor


@step
def _share(
    ratios: np.ndarray,
    rising: np.ndarray,
    count: float,
    tracks: np.ndarray,
    shares: np.ndarray,
    chance: np.ndarray,
) -> None:
    """Fit the `tracks`' shares, starting near the last step's, and give their chances in each bin."""
    priors = np.empty(len(tracks), np.float32)
    for k, row in enumerate(tracks):
        shares[row] = priors[k] = 0.7 * shares[row] + 0.12 / len(tracks)
    for turn in range(4):
        left = np.float32(1)
        for k, row in enumerate(tracks):
            own = real(0)
            for band in range(len(rising) if turn else 0):
                own += rising[band] * chance[row, band]
            shares[row] = (total(own) + _PRIOR_BINS * priors[k]) / (count * (turn > 0) + _PRIOR_BINS)
            left -= shares[row]
        for band in range(len(rising)):
            mixture = real(max(left, 1e-3))
            for row in tracks:
                mixture += shares[row] * ratios[row, band]
            scale = 1 / mixture
            for row in tracks:
                chance[row, band] = shares[row] * ratios[row, band] * scale
