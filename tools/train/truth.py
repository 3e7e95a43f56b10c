"""Whom each track really follows, from a scene's true images."""

from collections import defaultdict

import numpy as np
from scenes import Scene
from scipy import fft

from rtbss.separators.room.grid import REVIEW, Grid
from rtbss.separators.room.talkers.evidence import CHANCE
from rtbss.separators.room.talkers.track import Track
from rtbss.separators.room.talkers.tracker import Tracker

NOISE = -1


def spectra(audio: np.ndarray, window: np.ndarray, step: int) -> np.ndarray:
    """(steps, channels, bins), where frame t ends with step t."""
    padded = np.pad(audio, ((len(window) - step, 0), (0, 0)))
    return fft.rfft(np.lib.stride_tricks.sliding_window_view(padded, len(window), 0)[::step] * window)


class Informed(Tracker):
    """A tracker that works as ever, and keeps count of whose bins each of its tracks takes."""

    def inform(self, scene: Scene, grid: Grid, cleaned: np.ndarray) -> None:
        images = scene.images.sum(2).T
        rest = cleaned[:, : scene.images.shape[2]].sum(1) - images.sum(1)
        powers = abs(spectra(np.c_[images, rest], grid.window(), grid.step)[..., : grid.bins]) ** 2
        self._truth = powers / (powers.sum(1, keepdims=True) + 1e-30)
        self._whose: dict[Track, np.ndarray] = defaultdict(lambda: np.r_[np.zeros(len(scene.images)), 1e-6])

    def owner(self, track: Track) -> int:
        whose = self._whose[track]
        return NOISE if whose.argmax() == len(whose) - 1 else int(whose.argmax())

    def purity(self, track: Track) -> float:
        return self._whose[track].max() / self._whose[track].sum()

    def review(self, channels: list[int]) -> None:
        truth = self._truth[REVIEW * self.now :][:REVIEW]
        if len(truth) == REVIEW:
            taken = (self.bins[:, CHANCE] * self.onsets.rising[:, None] @ truth.transpose(0, 2, 1)).sum(0)
            for track in self.people + self.candidates:
                clear = (taken[track.row].sum() / (self.onsets.rising.sum() + 20)) ** 2  # the rest is chance
                self._whose[track] = (1 - 0.02 * clear) * self._whose[track] + clear * taken[track.row]
        super().review(channels)

    def merge(self, young: Track, person: Track, moved: bool) -> None:
        if moved:
            self._whose[person] = self._whose[young]
        super().merge(young, person, moved)


def inform(listener, scene: Scene, kind: type[Informed] = Informed) -> Informed:
    """Make a separator's tracker an informed one."""
    cleaned = scene.mix
    if scene.reference.size:
        from rtbss.separators.echo import Canceller

        cleaned = Canceller(scene.mix.shape[1], listener.references, listener.samplerate).process(
            scene.mix, scene.reference
        )[0]
    listener.tracker.__class__ = kind
    listener.tracker.inform(scene, listener.grid, cleaned)
    return listener.tracker


def play(listener, scene: Scene, after_review) -> None:
    """A review at a time, so that the tracker's arrays hold the whole of each."""
    audio, length = np.c_[scene.mix, scene.reference], REVIEW * listener.grid.step
    audio = np.pad(audio, ((0, listener.latency + length), (0, 0)))
    for start in range(0, len(audio) - length, length):
        listener.process(audio[start : start + length])
        after_review()
