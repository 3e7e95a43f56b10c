"""The long frames that the learner remembers, with the tracker's word on who is how loud in each."""

from collections import deque
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from rocket_fft import r2c

from rtbss.algebra import lanes
from rtbss.algebra.lanes import COMPLEX, WIDTH
from rtbss.jit import brief_kernel, kernel
from rtbss.separators.room.grid import MOST_PEOPLE, OVERLAP, REVIEW, Grid
from rtbss.separators.room.learner import guide

BACKGROUND = MOST_PEOPLE
"""The row after the people's."""
_LEVEL_S, _HISS, _VOICELESS_HZ = 2, 0.05, 75
_OUTGROWN_S = 2.3  # by then, real frames have taken over from the made-up ones of a saved state
_SHORTEST, _WIDENING_S = 0.5, 4
_UNNOTICED_S = 1  # for so long, a newcomer may have been taken for the others
_NEAR = 0.5  # radians: a frame counts for less once its people have moved this far
_FORGIVING = 1 / 3  # but not much less: a fit to few frames is worse than one to stale frames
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
    """(people's rows, channels) lanes: their signatures below 500 Hz, at its end."""
    places: np.ndarray
    """(people's rows, channels): their delays."""

    @classmethod
    def blank(cls, grid: Grid, channels: int) -> Self:
        reviews = grid.hop // (REVIEW * grid.step)
        return cls(
            np.empty((grid.hop, channels), np.float32),
            np.empty((reviews, BACKGROUND + 1, grid.bins), np.float32),
            np.zeros((reviews, MOST_PEOPLE)),
            np.empty((MOST_PEOPLE, channels), COMPLEX),
            np.empty((MOST_PEOPLE, channels), np.float32),
        )


