"""When playback skips, the echo is the same as before, at another delay. This finds that delay."""

import numpy as np
from scipy import fft

from rtbss.separators.echo.model import Model

_FINER = 8


def jump(model: Model, heard: np.ndarray, references: np.ndarray, longest: int) -> tuple[float, float]:
    """How much later than `model` expects its echo fits best, and the energy that is left then.

    `heard` is the microphones' latest sum, and `references` their histories up to the same moment.
    """
    taps, lags = model.responses.taps.sum(0), model.loudspeakers.lags
    # Start from the echo as it would be if the soonest direct sound had no delay.
    soonest = min(model.delays.values())
    count = longest + len(heard)
    span = count + taps.shape[1] + int(max(model.delays.values()) - soonest)
    size = fft.next_fast_len(span + taps.shape[1] // 16, real=True)
    turns = _advanced(soonest - lags, size)
    spectrum = (fft.rfft(references[:, -span:], size) * fft.rfft(taps, size) * turns).sum(0)
    echo = fft.irfft(spectrum, size)[span - count : span]
    cross = spectrum * fft.rfft(heard, size).conj()
    energies = np.r_[0, np.cumsum(np.square(echo, dtype=float))]
    energies = energies[len(heard) :] - energies[: -len(heard)]
    best = np.argmax(2 * fft.irfft(cross, size)[span - count :][: longest + 1] - energies)
    places = span - count + best + np.arange(-_FINER // 2, _FINER // 2 + 1) / _FINER
    turn, fine = _advanced(np.array([places[0], 1 / _FINER]), size)
    turn, fits = turn * cross, []
    for _ in places:
        fits.append(2 * turn.real.sum() / size)
        turn *= fine
    delay = span - len(heard) - places[np.argmax(fits)]
    return delay - soonest, float(heard @ heard) + energies[best] - 2 * max(fits)


def _advanced(samples: np.ndarray, size: int) -> np.ndarray:
    """For each number of samples, the spectrum that brings a signal forward by so many."""
    cycles = np.outer(samples, fft.rfftfreq(size))
    angles = (2 * np.pi * (cycles - cycles.round())).astype(np.float32)  # ten times as quick as np.exp
    return np.cos(angles) + 1j * np.sin(angles)
