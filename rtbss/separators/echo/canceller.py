"""The echo canceller's audio path, and the decisions of where to look for the echo."""

import copy
import math

import numpy as np

from rtbss.jit import brief_kernel
from rtbss.separators.echo.finder import Finder
from rtbss.separators.echo.frames import hop_at, hops
from rtbss.separators.echo.jumps import jump
from rtbss.separators.echo.loudspeakers import REACH
from rtbss.separators.echo.model import REPLAYED, Model
from rtbss.separators.echo.responses import PARTITIONS

_LONGEST_S = 0.53  # half a second of playback, and the way through the air
_REVIEW_HOPS = hops(0.128)
_CALM_HOPS = hops(2.0)
_UPSET = 0.12  # the Kalman filter's agreement, when the echo has changed outright
_JUDGED_HOPS = hops(0.2)  # a jump is looked for in so much sound
_GUARD_KEEP, _METER_KEEP = 1 - 1 / hops(0.1), 1 - 1 / hops(2.0)


class Canceller:
    """Takes the references' echo out of the microphones, sample for sample, however the stream is cut.

    >>> played = np.random.default_rng(0).standard_normal((32000, 1)).astype(np.float32)
    >>> heard = 0.5 * np.roll(played, 1600)
    >>> cleaned, echo = Canceller(1, 1, 16000).process(heard, played)
    >>> bool(cleaned[-8000:].std() < 0.01 * heard.std())
    True
    """

    frozen = False
    """While true, the echo is removed and nothing is learned."""

    def __init__(self, channels: int, references: int, samplerate: int) -> None:
        self.channels, self.references, self.samplerate = channels, references, samplerate
        self._hop = hop = hop_at(samplerate)
        self._longest = round(_LONGEST_S * samplerate)
        self._kept = ((2 * self._longest + REACH) // hop + PARTITIONS + REPLAYED + 5) * hop
        self._microphones = np.zeros((channels, 2 * self._kept), np.float32)
        self._references = np.zeros((references, 2 * self._kept), np.float32)
        self._now, self._count = self._kept, 0
        self._left = np.zeros(_JUDGED_HOPS)
        self._start_over()

    @property
    def removed_db(self) -> float:
        """How much quieter the microphones have become, over the last seconds. A talker counts against it."""
        heard, left = self._meter
        return max(10 * math.log10((heard + 1e-12) / (left + 1e-12)), 0.0)

    @property
    def delays_s(self) -> tuple[float | None, ...]:
        """How late each reference is heard; None until it has been."""
        model = self._model
        delays = (model and model.delay(r) for r in range(self.references))
        return tuple(None if delay is None else float(delay) / self.samplerate for delay in delays)

    def process(self, microphones: np.ndarray, references: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From finite (frames, channels) and (frames, references): what is left, and what was taken out."""
        microphones = np.ascontiguousarray(microphones, np.float32)
        references = np.ascontiguousarray(references, np.float32)
        frames, hop = len(microphones), self._hop
        if microphones.shape != (frames, self.channels) or references.shape != (frames, self.references):
            raise ValueError(f"cannot cancel {references.shape} from {microphones.shape}")
        echo = np.zeros(microphones.shape, np.float32)
        done = 0
        while done < frames:
            start = self._now % hop
            count = min(hop - start, frames - done)
            _keep(microphones, references, done, count, self._microphones, self._references, self._now)
            if model := self._model:
                model.predict(self._references, self._now - start, start, start + count)
                _fade(model.responses.echo, self._shares, start, count, echo, done)
            done += count
            self._now += count
            if start + count == hop:
                self._finish_hop()
        return microphones - echo, echo

    def _start_over(self) -> None:
        self._finder = Finder(self.references, self._hop, self._longest)
        self._model: Model | None = None
        self._proven: Model | None = None
        """The model as it was when it last had worked for a while."""
        self._calm = self._upset = 0
        self._shares = np.zeros((self.channels, 2), np.float32)
        self._fits = np.zeros((self.channels, 2))
        self._meter = np.zeros(2)

    def _finish_hop(self) -> None:
        self._count += 1
        if model := self._model:
            guard = self._fits, self._shares, self._meter
            left = _guard(self._microphones, self._now, model.responses.echo, *guard)
            self._left[self._count % _JUDGED_HOPS] = left
            model.finish_hop(self._microphones, self._now, learn=not self.frozen)
            if not math.isfinite(left + model.kalman.agreement):
                self._start_over()
            elif not self.frozen:
                self._watch(model)
        self._finder.hear(self._microphones, self._references, self._now)
        if not self.frozen and self._count % (_REVIEW_HOPS if self._model else 2) == 0:
            self._review_delays()
        if self._now == 2 * self._kept:
            self._now = self._kept
            for history in self._microphones, self._references:
                history[:, : self._kept] = history[:, self._kept :]

    def _watch(self, model: Model) -> None:
        """Keep a copy of a model that works. Once it is upset, see whether the copy fits at another delay."""
        if model.kalman.agreement > _UPSET:
            self._calm = 0
            self._upset = self._upset or 1
        self._calm += 1
        if self._calm % _CALM_HOPS == 0 and self.removed_db > 1:
            self._proven = copy.deepcopy(model)
        if self._upset:
            self._upset = (self._upset + 1) % _JUDGED_HOPS
            if not self._upset and self._proven:
                self._follow_jump(self._proven)

    def _follow_jump(self, proven: Model) -> None:
        heard = self._microphones[:, self._now - _JUDGED_HOPS * self._hop : self._now].sum(0)
        by, left = jump(proven, heard, self._references[:, : self._now], self._longest)
        if left < 0.7 * min(self._left.sum(), heard @ heard):
            self._model = copy.deepcopy(proven)
            self._model.postpone(by)
            self._model.replay(self._microphones, self._references, self._now, learned=0)
            self._finder.forget()
            self._fits[:] = 0

    def _review_delays(self) -> None:
        model, moved = self._model, False
        for r in range(self.references):
            delay = self._finder.better_delay(r, model and model.delay(r))
            if delay is not None:
                delay = min(delay, self._longest)
                if not model or not (moved or self.removed_db > 1):  # nothing worth keeping
                    model = Model(self.channels, self.references, self._hop, self._longest)
                model.aim(r, delay)
                model.kalman.doubt(r, self._level(r, round(delay)))
                moved = True
        if model and moved:
            model.replay(self._microphones, self._references, self._now, REPLAYED)
            self._model = model
            self._fits[:] = 0

    def _level(self, reference: int, delay: int) -> float:
        """The response's power, if all that was heard of late were this reference's echo."""
        start, stop = self._now - REPLAYED * self._hop, self._now
        heard = np.square(self._microphones[:, start:stop], dtype=float).mean()
        played = np.square(self._references[reference, start - delay : stop - delay], dtype=float).mean()
        return float(heard / (played + 1e-20))


def rehearse() -> None:
    """Run every kernel once, so that none is compiled or loaded while audio flows."""
    played = np.random.default_rng(0).standard_normal((8000, 1)).astype(np.float32)
    Canceller(1, 1, 8000).process(np.roll(played, 400), played)


@brief_kernel
def _keep(
    microphones: np.ndarray,
    references: np.ndarray,
    first: int,
    count: int,
    past_microphones: np.ndarray,
    past_references: np.ndarray,
    now: int,
) -> None:
    for block, past in (microphones, past_microphones), (references, past_references):
        for c in range(len(past)):
            for t in range(count):
                past[c, np.uintp(now + t)] = block[np.uintp(first + t), c]


@brief_kernel
def _fade(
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
def _guard(
    microphones: np.ndarray,
    now: int,
    predicted: np.ndarray,
    fits: np.ndarray,
    shares: np.ndarray,
    meter: np.ndarray,
) -> float:
    """Choose the largest share of the echo that would not have made the last 100 ms louder.

    Returns the energy that the whole prediction left in the microphones' sum.
    """
    hop = predicted.shape[1] // 2
    summed = np.zeros(hop, np.float32)
    meter[0], meter[1] = _METER_KEEP * meter[0] + 1e-30, _METER_KEEP * meter[1] + 1e-30
    for m in range(len(predicted)):
        heard, echo = microphones[m, now - hop : now], predicted[m, hop:]
        own = shared = taken = np.float32(0)
        for t in range(hop):
            own += heard[t] * heard[t]
            shared += heard[t] * echo[t]
            taken += echo[t] * echo[t]
            summed[t] += heard[t] - echo[t]
        share = 0.5 * (shares[m, 0] + shares[m, 1])
        meter[0] += own
        meter[1] += max(own - 2 * share * shared + share * share * taken, 0)
        fits[m, 0] = _GUARD_KEEP * fits[m, 0] + shared + 1e-30
        fits[m, 1] = _GUARD_KEEP * fits[m, 1] + taken + 1e-30
        shares[m, 0], shares[m, 1] = shares[m, 1], min(max(2 * fits[m, 0] / fits[m, 1], 0), 1) * (own > 0)
    left = np.float32(0)
    for t in range(hop):
        left += summed[t] * summed[t]
    return left
