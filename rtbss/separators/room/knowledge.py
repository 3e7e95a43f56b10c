"""What the learner has found, in the forms that others ask for. None of it is audio."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from rtbss.algebra.lanes import WIDTH, unpack
from rtbss.errors import RtbssError
from rtbss.separators.room.options import Grid

_LARGEST_TAP, _LARGEST_FACTOR = 1e4, 1e12


class Knowledge(NamedTuple):
    """A snapshot that never changes, so any thread may read it."""

    grid: Grid
    taps: np.ndarray
    seats: dict[int, int]
    channels: list[int]
    scale: np.ndarray
    signatures: np.ndarray
    mixing: np.ndarray
    gains: np.ndarray

    def steering(self) -> tuple[np.ndarray, np.ndarray]:
        bins = min(self.grid.size // 2, 8000 * self.grid.size // self.grid.samplerate)
        responses = np.zeros((*self.taps.shape[:2], bins), np.complex64)
        for output, talker in self.seats.items():
            responses[output, self.channels] = self.signatures[talker, :, :bins] / self.scale[:, None]
        return np.arange(bins) * self.grid.samplerate / self.grid.size, responses.transpose(2, 0, 1)

    def arrays(self, grid: Grid) -> dict[str, np.ndarray]:
        """`factors` is (outputs + 1, rows, channels, bins of `grid`), with the background last.

        The outer products of a source's rows add up to its covariance at the microphones.
        """
        outputs, channels, _ = self.taps.shape
        mixing, deviations = unpack(self.mixing) / self.scale[:, None], np.sqrt(unpack(self.gains))
        factors = np.zeros((outputs + 1, len(mixing), channels, mixing.shape[2]), np.complex64)
        for output, source in (self.seats | {outputs: -1}).items():
            factors[output][:, self.channels] = deviations[source, :, None] * mixing
        factors = factors.repeat(grid.size // self.grid.size, axis=3)[..., : grid.bands * WIDTH]
        return {"taps": self.taps, "factors": factors}


def checked(state: Mapping[str, np.ndarray], taps: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The taps and factors of a state, if it was saved with the settings that gave `taps` their shape."""
    outputs, channels, _ = taps.shape
    saved, factors = state.get("taps", np.zeros(0)), state.get("factors", np.zeros(0))
    if not (
        saved.shape == taps.shape
        and saved.dtype == np.float32
        and factors.ndim == 4
        and factors.shape
        == (outputs + 1, np.clip(factors.shape[1], 2, channels), channels, grid.bands * WIDTH)
        and factors.dtype == np.complex64
    ):
        raise RtbssError("the state was saved with other channels, sources or options: start without it")
    usable = (abs(saved) < _LARGEST_TAP).all() and (abs(factors) < _LARGEST_FACTOR).all()
    if not usable or np.count_nonzero(factors[:-1].any((0, 1, 3))) < 2:
        raise RtbssError("the state is damaged: start without it")
    return saved, factors


def imagined_frames(factors: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """About `count` spectra whose covariance is exactly that of one source's `factors`."""
    rows = len(factors)
    for frame in range(rows * max(1, count // rows)):
        turns = np.exp(2j * np.pi * frame * np.arange(rows) / rows).astype(np.complex64)
        yield np.einsum("r,rmf->mf", turns, factors)
