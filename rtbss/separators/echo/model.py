"""The whole way from the references to the microphones, and one hop of learning it."""

import numpy as np

from rtbss.separators.echo.frames import hops
from rtbss.separators.echo.kalman import Kalman
from rtbss.separators.echo.loudspeakers import EVERY, Loudspeakers
from rtbss.separators.echo.responses import PARTITIONS, Responses

REPLAYED = hops(0.4)
"""Finding a delay takes a while; so many hops of that while are learned from afterwards."""


class Model:
    """Methods take (channels, samples) histories of the microphones and references, and a place in them."""

    def __init__(self, channels: int, references: int, hop: int, longest: int) -> None:
        self.loudspeakers = Loudspeakers(references, hop, longest)
        self.responses = Responses(channels, references, hop)
        self.kalman = Kalman(references, PARTITIONS, hop + 1)
        self._hop, self._count = hop, 0
        self._found = np.zeros(references, bool)
        self._leads = np.zeros(references, np.int64)  # the taps ahead of the direct sound

    def delay(self, reference: int) -> float | None:
        """In samples, once it has been found."""
        return self.loudspeakers.lags[reference] + self._leads[reference] if self._found[reference] else None

    def aim(self, reference: int, delay: float) -> None:
        """Put the start of a reference's responses just ahead of `delay`. They predict what they did."""
        lags = self.loudspeakers.lags
        moved = max(round(delay - self._hop / 2 - lags[reference]), -int(np.floor(lags[reference])))
        lags[reference] += moved
        self.responses.shift(reference, -moved)
        self._leads[reference] = min(max(round(delay - lags[reference]), 0), self._hop // 2)
        self._found[reference] = True

    def postpone(self, by: float) -> None:
        """Expect the same echo so many samples later."""
        for reference in np.flatnonzero(self._found):
            self.loudspeakers.lags[reference] += by
            self.aim(reference, self.loudspeakers.lags[reference] + self._leads[reference])

    def predict(self, references: np.ndarray, begin: int, start: int, stop: int) -> None:
        """Complete `responses.echo` for this part of the hop that begins at `begin`."""
        self.loudspeakers.play(references, begin, start, stop)
        self.responses.apply(self.loudspeakers.played, start, stop)

    def finish_hop(self, microphones: np.ndarray, now: int, learn: bool) -> None:
        loudspeakers, responses, kalman = self.loudspeakers, self.responses, self.kalman
        played, errors, echoes = responses.compare(loudspeakers.played, self._leads, microphones, now)
        kalman.hear(played)
        if learn and kalman.update(errors, echoes):
            self._count += 1
            volume = 1.0
            if self._count % EVERY == 0:
                m = self._count // EVERY % len(errors)  # the microphones take turns
                variance = kalman.variance.view(np.float32)
                volume = loudspeakers.learn(errors[m], echoes[m], variance, responses.spectra[m], self._leads)
            responses.correct(kalman.gains, errors, self._leads, volume)
        loudspeakers.advance()
        responses.advance()

    def replay(self, microphones: np.ndarray, references: np.ndarray, now: int, learned: int) -> None:
        """Hear the past again at the new lags, and learn from its last hops."""
        count = PARTITIONS + 2 + learned
        self.loudspeakers.delay(-count * self.loudspeakers.drift)
        for left in reversed(range(count)):
            end = now - left * self._hop
            self.predict(references, end - self._hop, 0, self._hop)
            self.finish_hop(microphones, end, learn=left < learned)
