"""What a talker's variance in a band is expected to be: mostly as last found, and partly as in other bands.

That tie is what keeps a talker the same talker from one band to the next.
"""

import numpy as np

from rtbss.algebra.lanes import WIDTH
from rtbss.jit import kernel
from rtbss.separators.room.matrices import TINY
from rtbss.separators.room.memory import Memory

_LOCALITY = 0.8
_LEAST_ENVELOPE = 1e-3
_LOW_HZ = 400
_HARMONICS = 0.6
_BASS_HZ, _BASS_LOCALITY = 110, 0.1


class Priors:
    """From a model's envelopes to (bands, talkers, frames in memory)."""

    def __init__(self, memory: Memory, spare_row: bool) -> None:
        self._memory, grid, speech = memory, memory.grid, memory.grid.speech
        low, bass = (round(hertz * grid.size / grid.samplerate / WIDTH) for hertz in (_LOW_HZ, _BASS_HZ))
        self._locality = np.full((grid.bands, 1, 1), _LOCALITY, np.float32)
        self._locality[0] = 1  # below hearing, nothing moves with the voice
        # Bass that does not move with a voice is left to the background, if that has a row to hold it.
        self._locality[1:bass] = _BASS_LOCALITY if spare_row else 1
        # A fundamental moves with its next two harmonics more than with the voice as a whole.
        self._kin = np.zeros((low, speech.stop), np.float32)
        self._kin[:, speech] = (1 - _HARMONICS) / (speech.stop - speech.start)
        for band in range(low):
            self._kin[band, 2 * band + 1 : 3 * band + 4] += _HARMONICS / (band + 3)
        self._guides = np.zeros(0)

    def of_all(self, envelopes: np.ndarray) -> np.ndarray:
        own, speech = _normalised(envelopes, self._memory.slots), self._memory.grid.speech
        self._guides = guides = np.empty_like(own)
        guides[: speech.stop] = own[speech].mean(0)
        guides[speech.stop :] = own[speech.stop :].mean(0)  # hisses come between vowels
        guides[: len(self._kin)] = np.tensordot(self._kin, own[: speech.stop], 1)
        return self._blend(own)

    def of_low(self, envelopes: np.ndarray) -> np.ndarray:
        """The low bands only, with the others as at the last `of_all`."""
        return self._blend(_normalised(envelopes[: len(self._kin)], self._memory.slots))

    def _blend(self, own: np.ndarray) -> np.ndarray:
        guides = self._guides[: len(own)]
        return guides * (own / guides) ** self._locality[: len(own)]


@kernel
def _normalised(envelopes: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """The talkers' envelopes in `slots`, each with a mean of 1."""
    bands, sources, _ = envelopes.shape
    own = np.empty((bands, sources - 1, len(slots)), np.float32)
    for band in range(bands):
        for talker in range(sources - 1):
            mean = TINY
            for t, slot in enumerate(slots):
                own[band, talker, t] = envelopes[band, talker, slot]
                mean += own[band, talker, t] / len(slots)
            for t in range(len(slots)):
                own[band, talker, t] = own[band, talker, t] / mean + _LEAST_ENVELOPE
    return own
