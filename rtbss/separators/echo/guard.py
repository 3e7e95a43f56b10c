"""Decides how much of the predicted echo is taken out, so that a wrong prediction does no harm."""

import math

import numpy as np

from rtbss.jit import brief_kernel
from rtbss.separators.echo.frames import hops

_FIT_KEEP, _METER_KEEP = 1 - 1 / hops(0.1), 1 - 1 / hops(2.0)
# Merit is a bounded running sum of how much quieter the prediction makes each hop, as a natural logarithm.
_LEAST_MERIT, _PROVEN, _MOST_MERIT = -4.0, 10.0, 20.0
_TOLL = 0.4  # on merit: an unrelated tone that beats with a voice would break even without it
_BLATANT = 10  # a hop made so many times louder outweighs all that came before
_LEEWAY = 0.02  # or a faint echo would be dropped by chance, and the next loud one let through
_TINY = 1e-30


class Guard:
    def __init__(self, channels: int) -> None:
        self._shares = np.zeros((channels, 2), np.float32)  # at the start and the end of this hop
        self._fits = np.zeros((channels, 2))
        self._merit = _LEAST_MERIT
        self.astray = False
        """The last hop's prediction was far off, and the earlier ones did not make up for it."""
        self._heard = self._left = _TINY

    @property
    def helps(self) -> bool:
        """Until it does, nothing is taken out: the delay may have been found by chance."""
        return self._merit > 0

    @property
    def proven(self) -> bool:
        return self._merit > _PROVEN

    @property
    def removed_db(self) -> float:
        return max(10 * math.log10(self._heard / self._left), 0.0)

    def admit(self, predicted: np.ndarray, start: int, count: int, echo: np.ndarray, first: int) -> None:
        """Write this part of the hop's share into (frames, channels) `echo`, from its frame `first`."""
        _admit(predicted, self._shares, start, count, echo, first)

    def judge(self, microphones: np.ndarray, now: int, predicted: np.ndarray) -> float:
        """Set the next hop's shares. Returns the energy that the prediction left in the microphones' sum."""
        heard, left, merit, in_sum = _judge(microphones, now, predicted, self._fits, self._shares)
        self._heard = _METER_KEEP * self._heard + heard + _TINY
        self._left = _METER_KEEP * self._left + left + _TINY
        self._merit = min(max(self._merit + merit, _LEAST_MERIT), _MOST_MERIT)
        self.astray = merit < -1 and not self.helps
        if not self.helps:
            self._shares[:, 1] = 0
        return in_sum

    def forget(self) -> None:
        """The prediction has been replaced."""
        self._fits[:] = 0


@brief_kernel
def _admit(
    predicted: np.ndarray, shares: np.ndarray, start: int, count: int, echo: np.ndarray, first: int
) -> None:
    """Take a share of the predicted echo that glides, in each hop, from its last value to its new one."""
    hop = predicted.shape[1] // 2
    for m in range(len(predicted)):
        slope = (shares[m, 1] - shares[m, 0]) / np.float32(hop)
        for t in range(count):
            value = (shares[m, 0] + slope * np.float32(start + t)) * predicted[m, np.uintp(hop + start + t)]
            echo[np.uintp(first + t), m] = value if abs(value) < 1e30 else 0


@brief_kernel
def _judge(
    microphones: np.ndarray, now: int, predicted: np.ndarray, fits: np.ndarray, shares: np.ndarray
) -> tuple[float, float, float, float]:
    """Give each microphone the largest share that would not have made its last 100 ms notably louder."""
    hop = predicted.shape[1] // 2
    summed = np.zeros(hop, np.float32)
    before = after = merit = 0.0
    live = 0
    for m in range(len(predicted)):
        heard, echo = microphones[m, now - hop : now], predicted[m, hop:]
        share, slope = shares[m, 0], (shares[m, 1] - shares[m, 0]) / np.float32(hop)
        own = shared = taken = left = np.float32(0)
        for t in range(hop):
            own += heard[t] * heard[t]
            shared += heard[t] * echo[t]
            taken += echo[t] * echo[t]
            left += (heard[t] - (share + slope * np.float32(t)) * echo[t]) ** 2
            summed[t] += heard[t] - echo[t]
        before, after = before + float(own), after + float(left)
        whole = float(own - 2 * shared + taken)
        keep = _FIT_KEEP if whole < _BLATANT * own else 0.0
        fits[m, 0] = keep * fits[m, 0] + shared + _LEEWAY * own + _TINY
        fits[m, 1] = keep * fits[m, 1] + taken + _LEEWAY * own + _TINY
        shares[m, 0], shares[m, 1] = shares[m, 1], min(max(2 * fits[m, 0] / fits[m, 1], 0), 1) * (own > 0)
        if own > 0:
            merit -= math.log(min(max(whole / float(own), 0.2), 3.0)) + _TOLL * min(float(taken / own), 1.0)
            live += 1
    in_sum = np.float32(0)
    for t in range(hop):
        in_sum += summed[t] * summed[t]
    return before, after, merit / max(live, 1), float(in_sum)
