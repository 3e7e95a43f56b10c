"""Short spectra of a stream, one for each step."""

import numpy as np
from rocket_fft import r2c

from rtbss.algebra.lanes import COMPLEX, WIDTH, lanes, unzipped, zeros
from rtbss.jit import brief_kernel
from rtbss.separators.room.grid import REVIEW, Grid


class Frames:
    def __init__(self, grid: Grid, channels: int) -> None:
        self._window, self._step, self._position = grid.window(), grid.step, 0
        self._audio = np.zeros((channels, grid.short), np.float32)
        self._spectra = zeros((REVIEW, grid.bins // WIDTH, channels), COMPLEX)

    def hear(self, block: np.ndarray) -> np.ndarray:
        """(steps, bands, channels) lanes for the steps that end in `block`: a review's at most. A view."""
        steps = (self._position + len(block)) // self._step
        _transform(block, self._position, self._step, self._window, self._audio, self._spectra)
        self._position = (self._position + len(block)) % self._step
        return self._spectra[:steps]


@brief_kernel
def _transform(
    block: np.ndarray, position: int, step: int, window: np.ndarray, audio: np.ndarray, spectra: np.ndarray
) -> None:
    channels, size = audio.shape
    frame, spectrum = np.empty_like(audio), np.empty((channels, size // 2 + 1), np.complex64)
    done = made = 0
    while done < len(block):
        count = min(step - position, len(block) - done)
        for channel in range(channels):
            newest = audio[channel, size - step + position :]
            for t in range(count):
                newest[t] = block[np.uintp(done + t), channel]
        done, position = done + count, (position + count) % step
        if position:
            return
        for channel in range(channels):
            for t in range(size):
                frame[channel, t] = audio[channel, t] * window[t]
            for t in range(size - step):
                audio[channel, t] = audio[channel, np.uintp(t + step)]
        r2c(frame, spectrum, np.ones(1, np.int64), True, 1.0, 1)
        for band in range(spectra.shape[1]):
            for channel in range(channels):
                lanes(spectra)[made, band, channel] = unzipped(lanes(spectrum[channel])[band])
        made += 1
