"""The echo canceller's audio path, and the decisions of where to look for the echo."""

import math

import numpy as np

from rtbss.separators.echo.finder import Finder
from rtbss.separators.echo.frames import hop_at, hops
from rtbss.separators.echo.guard import Guard
from rtbss.separators.echo.history import History
from rtbss.separators.echo.jumps import jump
from rtbss.separators.echo.loudspeakers import REACH
from rtbss.separators.echo.model import REPLAYED, Model
from rtbss.separators.echo.responses import PARTITIONS

_LONGEST_S = 0.53  # half a second of playback, and the way through the air
_REVIEW_HOPS = hops(0.128)
_PATIENCE = 6  # reviews before a model that works is moved: one long vowel can point anywhere
_CALM_HOPS = hops(2.0)
_UPSET = 0.15  # the Kalman filter's agreement, when the echo has changed outright
_BETTER = 0.5  # a jump must leave no more than this share of the energy
_DEAF = 1e-3  # of the loudest microphone's power
_JUDGED_HOPS = hops(0.2)  # a jump is looked for in so much sound


class Canceller:
    """Takes the references' echo out of the microphones, sample for sample, however the stream is cut.

    DC offsets should be taken off both first.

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
        # Enough to replay the past, or to look for a jump in it, with the references at opposite limits.
        kept = (2 * self._longest + REACH) // hop + PARTITIONS + REPLAYED + 5
        self._past = History(channels, references, hop, kept)
        self._ear = 0  # the microphone in which delays are sought
        self._left = np.zeros(_JUDGED_HOPS)
        self._start_over()

    @property
    def removed_db(self) -> float:
        """How much quieter the microphones have become, over the last seconds. A talker counts against it."""
        return self._guard.removed_db

    @property
    def delays_s(self) -> tuple[float | None, ...]:
        """How late each reference is heard; None until it has been."""
        known = model.delays if (model := self._model) else {}
        return tuple(known[r] / self.samplerate if r in known else None for r in range(self.references))

    def process(self, microphones: np.ndarray, references: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From finite (frames, channels) and (frames, references): what is left, and what was taken out."""
        microphones = np.ascontiguousarray(microphones, np.float32)
        references = np.ascontiguousarray(references, np.float32)
        frames, hop = len(microphones), self._hop
        if microphones.shape != (frames, self.channels) or references.shape != (frames, self.references):
            raise ValueError(f"cannot cancel {references.shape} from {microphones.shape}")
        echo = np.zeros(microphones.shape, np.float32)
        done, past = 0, self._past
        while done < frames:
            start = past.now % hop
            count = min(hop - start, frames - done)
            past.add(microphones, references, done, count)
            if model := self._model:
                model.predict(past.references, past.now - start - count, start + count)
                self._guard.admit(model.responses.echo, start, count, echo, done)
            done += count
            if start + count == hop:
                self._finish_hop()
        return microphones - echo, echo

    def _start_over(self) -> None:
        self._finder = Finder(self.references, self._hop, self._longest)
        self._model: Model | None = None
        self._copy: Model | None = None
        """The model as it was when it last had worked for a while."""
        self._calm = self._upset = 0
        self._rested = False
        self._guard = Guard(self.channels)

    def _finish_hop(self) -> None:
        if model := self._model:
            left = self._guard.judge(self._past.microphones, self._past.now, model.responses.echo)
            self._left[self._past.hops % _JUDGED_HOPS] = left
            model.finish_hop(self._past.microphones, self._past.now, learn=not self.frozen)
            if not math.isfinite(left + model.kalman.agreement):
                self._start_over()
            elif not self.frozen:
                self._watch(model)
        if not self.frozen:
            self._search()

    def _watch(self, model: Model) -> None:
        """Keep a copy of a model that works. Once it is upset, see whether the copy fits at another delay."""
        if model.kalman.agreement > _UPSET or self._guard.astray:
            self._calm = 0
            self._upset = self._upset or 1
        self._calm += 1
        if self._calm % _CALM_HOPS == 0 and self._guard.proven:
            self._copy = model.copy(into=self._copy)
        if self._upset:
            self._upset = (self._upset + 1) % _JUDGED_HOPS
            if not self._upset:
                self._recover(model)

    def _recover(self, model: Model) -> None:
        """Take the best of the model, the copy at another delay, and nothing."""
        if not self._followed_jump() and not self._guard.helps:
            heard = self._past.latest(_JUDGED_HOPS).sum(0)
            if self._left.sum() > heard @ heard:
                self._adopt(None, model.delays, _JUDGED_HOPS)

    def _followed_jump(self) -> bool:
        if not self._copy:
            return False
        past, heard = self._past, self._past.latest(_JUDGED_HOPS).sum(0)
        by, left = jump(self._copy, heard, past.references[:, : past.now], self._longest)
        if not left < _BETTER * np.minimum(self._left.sum(), heard @ heard):
            return False
        model = self._copy.copy()
        model.postpone(by)
        self._adopt(model, {}, learned=0)
        self._rested = True
        return True

    def _search(self) -> None:
        """Look for the delays, seldom while all is well."""
        model = self._model
        if model and model.complete and self._calm // _CALM_HOPS % 8 and self._guard.helps:
            self._rested = True
            return
        if self._rested:
            self._finder, self._rested = Finder(self.references, self._hop, self._longest), False
        if self.channels > 1 and self._past.hops % _REVIEW_HOPS == 0:
            levels = self._past.latest(_REVIEW_HOPS).var(1)
            self._ear = self._ear if levels[self._ear] >= _DEAF * levels.max() else int(levels.argmax())
        self._finder.hear(self._past.microphones[self._ear], self._past.references, self._past.now)
        if self._past.hops % (_REVIEW_HOPS if model else 2) == 0:
            self._review_delays()

    def _review_delays(self) -> None:
        model = self._model
        known = model.delays if model else {}
        patience = dict.fromkeys(known, _PATIENCE) if self._guard.proven else {}
        found = (
            self._finder.better_delay(r, known.get(r), patience.get(r, 1)) for r in range(self.references)
        )
        if delays := {r: min(delay, self._longest) for r, delay in enumerate(found) if delay is not None}:
            if self._followed_jump():
                return
            if model and not self._guard.helps:  # nothing in it is worth keeping
                model, delays = None, known | delays
            self._adopt(model, delays, REPLAYED)

    def _adopt(self, model: Model | None, delays: dict[int, float], learned: int) -> None:
        """Go on with `model`, or a new one, with these references at these delays."""
        model = model or Model(self.channels, self.references, self._hop, self._longest)
        for reference, delay in delays.items():
            model.aim(reference, delay)
            model.kalman.doubt(reference, self._level(reference, round(delay)))
        model.replay(self._past, learned)
        self._model, self._left[:], self._upset = model, 0, 0
        self._guard.forget()

    def _level(self, reference: int, delay: int) -> float:
        """The response's power, if all that was heard of late were this reference's echo."""
        start, stop = self._past.now - REPLAYED * self._hop, self._past.now
        heard = np.square(self._past.microphones[:, start:stop], dtype=float).mean()
        played = np.square(self._past.references[reference, start - delay : stop - delay], dtype=float).mean()
        return float(heard / (played + 1e-20))


def rehearse() -> None:
    """Run every kernel once, so that none is compiled or loaded while audio flows."""
    played = np.random.default_rng(0).standard_normal((8000, 1)).astype(np.float32)
    Canceller(1, 1, 8000).process(np.roll(played, 400), played)
