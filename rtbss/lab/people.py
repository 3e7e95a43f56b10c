"""How simulated people move. The sizes of their movements are estimates, not measurements."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rtbss.lab.acoustics import POSES_PER_S, Poses

_NECK_TO_MOUTH_M = 0.08
_PACE_S = 0.6  # how quickly a head changes course


class Manner(NamedTuple):
    """Standard deviations."""

    sway_m: float
    turn_degrees: float


MANNERS = {"still": Manner(0, 0), "calm": Manner(0.015, 10), "lively": Manner(0.04, 25)}


class Place(NamedTuple):
    """As seen from the array, with angles in degrees from its x axis."""

    azimuth: float
    distance: float
    walks_to: float | None = None
    """The azimuth at the other end of an arc that is walked to and fro."""
    speed: float = 0.4
    height: float = 0.3

    def extremes(self) -> np.ndarray:
        """(points, 3): where the mouth starts, and then as far as a walk takes it along each axis."""
        low, high = sorted([self.azimuth, self.azimuth if self.walks_to is None else self.walks_to])
        axes = np.minimum(90 * (np.ceil(low / 90) + np.arange(4)), high)
        return self.distance * _level(np.radians([self.azimuth, low, high, *axes])) + [0, 0, self.height]


def poses(
    place: Place, manner: Manner, centre: np.ndarray, seconds: float, random: np.random.Generator
) -> Poses:
    """Someone who faces the array at `centre`, more or less."""
    moves = any(manner) or place.walks_to is not None
    time = np.arange(int(seconds * POSES_PER_S) + 2 if moves else 1) / POSES_PER_S
    angle = np.full(len(time), np.radians(place.azimuth))
    if place.walks_to is not None and (arc := np.radians(place.walks_to - place.azimuth) * place.distance):
        angle += arc / place.distance * (1 - np.cos(np.pi * time * place.speed / arc)) / 2
    width = _PACE_S * POSES_PER_S
    margin = int(4 * width)
    noise = gaussian_filter1d(random.standard_normal((4, len(time) + 2 * margin)), width)[:, margin:-margin]
    x, y, z, turn = noise * (2 * np.pi**0.5 * width) ** 0.5
    towards, facing = _level(angle), -_level(angle + np.radians(manner.turn_degrees) * turn)
    head = place.distance * towards + [0, 0, place.height] + manner.sway_m * np.c_[x, y, 0.4 * z]
    return Poses(centre + head + _NECK_TO_MOUTH_M * (facing + towards), facing)


def _level(angle: np.ndarray) -> np.ndarray:
    return np.c_[np.cos(angle), np.sin(angle), np.zeros_like(angle)]
