"""Finds how late each reference arrives, by a phase-transform correlation (Knapp and Carter, 1976)."""

import numpy as np
from rocket_fft import c2c

from rtbss.jit import brief_kernel
from rtbss.separators.echo.frames import TINY, hops, power, sine_window, transform

_BINS = 128  # up to 4 kHz, at any rate
_EARLY = 4  # hops by which a reference may be seen to follow the microphones instead
_ZERO = _EARLY * _BINS // 2 + _BINS // 4  # where no delay is, in a correlation
_KEEP = np.float32(1 - 1 / hops(1.0))
_QUIET = np.float32(0.1)  # a bin counts for less while its power is under this share of its usual one
_SIGNIFICANT = 30  # times a chance peak's mean power
_FEWEST = 8.0 * _BINS  # frames' worth of chance: one click in both signals proves nothing
# A reference that is our own output follows the microphones, and so a voice's pitch and the room's
# reflections look like its echo. They stay under this share of the power of the following itself.
_OWN_SOUND = 0.05
_NEAR = 12  # 3 ms
_CLEARER = 4  # times the power at the delay in use, so that a reflection does not draw the filter away


class Finder:
    def __init__(self, references: int, hop: int, longest: int) -> None:
        self._hop, self._window, self._count = hop, sine_window(hop, 2), 0
        ages = _EARLY + longest // hop + 2
        self._heard = np.zeros((_EARLY + 1, _BINS), np.complex64)
        self._past = np.zeros((references, ages, _BINS), np.complex64)
        self._past_power = np.zeros((references, ages), np.float32)
        self._usual = np.zeros((references, _BINS), np.float32)
        self._proposed = [(0, 0)] * references
        self._cross = np.zeros_like(self._past)
        self._chance = np.zeros_like(self._past_power)

    def hear(self, microphone: np.ndarray, references: np.ndarray, now: int) -> None:
        """Take in the frame that ends at `now`, in one microphone's history and in the references'."""
        self._count += 1
        state = self._heard, self._past, self._past_power, self._usual, self._cross, self._chance
        _correlate(microphone, references, now, self._window, self._count, *state)

    def better_delay(self, reference: int, current: float | None, patience: int) -> float | None:
        """A delay in samples that was sure, and far likelier than `current`, `patience` times running."""
        spacing = 2 * self._hop / _BINS
        strengths, peak, sure = _strengths(self._cross[reference], self._chance[reference])
        sure = sure and strengths[peak] > _OWN_SOUND * strengths[: _ZERO - 1].max()
        if sure and current is not None:
            near = round(current / spacing) + _ZERO
            sure = strengths[peak] > _CLEARER * strengths[near - _NEAR : near + _NEAR].max(initial=0)
        former, times = self._proposed[reference]
        times = (times + 1 if abs(peak - former) < _NEAR else 1) if sure else 0
        self._proposed[reference] = peak, times
        return max(peak - _ZERO, 0) * spacing if times >= patience else None


@brief_kernel
def _correlate(
    microphone: np.ndarray,
    references: np.ndarray,
    now: int,
    window: np.ndarray,
    count: int,
    past_heard: np.ndarray,
    past: np.ndarray,
    past_power: np.ndarray,
    usual: np.ndarray,
    cross: np.ndarray,
    chance: np.ndarray,
) -> None:
    size, ages = len(window), past.shape[1]
    frames = np.empty((1 + len(references), size), np.float32)
    for row in range(len(frames)):
        samples = references[row - 1, now - size : now] if row else microphone[now - size : now]
        for i in range(size):
            frames[row, i] = window[i] * samples[i]
    spectra = np.empty((len(frames), size // 2 + 1), np.complex64)
    transform(frames, spectra)
    heard = past_heard[count % len(past_heard)]
    for k in range(_BINS):
        heard[k] = spectra[0, k] * (np.float32(1) / np.sqrt(power(spectra[0, k]) + TINY))
    for r in range(len(references)):
        newest, played, total = past[r, count % ages], spectra[1 + r], np.float32(0)
        for k in range(_BINS):
            usual[r, k] = _KEEP * usual[r, k] + (np.float32(1) - _KEEP) * power(played[k]) + TINY
            scale = np.float32(1) / np.sqrt(power(played[k]) + _QUIET * usual[r, k])
            newest[k] = played[k].conjugate() * scale
            total += power(newest[k])
        past_power[r, count % ages] = total
        for age in range(ages):
            heard = past_heard[(count - max(_EARLY - age, 0)) % len(past_heard)]
            place = (count - max(age - _EARLY, 0)) % ages
            then, sums = past[r, place], cross[r, age]
            for k in range(_BINS):
                value = heard[k] * then[k]
                real, imag = _KEEP * sums[k].real + value.real, _KEEP * sums[k].imag + value.imag
                sums[k] = complex(real + TINY, imag + TINY)
            chance[r, age] = _KEEP**2 * chance[r, age] + past_power[r, place] + TINY


@brief_kernel
def _strengths(cross: np.ndarray, chance: np.ndarray) -> tuple[np.ndarray, int, bool]:
    """The correlation's squared envelope, its peak, and whether that beats chance."""
    lags = np.empty_like(cross)
    c2c(cross, lags, np.ones(1, np.int64), False, 1.0, 1)
    quarter = _BINS // 4
    strengths = np.empty(len(cross) * 2 * quarter, np.float32)
    for age in range(len(cross)):
        for i in range(quarter):
            strengths[2 * age * quarter + i] = power(lags[age, _BINS - quarter + i])
            strengths[(2 * age + 1) * quarter + i] = power(lags[age, i])
    peak, strongest, spread = 0, np.float32(0), 0.0
    for i in range(_ZERO - 1, len(strengths)):
        if strengths[i] > strongest:
            peak, strongest = i, strengths[i]
    age = peak // (2 * quarter)
    for i in range(_BINS):
        spread += float(power(lags[age, i])) / _BINS
    # Steady tones that both happen to hold correlate beyond chance, but at every lag alike.
    return strengths, peak, bool(strongest > _SIGNIFICANT * max(chance[age], spread / 3, _FEWEST))