class Memory:
    """Frames in numbered slots. Each ages only while its owner speaks, so a monologue displaces nobody."""

    def __init__(self, grid: Grid, channels: int, seconds: float, hurried: bool) -> None:
        """If `hurried`, a newcomer's first frames are short, which makes more of little speech."""
        self._shortest = _SHORTEST if hurried else 1
        self.grid, capacity = grid, grid.hops(seconds)
        self.spectra = self._room = lanes.zeros((grid.bands, capacity, channels), COMPLEX)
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
        self._hops = deque[Hop](maxlen=OVERLAP)
        self._latest = deque[int](maxlen=grid.hops(_UNNOTICED_S))
        self._level, self._enrolled = 0.0, 0
        middles = (np.arange(grid.bands) + 0.5) * WIDTH * grid.short / grid.long
        self._bins = np.minimum(middles.round().astype(int), grid.bins - 1)

    def hear(self, hop: Hop) -> None:
        if self.imagined.any():
            np.copyto(self.places, hop.places, where=np.isnan(self.places))
            clocks = np.append(self.clocks[:BACKGROUND], self.clocks[:BACKGROUND].max())
            self.used &= ~self.imagined | (clocks[self.owners] < _OUTGROWN_S)
            self.imagined &= self.used
        self._hops.append(hop)
        if len(self._hops) < OVERLAP or not all(each.audio[0].any() for each in self._hops):
            return  # digital silence, or the click at its edge
        heard = np.concatenate([each.heard for each in self._hops]).sum(0) > 0
        spectrum, loudness = self._frame(self.clocks[:BACKGROUND].min(where=heard, initial=_WIDENING_S))
        audible = spectrum[:, WIDTH:]
        power = float(np.vdot(audible, audible).real) / audible.size
        if not 1e-24 < power < 1e30:
            return
        seconds, owner = self.grid.hop / self.grid.samplerate, BACKGROUND
        if heard.any():
            owner = int((loudness[:BACKGROUND].sum(1) * heard).argmax())
            self.clocks[:BACKGROUND] += seconds * heard
            pace = seconds / _LEVEL_S if 1e-3 < power / (self._level or 1e-60) < 1e3 else 1
            self._level = self._level ** (1 - pace) * power**pace
        else:
            self.clocks[owner] += _PAUSE_PACE * seconds
        if self._level:
            gain, middle = max(self._level, power / _LOUDEST) ** -0.5, self._hops[OVERLAP // 2]
            people = middle.bass.take(self.channels, 1), self.clocks[:BACKGROUND].nonzero()[0], heard
            self._latest.append(slot := self._claim(owner, loudness, middle.places))
            self._store(spectrum, loudness, gain, people, slot)

    def nearness(self, places: np.ndarray) -> np.ndarray:
        """From 0 to 1: how well each frame stands for the people at `places`."""
        nearness = _nearness(self.places, places, self.shares, np.array(self.channels))
        nearness[self.imagined] **= 1 / _FORGIVING  # the array may have been turned since the state was saved
        return nearness

    def imagine(self, factors: np.ndarray, owners: list[int], seconds: float) -> None:
        """Add frames whose covariances are those of the owners' (rows, channels, bins) `factors`.

        A little hiss gives them full rank. Without it, the taps take many fits to converge.
        """
        (_, some, channels, _), power = (
            factors.shape,
            sum(np.vdot(each, each).real / each[0].size for each in factors[:-1]),
        )
        rows, gain = some + channels, float(power / max(1, len(owners) - 1) + 1e-60) ** -0.5
        count = rows * max(1, min(self.grid.hops(seconds), len(self.used) // len(owners)) // rows)
        turns = np.exp(2j * np.pi * np.outer(np.arange(count), np.arange(rows)) / rows).astype(np.complex64)
        nobody = lanes.zeros((0, 0), COMPLEX), np.zeros(0, int), np.zeros(0, bool)
        for owner, source in zip(owners, factors, strict=True):
            loudness = np.zeros((BACKGROUND + 1, self.grid.bins), np.float32)
            loudness[BACKGROUND], loudness[owner] = 1e-3, 1
            hiss = _HISS * np.linalg.norm(source, axis=0)
            for turn in turns:
                spectrum = np.tensordot(turn[:some], source, 1) + turn[some:, None] * hiss
                self._store(spectrum, loudness, gain, nobody, self._claim(owner, loudness, np.nan))
        self.clocks[owners], self.imagined = seconds, self.used.copy()

    def enrol(self, row: int) -> None:
        """Give a row to somebody new. The latest frames are as likely theirs as the others'."""
        self.guide[:, row] = self.shares[:, row] = self.clocks[row] = 0
        self.used &= self.owners != row
        latest, self._enrolled = list(self._latest), max(self._enrolled, row + 1)
        self.guide[:, row, latest] = self.guide[:, :BACKGROUND, latest].sum(1)

    def keep_channels(self, channels: list[int]) -> None:
        """A channel that is not in the frames makes them useless. They are too large to have twice."""
        bands, capacity, _ = self._room.shape
        spectra = self._room.reshape(-1)[: bands * capacity * len(channels)].reshape(bands, capacity, -1)
        if set(channels) <= set(self.channels):
            columns = [self.channels.index(channel) for channel in channels]
            for new, old in zip(spectra, self.spectra, strict=True):
                new[:] = old.take(columns, 1)
        else:
            self.used[:] = self.clocks[:] = 0
        self.channels, self.spectra = channels, spectra

    def _store(self, spectrum: np.ndarray, loudness: np.ndarray, gain: float, people: Any, slot: int) -> None:
        bands: Any = self._bins, self.grid.band(_VOICELESS_HZ), self.spectra, self.guide, slot
        guide.store(spectrum, loudness, gain, self._enrolled, *people, *bands)

    def _frame(self, experience_s: float) -> tuple[np.ndarray, np.ndarray]:
        """The latest (channels, bins) spectrum, and its (rows, short bins) loudness."""
        long, loudness = self.grid.long, np.concatenate([each.loudness for each in self._hops])
        length = round(long * min(1, self._shortest + experience_s / _WIDENING_S))
        window, weights = _window(long, length, len(loudness))
        mean = (weights @ loudness.reshape(len(loudness), -1)).reshape(loudness.shape[1:])
        audio = np.concatenate([each.audio for each in self._hops])
        return _spectrum(audio, np.array(self.channels), window), mean

    def _claim(self, owner: int, loudness: np.ndarray, places: np.ndarray | float) -> int:
        """The oldest frame's slot, for a new one."""
        slot = int(np.where(self.used, self.clocks[self.owners] - self.stamps, np.inf).argmax())
        self.used[slot], self.owners[slot], self.stamps[slot] = True, owner, self.clocks[owner]
        self.unseen[slot], self.imagined[slot], self.places[slot] = True, False, places
        powers = loudness.sum(1)
        self.shares[slot] = powers[:BACKGROUND] / (powers.sum() + 1e-30)
        return slot


@lru_cache(8)
def _window(size: int, length: int, reviews: int) -> tuple[np.ndarray, np.ndarray]:
    """Half a sine over the last `length` frames, which is wider than Hann's, and its power in each review."""
    window = np.zeros(size, np.float32)
    window[-length:] = np.sin(np.pi / length * np.arange(length, dtype=np.float32))
    return window, np.square(window).reshape(reviews, -1).mean(1)


@kernel
def _spectrum(audio: np.ndarray, channels: np.ndarray, window: np.ndarray) -> np.ndarray:
    frame = np.empty((len(channels), len(window)), np.float32)
    for i, channel in enumerate(channels):
        for t in range(len(window)):
            frame[i, t] = audio[t, np.uintp(channel)] * window[t]
    spectrum = np.empty((len(channels), len(window) // 2 + 1), np.complex64)
    r2c(frame, spectrum, np.ones(1, np.int64), True, len(window) ** -0.5, 1)
    return spectrum


@brief_kernel
def _nearness(then: np.ndarray, now: np.ndarray, shares: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """Two sets of delays differ by about the angle between their directions, times the array's reach."""
    nearness, reach, count = np.empty(len(then)), 0.25, len(channels)
    for row in range(len(now)):
        mean = square = 0.0
        for m in channels:
            mean, square = mean + now[row, m] / count, square + now[row, m] ** 2 / count
        reach = square - mean**2 if square - mean**2 > reach else reach
    for slot in range(len(then)):
        distance = 1.0
        for row in range(len(now)):
            mean = square = shift = moved = 0.0
            for m in channels[: count if shares[slot, row] else 0]:
                delay, change = then[slot, row, m], then[slot, row, m] - now[row, m]
                mean, square = mean + delay / count, square + delay**2 / count
                shift, moved = shift + change / count, moved + change**2 / count
            if moved > 0:  # and not unknown
                angle = (moved - shift**2) / (max(square - mean**2, reach) * _NEAR**2)
                distance += angle**2 * shares[slot, row]
        nearness[slot] = distance**-_FORGIVING
    return nearness
