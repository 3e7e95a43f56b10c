"""Which sources sound, so that a learner is believed only about those.

Nothing can be learned about a silent source. Left alone, every rule drifts away from it, towards
whatever suits the background noise.
"""

import numpy as np

from rtbss.jit import brief_kernel, step

# Time constants
_USUAL_S, _AWAY_S, _RECENT_S = 60.0, 1200.0, 3.0
_LEVEL_S, _STEADY_S = 1.0, 300.0
_PRESENCE_S = 0.2
_FLOOR_RISE = 4.0  # per second
_LIVELY = 10.0  # above the floor: a fall in level is then a turned knob, not a pause
_LEAP, _PLUNGE = 30.0, 1e5  # a bang raises the level only a little, and a far too high one falls fast
_PAUSE = 0.02  # of the level
_SOUNDING, _FAINT = 0.1, 1e-3  # of the output's usual power; a faint one must also be lively
_FORGOTTEN = 1 - np.exp(0.5 / _PRESENCE_S)  # the score that takes half a second of sound to reach zero
_DITHER = 1e-7
_LEVEL, _FLOOR, _HEARD_S = range(3)


class Presence:
    """Follows the input's covariance, one hop of `seconds` at a time."""

    def __init__(self, channels: int, seconds: float) -> None:
        self._seconds = seconds
        self._floors = np.zeros(channels)
        self.levels = np.zeros(3)
        self.usual = np.zeros((channels, channels))
        """The covariance of the last minute, relative to the level of its time."""
        self.recent = np.zeros((channels, channels))
        """The same, of the last few seconds."""
        self.scores = np.ones(channels)
        """Positive for each output that sounds."""
        self.dither = np.zeros(channels)
        """A faint noise power to imagine on each channel. With it, a dead or duplicate channel is only
        one more source, and no variance is ever zero."""

    @property
    def level(self) -> float:
        """The power of all channels together over the last second or so, held through pauses."""
        return self.levels[_LEVEL]

    def hear(self, covariance: np.ndarray, basis: np.ndarray) -> bool:
        """Take in a hop; false when it is a pause."""
        if not _follow(covariance, self._seconds, self.levels):
            return False
        _remember(covariance, self._seconds, self.levels, self.scores, self.usual, self.recent, self.dither)
        _judge(covariance, self._seconds, self.levels, basis, self.usual, self._floors, self.scores)
        return True

    def doubt(self) -> None:
        """Count no source as present until it has sounded for half a second."""
        self.scores[:] = _FORGOTTEN


@step
def output_power(basis: np.ndarray, k: int, covariance: np.ndarray) -> float:
    power = 0.0
    for a in range(len(basis)):
        for b in range(len(basis)):
            power += basis[k, a] * covariance[a, b] * basis[k, b]
    return power


@step
def _trace(covariance: np.ndarray) -> float:
    total = 0.0
    for c in range(len(covariance)):
        total += covariance[c, c]
    return total


@brief_kernel
def _follow(covariance: np.ndarray, seconds: float, levels: np.ndarray) -> bool:
    """Track the input's level and its floor. False in a pause."""
    power = _trace(covariance)
    if power < 1e-24:  # digital silence, or so near it that single precision would underflow
        return False
    level, floor = levels[_LEVEL] or power, min(power, levels[_FLOOR] * _FLOOR_RISE**seconds or power)
    moving = power > min(level, _LIVELY * floor)
    level += (min(power, _LEAP * level) - level) * seconds / (seconds + (_LEVEL_S if moving else _STEADY_S))
    if moving and level > _PLUNGE * power:
        level = np.sqrt(level * _PLUNGE * power)
    levels[_LEVEL], levels[_FLOOR] = level, floor
    return power >= _PAUSE * level


@brief_kernel
def _remember(
    covariance: np.ndarray,
    seconds: float,
    levels: np.ndarray,
    scores: np.ndarray,
    usual: np.ndarray,
    recent: np.ndarray,
    dither: np.ndarray,
) -> None:
    levels[_HEARD_S] += seconds
    slow, fast = seconds / min(levels[_HEARD_S], _USUAL_S), seconds / min(levels[_HEARD_S], _RECENT_S)
    for score in scores:
        if score < _FORGOTTEN / 2:  # keep in mind how loud a source was, while it is away
            slow = seconds / _AWAY_S
    scale = max(_trace(covariance), levels[_LEVEL])  # so a bang counts for no more than a word
    for a in range(len(usual)):
        for b in range(len(usual)):
            usual[a, b] += slow * (covariance[a, b] / scale - usual[a, b])
            recent[a, b] += fast * (covariance[a, b] / scale - recent[a, b])
        dither[a] = _DITHER * levels[_LEVEL] * (usual[a, a] + 1e-4)


@brief_kernel
def _judge(
    covariance: np.ndarray,
    seconds: float,
    levels: np.ndarray,
    basis: np.ndarray,
    usual: np.ndarray,
    floors: np.ndarray,
    scores: np.ndarray,
) -> None:
    for k in range(len(basis)):
        now, norm = output_power(basis, k, covariance), levels[_LEVEL] * output_power(basis, k, usual)
        floors[k] = min(now, floors[k] * _FLOOR_RISE**seconds) if floors[k] > 0 else now
        sounds = now >= min(_SOUNDING * norm, max(_FAINT * norm, _LIVELY * floors[k]))
        if sounds or scores[k] > 0:
            scores[k] += ((1.0 if sounds else -0.5) - scores[k]) * (1 - np.exp(-seconds / _PRESENCE_S))
        else:  # the longer it is away, the less the learner remembers of it
            scores[k] = max(_FORGOTTEN, scores[k] - 2 * seconds)
