"""From the model's statistics to filters for the audio path."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from rtbss.separators.room.grid import Grid
from rtbss.separators.room.learner.taps import Statistics, fit_taps
from rtbss.separators.room.path.convolver import Filter

_CUTOFF, _INTERPOLATED = 0.925, 8  # of the learner's spectrum, and of its samples on either side


@dataclass(frozen=True, eq=False)
class Design:
    """One person's filter."""

    filter: Filter
    home: int
    heard_s: float = 0
    taps: np.ndarray | None = None
    """(channels, taps) at the learner's rate, for the next fit to start from."""


class Designer:
    def __init__(self, grid: Grid, channels: int, ahead: int) -> None:
        """The filters reach `ahead` frames into the future, and half a long frame back."""
        self._grid, self._channels, self._ahead = grid, channels, ahead
        self._reach = min(ahead, grid.long // 2)
        margin = round(_INTERPOLATED / grid.reach) * (grid.reach < 1)
        self._own_reach = (self._reach - margin) * grid.learned // grid.long
        lags, radians = (
            np.arange(-margin, margin + 1),
            2 * np.pi * np.arange(grid.learned // 2 + 1) / grid.long,
        )
        low = np.sinc(_CUTOFF * grid.reach * lags) * np.kaiser(len(lags), 3)
        delay = self._reach - self._own_reach * grid.long / grid.learned
        self._interpolator = np.exp(-1j * np.outer(radians, lags + delay)) @ (low / low.sum())
        """It is the same for all microphones, so it undoes no cancellation."""

    def plain(self, home: int) -> Design:
        """Merely passes a microphone."""
        taps = np.zeros((self._channels, self._ahead + 1), np.float32)
        taps[home, self._ahead] = 1
        return Design(Filter.of(taps, self._grid.step), home)

    def fit(
        self, statistics: Statistics, channels: list[int], starts: list[Design], heard_s: list[float]
    ) -> list[Design]:
        """Improve on `starts`, using only the `channels` that the `statistics` are of."""
        reach, homes = self._own_reach, np.array([channels.index(start.home) for start in starts])
        taps = np.zeros((len(starts), self._channels, reach + self._grid.learned // 2), np.float32)
        for own, start in zip(taps, starts, strict=True):
            own[start.home, reach] = 1
            if start.taps is not None:
                own[:] = start.taps
        taps[:], taps[:, channels] = 0, fit_taps(*statistics, homes, taps[:, channels], reach)
        if not np.isfinite(taps).all():
            raise FloatingPointError("the filters are not finite")
        return [
            Design(self._filter(own), start.home, seconds, own)
            for own, start, seconds in zip(taps, starts, heard_s, strict=True)
        ]

    def _filter(self, taps: np.ndarray) -> Filter:
        grid = self._grid
        if grid.reach < 1:
            spectrum = fft.rfft(taps, grid.learned) * self._interpolator.astype(np.complex64)
            taps = fft.irfft(spectrum, grid.long)[:, : self._reach + grid.long // 2]
        if self._ahead > self._reach:
            taps = np.pad(taps, ((0, 0), (self._ahead - self._reach, 0)))
        return Filter.of(taps, grid.step, grid.reach)
