"""How time and frequency are cut up at one sample rate. Every length lasts about as long at any rate."""

from typing import NamedTuple, Self

import numpy as np

from rtbss.algebra.lanes import WIDTH

STEP_S = 0.008
STEPS_IN_FRAME = 4
REVIEW = 6
"""Steps from one look at the tracks to the next."""
OVERLAP = 3
"""Of the learner's frames."""
MOST_PEOPLE = 12
MOST_BINS = 256
"""Of a short frame: up to 8 kHz. What is higher does little to tell people apart."""
_SPEECH_STEP, _AUDIBLE_STEP, _NEARLY = 160, 320, 1.2  # at rates that reach 10 and 20 kHz


class Grid(NamedTuple):
    samplerate: int
    step: int
    """Frames from one short spectrum to the next, and in one partition of the convolution."""
    hop: int
    """Frames from one of the learner's long spectra to the next: whole reviews."""
    learned: int
    """The length of a long frame at the learner's own rate, which may be lower."""

    @classmethod
    def of(cls, samplerate: int, frame_ms: float, treble: bool = True) -> Self:
        """Without `treble`, what is above the speech is left to the band gains."""
        step, own = (
            2 * WIDTH * round(STEP_S * samplerate / (2 * WIDTH)),
            _AUDIBLE_STEP if treble else _SPEECH_STEP,
        )
        steps = REVIEW * max(1, round(frame_ms / 1000 / STEP_S / OVERLAP / REVIEW))
        return cls(samplerate, step, steps * step, OVERLAP * steps * (own if step > _NEARLY * own else step))

    @property
    def review_s(self) -> float:
        return REVIEW * self.step / self.samplerate

    @property
    def short(self) -> int:
        return STEPS_IN_FRAME * self.step

    @property
    def bins(self) -> int:
        """Of a short frame, as far as they are used."""
        return min(MOST_BINS, self.short // 2)

    @property
    def long(self) -> int:
        return OVERLAP * self.hop

    @property
    def reach(self) -> float:
        """The part of the spectrum that is learned."""
        return self.learned / self.long

    @property
    def bands(self) -> int:
        """Of a long frame."""
        return self.learned // 2 // WIDTH + 1

    def band(self, hertz: float) -> int:
        return min(self.bands - 1, round(hertz * self.long / self.samplerate / WIDTH))

    def hops(self, seconds: float) -> int:
        return round(seconds * self.samplerate / self.hop)

    def window(self) -> np.ndarray:
        """For short frames. It ends quickly, so that the newest sound counts."""
        fall = 3 * self.step // 4
        rise = np.sin(np.pi / 2 * np.arange(self.short - fall) / (self.short - fall)) ** 2
        return (np.r_[rise, np.cos(np.pi / 2 * np.arange(fall) / fall)] / self.short).astype(np.float32)
