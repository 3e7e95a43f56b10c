"""The audio path: long FIR filters with no delay of their own, and a cross-fade when they change."""

from typing import NamedTuple, Self

import numpy as np
from rocket_fft import c2r, r2c
from scipy import fft

from rtbss.algebra.lane_matrices import inner
from rtbss.algebra.lanes import COMPLEX, WIDTH, lanes, pack, unzipped, zeros, zipped
from rtbss.algebra.vectors import slid
from rtbss.jit import brief_kernel, step
from rtbss.separators.room.grid import REVIEW


class Filter(NamedTuple):
    """One output's taps, in the order of the sound that they multiply: oldest first."""

    head: np.ndarray
    """(channels, partition), for the present partition, sample by sample."""
    tail: np.ndarray
    """(bands, partitions x channels) conjugated lanes, for the spectra of the earlier ones."""

    @classmethod
    def of(cls, taps: np.ndarray, partition: int, reach: float = 1) -> Self:
        """From (channels, taps), which pass only the part `reach` of the spectrum."""
        channels, count = len(taps), -(-taps.shape[1] // partition)
        padded = np.zeros((channels, (count + 1) * partition), np.float32)
        padded[:, : taps.shape[1]] = taps
        parts = padded.reshape(channels, -1, partition).swapaxes(0, 1)[::-1]
        spectra = np.zeros((count, channels, partition + WIDTH), np.complex64)
        spectra[..., : partition + 1] = fft.rfft(np.concatenate([parts[1:], parts[:-1]], 2), norm="forward")
        passed = spectra.reshape(count * channels, -1)[:, : (round(reach * partition) // WIDTH + 2) * WIDTH]
        return cls(parts[-1, :, ::-1].copy(), pack(passed.conj()))


class Convolver:
    """Each output has two places for filters, and fades from one to the other in a review."""

    def __init__(self, channels: int, outputs: int, partition: int, longest: int) -> None:
        """It is silent until it has filters, of at most `longest` taps."""
        bands, count = partition // WIDTH + 1, -(-longest // partition)
        self._heads = zeros((2 * outputs, channels, partition))
        self._tails = zeros((2 * outputs, bands, count * channels), COMPLEX)
        self._spans, self._gains = np.zeros((2 * outputs, 2), int), np.zeros(2 * outputs, np.float32)
        self._places = self._fading = np.arange(outputs)
        """Those in use, and with them those that were until the last change."""
        self._chosen: list[tuple[Filter | None, float]] = [(None, 0)] * outputs
        self._position = self._faded_at = 0
        self._review = REVIEW * partition
        self._frames = zeros((REVIEW + 1, channels, 2 * partition))
        """A block's partitions, each after as many zeros."""
        self._spectra = zeros((bands, 2 * (count + REVIEW), channels), COMPLEX)
        """A ring, twice over, so that any run of it is in one piece."""
        self._ringing = zeros((REVIEW + 1, 2 * outputs, 2 * partition))
        """What the earlier partitions add to each of a block's."""

    def change(self, chosen: list[tuple[Filter, float]]) -> None:
        """Fade to a filter and a gain for each output. Call it between two reviews."""
        outputs, left = len(chosen), []
        for k, ((new, gain), (old, old_gain)) in enumerate(zip(chosen, self._chosen, strict=True)):
            if new is not old or gain != old_gain:
                left.append(self._places[k])
                self._places[k] = place = (self._places[k] + outputs) % (2 * outputs)
                self._heads[place], self._spans[place], self._gains[place] = new.head, new.tail.shape, gain
                tail = new.tail.view(np.float32)
                self._tails.view(np.float32)[place, : len(tail), : tail.shape[1]] = tail
        self._chosen, self._fading = list(chosen), np.array([*self._places, *left])
        self._faded_at = self._position and self._position + self._review

    def process(self, block: np.ndarray) -> np.ndarray:
        """Columns after the channels are ignored."""
        if len(block) > self._review:
            return np.vstack([self.process(block[: self._review]), self.process(block[self._review :])])
        out, fading = np.zeros((len(block), len(self._places)), np.float32), self._faded_at - self._position
        filters = (
            self._heads,
            self._tails,
            self._spans,
            self._gains,
            self._fading if fading > 0 else self._places,
        )
        _convolve(block, out, self._position, fading, *filters, self._frames, self._spectra, self._ringing)
        self._position += len(block)
        return out


@brief_kernel
def _convolve(
    block: np.ndarray,
    out: np.ndarray,
    position: int,
    fading: int,
    heads: np.ndarray,
    tails: np.ndarray,
    spans: np.ndarray,
    gains: np.ndarray,
    places: np.ndarray,
    frames: np.ndarray,
    spectra: np.ndarray,
    ringing: np.ndarray,
) -> None:
    (_, channels, partition), outputs = heads.shape, out.shape[1]
    (count, first), value = divmod(position, partition), np.empty(partition, np.float32)
    whole, rest = divmod(first + len(block), partition)
    for part in range(whole + 1):
        for channel in range(channels):
            for t in range(first if part == 0 else 0, partition if part < whole else rest):
                frames[part, channel, partition + t] = block[np.uintp(part * partition + t - first), channel]
        if part < whole:
            _transform(frames[part], spectra, count + part)
    _ring(tails, spans, places, spectra, count, int(first > 0), whole + (rest > 0), ringing)
    for i, place in enumerate(places):
        k = place % outputs
        faded = len(places) > outputs and (places % outputs == k).sum() > 1
        for part in range(whole + 1):
            start, stop = first if part == 0 else 0, partition if part < whole else rest
            for lane in range(start // WIDTH, -(-stop // WIDTH)):
                sound, taps = lanes(ringing)[part, i, lane], WIDTH * (lane + 1)
                for channel in range(channels):
                    tap, middle = (
                        (place * channels + channel + 1) * partition,
                        2 * (part * channels + channel) + 1,
                    )
                    sound += slid(heads, tap - taps, taps, frames, middle * partition + 1 - WIDTH)
                lanes(value)[lane] = sound
            for t in range(start, stop):
                now = part * partition + t - first
                former = np.float32(max(fading - now, 0) * faded) / np.float32(REVIEW * partition)
                out[np.uintp(now), k] += (
                    (former if i >= outputs else np.float32(1) - former) * gains[place] * value[t]
                )
    if whole and rest:
        for t in range(partition):
            for channel in range(channels):
                frames[0, channel, partition + t] = frames[whole, channel, partition + t]
            for i in range(len(places)):
                ringing[0, i, t] = ringing[whole, i, t]


@step
def _transform(frames: np.ndarray, spectra: np.ndarray, number: int) -> None:
    bands, ring, channels = spectra.shape[0], spectra.shape[1] // 2, spectra.shape[2]
    spectrum = np.zeros((channels, bands * WIDTH), np.complex64)
    r2c(frames, spectrum[:, : frames.shape[1] // 2 + 1], np.ones(1, np.int64), True, 1.0, 1)
    for band in range(bands):
        for channel in range(channels):
            value = unzipped(lanes(spectrum)[channel, band])
            lanes(spectra)[band, number % ring, channel] = value
            lanes(spectra)[band, number % ring + ring, channel] = value


@step
def _ring(
    tails: np.ndarray,
    spans: np.ndarray,
    places: np.ndarray,
    spectra: np.ndarray,
    count: int,
    start: int,
    stop: int,
    ringing: np.ndarray,
) -> None:
    """For the partitions that begin in a block. They share each band's filter while it is in the cache."""
    bands, ring, channels = spectra.shape[0], spectra.shape[1] // 2, spectra.shape[2]
    sums, history = np.empty((stop, len(places), bands * WIDTH), np.complex64), spectra.reshape(1, -1)
    for band in range(bands):
        for i, place in enumerate(places):
            span = spans[place, 1] * (band < spans[place, 0])
            for part in range(start, stop):
                end = ((2 * band + 1) * ring + (count + part) % ring) * channels
                product = inner(lanes(history)[:, end - span : end], 0, lanes(tails)[place], band)
                lanes(sums)[part, i, band] = zipped(product)
    for part in range(start, stop):
        spectrum = sums[part, :, : ringing.shape[2] // 2 + 1]
        c2r(spectrum, ringing[part, : len(places)], np.ones(1, np.int64), False, 1.0, 1)
