"""The long frames that the learner remembers, with the tracker's word on who is how loud in each."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from rtbss.algebra import lanes
from rtbss.algebra.lanes import COMPLEX, WIDTH
from rtbss.jit import kernel
from rtbss.separators.room.grid import MOST_PEOPLE, OVERLAP, Grid

BACKGROUND = MOST_PEOPLE
"""The row after the people's."""
_LEVEL_S = 2
_OUTGROWN_S = 5  # by then, real frames have taken over from the made-up ones of a saved state
_AIM = 3
_NEAR = 0.5  # radians: a frame counts half when its people have since moved this far
_LOUDEST = 10  # times the usual power: beyond it a frame is turned down, so that a bang is just a frame
_PAUSE_PACE = 5  # pauses are all alike, and are forgotten this much sooner


class Hop(NamedTuple):
    audio: np.ndarray
    """(frames, channels)"""
    loudness: np.ndarray
    """(reviews, rows, short bins): each person's power, and then the noise floor."""
    heard: np.ndarray
    """(reviews, people's rows)"""
    bass: np.ndarray
    """(reviews, people's rows, channels) lanes: their signatures below 500 Hz."""
    places: np.ndarray
    """(reviews, people's rows, channels): their delays."""


class Memory:
    """Frames in numbered slots. Each ages only while its owner speaks, so a monologue displaces nobody."""

    def __init__(self, grid: Grid, channels: int, seconds: float) -> None:
        self.grid, capacity = grid, grid.hops(seconds)
        self.spectra = lanes.zeros((grid.bands, capacity, channels), COMPLEX)
        self.guide = np.zeros((grid.bands, BACKGROUND + 1, capacity), np.float32)
        self.channels = list(range(channels))
        """The input's channels that `spectra` has."""
        self.used, self.owners = np.zeros(capacity, bool), np.zeros(capacity, int)
        self.unseen = np.zeros(capacity, bool)
        """Frames that no model has been fitted to yet."""
        self.imagined = np.zeros(capacity, bool)
        self.clocks = np.zeros(BACKGROUND + 1)
        """For how many seconds each row has been heard."""
        self.stamps = np.zeros(capacity)
        """Each frame's time on its owner's clock."""
        self.places = np.zeros((capacity, MOST_PEOPLE, channels), np.float32)
        """Where everyone was in each frame; NaN until that is known."""
        self.shares = np.zeros((capacity, MOST_PEOPLE), np.float32)
        self._window = np.sin(np.pi * np.arange(grid.long, dtype=np.float32) / grid.long) ** 2
        self._hops: list[Hop] = []
        self._level = 0.0
        middles = (np.arange(grid.bands) + 0.5) * WIDTH * grid.short / grid.long
        self._bins = np.minimum(middles.round().astype(int), grid.bins - 1)
        self.bass = int((self._bins < WIDTH).sum())
        """How many bands are below 500 Hz."""

    def hear(self, hop: Hop) -> None:
        if (self.imagined & self.used).any():
            np.copyto(self.places, hop.places[0], where=np.isnan(self.places))
            clocks = np.append(self.clocks[:BACKGROUND], self.clocks[:BACKGROUND].max())
            self.used &= ~self.imagined | (clocks[self.owners] < _OUTGROWN_S)
        self._hops = [*self._hops[1 - OVERLAP :], hop]
        audio, loudness = (np.concatenate([each[part] for each in self._hops]) for part in (0, 1))
        if len(audio) < self.grid.long:
            return
        heard = np.concatenate([each.heard for each in self._hops]).sum(0)
        weights = self._window[:: len(audio) // len(loudness)] ** 2
        guide = np.tensordot(weights, loudness, 1)
        spectrum = fft.rfft(audio[:, self.channels].T * self._window, norm="ortho")
        power = float(np.vdot(spectrum[:, WIDTH:], spectrum[:, WIDTH:]).real) / spectrum.size
        if not 1e-24 < power < 1e30 or not all(each.audio[0].any() for each in self._hops):
            return  # digital silence, or the click at its edge
        owner = int((guide[:BACKGROUND].sum(1) * (heard > 0)).argmax()) if heard.any() else BACKGROUND
        seconds = self.grid.hop / self.grid.samplerate
        if owner == BACKGROUND:
            self.clocks[owner] += _PAUSE_PACE * seconds
        else:
            self.clocks[:BACKGROUND] += seconds * (heard > 0)
            pace = seconds / _LEVEL_S if 1e-3 < power / (self._level or 1e-60) < 1e3 else 1
            self._level = self._level ** (1 - pace) * power**pace
        if self._level:
            gain = 1 / max(self._level, power / _LOUDEST)
            guide *= np.float32(power * gain / (guide[:, 1:].sum() + 1e-30))
            spectrum, guide = spectrum * np.float32(gain**0.5), guide.T[self._bins]
            self._aim(spectrum, self._hops[OVERLAP // 2].bass[-1], np.flatnonzero(heard), guide)
            self.add(spectrum, guide, owner, self._hops[OVERLAP // 2].places[-1])

    def nearness(self, places: np.ndarray) -> np.ndarray:
        """From 0 to 1: how well each frame stands for the people at `places`."""
        then, now = (each[..., self.channels] for each in (self.places, places))
        reach = max(now.var(1).max(), 0.25)
        angles = np.nan_to_num((then - now).var(2)) / (np.maximum(then.var(2), reach) * _NEAR**2)
        return 1 / (1 + (np.nan_to_num(angles) ** 2 * self.shares).sum(1))

    def _aim(self, spectrum: np.ndarray, signatures: np.ndarray, rows: np.ndarray, guide: np.ndarray) -> None:
        """Move the bass's guide towards whom it points at. Short frames are too blurred to show that."""
        if len(rows) < 2:
            return
        bins = self._bins[: self.bass]
        own = signatures[rows][:, self.channels]
        own = (own["re"] + 1j * own["im"])[..., bins].transpose(2, 0, 1)
        own /= np.linalg.norm(own, axis=2, keepdims=True) + 1e-20
        heard = spectrum[:, : len(bins) * WIDTH].reshape(len(spectrum), -1, WIDTH).swapaxes(0, 1)
        closeness = (abs(own.conj() @ heard) ** 2).sum(2) / ((abs(heard) ** 2).sum((1, 2))[:, None] + 1e-20)
        apart = (1 - abs(own.conj() @ own.swapaxes(1, 2)) ** 2).sum((1, 2)) / (len(rows) * (len(rows) - 1))
        behind = (closeness.max(1, keepdims=True) - closeness) / (apart[:, None] + 1e-6)
        told = guide[: len(bins), rows]
        aimed = (told + 1e-30) * np.exp(-_AIM * np.minimum(behind, 1.5))
        guide[: len(bins), rows] = aimed * (told.sum(1) / aimed.sum(1))[:, None]

    def add(self, spectrum: np.ndarray, guide: np.ndarray, owner: int, places: np.ndarray | float) -> None:
        """Remember a (channels, bins) spectrum and its (bands, rows) guide, in place of the oldest frame."""
        slot = int(np.where(self.used, self.clocks[self.owners] - self.stamps, np.inf).argmax())
        _store(spectrum, self.spectra, slot)
        self.guide[:, :, slot], self.used[slot] = guide, True
        self.owners[slot], self.stamps[slot] = owner, self.clocks[owner]
        self.unseen[slot], self.imagined[slot], self.places[slot] = True, False, places
        self.shares[slot] = guide[:, :BACKGROUND].sum(0) / (guide.sum() + 1e-30)

    def imagine(self, factors: np.ndarray, owners: list[int], seconds: float) -> None:
        """Add frames whose covariances are exactly those of the owners' (rows, channels, bins) `factors`."""
        rows, scale = factors.shape[1], np.sqrt((abs(factors[:-1]) ** 2).sum(1).mean(dtype=float) + 1e-60)
        count = rows * max(1, min(self.grid.hops(seconds), len(self.used) // len(owners)) // rows)
        turns = np.exp(2j * np.pi * np.outer(np.arange(count), np.arange(rows)) / rows) / scale
        for owner, source in zip(owners, factors, strict=True):
            guide = np.zeros(self.guide.shape[:2], np.float32)
            guide[:, [BACKGROUND, owner]] = 1e-3, 1
            for spectrum in np.tensordot(turns, source, 1).astype(np.complex64):
                self.add(spectrum, guide, owner, np.nan)
        self.clocks[owners], self.imagined = seconds, self.used.copy()

    def forget(self, row: int) -> None:
        self.guide[:, row] = self.shares[:, row] = self.clocks[row] = 0
        self.used &= self.owners != row

    def keep_channels(self, channels: list[int]) -> None:
        """A channel that is not in the frames makes them useless."""
        spectra = lanes.zeros((*self.spectra.shape[:2], len(channels)), COMPLEX)
        if set(channels) <= set(self.channels):
            np.take(self.spectra, [self.channels.index(channel) for channel in channels], axis=2, out=spectra)
        else:
            self.used[:] = self.clocks[:] = 0
        self.channels, self.spectra = channels, spectra


@kernel
def _store(spectrum: np.ndarray, spectra: np.ndarray, slot: int) -> None:
    top = spectrum.shape[1] - 1
    for band in range(len(spectra)):
        for channel in range(len(spectrum)):
            cell = spectra[band, slot, channel]
            for lane in range(WIDTH):
                value = spectrum[channel, min(band * WIDTH + lane, top)]
                cell.re[lane], cell.im[lane] = value.real, value.imag
