"""How far each error should move the responses: a Kalman filter in every frequency bin.

Its state is the error of the response to each of the last frames of each reference. The full covariance lets
it learn from tones and from correlated references as fast as from noise. That covariance depends on the
references and on the noise alone, so one serves all microphones.
"""

import numpy as np

from rtbss.algebra.lanes import (
    COMPLEX,
    REAL,
    WIDTH,
    abs2,
    as_complex,
    complex_matrix,
    conj,
    imag,
    lanes,
    maximum,
    real,
    sqrt,
    total,
    zeros,
)
from rtbss.jit import brief_kernel
from rtbss.separators.echo.frames import TINY, hops, power

# A room's likely power one hop after the direct sound, and its fall in each hop. Most rooms are as dry as the
# first pair says, and expecting more makes the filter learn the talker. The second keeps the others in reach.
_TAILS = (0.04, 0.45), (0.006, 0.75)
_TRUST = np.float32(0.6)  # frames overlap, and bins leak: each tells less than the model says
_MODEL_ERROR = np.float32(1e-4)  # also keeps the covariance positive in single precision
_TREND_KEEP = np.float32(1 - 1 / hops(0.32))
_BY_CHANCE = 0.05  # agreement up to here is no sign of a change
_PACE = 1 / hops(0.11)  # of the agreement
_NOISE_KEEP, _LEVEL_KEEP = np.float32(0.58), 0.9
_PAUSE = 0.2  # the least share of its loudest that a reference is taken to have
_FLATTER = 2.0  # a move changes the reflections more than the direct sound
_DOUBT = 2.0  # added in each hop, as a share of the error that the agreement lays to the echo
# A band passes over frames that tell less than this share of what its latest best did, to save work.
_TELLING, _NEWS_KEEP = 0.6, 0.8
_WANDER = 1e-6  # of the echo's power in each hop, while nothing seems to change


