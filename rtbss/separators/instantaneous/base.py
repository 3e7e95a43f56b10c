"""What the separators of instantaneous mixtures share: everything but their learning rule.

Audio goes through one matrix, with no delay. After each hop the method learns from it, and the next hop
fades to the new matrix.
"""

from abc import abstractmethod
from collections import deque
from collections.abc import Mapping

import numpy as np

from rtbss.algebra import delays
from rtbss.errors import RtbssError
from rtbss.jit import kernel
from rtbss.separators.base import Separator
from rtbss.separators.hops import Hops
from rtbss.separators.instantaneous.demixer import Demixer
from rtbss.separators.instantaneous.presence import Presence


class Instantaneous(Separator):
    """A method fills in `begin` and `learn`."""

    removes_dc = True

    @abstractmethod
    def begin(self) -> int:
        """Allocate the learner's state, and return the length of its hop in frames."""

    @abstractmethod
    def learn(self, basis: np.ndarray, hop: np.ndarray, covariance: np.ndarray, dither: np.ndarray) -> None:
        """Improve the square `basis` in place, from a zero-mean (channels, frames) hop and its covariance.

        `dither` is a noise power to assume on each channel.
        """

    @property
    def demixing(self) -> np.ndarray:
        """The (sources, channels) matrix: after a fade, the output is `block @ demixing.T` less any DC."""
        return self._demixer.target.copy()

    def prepare(self) -> None:
        frames = self.begin()
        self._hop = np.zeros((self.channels, frames), np.float32)
        self._cutter, self._hops = Hops(frames, self.channels), 0
        self._covariance = np.zeros((self.channels, self.channels))
        self._presence = Presence(self.channels, frames / self.samplerate)
        self._demixer = Demixer(self.channels, self.sources)
        self._excerpts: deque[np.ndarray] = deque(maxlen=delays.EXCERPTS)

    def separate(self, block: np.ndarray) -> np.ndarray:
        out = np.empty((len(block), self.sources), np.float32)
        demixer, done = self._demixer, 0
        filled = self._cutter.filled
        for piece, full in self._cutter.cut(block):
            _demix(piece, self._hop, filled, demixer.origin, demixer.target, out[done:])
            done, filled = done + len(piece), 0
            if full:
                self._finish_hop()
        return out

    def _finish_hop(self) -> None:
        demixer, presence = self._demixer, self._presence
        demixer.origin[:] = demixer.target
        if self.frozen:
            return
        self._hops += 1
        late = self._late_channels()
        for channel in late:
            self._hop[channel] = 0
        _centre(self._hop)
        measure_covariance(self._hop, self._covariance)
        if presence.hear(self._covariance, demixer.basis):
            self.learn(demixer.basis, self._hop, self._covariance, presence.dither)
            demixer.settle(presence, self.usable[0])
            self._keep_excerpt()
        for channel in late:
            demixer.target[:, channel] = 0

    def _late_channels(self) -> list[int]:
        """The only faults to force out. The learner copes with a dead, copied or hissing channel by itself,
        and a channel of steady noise may be just what cancels that noise in the others."""
        return list(self._intake.monitor.late)

    def _keep_excerpt(self) -> None:
        if len(self._excerpts) < delays.EXCERPTS or self._hops % 8 == 0:
            self._excerpts.append(self._hop[:, : self.samplerate * delays.EXCERPT_MS // 1000].copy())

    def advice(self) -> str | None:
        return delays.ADVICE if delays.has_delays(np.array(self._excerpts.copy())) else None

    def state(self) -> dict[str, np.ndarray]:
        return {name: array.copy() for name, array in self._learned().items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for name, array in self._learned().items():
            saved = np.asarray(state.get(name))
            if saved.shape != array.shape or saved.dtype != array.dtype or not np.isfinite(saved).all():
                raise RtbssError(
                    f"the saved state is not that of an instantaneous method with {self.channels} channels "
                    f"and {self.sources} sources ('{name}' does not fit): start without it"
                )
        rows = np.arange(self.channels)
        if (
            (np.sort(state["order"]) != rows).any()
            or (state["levels"] < 0).any()
            or (state["usual"].diagonal() < 0).any()
            or not np.allclose(state["basis"] @ state["mixing"], np.eye(self.channels), atol=1e-3)
        ):
            raise RtbssError("the saved state is damaged: start without it")
        for name, array in self._learned().items():
            array[:] = state[name]
        demixer = self._demixer
        rows = demixer.order[: self.sources]
        demixer.origin[:] = demixer.target[:] = demixer.gains[rows, None] * demixer.basis[rows]
        if state["levels"].any():
            self._presence.doubt()  # the learner's own memory is empty, and needs time to do better

    def _learned(self) -> dict[str, np.ndarray]:
        demixer, presence = self._demixer, self._presence
        return {
            "basis": demixer.basis,
            "mixing": demixer.mixing,
            "order": demixer.order,
            "gains": demixer.gains,
            "levels": presence.levels,
            "usual": presence.usual,
            "recent": presence.recent,
        }


@kernel
def _demix(
    piece: np.ndarray, hop: np.ndarray, filled: int, origin: np.ndarray, target: np.ndarray, out: np.ndarray
) -> None:
    """Lay `piece` into the (channels, frames) `hop` from `filled` on, and separate it there."""
    count = len(piece)
    source, fade = np.empty(count, np.float32), np.empty(count, np.float32)
    for t in range(count):
        fade[t] = np.float32(np.int32(filled + t + 1)) * np.float32(1 / hop.shape[1])
    for c in range(len(hop)):
        channel = hop[c, filled:]
        for t in range(count):
            channel[t] = piece[t, c]
    for k in range(len(target)):
        for t in range(count):
            source[t] = 0
        for c in range(len(hop)):
            channel, weight, change = hop[c, filled:], origin[k, c], target[k, c] - origin[k, c]
            for t in range(count):
                source[t] += (weight + change * fade[t]) * channel[t]
        for t in range(count):
            out[t, k] = source[t]


@kernel
def _centre(hop: np.ndarray) -> None:
    for c in range(len(hop)):
        total = 0.0
        for t in range(hop.shape[1]):
            total += hop[c, t]
        for t in range(hop.shape[1]):
            hop[c, t] -= np.float32(total / hop.shape[1])


@kernel
def measure_covariance(hop: np.ndarray, covariance: np.ndarray) -> None:
    """In double precision, because a silent source shows as a very small eigenvalue."""
    for a in range(len(hop)):
        for b in range(a + 1):
            total = 0.0
            for t in range(hop.shape[1]):
                total += np.float64(hop[a, t]) * np.float64(hop[b, t])
            covariance[a, b] = covariance[b, a] = total / hop.shape[1]
