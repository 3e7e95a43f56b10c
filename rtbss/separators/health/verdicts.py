"""Which channels have failed.

A channel that is idle while others carry speech may be a dead microphone, or someone's own track while they
listen. Its past tells which: an array's microphones rise and fall together, at much the same level.
"""

from typing import NamedTuple

import numpy as np

from rtbss.jit import brief_kernel, step
from rtbss.separators.health.levels import STEPS, WINDOW, Levels, ranked, total

FINE, SILENT, NOISE = range(3)
DEAD = 1e-5  # of the others' power
EVEN = 4.0  # while no channel has led by more, none is someone's own
MEMBER, _TRACK, _SUREST = 3, -6, 40  # of kinship
_DOUBT, _PATIENCE = 20, 120  # periods of others' speech that an idle channel gets, if it may be a track
_FALL = 0.99  # per period of speech
_LOUD = 0.003  # of the loudest speech
_DEAF = 1e-3  # a channel this far below another says nothing about the room


class Past(NamedTuple):
    kinship: np.ndarray
    """Periods in step with another channel, less periods out of step with all."""
    idle: np.ndarray
    """Periods of others' speech since it last carried any."""
    spoke: np.ndarray
    gated: np.ndarray
    """Whether it has come back from dead silence."""


class Verdicts:
    def __init__(self, channels: int, array: bool) -> None:
        self.of = np.full(channels, FINE)
        self.kinship = np.full(channels, MEMBER if array else 0)
        """`MEMBER` or more for a microphone that is known to hear what others do."""
        self.lead = 1.0
        """Lately, the most that one channel's power has been of the next loudest one's, in loud speech."""
        self.loudest = 0.0
        """The level of the loudest recent speech. A few steps, as of a burst, cannot raise it."""
        self._past = Past(self.kinship, np.zeros(channels, int), *np.zeros((2, channels), bool))

    def update(self, levels: Levels) -> tuple[int, bool]:
        """Returns how many working channels carry speech, and whether all members are in step."""
        backing = np.full(len(self.of), -1)
        witnesses, loudest = _survey(levels.steps, levels.lively, levels.accord, self.of, backing)
        if witnesses:
            self.loudest = max(loudest, _FALL * self.loudest)
            self.lead = max(
                _lead(levels.steps, self.of, levels.lively, _LOUD * self.loudest), self.lead**_FALL
            )
        looks = levels.steps, levels.lively, levels.steady, levels.coherent, backing
        united = _judge(*looks, witnesses, self.lead < EVEN, self.loudest, self.of, *self._past)
        return witnesses, united


@brief_kernel
def _survey(
    steps: np.ndarray, lively: np.ndarray, accord: np.ndarray, verdicts: np.ndarray, backing: np.ndarray
) -> tuple[int, float]:
    """Set `backing` to each channel's best accord with a working one; count and measure those with speech."""
    witnesses, loudest = 0, 0.0
    for c in range(len(steps)):
        for other in range(len(steps)):
            if other != c and verdicts[other] == FINE:
                backing[c] = max(backing[c], accord[c, other])
        if lively[c] and verdicts[c] == FINE:
            witnesses, loudest = witnesses + 1, max(loudest, ranked(steps[c], WINDOW - 4))
    return witnesses, loudest


@brief_kernel
def _lead(steps: np.ndarray, verdicts: np.ndarray, lively: np.ndarray, loud: float) -> float:
    """Of channels that still carry speech, so not one that is failing; for two steps, so not a click."""
    most = before = 1.0
    for s in range(WINDOW // 2):
        first = second = 0.0
        for c in range(len(steps)):
            if verdicts[c] == FINE and lively[c]:
                first, second = max(first, steps[c, s]), max(second, min(first, steps[c, s]))
        lead = first / second if loud < first < second / _DEAF else 1.0
        most, before = max(most, min(lead, before)), lead
    return most


@brief_kernel
def _judge(
    steps: np.ndarray,
    lively: np.ndarray,
    steady: np.ndarray,
    coherent: np.ndarray,
    backing: np.ndarray,
    witnesses: int,
    even: bool,
    loudest: float,
    verdicts: np.ndarray,
    kinship: np.ndarray,
    idle: np.ndarray,
    spoke: np.ndarray,
    gated: np.ndarray,
) -> bool:
    working = close = 0
    now, top = np.inf, loudest / 10
    for c in range(len(steps)):
        working += verdicts[c] == FINE and kinship[c] > _TRACK and _latest(steps[c]) > 0
        if lively[c] and verdicts[c] == FINE:
            close += coherent[c] or (even and kinship[c] > 0 and not gated[c])
            top = max(top, total(steps[c]) / WINDOW)
            # The faintest witness's median: a noisy channel must not make good ones look silent.
            now = min(now, ranked(steps[c, -STEPS:], STEPS // 2))

    united = witnesses > 1
    for c in range(len(steps)):
        dead = witnesses > 0 and now > 0 and _latest(steps[c]) <= DEAD * now
        if dead or (steady[c] and witnesses > 0 and 2 * witnesses >= working):
            idle[c] += 1
            if kinship[c] < MEMBER:
                missed = (close > 1 and kinship[c] > _TRACK and not gated[c]) or (
                    idle[c] > _PATIENCE and not spoke[c]
                )
            elif gated[c]:
                missed = coherent[c] or (even and kinship[c] > _SUREST // 2)
            else:
                missed = coherent[c] or even or idle[c] > (_DOUBT if kinship[c] > _SUREST // 2 else _PATIENCE)
            roars = not dead and total(steps[c]) / WINDOW > top / 2
            if roars or (missed and (witnesses > 1 or idle[c] > 1 or not dead)):
                verdicts[c] = SILENT if dead or (verdicts[c] == SILENT and not roars) else NOISE
        elif lively[c] and verdicts[c] == FINE:
            idle[c], spoke[c] = 0, True
            kinship[c] = min(max(kinship[c] + backing[c], -_SUREST), _SUREST)
            gated[c] |= _has_reopened(steps, c)
        elif lively[c] and (backing[c] >= 0 or not witnesses or kinship[c] < MEMBER):
            verdicts[c], idle[c] = FINE, 0
        if kinship[c] >= MEMBER and verdicts[c] == FINE and backing[c] < 0:
            united = False
    return united


@step
def _latest(steps: np.ndarray) -> float:
    return total(steps[-STEPS:]) / STEPS


@step
def _has_reopened(steps: np.ndarray, channel: int) -> bool:
    closed = False
    for s in range(WINDOW):
        most = 0.0
        for c in range(len(steps)):
            most = max(most, steps[c, s])
        if closed and steps[channel, s] > _DEAF * most:
            return True
        closed |= steps[channel, s] < DEAD * most
    return False
