"""How each track sounds at the microphones.

A signature starts as pure delays. What the track's bins show is added to that, for each band and each bin,
so that heads, housings, unequal microphones and early reflections are learned. A movement turns all of it.
Delays are in samples of a frame of 2 MOST_BINS, which at 16 kHz are the audio's own.
"""

import numpy as np
from rocket_fft import c2r

from rtbss.algebra.lane_functions import log, turned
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
    real,
    sqrt,
    total,
    zeros,
)
from rtbss.jit import brief_kernel, step
from rtbss.separators.room.grid import MOST_BINS

_SIZE = 2 * MOST_BINS
_CYCLES = (np.arange(MOST_BINS) / _SIZE).astype(np.float32)
_LONGEST_DELAY = 100  # two metres
_FINE = 4
_INERTIA = 60  # how much evidence moves the delays half way
_COASTING, _STEERING = 0.85, 0.3
_MEMORY = 60  # observations of a bin
_BAND_WEIGHT, _DELAY_WEIGHT = 0.4, 2  # in observations of a bin, beside those of the bin itself


class Signatures:
    """Arrays with a row for each track."""

    def __init__(self, tracks: int, bins: int, channels: int) -> None:
        self.delays = np.zeros((tracks, channels), np.float32)
        self.velocities = np.zeros((tracks, channels), np.float32)
        self.vectors, self.learned, self.fresh = zeros((3, tracks, bins // WIDTH, channels), COMPLEX)
        """The signature, of length 1 under the precision; all that was seen; and that since `refine`."""
        self.anchors = np.zeros((tracks, channels), np.float32)
        """The delays when each was last silent: a neighbour who begins may drag a track some way off."""
        self.voices = zeros((tracks, WIDTH))
        """How its power below 500 Hz is spread, which follows the pitch of a voice."""
        self.unexplained = zeros((bins // WIDTH, channels, channels), COMPLEX)
        """The products of the latest rising bins that are nobody's."""

    def refine(self, track: int, precision: np.ndarray) -> None:
        motion = self.delays[track], self.velocities[track]
        _refine(self.fresh[track], self.learned[track], *motion, precision, self.vectors[track])

    def unexplained_bins(self) -> float:
        return float(np.einsum("biil->", self.unexplained["re"]))

    def begin(self, track: int, precision: np.ndarray) -> None:
        """Point a track at the strongest sound that is nobody's."""
        self.put(track, *self.sketch(self.unexplained), np.zeros(WIDTH), precision)
        self.unexplained.view(np.float32)[:] *= 0.5

    def sketch(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `delays` and `learned` of the strongest sound in the microphones' `products`."""
        delays, learned = np.empty_like(self.delays[0]), np.empty_like(self.learned[0])
        _strongest(products, delays, learned)
        return delays, learned

    def put(
        self, track: int, delays: np.ndarray, learned: np.ndarray, voice: np.ndarray, precision: np.ndarray
    ) -> None:
        self.anchors[track] = delays
        self.delays[track], self.learned[track], self.voices[track] = delays, learned, voice
        self.fresh.view(np.float32)[track] = self.velocities[track] = 0
        self.refine(track, precision)

    def copy(self, track: int, source: int) -> None:
        for array in (
            self.delays,
            self.anchors,
            self.velocities,
            self.vectors,
            self.learned,
            self.fresh,
            self.voices,
        ):
            array[track] = array[source]

    def powers(self, track: int, bands: slice) -> np.ndarray:
        """How loud each microphone hears a track."""
        seen = self.learned[track, bands].view(np.float32)
        return np.square(seen).reshape(len(seen), self.delays.shape[1], -1).sum((0, 2))

    def inspect(self, track: int, precision: np.ndarray) -> np.ndarray:
        """Twelve numbers that tell a real direction from an alias."""
        return _inspect(self.learned[track], self.delays[track], precision)

    def compare(self, track: int, other: int, precision: np.ndarray) -> np.ndarray:
        """Fourteen numbers: how far apart two tracks are, how the second moves, and how alike they sound."""
        return _compare(
            self.delays, self.anchors, self.velocities, self.vectors, self.voices, track, other, precision
        )


@step
def _delay(band: int, delay: float) -> np.ndarray:
    return turned(lanes(_CYCLES)[band] * -delay)


@step
def weighed(precision: np.ndarray, vectors: np.ndarray, row: int, i: int) -> np.ndarray:
    """Element `i` of the product of one band's precision with a row of `vectors`."""
    product = precision[i, 0] * vectors[row, 0]
    for j in range(1, len(precision)):
        product += precision[i, j] * vectors[row, j]
    return product


@step
def _lag(seen: np.ndarray, expected: np.ndarray, m: int) -> float:
    """How much later microphone `m` is in `seen` than in `expected`, as far as the evidence goes."""
    slope = curvature = real(0)
    for band in range(len(seen)):
        radians = lanes(_CYCLES)[band] * (2 * np.pi)
        product = (
            seen[band, m] * conj(expected[band, m]) * (radians * seen.shape[1] / sqrt(norm2(expected, band)))
        )
        slope += imag(product)
        curvature += sqrt(abs2(product)) * radians
    return -total(slope) / (total(curvature) + _INERTIA)


@brief_kernel
def _refine(
    fresh: np.ndarray,
    learned: np.ndarray,
    delays: np.ndarray,
    velocities: np.ndarray,
    precision: np.ndarray,
    vectors: np.ndarray,
) -> None:
    new, seen, signature = lanes(fresh), lanes(learned), lanes(vectors)
    bands, channels = new.shape
    moved, pure, rough = np.empty(channels), complex_matrix(bands, channels), complex_matrix(1, channels)
    for m in range(channels):
        lag = _lag(new, signature, m)
        velocities[m] = _COASTING * velocities[m] + _STEERING * lag
        moved[m] = lag + velocities[m]
    mean = moved.mean()
    for band in range(bands):
        kept = 1 / (1 + sqrt(norm2(new, band)) * (1 / _MEMORY))
        for m in range(channels):
            seen[band, m] = seen[band, m] * kept * _delay(band, moved[m] - mean) + new[band, m]
            new[band, m], pure[band, m] = as_complex(0), _delay(band, delays[m] + moved[m] - mean)
    for m in range(channels):
        delays[m] += moved[m] - mean + 0.5 * _lag(seen, pure, m)
    for band in range(bands):
        for m in range(channels):
            residue = seen[band, m] * conj(pure[band, m])
            common = complex_of(total(residue), total(imag(residue))) * (_BAND_WEIGHT / 4)
            rough[0, m] = seen[band, m] + pure[band, m] * (common + _DELAY_WEIGHT / np.sqrt(channels))
        length = real(TINY)
        for m in range(channels):
            length += real(weighed(lanes(precision)[band], rough, 0, m) * conj(rough[0, m]))
        for m in range(channels):
            signature[band, m] = rough[0, m] / sqrt(length)


@brief_kernel
def _strongest(products: np.ndarray, delays: np.ndarray, learned: np.ndarray) -> None:
    """Find the delays one microphone at a time, twice over, and what the products say of that source."""
    sums, seen = lanes(products), lanes(learned)
    bands, channels = seen.shape
    spectrum, correlation = np.zeros(_FINE * MOST_BINS + 1, np.complex64), np.empty(_FINE * _SIZE, np.float32)
    delays[:] = 0
    for band in range(bands):
        for i in range(channels):
            seen[band, i] = as_complex(1)
            for j in range(i):
                sums[band, j, i] = conj(sums[band, i, j])
    for turn in range(1, 2 * channels if channels > 2 else 2):
        m = turn % channels
        for band in range(bands):
            cross = as_complex(0)
            for j in range(min(turn, channels)):
                cross += sums[band, m, j] * seen[band, j] * (j != m)
            seen[band, m] = cross * lanes(_CYCLES)[band]  # the bass is much the same from anywhere
            for lane in range(WIDTH):
                spectrum[band * WIDTH + lane] = complex(learned[band, m].re[lane], learned[band, m].im[lane])
        c2r(spectrum, correlation, np.zeros(1, np.int64), False, 1.0, 1)
        best = 0
        for lag in range(-_FINE * _LONGEST_DELAY, _FINE * _LONGEST_DELAY):
            best = lag if correlation[lag] > correlation[best] else best
        before, peak, after = correlation[best - 1], correlation[best], correlation[best + 1]
        delays[m] = (
            best + min(0.5, max(-0.5, 0.5 * (after - before) / (2 * peak - before - after + TINY)))
        ) / _FINE
        for band in range(bands):
            seen[band, m] = _delay(band, delays[m])
    pure = complex_matrix(1, channels)
    for band in range(bands):
        for m in range(channels):
            pure[0, m] = seen[band, m] * (1 / np.sqrt(channels))
        for i in range(channels):
            seen[band, i] = as_complex(0)
            for j in range(channels):
                seen[band, i] += sums[band, i, j] * pure[0, j]


@brief_kernel
def _inspect(learned: np.ndarray, delays: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """In four ranges: how much was seen, how like pure delays, and how unlike any sound of the room."""
    found, seen, pure = np.zeros(12, np.float32), lanes(learned), complex_matrix(1, len(delays))
    for band in range(len(seen)):
        along, odd, part = as_complex(0), real(0), 0 if band < 1 else 1 if band < 3 else 2 if band < 7 else 3
        for m in range(len(delays)):
            pure[0, m] = _delay(band, delays[m])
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
def _compare(
    delays: np.ndarray,
    anchors: np.ndarray,
    velocities: np.ndarray,
    vectors: np.ndarray,
    voices: np.ndarray,
    first: int,
    second: int,
    precision: np.ndarray,
) -> np.ndarray:
    found, (_, bands, channels) = np.zeros(14, np.float32), vectors.shape
    squares = np.zeros(5)  # of differences between neighbouring microphones, in which a common delay cancels
    for m in range(channels):
        own, theirs = delays[first, m] - delays[first, m - 1], delays[second, m] - delays[second, m - 1]
        squares[0] += (own - theirs) ** 2
        squares[1] += own**2
        squares[2] += theirs**2
        squares[3] += (velocities[second, m] - velocities[second, m - 1]) ** 2
        squares[4] += (own - anchors[second, m] + anchors[second, m - 1]) ** 2
    for i in range(4):
        found[i] = np.log(np.sqrt(squares[i] / channels) + 0.02)
    found[4] = np.sqrt(squares[0] / (max(squares[1], squares[2]) + 0.01))  # about the angle, in radians
    found[12] = np.sqrt(squares[4] / (max(squares[1], squares[2]) + 0.01))
    found[13] = np.log(np.sqrt(squares[4] / channels) + 0.02)
    for band in range(bands):
        product = as_complex(0)
        for m in range(channels):
            product += weighed(lanes(precision)[band], lanes(vectors)[first], band, m) * conj(
                lanes(vectors)[second, band, m]
            )
        found[5 + min(band, 8) // 2] += total(abs2(product)) / WIDTH / (2 if band < 8 else bands - 8)
    own = theirs = TINY
    for f in range(2, WIDTH):
        own, theirs = own + voices[first, f], theirs + voices[second, f]
    for f in range(2, WIDTH):
        found[10] += np.sqrt(voices[first, f] * voices[second, f] / own / theirs)
        found[11] += abs(np.log((voices[first, f] / own + 0.01) / (voices[second, f] / theirs + 0.01))) * (
            f < 8
        )
    return found