class Kalman:
    def __init__(self, references: int, partitions: int, bins: int) -> None:
        bands, size = -(-bins // WIDTH), references * partitions
        tail = sum(first * fall ** np.arange(partitions - 1) for first, fall in _TAILS)
        self._shape = np.r_[1, tail].astype(np.float32)
        self._profile = np.zeros(size, np.float32)
        self._covariance = zeros((bands, size * (size + 1) // 2), COMPLEX)
        self._past = zeros((bands, size), COMPLEX)
        self._owed = zeros((bands, size), COMPLEX)
        self._trend = zeros((bands, size), COMPLEX)
        self._error = zeros((bands,), COMPLEX)
        self._noise = zeros((bands,), REAL)
        self._news = np.zeros(bands, np.float32)
        self.gains = zeros((2, size, bands * WIDTH))
        """Real and imaginary, for each reference's each frame: times an error, the response's correction."""
        self.step = 0.0
        """The mean share of the error that they correct."""
        self.variance = zeros((bands * WIDTH,))
        """How large the error was expected to be."""
        self.agreement = 0.0
        """How well the latest corrections foretell the next error: about 0, until the echo's path changes."""
        self._error_power = self._echo_power = self._played = self._loudest = 0.0
        self._doubt = 0.0

    def doubt(self, reference: int, level: float) -> None:
        """Take up a reference, whose response may be wrong by `level` in power."""
        self._profile.reshape(-1, len(self._shape))[reference] = self._shape
        self._doubt = max(self._doubt, level)

    def hear(self, played: np.ndarray) -> None:
        """Take in the (references, bins) spectrum of the newest frame."""
        now = _hear(played, self._past, self._profile)
        self._played = _LEVEL_KEEP * self._played + now
        self._loudest = max(self._loudest, self._played)

    def update(self, errors: np.ndarray, echoes: np.ndarray) -> bool:
        """Renew `gains` from (microphones, bins) spectra of what is left and taken out; not in silence."""
        error_power, echo_power = _weigh(errors, echoes, self._error, self._noise)
        if not error_power or self._played <= 1e-7 * self._loudest:
            self.agreement = 0.0
            return False
        self._error_power = _LEVEL_KEEP * self._error_power + error_power
        self._echo_power = _LEVEL_KEEP * self._echo_power + echo_power
        change = max(self.agreement - _BY_CHANCE, 0)
        if change:
            self._loudest *= 0.98  # however quiet the reference is now, it is heard
        # A talker in the reference's pause would otherwise look like an enormous echo.
        played = max(self._played, _PAUSE * self._loudest) + 1e-20
        wrong = min(self._error_power, self._echo_power)  # any more is a talker, whose vowels agree too
        doubt = _DOUBT * change * self.agreement * wrong / played
        state = self._covariance, self._owed, self._past, self._trend, self._error, self._noise, self._profile
        levels = 0.0 if change else _TELLING, self._doubt, doubt, self._echo_power / played
        agreement, step = _update(*state, self._news, *levels, self.gains, self.variance)
        self.step = step / errors.shape[1]
        self.agreement += _PACE * (agreement / errors.shape[1] - self.agreement)
        self._doubt = 0.0
        return True


@brief_kernel
def _hear(played: np.ndarray, past: np.ndarray, profile: np.ndarray) -> float:
    """Returns the power that the likeliest response would make of the frames."""
    partitions, frames, expected = len(profile) // len(played), lanes(past), real(0)
    for band in range(len(past)):
        for i in range(len(profile) - 1, 0, -1):
            frames[band, i] = frames[band, i - 1]
    for r in range(len(played)):
        for k in range(played.shape[1]):
            cell = past[k // WIDTH, r * partitions]
            cell.re[k % WIDTH], cell.im[k % WIDTH] = played[r, k].real, played[r, k].imag
    for band in range(len(past)):
        for i in range(len(profile)):
            expected += abs2(frames[band, i]) * profile[i]
    return total(expected)


@brief_kernel
def _weigh(
    errors: np.ndarray, echoes: np.ndarray, error: np.ndarray, noise: np.ndarray
) -> tuple[float, float]:
    """Sum the microphones' errors, and follow their power: whoever talks is noise, bin by bin."""
    share = np.float32(1 / len(errors))
    error_power = echo_power = np.float32(0)
    for k in range(errors.shape[1]):
        summed, now = np.complex64(0), np.float32(0)
        for m in range(len(errors)):
            summed += errors[m, k]
            now += share * power(errors[m, k])
            echo_power += share * power(echoes[m, k])
        error_power += now
        error[k // WIDTH].re[k % WIDTH], error[k // WIDTH].im[k % WIDTH] = summed.real, summed.imag
        smooth = noise[k // WIDTH].re
        smooth[k % WIDTH] = now + _NOISE_KEEP * (smooth[k % WIDTH] - now) + TINY
    return float(error_power), float(echo_power)


@brief_kernel
def _update(
    covariances: np.ndarray,
    debts: np.ndarray,
    past: np.ndarray,
    trends: np.ndarray,
    error: np.ndarray,
    noise: np.ndarray,
    profile: np.ndarray,
    best_news: np.ndarray,
    telling: float,
    least_doubt: float,
    more_doubt: float,
    echo_level: float,
    gains: np.ndarray,
    variance: np.ndarray,
) -> tuple[float, float]:
    """Returns the bins' summed agreement and step.

    Each covariance is a lower triangle, row after row. Off its diagonal, the outer product of what it owes
    is taken off only when it is next read, which saves a pass through memory.
    """
    size = len(profile)
    spread, out = complex_matrix(1, size)[0], lanes(gains)
    agreement = step = real(0)
    for band in range(len(past)):
        covariance, x, trend = lanes(covariances)[band], lanes(past)[band], lanes(trends)[band]
        unsure, foretold, left = real(0), as_complex(0), lanes(error)[band]
        for i in range(size):
            own = real(covariance[i * (i + 3) // 2])
            own += _WANDER * maximum(echo_level * profile[i] - own, 0)
            own += maximum(least_doubt * profile[i] - own, 0)
            own += more_doubt * min(_FLATTER * profile[i], 1)
            covariance[i * (i + 3) // 2] = as_complex(own)
            unsure += own * abs2(x[i])
            foretold += trend[i] * x[i]
            trend[i] = _TREND_KEEP * trend[i] + TINY
            out[0, i, band] = out[1, i, band] = real(0)
        agreement += real(left * conj(foretold)) / (sqrt(abs2(left)) * sqrt(abs2(foretold)) + TINY)
        unexplained = lanes(noise)[band] + TINY + _MODEL_ERROR * unsure
        lanes(variance)[band] = unexplained + unsure
        news = total(unsure / (unexplained + unsure))
        best_news[band] = max(_NEWS_KEEP * best_news[band], news) + TINY
        if news < telling * best_news[band]:
            continue
        owed, expected, at = lanes(debts)[band], real(0), 0
        for i in range(size):
            row, mine, debt = real(covariance[at + i]) * conj(x[i]), conj(x[i]), owed[i]
            for j in range(i):
                entry = covariance[np.uintp(at + j)] - debt * conj(owed[j])
                covariance[np.uintp(at + j)] = entry
                row += entry * conj(x[j])
                spread[j] += conj(entry) * mine
            spread[i] = row
            at += i + 1
        for i in range(size):
            expected += real(x[i] * spread[i])
        lanes(variance)[band] = unexplained + maximum(expected, 0)
        scale = 1 / lanes(variance)[band]
        root = sqrt(_TRUST * scale)
        step += expected * scale
        for i in range(size):
            gain = spread[i] * scale
            out[0, i, band], out[1, i, band] = real(gain), imag(gain)
            trend[i] += gain * left
            owed[i] = root * spread[i]
            covariance[i * (i + 3) // 2] -= abs2(owed[i])
    return total(agreement), total(step)
