"""Finds how late each reference arrives, by a phase-transform correlation (Knapp and Carter, 1976)."""

import numpy as np
from rocket_fft import c2c

from rtbss.jit import brief_kernel
from rtbss.separators.echo.frames import TINY, hops, power, sine_window, transform

_BINS = 128  # up to 4 kHz, at any rate
_KEEP = np.float32(1 - 1 / hops(1.0))
_QUIET = np.float32(0.1)  # a bin counts for less while its power is under this share of its usual one
_SIGNIFICANT = 25  # times a chance peak's mean power
_FEWEST = 8.0 * _BINS  # frames' worth of chance: one click in both signals proves nothing
_CLEARER = 4  # times the power at the delay in use, so that a reflection does not draw the filter away


class Finder:
    def __init__(self, references: int, hop: int, longest: int) -> None:
        self._hop, self._window, self._count = hop, sine_window(hop), 0
        ages = longest // hop + 2
        self._past = np.zeros((references, ages, _BINS), np.complex64)
        self._past_power = np.zeros((references, ages), np.float32)
        self._usual = np.zeros((references, _BINS), np.float32)
        self._cross = np.zeros_like(self._past)
        self._chance = np.zeros_like(self._past_power)

    def hear(self, microphones: np.ndarray, references: np.ndarray, now: int) -> None:
        """Take in the frame that ends at `now`, from (channels, samples) histories."""
        self._count += 1
        state = self._past, self._past_power, self._usual, self._cross, self._chance
        _correlate(microphones, references, now, self._window, self._count, *state)

    def forget(self) -> None:
        self._cross[:] = self._chance[:] = 0

    def better_delay(self, reference: int, current: float | None) -> float | None:
        """A delay in samples, if the evidence for it is sure, and much stronger than that for `current`."""
        spacing = 2 * self._hop / _BINS
        strengths, peak, sure = _strengths(self._cross[reference], self._chance[reference])
        if not sure:
            return None
        if current is not None:
            near = round(current / spacing) + _BINS // 4
            if strengths[peak] < _CLEARER * strengths[max(near - 12, 0) : near + 13].max(initial=0):
                return None
        return max(peak - _BINS // 4, 0) * spacing


@brief_kernel
def _correlate(
    microphones: np.ndarray,
    references: np.ndarray,
    now: int,
    window: np.ndarray,
    count: int,
    past: np.ndarray,
    past_power: np.ndarray,
    usual: np.ndarray,
    cross: np.ndarray,
    chance: np.ndarray,
) -> None:
    size, ages = len(window), past.shape[1]
    frames = np.zeros((1 + len(references), size), np.float32)
    for c in range(len(microphones) + len(references)):
        r = c - len(microphones)
        samples = references[r, now - size : now] if r >= 0 else microphones[c, now - size : now]
        frame = frames[max(1 + r, 0)]
        for i in range(size):
            frame[i] += window[i] * samples[i]
    spectra = np.empty((len(frames), size // 2 + 1), np.complex64)
    transform(frames, spectra)
    heard = spectra[0]
    for k in range(_BINS):
        heard[k] *= np.float32(1) / np.sqrt(power(heard[k]) + TINY)
    for r in range(len(references)):
        newest, played, total = past[r, count % ages], spectra[1 + r], np.float32(0)
        for k in range(_BINS):
            usual[r, k] = _KEEP * usual[r, k] + (np.float32(1) - _KEEP) * power(played[k]) + TINY
            scale = np.float32(1) / np.sqrt(power(played[k]) + _QUIET * usual[r, k])
            newest[k] = played[k].conjugate() * scale
            total += power(newest[k])
        past_power[r, count % ages] = total
        for age in range(ages):
            then, sums = past[r, (count - age) % ages], cross[r, age]
            for k in range(_BINS):
                value = heard[k] * then[k]
                real, imag = _KEEP * sums[k].real + value.real, _KEEP * sums[k].imag + value.imag
                sums[k] = complex(real + TINY, imag + TINY)
            chance[r, age] = _KEEP**2 * chance[r, age] + past_power[r, (count - age) % ages] + TINY


@brief_kernel
def _strengths(cross: np.ndarray, chance: np.ndarray) -> tuple[np.ndarray, int, bool]:
    """The correlation's squared envelope from half a hop early, its peak, and whether that beats chance."""
    lags = np.empty_like(cross)
    c2c(cross, lags, np.ones(1, np.int64), False, 1.0, 1)
    quarter = _BINS // 4
    strengths = np.empty(len(cross) * 2 * quarter, np.float32)
    for age in range(len(cross)):
        for i in range(quarter):
            strengths[2 * age * quarter + i] = power(lags[age, _BINS - quarter + i])
            strengths[(2 * age + 1) * quarter + i] = power(lags[age, i])
    peak, strongest, spread = 0, np.float32(0), 0.0
    for i in range(quarter - 1, len(strengths)):  # an echo does not come early
        if strengths[i] > strongest:
            peak, strongest = i, strengths[i]
    age = peak // (2 * quarter)
    for i in range(_BINS):
        spread += power(lags[age, i]) / _BINS
    # Steady tones that both happen to hold correlate beyond chance, but at every lag alike.
    return strengths, peak, strongest > _SIGNIFICANT * max(chance[age], spread / 3, _FEWEST)
