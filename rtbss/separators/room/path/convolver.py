"""The audio path: long FIR filters with no delay of their own, and a cross-fade when they change."""

from typing import NamedTuple, Self

import numpy as np
from rocket_fft import c2r, r2c
from scipy import fft

from rtbss.algebra.lanes import COMPLEX, WIDTH, as_complex, lanes, pack, zeros
from rtbss.jit import brief_kernel, step
from rtbss.separators.room.grid import REVIEW

_FADE_PARTITIONS = REVIEW


class Filters(NamedTuple):
    """Taps made ready for the audio path: the first partition applies directly, the rest through spectra."""

    head: np.ndarray
    """(outputs, partition x channels), in the order of the frames that they multiply."""
    tail: np.ndarray
    """(bands, outputs, partitions, channels) lanes."""

    @classmethod
    def of(cls, taps: np.ndarray, partition: int) -> Self:
        """From (outputs, channels, taps)."""
        outputs, channels, length = taps.shape
        padded = np.pad(taps, ((0, 0), (0, 0), (0, -length % partition)))
        parts = padded.reshape(outputs, channels, -1, partition).transpose(0, 2, 1, 3)
        spectra = np.zeros((outputs, parts.shape[1] - 1, channels, partition + WIDTH), np.complex64)
        spectra[..., : partition + 1] = fft.rfft(parts[:, 1:], 2 * partition, norm="forward")
        head = parts[:, 0, :, ::-1].transpose(0, 2, 1).reshape(outputs, -1)
        return cls(np.ascontiguousarray(head), pack(spectra))

    @classmethod
    def stacked(cls, parts: list[tuple[Self, float]]) -> Self:
        """One output from each part, with its gain."""
        bands, _, partitions, channels = parts[0][0].tail.shape
        tail = zeros((bands, len(parts), partitions, channels), COMPLEX)
        for k, (part, gain) in enumerate(parts):
            np.multiply(part.tail.view(np.float32)[:, 0], gain, out=tail.view(np.float32)[:, k])
        return cls(np.concatenate([part.head * gain for part, gain in parts]), tail)


class Convolver:
    def __init__(self, filters: Filters, partition: int) -> None:
        bands, self._outputs, partitions, channels = filters.tail.shape
        self._filters = self._former = filters
        self._position = 0
        self._faded_at = 0
        self._fade = _FADE_PARTITIONS * partition
        self._frames = np.zeros((2 * partition, channels), np.float32)
        self._spectra = zeros((bands, partitions, channels), COMPLEX)
        self._sums = zeros((2 * self._outputs, bands), COMPLEX)
        self._tails = np.zeros((2 * self._outputs, 2 * partition), np.float32)

    def change(self, filters: Filters) -> None:
        """Fade to other filters of the same size. Call it between two reviews."""
        self._former, self._filters = self._filters if self._position else filters, filters
        self._faded_at = self._position + self._fade

    def process(self, block: np.ndarray) -> np.ndarray:
        out = np.empty((len(block), self._outputs), np.float32)
        state = self._frames, self._spectra, self._sums, self._tails
        _convolve(block, out, self._position, self._faded_at, *self._filters, *self._former, *state)
        self._position += len(block)
        return out


@brief_kernel
def _convolve(
    block: np.ndarray,
    out: np.ndarray,
    position: int,
    faded_at: int,
    head: np.ndarray,
    tail: np.ndarray,
    former_head: np.ndarray,
    former_tail: np.ndarray,
    frames: np.ndarray,
    spectra: np.ndarray,
    sums: np.ndarray,
    tails: np.ndarray,
) -> None:
    partition, channels, outputs = len(frames) // 2, frames.shape[1], len(head)
    samples = frames.reshape(-1)
    offset = position % partition
    for t in range(len(block)):
        fading = faded_at - position - t
        if offset == 0:
            newest = (position + t) // partition % spectra.shape[1]
            _transform(frames, spectra, newest)
            _tail(tail, spectra, newest, sums[:outputs], tails[:outputs])
            if fading > 0:
                _tail(former_tail, spectra, newest, sums[outputs:], tails[outputs:])
            for i in range(partition * channels):
                samples[i] = samples[np.uintp(i + partition * channels)]
        for channel in range(channels):
            frames[partition + offset, channel] = block[t, channel]
        oldest = (offset + 1) * channels
        for k in range(outputs):
            value = _dot(head, k, samples, oldest) + tails[k, partition + offset]
            if fading > 0:
                former = _dot(former_head, k, samples, oldest) + tails[outputs + k, partition + offset]
                value += np.float32(fading / (_FADE_PARTITIONS * partition)) * (former - value)
            out[t, k] = value
        offset = offset + 1 if offset + 1 < partition else 0


@step
def _dot(head: np.ndarray, output: int, samples: np.ndarray, oldest: int) -> np.float32:
    value = np.float32(0)
    for i in range(head.shape[1]):
        value += head[output, i] * samples[np.uintp(oldest + i)]  # unsigned, or it would not vectorise
    return value


@step
def _transform(frames: np.ndarray, spectra: np.ndarray, newest: int) -> None:
    spectrum = np.empty((len(frames) // 2 + 1, frames.shape[1]), np.complex64)
    r2c(frames, spectrum, np.zeros(1, np.int64), True, 1.0, 1)
    for f in range(len(spectrum)):
        for channel in range(frames.shape[1]):
            cell = spectra[f // WIDTH, newest, channel]
            cell.re[f % WIDTH], cell.im[f % WIDTH] = spectrum[f, channel].real, spectrum[f, channel].imag


@step
def _tail(tail: np.ndarray, spectra: np.ndarray, newest: int, sums: np.ndarray, tails: np.ndarray) -> None:
    """What all partitions but the first add to the coming one, by overlap-save."""
    bands, outputs, partitions, channels = tail.shape
    responses, history = lanes(tail), lanes(spectra)
    for band in range(bands):
        for k in range(outputs):
            value = as_complex(0)
            for age in range(partitions):
                place = newest - age if age <= newest else newest - age + partitions
                for channel in range(channels):
                    value += responses[band, k, age, channel] * history[band, place, channel]
            lanes(sums)[k, band] = value
    spectrum = np.empty((outputs, tails.shape[1] // 2 + 1), np.complex64)
    for k in range(outputs):
        for f in range(spectrum.shape[1]):
            cell = sums[k, f // WIDTH]
            spectrum[k, f] = complex(cell.re[f % WIDTH], cell.im[f % WIDTH])
    c2r(spectrum, tails, np.ones(1, np.int64), False, 1.0, 1)
