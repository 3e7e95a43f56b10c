"""Watches the microphones: names those that fail, and keeps their noise from the method."""

import logging
from collections.abc import Sequence

import numpy as np

from rtbss.algebra.copies import Copies
from rtbss.separators.health.late import Latecomers
from rtbss.separators.health.levels import READINGS, Levels
from rtbss.separators.health.screen import Screen, make_finite
from rtbss.separators.health.verdicts import DEAD, EVEN, FINE, MEMBER, NOISE, SILENT, Verdicts

__all__ = ["PERIOD_S", "ChannelMonitor", "make_finite"]

log = logging.getLogger(__name__)

PERIOD_S = 0.256
_USUAL_FALL = 0.98  # per period of speech
_BURST, _WAKE = 2.0, 200.0  # times the loudest speech's power; times the idle channel's own
_UNKNOWN_LEAD = 30.0  # until they are known to be an array, a first word may be in somebody's own microphone
_NOTABLE_S = 0.004  # a clap may reach one microphone sooner than the rest, but not by this much
_ENDLESS = 0.9  # of a period: a burst this long is a failure
_REMEMBERED_PERIODS = 120
_UNRELATED = 0.15  # a correlation
_REASONS = {SILENT: "silent", NOISE: "only noise"}


class ChannelMonitor:
    """Judges the channels at fixed frame positions, so that its verdicts do not depend on block sizes.

    Where a microphone of an array fails, for a moment or for good, the method hears a stand-in: the best
    guess from the other microphones. So filters that were made for all of them do no harm meanwhile.
    """

    def __init__(self, channels: int, samplerate: int, array: bool = False) -> None:
        self._samplerate = samplerate
        self._period = np.zeros((round(PERIOD_S * samplerate), channels), np.float32)
        self._late = Latecomers(channels, len(self._period) // READINGS / samplerate)
        self._verdicts, self._usual = Verdicts(channels, array), np.zeros((channels, channels))
        self.late = self._late.found
        self.rewind()

    def rewind(self) -> None:
        """Go back to the top of the same recording. What was learned about the array is kept."""
        channels = len(self._usual)
        self.faults: dict[int, str] = {}
        self.usable = [channel for channel in range(channels) if channel not in self.late]
        self.copies = Copies(channels)
        self._screen, self._levels = Screen(channels, self._samplerate, len(self._period)), Levels(channels)
        self._verdicts.of[:] = FINE
        self._filled, self._woke, self._replaced = 0, -1, 0
        self._predictors: dict[tuple[int, ...], np.ndarray] = {}
        self._corrupt = np.zeros(channels, int)
        self._highest = np.zeros(channels)
        self._set_limits()

    @property
    def clipped(self) -> int:
        return self._screen.clipped

    def admit(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A repaired copy of as many of `frames` as come before the next verdict, and each frame's peak."""
        heard = self._period[self._filled : self._filled + len(frames)]
        heard[:] = frames[: len(heard)]
        peaks, struck, self._woke = self._screen.apply(heard, self._replaced)
        heard = heard[: len(peaks)]
        self._filled += len(heard)
        if struck:
            bursts = self._screen.bursts[: len(heard)]
            for bits in np.unique(bursts[bursts > 0]).tolist():
                heard[bursts == bits] = self._stand_in(heard[bursts == bits], bits)
        return self._stand_in(heard, self._replaced) if self._replaced else heard.copy(), peaks

    def review(self, names: Sequence[int] | None) -> None:
        """Give a verdict, if one is due, and log it under the channels' `names` if there are any."""
        if self._woke < 0 and self._filled < len(self._period):
            return
        if self._woke >= 0:
            self._verdicts.of[self._woke], self._verdicts.kinship[self._woke], self._woke = FINE, 0, -1
        if self._filled == len(self._period):
            self._filled = 0
            self._judge()
        self._set_limits()
        self._report(names)

    def conclude(self, names: Sequence[int] | None) -> None:
        """At the stream's end, a channel that never sounded has had its chance."""
        self._verdicts.of[self._highest < DEAD**2 * self._highest.max()] = SILENT
        self._set_limits()
        self._report(names)

    def _judge(self) -> None:
        levels, verdicts, burst_frames = self._levels, self._verdicts, self._screen.burst_frames
        levels.measure(self._period)
        self.copies.hear(levels.covariance)
        np.maximum(self._highest, levels.covariance.diagonal(), out=self._highest)
        before = verdicts.of.tolist()
        witnesses, united = verdicts.update(levels)
        if witnesses > 2 and self._late.periods_left:
            self._late.hear(levels.readings, levels.lively & (verdicts.of == FINE))
        self._predictors.clear()
        whole = united or (not verdicts.loudest and levels.coherent.any())
        if whole and not self._replaced and (power := levels.covariance.trace()):
            self._usual = (
                _USUAL_FALL * self._usual + levels.covariance / power
            )  # a bang counts as a word does
        for channel, (was, now, frames) in enumerate(
            zip(before, verdicts.of.tolist(), burst_frames.tolist(), strict=True)
        ):
            if frames > _ENDLESS * len(self._period):
                verdicts.of[channel], self._corrupt[channel] = NOISE, 0
                # Its levels were the stand-in's: they must neither clear it nor wake it.
                levels.steps[channel], levels.covariance[channel, channel] = 0, np.inf
                self._replaced |= 1 << channel
            elif frames > _NOTABLE_S * self._samplerate:
                self._corrupt[channel] = _REMEMBERED_PERIODS
            elif now not in (was, FINE) and verdicts.kinship[channel] > 0 and self._is_alone(channel):
                self._replaced |= 1 << channel
        self._corrupt -= self._corrupt > 0
        burst_frames[:] = 0

    def _is_alone(self, channel: int) -> bool:
        """Steady noise that the others hear too is a source, and this channel may be what cancels it."""
        covariance = self._levels.covariance
        shared = (
            covariance[channel] ** 2 > _UNRELATED**2 * covariance[channel, channel] * covariance.diagonal()
        )
        return self._verdicts.of[channel] == SILENT or shared.sum() <= 1

    def _set_limits(self) -> None:
        verdicts, screen = self._verdicts, self._screen
        now, usual = self._levels.covariance.diagonal().tolist(), self._usual.diagonal().tolist()
        kinship = verdicts.kinship.tolist()
        screen.lead = verdicts.lead if max(kinship) >= MEMBER else max(verdicts.lead, _UNKNOWN_LEAD)
        coherent, loudest = self._levels.coherent.tolist(), verdicts.loudest or max(now)
        for c, verdict in enumerate(verdicts.of.tolist()):
            member = (kinship[c] >= MEMBER or (coherent[c] and kinship[c] >= 0)) and usual[c] > 0
            guide = member and verdict == FINE
            screen.weights[c] = 1 / usual[c] if guide else 0.0
            screen.burst_limits[c] = _BURST * verdicts.lead * loudest if guide else np.inf
            # What might be someone's own track is back with its first sound, so that no word is lost.
            waits = verdict != FINE and not (member and verdicts.lead < EVEN)
            screen.wake_limits[c] = max(_WAKE * now[c], DEAD * verdicts.loudest) if waits else np.inf
            if verdict == FINE:
                self._replaced &= ~(1 << c)

    def _stand_in(self, frames: np.ndarray, bits: int) -> np.ndarray:
        """A copy of `frames` in which the channels among `bits` are predicted from the good ones."""
        bad = [c for c in range(len(self._usual)) if bits >> c & 1]
        good = [c for c in self.usable if c not in bad and self._verdicts.kinship[c] >= 0]
        if (weights := self._predictors.get((bits, *good))) is None:
            inverse = np.linalg.pinv(self._usual[np.ix_(good, good)], 1e-6, hermitian=True)
            weights = self._predictors[bits, *good] = inverse @ self._usual[np.ix_(good, bad)]
        repaired = frames.copy()
        # A matrix product would round differently for different numbers of frames.
        repaired[:, bad] = sum(frames[:, [c]] * row for c, row in zip(good, weights, strict=True))
        return repaired

    def _report(self, names: Sequence[int] | None) -> None:
        channels = range(len(self._usual))
        originals, verdicts = self.copies.originals.tolist(), self._verdicts.of.tolist()
        useless = (
            {c: f"a copy of channel {(names or channels)[o]}" for c, o in enumerate(originals) if o >= 0}
            | self.late
            | {c: _REASONS[verdict] for c, verdict in enumerate(verdicts) if verdict != FINE}
        )
        faults = {c: "corrupted by bursts" for c, left in enumerate(self._corrupt.tolist()) if left} | useless
        for channel, name in enumerate(names or ()):
            if channel in faults and faults[channel] != self.faults.get(channel):
                log.warning("channel %d is %s", name, faults[channel])
            elif channel in self.faults and channel not in faults:
                log.info("channel %d works again", name)
        self.faults = faults
        self.usable = [channel for channel in channels if channel not in useless] or [0]
