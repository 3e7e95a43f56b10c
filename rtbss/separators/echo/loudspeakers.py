"""What the loudspeakers make of the references: they play late, on their own clock, and they distort.

One small Kalman filter learns these few numbers, and the volume, from all frequencies at once, which is far
quicker than the responses could follow them bin by bin.
"""

import math
from functools import cache

import numpy as np
from scipy.special import i0

from rtbss.algebra.inverse import invert
from rtbss.algebra.vectors import dot
from rtbss.jit import brief_kernel, step
from rtbss.separators.echo.frames import TINY, hops, sine_window, slide, transform

REACH = 16
"""Samples that interpolation reads on either side. A shorter lag stays a whole number."""
EVERY = 3
"""One frame in so many is enough to learn so few numbers from."""
_PHASES, _RUN = 1024, 64  # fractions of a sample, and samples that share one
_KNEES = np.array([0, 0.1, 0.3, 0.5], np.float32)  # shares of the peak, from which the cone's curve may bend
_CURVES = len(_KNEES)
_VOLUME, _SHIFT, _DRIFT, _BENDS = range(4)  # the state; time is in hops / 256, which is samples at 16 kHz
_MOST_DRIFT = 600e-6  # under a sample in a hop, at any rate
_DOUBTS, _BEND_DOUBT = [1e-4, 1e-2, 6e-4], 0.1  # variances at the start
_WANDERS, _BEND_WANDER = [3e-6, 1e-4, 3e-7], 1e-7  # and their growth in each hop
_TRUST = np.float32(0.12)
_PEAK_KEEP = 1 - 1 / hops(300)


class Loudspeakers:
    def __init__(self, references: int, hop: int, longest: int) -> None:
        self.lags = np.zeros(references)
        """Samples by which each reference is delayed ahead of its responses."""
        self.drift = 0.0
        """What the lags grow by in each hop."""
        self.played = np.zeros((references, 3 * hop), np.float32)
        """The last two hops, and this one so far."""
        self._hop, self._longest, self._window = hop, longest, sine_window(hop)
        self._fastest = _MOST_DRIFT * hop
        self._undistorted = np.zeros_like(self.played)
        self._peaks = np.full(references, 1e-6, np.float32)
        self._bends = np.zeros((references, _CURVES), np.float32)
        self._covariance = np.diag(_DOUBTS + [_BEND_DOUBT] * self._bends.size)
        self._slopes = np.zeros((len(self._covariance), hop + 1), np.complex64)
        self._wander = EVERY * np.array(_WANDERS + [_BEND_WANDER] * self._bends.size)

    def playable(self, known: int) -> int:
        """How much of the hop can be played, when so much of the references has arrived."""
        return min(known + max(int(min(self.lags.tolist())) - REACH - 1, 0), self._hop)

    def play(self, references: np.ndarray, begin: int, start: int, stop: int) -> None:
        """Fill `played` for this part of the hop that begins at `begin` in the history."""
        state = self._peaks, self._bends, self._undistorted, self.played
        _play(references, begin, start, stop, self.lags, self.drift, _interpolators(), *state)

    def learn(
        self, error: np.ndarray, echo: np.ndarray, variance: np.ndarray, direct: np.ndarray, leads: np.ndarray
    ) -> float:
        """From one microphone's spectra and first partitions. Returns the change of volume, a factor."""
        slopes = self._slopes
        _find_slopes(echo, direct, leads, self._undistorted, self._peaks, self._window, slopes)
        parts = slopes.view(np.float32), error.view(np.float32)
        volume, shift, drift = _fit(*parts, variance, self.lags, self._wander, self._covariance, self._bends)
        if math.isfinite(shift + drift):  # lags become indices
            self.drift = min(max(self.drift + drift * self._hop / 256, -self._fastest), self._fastest)
            self.delay(shift * self._hop / 256)
        return 1 + volume

    def delay(self, by: float) -> None:
        _delay(self.lags, by, self._longest)

    def advance(self) -> None:
        """Begin a hop."""
        state = self._undistorted, self.played, self._peaks, self._bends, self._covariance
        _advance(*state, self.lags, self.drift, self._longest)


@cache
def _interpolators() -> np.ndarray:
    """A Kaiser-windowed sinc for each fraction of a sample's delay."""
    times = np.arange(-REACH, REACH) + np.arange(_PHASES)[:, None] / _PHASES
    return (np.sinc(times) * i0(7 * np.sqrt(1 - (times / REACH) ** 2)) / i0(7)).astype(np.float32)


@step
def _curve(which: int, value: np.float32) -> np.float32:
    """For a sample as a share of the peak. One lopsided curve, and an odd one from each later knee."""
    beyond = max(min(abs(value), np.float32(1)) - _KNEES[which], np.float32(0))
    return -beyond * beyond if value < 0 and which else beyond * beyond


@brief_kernel
def _play(
    references: np.ndarray,
    begin: int,
    start: int,
    stop: int,
    lags: np.ndarray,
    drift: float,
    interpolators: np.ndarray,
    peaks: np.ndarray,
    bends: np.ndarray,
    undistorted: np.ndarray,
    played: np.ndarray,
) -> None:
    hop = played.shape[1] // 3
    for r in range(len(references)):
        lag, pace, peak = lags[r], drift / hop, peaks[r]
        for run in range(start - start % _RUN, stop, _RUN):
            first, count = max(run, start), min(run + _RUN, stop) - max(run, start)
            out = undistorted[r, 2 * hop + first :]
            if lag < REACH + 1:
                samples = references[r, begin + first - int(lag + 0.5) :]
                for t in range(count):
                    out[t] = samples[t]
            else:
                whole, phase = divmod(int((lag + pace * (run + _RUN / 2)) * _PHASES + 0.5), _PHASES)
                samples, weights = references[r, begin + first - whole - REACH :], interpolators[phase]
                for t in range(count):
                    value = np.float32(0)
                    for i in range(2 * REACH):
                        value += weights[i] * samples[t + i]
                    out[t] = value
        for t in range(np.uintp(2 * hop + start), np.uintp(2 * hop + stop)):
            bent = np.float32(0)
            for which in range(_CURVES):
                bent += bends[r, which] * _curve(which, undistorted[r, t] / peak)
            played[r, t] = undistorted[r, t] + peak * bent


