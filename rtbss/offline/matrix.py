"""The methods that find one matrix for a whole recording, real or complex."""

import logging
from collections.abc import Iterator

import numpy as np

from rtbss.algebra import delays
from rtbss.algebra.scale import heard_at
from rtbss.offline.recording import Recording
from rtbss.offline.variances import BlockLikelihood, MutualInformation
from rtbss.offline.whitened import Sobi, TimeFrequency
from rtbss.separators.base import Separator
from rtbss.separators.intake import Intake
from rtbss.separators.samples import Read

log = logging.getLogger(__name__)

MatrixMethod = BlockLikelihood | MutualInformation | TimeFrequency | Sobi
MATRIX_METHODS: dict[str, type[MatrixMethod]] = {
    "block-likelihood": BlockLikelihood,
    "mutual-information": MutualInformation,
    "tfd": TimeFrequency,
    "sobi": Sobi,
}
"""Each class holds its method's options."""

_FEWEST_FRAMES = 32  # to learn anything from


class FixedMatrix(Separator):
    """Plays a recording through its matrix, within the guards that every separator has."""

    def prepare(self) -> None:
        self.demixing = np.eye(self.sources, self.channels)

    def separate(self, block: np.ndarray) -> np.ndarray:
        return block @ self.demixing.T


class Repaired:
    """Reads the microphones as the matrix will get them: without bursts, and without the references' echo."""

    def __init__(self, read: Read, channels: int, references: int, samplerate: int) -> None:
        self._read, self._shape = read, (channels, references, samplerate)
        self._is_whole = False  # most recordings are, which the first pass shows

    def __call__(self) -> Iterator[np.ndarray]:
        if self._is_whole:
            yield from self._read()
            return
        intake, whole = Intake(*self._shape), True
        for block in filter(len, self._read()):
            repaired = np.vstack([piece.microphones for piece in intake.pieces(block)])
            whole = whole and np.array_equal(repaired, block)
            yield repaired
        self._is_whole = whole


def find_demixing(recording: Recording, method: MatrixMethod, sources: int) -> np.ndarray:
    """The method's rows for the loudest sources, as the first live microphone hears them."""
    powers = recording.covariance.diagonal().real
    if recording.frames < _FEWEST_FRAMES or powers.max() <= 1e-12 * np.abs(recording.mean).max() ** 2:
        return np.eye(sources, recording.channels)
    if not np.iscomplexobj(recording.covariance):
        length = recording.span(delays.EXCERPT_MS, _FEWEST_FRAMES)
        if delays.has_delays(np.concatenate(list(recording.windows(length, length, 2 * delays.EXCERPTS)))):
            log.warning("%s", delays.ADVICE)

    basis = method.identify(recording, sources)
    basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    gains = np.ones(len(basis), basis.dtype)
    heard_at(np.ascontiguousarray(np.linalg.pinv(basis)), int(np.argmax(powers > 1e-6 * powers.max())), gains)
    basis *= gains[:, None]
    return basis[np.argsort(-(basis @ recording.covariance @ basis.conj().T).diagonal().real)[:sources]]
