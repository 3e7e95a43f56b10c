"""Finds the microphones of a card whose driver starts at any channel each time that it is opened."""

import logging

import numpy as np

from rtbss.audio.arrays import ARRAYS, KnownArray

log = logging.getLogger(__name__)

LISTEN_S = 0.1
_ALIKE_DB, _UNLIKE_DB = 6, 10


def identify(name: str, block: np.ndarray) -> KnownArray | None:
    """Two arrays share that driver, and its name."""
    if found := find_rotation(block):
        return found[0]
    log.warning(
        "cannot tell which channels of %s are microphones, so it is taken for a plain card, with no "
        "directions: unmute it and stop its playback, then start again",
        name,
    )
    return None


def find_rotation(block: np.ndarray) -> tuple[KnownArray, int] | None:
    """Which array gave `block`, and the channel that its channel 0 is on. None if that is not clear.

    Microphones a few centimetres apart are equally loud. The other channels are empty, or carry playback.
    """
    decibels = 20 * np.log10(block.std(axis=0) + 1e-10)
    fits = [
        (array, first)
        for array in ARRAYS.values()
        if array.rotates and array.channel_count == len(decibels)
        for first in range(len(decibels))
        if _fits(np.roll(decibels, -first), list(array.raw))
    ]
    return max(fits, key=lambda fit: decibels[fit[1]], default=None)  # four empty channels are alike too


def _fits(decibels: np.ndarray, microphones: list[int]) -> bool:
    level = np.median(decibels[microphones])
    apart = abs(decibels - level)
    alike, unlike = apart[microphones].max() < _ALIKE_DB, np.delete(apart, microphones).min() > _UNLIKE_DB
    return bool(alike and unlike and level > -180)


class Unrotator:
    """Gives one stream's channels their documented numbers, as soon as it has heard enough."""

    def __init__(self, samplerate: int) -> None:
        self.needs = round(LISTEN_S * samplerate)
        """The frames that the next block should have."""
        self._enough = self.needs
        self._first: int | None = None
        self._heard: list[np.ndarray] = []

    def pick(self, block: np.ndarray, columns: list[int]) -> np.ndarray:
        self.needs = 1
        if self._first is None:
            self._heard.append(block)
            if sum(map(len, self._heard)) >= self._enough:
                found, self._heard = find_rotation(np.concatenate(self._heard)), []
                self._first = found[1] if found else None
        picked = np.empty((len(block), len(columns)), np.float32)
        for place, column in enumerate(columns):  # one by one, since `take` gives up the interpreter lock
            picked[:, place] = block[:, (column + (self._first or 0)) % block.shape[1]]
        return picked