@brief_kernel
def _delay(lags: np.ndarray, by: float, longest: int) -> None:
    for r in range(len(lags)):
        if lags[r] >= REACH + 1:
            lags[r] = min(max(lags[r] + by, REACH), longest)


@brief_kernel
def _advance(
    undistorted: np.ndarray,
    played: np.ndarray,
    peaks: np.ndarray,
    bends: np.ndarray,
    covariance: np.ndarray,
    lags: np.ndarray,
    drift: float,
    longest: int,
) -> None:
    hop = played.shape[1] // 3
    for r in range(len(played)):
        peak = max(np.float32(_PEAK_KEEP) * peaks[r], np.float32(1e-6))
        for t in range(2 * hop, 3 * hop):
            peak = max(peak, abs(undistorted[r, t]))
        for i in range(_BENDS + r * _CURVES, _BENDS + (r + 1) * _CURVES):  # a new peak stretches the curves
            covariance[i, i] += (1 - peaks[r] / peak) ** 2 * max(_BEND_DOUBT - covariance[i, i], 0)
        if peak > 4 * peaks[r]:
            bends[r] = 0
        peaks[r] = peak
    slide(undistorted, hop)
    slide(played, hop)
    _delay(lags, drift, longest)


@brief_kernel
def _find_slopes(
    echo: np.ndarray,
    direct: np.ndarray,
    leads: np.ndarray,
    undistorted: np.ndarray,
    peaks: np.ndarray,
    window: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """How the echo's spectrum moves with each number. For the bends, the direct sound has to do."""
    hop = len(window) // 2
    frames = np.empty((len(leads) * _CURVES, 2 * hop), np.float32)
    for r in range(len(leads)):
        lead = leads[r]
        for which in range(_CURVES):
            frame = frames[r * _CURVES + which]  # rotated, as the response holds the lead already
            _bend(which, undistorted[r, hop:], peaks[r], window[lead:], frame)
            _bend(which, undistorted[r, hop - lead :], peaks[r], window[:lead], frame[2 * hop - lead :])
    transform(frames, slopes[_BENDS:])
    for k in range(hop + 1):
        slopes[_VOLUME, k] = echo[k]
        slopes[_SHIFT, k] = echo[k] * np.complex64(-1j) * np.float32(np.pi * k / 256)
    for i in range(len(frames)):
        slope, response = slopes[_BENDS + i], direct[i // _CURVES, 0]
        for k in range(hop + 1):
            slope[k] *= response[k]


@step
def _bend(which: int, samples: np.ndarray, peak: np.float32, window: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(window)):
        out[i] = window[i] * peak * _curve(which, samples[i] / peak)


@brief_kernel
def _fit(
    parts: np.ndarray,
    left: np.ndarray,
    variances: np.ndarray,
    lags: np.ndarray,
    wander: np.ndarray,
    covariance: np.ndarray,
    bends: np.ndarray,
) -> tuple[float, float, float]:
    """One step of the Kalman filter. Moves the bends, and returns the other numbers' changes.

    The slopes' `parts` and the error that is `left` have real and imaginary parts in turn.
    """
    size = len(parts)
    for i in range(size):
        covariance[_SHIFT, i] += EVERY * covariance[_DRIFT, i]
    for i in range(size):
        covariance[i, _SHIFT] += EVERY * covariance[i, _DRIFT]
    for i in range(size):
        covariance[i, i] += wander[i]
    if lags.max() < REACH + 1:
        parts[_SHIFT] = 0
    information, pull = np.zeros((size, size)), np.zeros(size)
    weights, weighted = np.empty(len(left), np.float32), np.empty(len(left), np.float32)
    for k in range(len(left) // 2):
        weights[2 * k] = weights[2 * k + 1] = _TRUST / (variances[k] + TINY)
    for i in range(size):
        for k in range(len(left)):
            weighted[k] = weights[k] * parts[i, k]
        pull[i] = dot(weighted, left)
        for j in range(i + 1):
            information[i, j] = information[j, i] = dot(weighted, parts[j])
    if covariance[_SHIFT, _SHIFT] > 1:  # a long silence must not excuse a leap
        information[_SHIFT, _SHIFT] += 0.1
    _add_information(covariance, information)
    change = np.zeros(size)
    for i in range(size):
        for j in range(size):
            change[i] += covariance[i, j] * pull[j]
    for i in range(bends.size):
        bends[i // _CURVES, i % _CURVES] += change[_BENDS + i]
    return change[_VOLUME], change[_SHIFT], change[_DRIFT]


@step
def _add_information(covariance: np.ndarray, information: np.ndarray) -> None:
    invert(covariance, covariance)
    for i in range(len(covariance)):
        for j in range(len(covariance)):
            covariance[i, j] += information[i, j]
        covariance[i, i] += 1e-5 * information[i, i]  # more than the sums' rounding
    invert(covariance, covariance)
