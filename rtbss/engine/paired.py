"""Talkers in step with the microphones, from a separator that also hears what we play."""

from collections.abc import Sequence

import numpy as np

from rtbss.audio.base import Input
from rtbss.errors import RtbssError
from rtbss.separators.aligned import Aligned
from rtbss.separators.base import Separator

Pair = tuple[np.ndarray, np.ndarray]
"""Talkers, and the input at the same instants."""

STEP_S = 0.008
"""How soon what we play is back as a reference. No loudspeaker's echo comes sooner."""


def check_fit(separator: Separator, input: Input) -> None:
    wanted, given = (input.channels, input.samplerate), (separator.channels, separator.samplerate)
    if given != wanted or separator.references < input.references:
        raise RtbssError(
            f"the separator takes {given[0]} microphones and {separator.references} references at "
            f"{given[1]} Hz: create it for {wanted[0]} and {input.references} at {wanted[1]} Hz"
        )


class Paired:
    """The separator's references beyond the input's own carry the talkers that go to loudspeakers."""

    def __init__(self, separator: Separator, columns: int) -> None:
        self.separator, self._aligned = separator, Aligned(separator)
        self.loopbacks = separator.channels + separator.references - columns
        self.step = round(STEP_S * separator.samplerate)
        self._unanswered = np.empty((0, columns), np.float32)
        self._played = np.zeros((separator.latency + self.step, self.loopbacks), np.float32)

    def process(self, block: np.ndarray) -> Pair:
        """With loopbacks, at most `step` frames; and `play` must follow."""
        heard = block
        if self.loopbacks:
            heard = np.concatenate((block, self._played[: len(block)]), axis=1)
            self._played = self._played[len(block) :]
        self._unanswered = np.concatenate((self._unanswered, block)) if len(self._unanswered) else block
        return self._paired(self._aligned.process(heard))

    def play(self, talkers: np.ndarray, playing: Sequence[int]) -> None:
        """More talkers than loopbacks share them."""
        played = np.zeros((len(talkers), self.loopbacks), np.float32)
        for place, talker in enumerate(playing):
            played[:, place % self.loopbacks] += talkers[:, talker]
        self._played = np.concatenate((self._played, played))

    def flush(self) -> Pair:
        """Ends the stream."""
        return self._paired(self._aligned.flush())

    def _paired(self, talkers: np.ndarray) -> Pair:
        block, self._unanswered = self._unanswered[: len(talkers)], self._unanswered[len(talkers) :]
        return talkers, block
