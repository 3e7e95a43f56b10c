"""The response from each loudspeaker to each microphone, applied with no delay.

The first hop of taps applies directly, and the others through spectra, by overlap-save.
"""

import numpy as np
from scipy import fft

from rtbss.algebra.lanes import WIDTH, as_complex, complex_of, lanes, real, run, unzipped, zipped
from rtbss.jit import brief_kernel, step
from rtbss.separators.echo.frames import sine_window, slide, transform, transform_back

PARTITIONS = 16  # hops: 256 ms
_RUN = 4 * WIDTH  # samples whose sums stay in registers; a hop has at least as many


class Responses:
    def __init__(self, channels: int, references: int, hop: int) -> None:
        self.taps = np.zeros((channels, references, PARTITIONS * hop), np.float32)
        self.spectra = np.zeros((channels, references, PARTITIONS, hop + 1), np.complex64)
        self.echo = np.zeros((channels, 2 * hop), np.float32)
        """The echo of the last hop, and of this one so far."""
        self._noted = np.zeros_like(self.spectra)
        self._heads = np.zeros((channels, references, hop), np.float32)
        self._past = np.zeros((references, PARTITIONS, hop + 1), np.complex64)
        self._framed = np.zeros_like(self._past)
        self._window, self._newest = sine_window(hop), 0
        self._compared = np.zeros((2 * (references + channels), hop + 1), np.complex64)
        self._changed = False
        self._taper = sine_window(hop, 2)
        self._padded = np.zeros((PARTITIONS, 2 * hop), np.float32)

    def apply(self, played: np.ndarray, start: int, stop: int) -> None:
        """Complete `echo` for this part of the hop. `played` is (references, 3 hops), this one last."""
        _apply(played, start, stop, self._heads, self.echo)

    def compare(
        self, played: np.ndarray, leads: np.ndarray, microphones: np.ndarray, now: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Windowed spectra of the finished frame: the references `leads` ago, the errors, and the echoes."""
        self._newest = (self._newest + 1) % PARTITIONS
        state = self.echo, self._window, self._noted, self._past, self._newest, self._framed
        spectra, channels = self._compared, len(microphones)
        _compare(played, leads, microphones, now, *state, spectra)
        return spectra[-len(played) :], spectra[:channels], spectra[channels : 2 * channels]

    def note(self, gains: np.ndarray, errors: np.ndarray) -> None:
        """Gather the Kalman filter's corrections."""
        _note(gains, errors, self._noted)

    def correct(self, leads: np.ndarray, scale: float) -> None:
        """Scale the taps, and add the gathered corrections, each centred on its frame's delay."""
        _correct(self._noted, leads, scale, self._taper, self.taps, self._padded, self.spectra, self._heads)
        self._changed = True

    def advance(self) -> None:
        """Begin a hop."""
        _advance(self.spectra, self._past, self._newest, self._changed, self.echo)
        self._changed = False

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
    sums = np.empty(_RUN, np.float32)
    for begin in range(start, stop, _RUN):
        first = min(begin, hop - _RUN)  # a sample is summed alike, wherever it falls in a run
        for m in range(channels):
            a = b = c = d = real(0)
            for r in range(references):
                for i in range(hop):
                    tap, samples = heads[m, r, i], lanes(played[r, hop + first + 1 + i :])
                    a, b, c, d = (
                        a + tap * samples[0],
                        b + tap * samples[1],
                        c + tap * samples[2],
                        d + tap * samples[3],
                    )
            lanes(sums)[0], lanes(sums)[1], lanes(sums)[2], lanes(sums)[3] = a, b, c, d
            for t in range(begin, min(begin + _RUN, stop)):
                echo[m, np.uintp(hop + t)] += sums[np.uintp(t - first)]


@brief_kernel
def _compare(
    played: np.ndarray,
    leads: np.ndarray,
    microphones: np.ndarray,
    now: int,
    echo: np.ndarray,
    window: np.ndarray,
    noted: np.ndarray,
    past: np.ndarray,
    newest: int,
    framed: np.ndarray,
    spectra: np.ndarray,
) -> None:
    references, channels, size = len(played), len(microphones), len(window)
    frames = np.empty((len(spectra), size), np.float32)
    for r in range(references):
        late, latest = played[r, size // 2 - leads[r] :], played[r, size // 2 :]
        for i in range(size):
            frames[2 * channels + references + r, i] = window[i] * late[i]
        for i in range(size):
            frames[2 * channels + r, i] = latest[i]
    for m in range(channels):
        heard, sounding = microphones[m, now - size : now], 0
        for i in range(size):
            sounding += heard[i] != 0
        live = np.float32(sounding > 0)  # a muted microphone keeps its response
        for i in range(size):
            frames[m, i] = live * window[i] * (heard[i] - echo[m, i])
        for i in range(size):
            frames[channels + m, i] = live * window[i] * echo[m, i]
    transform(frames, spectra)
    for r in range(references):
        for k in range(spectra.shape[1]):
            past[r, newest, k] = spectra[2 * channels + r, k]
        for k in range(spectra.shape[1]):
            framed[r, newest, k] = spectra[2 * channels + references + r, k]
        for m in range(channels):  # as if the corrections that wait had been made
            _accumulate(spectra[m], -1, noted[m, r], framed[r], newest)


@step
def _accumulate(total: np.ndarray, sign: int, parts: np.ndarray, past: np.ndarray, newest: int) -> None:
    """Add each of the spectra `parts` times the one of that age in the ring `past`."""
    bins, first, second = len(total), parts.view(np.float32), past.view(np.float32)
    for band in range(bins // WIDTH):
        value = as_complex(0)
        for age in range(len(parts)):
            then = (newest - age) % PARTITIONS
            value += _band(first, age * bins + band * WIDTH) * _band(second, then * bins + band * WIDTH)
        lanes(total)[band] += zipped(value) * sign
    for k in range(bins - bins % WIDTH, bins):
        for age in range(len(parts)):
            total[k] += parts[age, k] * past[(newest - age) % PARTITIONS, k] * np.float32(sign)


@step
def _band(halves: np.ndarray, start: int) -> np.ndarray:
    """Complex lanes from real and imaginary parts in turn."""
    return unzipped(complex_of(run(halves, 2 * start), run(halves, 2 * start + WIDTH)))


@brief_kernel
def _note(gains: np.ndarray, errors: np.ndarray, noted: np.ndarray) -> None:
    for m in range(len(errors)):
        for i in range(gains.shape[1]):
            own, bins = noted[m, i // PARTITIONS, i % PARTITIONS], errors.shape[1]
            for band in range(bins // WIDTH):
                gain = complex_of(lanes(gains)[0, i, band], lanes(gains)[1, i, band])
                lanes(own)[band] += zipped(gain * unzipped(lanes(errors[m])[band]))
            for k in range(bins - bins % WIDTH, bins):
                own[k] += complex(gains[0, i, k], gains[1, i, k]) * errors[m, k]


@brief_kernel
def _correct(
    noted: np.ndarray,
    leads: np.ndarray,
    scale: float,
    taper: np.ndarray,
    taps: np.ndarray,
    padded: np.ndarray,
    spectra: np.ndarray,
    heads: np.ndarray,
) -> None:
    channels, references, hop = heads.shape
    pieces = np.empty_like(padded)
    for m in range(channels):
        for r in range(references):
            transform_back(noted[m, r], pieces)
            for p in range(PARTITIONS):
                for k in range(hop + 1):
                    noted[m, r, p, k] = 0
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
def _advance(spectra: np.ndarray, past: np.ndarray, newest: int, changed: bool, echo: np.ndarray) -> None:
    """Start the next hop's echo. New taps redo the last hop's too, or its error would be corrected twice."""
    channels, references, _, bins = spectra.shape
    hop, halves = bins - 1, 1 + changed
    sums = np.zeros((halves * channels, bins), np.complex64)
    for row in range(len(sums)):
        m, ahead = row % channels, row < channels
        for r in range(references):
            _accumulate(sums[row], 1, spectra[m, r, int(ahead) :], past[r], newest)
    frames = np.empty((len(sums), 2 * hop), np.float32)
    transform_back(sums, frames)
    slide(echo, hop)
    for row in range(len(sums)):
        valid, half = frames[row, hop:], echo[row % channels, hop * (row < channels) :]
        for i in range(hop):
            half[i] = valid[i]
