"""The whole way from the references to the microphones, and one hop of learning it."""

import numpy as np

from rtbss.separators.echo.frames import hops
from rtbss.separators.echo.history import History
from rtbss.separators.echo.kalman import Kalman
from rtbss.separators.echo.loudspeakers import EVERY, Loudspeakers
from rtbss.separators.echo.responses import PARTITIONS, Responses

REPLAYED = hops(0.4)
"""Finding a delay takes a while; so many hops of that while are learned from afterwards."""
# Changing the taps is the dearest part, so corrections wait until they come to this share of an error.
_WORTH_DOING, _LONGEST_WAIT = 0.5, 16


class Model:
    """Methods take (channels, samples) histories of the microphones and references, and a place in them."""

    def __init__(self, channels: int, references: int, hop: int, longest: int) -> None:
        self.loudspeakers = Loudspeakers(references, hop, longest)
        self.responses = Responses(channels, references, hop)
        self.kalman = Kalman(references, PARTITIONS, hop + 1)
        self._hop, self._count, self._predicted = hop, 0, 0
        self._sizes = channels, references, hop, longest
        self._owed, self._volume = 0.0, 1.0
        self.complete = False
        """Whether every reference has been found."""
        self._found: frozenset[int] = frozenset()
        self._leads = np.zeros(references, np.int64)  # the taps ahead of the direct sound

    @property
    def delays(self) -> dict[int, float]:
        """In samples, for the references that have been found."""
        return {r: float(self.loudspeakers.lags[r] + self._leads[r]) for r in self._found}

    def copy(self, into: Model | None = None) -> Model:
        """Fresh memory costs far more than filling it, so an earlier copy's can be used again."""
        into = into or Model(*self._sizes)
        _overwrite(into, self)
        return into

    def aim(self, reference: int, delay: float) -> None:
        """Put the start of a reference's responses just ahead of `delay`. They predict what they did."""
        self.responses.correct(self._leads, 1.0)
        lags = self.loudspeakers.lags
        moved = max(round(delay - self._hop / 2 - lags[reference]), -int(np.floor(lags[reference])))
        lags[reference] += moved
        self.responses.shift(reference, -moved)
        self._leads[reference] = min(max(round(delay - lags[reference]), 0), self._hop // 2)
        self._found |= {reference}
        self.complete = len(self._found) == len(lags)

    def postpone(self, by: float) -> None:
        """Expect the same echo so many samples later."""
        for reference, delay in self.delays.items():
            self.loudspeakers.lags[reference] += by
            self.aim(reference, delay + by)

    def predict(self, references: np.ndarray, begin: int, known: int) -> None:
        """Fill `responses.echo` for the hop from `begin`, at least as far as the references are `known`."""
        if known > self._predicted:
            start, self._predicted = self._predicted, self.loudspeakers.playable(known)
            self.loudspeakers.play(references, begin, start, self._predicted)
            self.responses.apply(self.loudspeakers.played, start, self._predicted)

    def finish_hop(self, microphones: np.ndarray, now: int, learn: bool) -> None:
        loudspeakers, responses, kalman = self.loudspeakers, self.responses, self.kalman
        played, errors, echoes = responses.compare(loudspeakers.played, self._leads, microphones, now)
        kalman.hear(played)
        if learn and kalman.update(errors, echoes):
            self._count += 1
            responses.note(kalman.gains, errors)
            if self._count % EVERY == 0:
                m = self._count // EVERY % len(errors)  # the microphones take turns
                direct = responses.spectra[m]
                self._volume *= loudspeakers.learn(errors[m], echoes[m], kalman.variance, direct, self._leads)
            self._owed += max(kalman.step, _WORTH_DOING / _LONGEST_WAIT)
            if self._owed >= _WORTH_DOING:
                responses.correct(self._leads, self._volume)
                self._owed, self._volume = 0.0, 1.0
        loudspeakers.advance()
        responses.advance()
        self._predicted = 0

    def replay(self, past: History, learned: int) -> None:
        """Hear the past again at the new lags, and learn from its last hops."""
        count = PARTITIONS + 2 + learned
        self.loudspeakers.delay(-count * self.loudspeakers.drift)
        for left in reversed(range(count)):
            end = past.now - left * self._hop
            self.predict(past.references, end - self._hop, self._hop)
            self.finish_hop(past.microphones, end, learn=left < learned)


def _overwrite(target: object, source: object) -> None:
    for name, value in vars(source).items():
        if isinstance(value, np.ndarray):  # as bytes: NumPy would copy lanes field by field
            getattr(target, name).view(np.uint8)[:] = value.view(np.uint8)
        elif isinstance(value, Loudspeakers | Responses | Kalman):
            _overwrite(getattr(target, name), value)
        else:
            setattr(target, name, value)
