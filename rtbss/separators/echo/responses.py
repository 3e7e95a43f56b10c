"""The response from each loudspeaker to each microphone, applied with no delay.

The first hop of taps applies directly, and the others through spectra, by overlap-save.
"""

import numpy as np
from scipy import fft

from rtbss.jit import brief_kernel, step
from rtbss.separators.echo.frames import sine_window, transform, transform_back

PARTITIONS = 16  # hops: 256 ms


class Responses:
    def __init__(self, channels: int, references: int, hop: int) -> None:
        self.taps = np.zeros((channels, references, PARTITIONS * hop), np.float32)
        self.spectra = np.zeros((channels, references, PARTITIONS, hop + 1), np.complex64)
        self.echo = np.zeros((channels, 2 * hop), np.float32)
        """The echo of the last hop, and of this one so far."""
        self._heads = np.zeros((channels, references, hop), np.float32)
        self._past = np.zeros((references, PARTITIONS, hop + 1), np.complex64)
        self._window, self._newest = sine_window(hop), 0
        self._taper = self._window**2
        self._padded = np.zeros((PARTITIONS, 2 * hop), np.float32)

    def apply(self, played: np.ndarray, start: int, stop: int) -> None:
        """Complete `echo` for this part of the hop. `played` is (references, 3 hops), this one last."""
        _apply(played, start, stop, self._heads, self.echo)

    def compare(
        self, played: np.ndarray, leads: np.ndarray, microphones: np.ndarray, now: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Windowed spectra of the finished frame: the references `leads` ago, the errors, and the echoes."""
        self._newest = (self._newest + 1) % PARTITIONS
        spectra = _compare(played, leads, microphones, now, self.echo, self._window, self._past, self._newest)
        references, channels = len(played), len(microphones)
        return (
            spectra[:references],
            spectra[references:][:channels],
            spectra[references:][channels:-references],
        )

    def correct(self, gains: np.ndarray, errors: np.ndarray, leads: np.ndarray, scale: float) -> None:
        """Scale the taps, and add the Kalman filter's corrections, each centred on its frame's delay."""
        _correct(gains, errors, leads, scale, self._taper, self.taps, self._padded, self.spectra, self._heads)

    def advance(self) -> None:
        """Begin a hop."""
        _advance(self.spectra, self._past, self._newest, self.echo)

    def shift(self, reference: int, by: int) -> None:
        """Move one reference's taps later."""
        taps, hop = self.taps[:, reference], self._heads.shape[-1]
        source = np.arange(taps.shape[1]) - by
        taps[:] = taps.take(source, 1, mode="clip") * ((source >= 0) & (source < len(source)))
        self.spectra[:, reference] = fft.rfft(taps.reshape(-1, PARTITIONS, hop), 2 * hop)
        self._heads[:, reference] = taps[:, hop - 1 :: -1]


@brief_kernel
def _apply(played: np.ndarray, start: int, stop: int, heads: np.ndarray, echo: np.ndarray) -> None:
    channels, references, hop = heads.shape
    for m in range(channels):
        for r in range(references):
            for t in range(start, stop):
                value = np.float32(0)
                for i in range(hop):
                    value += heads[m, r, i] * played[r, np.uintp(hop + t + 1 + i)]  # unsigned, to vectorise
                echo[m, hop + t] += value


@brief_kernel
def _compare(
    played: np.ndarray,
    leads: np.ndarray,
    microphones: np.ndarray,
    now: int,
    echo: np.ndarray,
    window: np.ndarray,
    past: np.ndarray,
    newest: int,
) -> np.ndarray:
    references, channels, size = len(played), len(microphones), len(window)
    frames = np.empty((2 * (references + channels), size), np.float32)
    for r in range(references):
        late, latest = played[r, size // 2 - leads[r] :], played[r, size // 2 :]
        for i in range(size):
            frames[r, i] = window[i] * late[i]
        for i in range(size):
            frames[references + 2 * channels + r, i] = latest[i]
    for m in range(channels):
        heard, sounding = microphones[m, now - size : now], 0
        for i in range(size):
            sounding += heard[i] != 0
        live = np.float32(sounding > 0)  # a muted microphone keeps its response
        for i in range(size):
            frames[references + m, i] = live * window[i] * (heard[i] - echo[m, i])
        for i in range(size):
            frames[references + channels + m, i] = live * window[i] * echo[m, i]
    spectra = np.empty((len(frames), size // 2 + 1), np.complex64)
    transform(frames, spectra)
    for r in range(references):
        for k in range(spectra.shape[1]):
            past[r, newest, k] = spectra[references + 2 * channels + r, k]
    return spectra


@brief_kernel
def _correct(
    gains: np.ndarray,
    errors: np.ndarray,
    leads: np.ndarray,
    scale: float,
    taper: np.ndarray,
    taps: np.ndarray,
    padded: np.ndarray,
    spectra: np.ndarray,
    heads: np.ndarray,
) -> None:
    channels, references, hop = heads.shape
    changes, pieces = np.empty((PARTITIONS, hop + 1), np.complex64), np.empty_like(padded)
    for m in range(channels):
        for r in range(references):
            for p in range(PARTITIONS):
                for k in range(hop + 1):
                    changes[p, k] = gains[r * PARTITIONS + p, k] * errors[m, k]
            transform_back(changes, pieces)
            response = taps[m, r]
            for i in range(len(response)):
                response[i] *= np.float32(scale)
            for p in range(PARTITIONS):
                centre = p * hop + leads[r]
                early = min(hop, centre)
                _add(response[centre - early : centre], pieces[p, 2 * hop - early :], taper[hop - early :])
                _add(response[centre : centre + hop], pieces[p], taper[hop:])
            for p in range(PARTITIONS):
                part = response[p * hop :]
                for i in range(hop):
                    padded[p, i] = part[i]
            transform(padded, spectra[m, r])
            for i in range(hop):
                heads[m, r, i] = response[np.uintp(hop - 1 - i)]


@step
def _add(taps: np.ndarray, piece: np.ndarray, taper: np.ndarray) -> None:
    for i in range(len(taps)):
        taps[i] += piece[i] * taper[i]


@brief_kernel
def _advance(spectra: np.ndarray, past: np.ndarray, newest: int, echo: np.ndarray) -> None:
    """Redo the last hop's echo, or its error would be corrected twice, and start the next hop's."""
    channels, references, _, bins = spectra.shape
    sums = np.zeros((2 * channels, bins), np.complex64)
    for m in range(channels):
        for r in range(references):
            for age in range(PARTITIONS):
                frame = past[r, (newest - age) % PARTITIONS]
                _accumulate(sums[2 * m], spectra[m, r, age], frame)
                if age + 1 < PARTITIONS:
                    _accumulate(sums[2 * m + 1], spectra[m, r, age + 1], frame)
    hop, halves = bins - 1, echo.reshape(2 * channels, -1)
    frames = np.empty((2 * channels, 2 * hop), np.float32)
    transform_back(sums, frames)
    for row in range(2 * channels):
        valid = frames[row, hop:]
        for i in range(hop):
            halves[row, i] = valid[i]


@step
def _accumulate(sums: np.ndarray, response: np.ndarray, frame: np.ndarray) -> None:
    for k in range(len(sums)):
        sums[k] += response[k] * frame[k]
