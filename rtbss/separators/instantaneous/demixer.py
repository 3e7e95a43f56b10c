"""From a learner's square matrix to the outputs: what to believe, which rows to play, and how loud."""

import numpy as np

from rtbss.algebra.inverse import invert
from rtbss.algebra.scale import heard_at
from rtbss.jit import brief_kernel
from rtbss.separators.instantaneous.presence import Presence, output_power

_SPARE = 1e-2  # keeps rows of faint noise from being raised to the level of the sources
_LOUDER = 4.0  # what it takes to win another source's output
_AUDIBLE = 1e-3  # of the loudest source: background noise wins no output


class Demixer:
    """There is a row for every channel, however few the sources: spare rows take up noise and intruders."""

    def __init__(self, channels: int, sources: int) -> None:
        self.basis = np.eye(channels)
        """The papers' B. The learner changes it in place, and `settle` vets the change."""
        self.mixing = np.eye(channels)
        """Its inverse when last settled."""
        self.order = np.arange(channels)
        """The rows behind the outputs, then the spare ones."""
        self.gains = np.ones(channels)
        self.target = np.eye(sources, channels, dtype=np.float32)
        """The matrix that the present hop fades to."""
        self.origin = self.target.copy()

    def settle(self, presence: Presence, microphone: int) -> None:
        _accept(self.basis, self.mixing, presence.scores)
        _level(self.basis, self.mixing, presence.usual)
        heard_at(self.mixing, microphone, self.gains)
        _choose(self.basis, self.gains, presence.recent, self.order, self.target)


@brief_kernel
def _accept(basis: np.ndarray, mixing: np.ndarray, presence: np.ndarray) -> None:
    """Take the learner's word for the sources that sound. The others keep their column of `mixing`."""
    size = len(basis)
    proposed = np.zeros((size, size))
    invert(basis, proposed)
    for k in range(size):
        for c in range(size):
            proposed[c, k] = proposed[c, k] if presence[k] > 0 else mixing[c, k]
    if invert(proposed, basis):
        for c in range(size):
            for k in range(size):
                mixing[c, k] = proposed[c, k]
    else:
        invert(mixing, basis)


@brief_kernel
def _level(basis: np.ndarray, mixing: np.ndarray, usual: np.ndarray) -> None:
    """Give the rows equal power, whatever the microphones' gains: the gradient rule crawls otherwise."""
    for k in range(len(basis)):
        power = output_power(basis, k, usual)
        for c in range(len(basis)):
            power += _SPARE * basis[k, c] ** 2 * (usual[c, c] + 1e-6)
        for c in range(len(basis)):
            basis[k, c] /= np.sqrt(power)
            mixing[c, k] *= np.sqrt(power)


@brief_kernel
def _choose(
    basis: np.ndarray, gains: np.ndarray, recent: np.ndarray, order: np.ndarray, target: np.ndarray
) -> None:
    """Give the faintest output to the loudest spare row, if that is clearly louder, and fill `target`."""
    sources, channels = len(target), len(basis)
    faintest, least, spare, most, top = 0, np.inf, 0, 0.0, 0.0
    for place in range(channels):
        power = gains[order[place]] ** 2 * output_power(basis, order[place], recent)
        top = max(top, power)
        if place < sources and power < least:
            faintest, least = place, power
        if place >= sources and power > most:
            spare, most = place, power
    if most > max(_LOUDER * least, _AUDIBLE * top):
        order[faintest], order[spare] = order[spare], order[faintest]
    for k in range(sources):
        for c in range(channels):
            target[k, c] = gains[order[k]] * basis[order[k], c]
