"""Where a talker is, from when their sound reaches each microphone."""

from collections.abc import Sequence

import numpy as np

from rtbss.errors import RtbssError

Positions = Sequence[Sequence[float] | None]
"""For each channel (x, y) or (x, y, z) in metres, or None if it is no microphone of the array."""

SOUND_M_PER_S = 343
_THIN = 0.02  # an array narrower than this share of its length is a line
_MISFIT = 0.5  # of the delays that the array's size allows
_STEEPEST = 0.25  # the cosine of an elevation beyond which an azimuth means little


class Compass:
    """Directions are in degrees, counter-clockwise from the x axis as seen from above.

    >>> Compass([(0, 0), (0.343, 0), (0, 0.343)]).locate([0, 0, -0.001])
    90.0
    """

    def __init__(self, positions: Positions) -> None:
        self._places = np.array([_place(position) for position in positions])
        self._placed = np.isfinite(self._places).all(1)
        self.axis = _axis(self._places[self._placed]) if self._placed.sum() > 1 else None
        """For a line of microphones, its direction: it cannot tell a talker from the mirror image."""

    def locate(self, delays: Sequence[float] | np.ndarray) -> float | None:
        """From each channel's arrival time in seconds, NaN if unknown. None if no one direction fits."""
        lead = -SOUND_M_PER_S * np.asarray(delays, float)
        used = self._placed & np.isfinite(lead)
        if used.sum() < 2:
            return None
        places, lead = self._places[used] - self._places[used].mean(0), lead[used] - lead[used].mean()
        if not places[:, :2].any() or (self.axis is None and _axis(places) is not None):
            return None
        towards = np.linalg.lstsq(places, lead, rcond=_THIN)[0]
        possible = towards / max(1.0, float(np.linalg.norm(towards)))
        if np.linalg.norm(places @ possible - lead) > _MISFIT * np.linalg.norm(places, 2):
            return None
        if self.axis is None:
            level = np.hypot(*towards[:2]) > _STEEPEST
            return round(float(np.degrees(np.arctan2(towards[1], towards[0]))), 1) % 360 if level else None
        along = possible[:2] @ [np.cos(np.radians(self.axis)), np.sin(np.radians(self.axis))]
        across = np.sqrt(max(0.0, 1 - possible @ possible))
        return round(self.axis + float(np.degrees(np.arctan2(across, along))), 1) % 360

    def mirrored(self, direction: float | None) -> float | None:
        """The other direction that fits as well, for a line of microphones."""
        if direction is None or self.axis is None:
            return None
        return round(2 * self.axis - direction, 1) % 360


def _place(position: Sequence[float] | None) -> np.ndarray:
    if position is None:
        return np.full(3, np.nan)
    place = np.asarray(position)
    if place.shape not in ((2,), (3,)) or place.dtype.kind not in "fiu" or not np.isfinite(place).all():
        raise RtbssError(f"{position!r} is not a position: give (x, y) or (x, y, z) in metres")
    return np.append(place, 0.0)[:3]


def _axis(places: np.ndarray) -> float | None:
    """The azimuth, above -90 and up to 90, of the line that `places` form from above, if they do."""
    _, spreads, axes = np.linalg.svd((places - places.mean(0))[:, :2])
    if spreads[1] > _THIN * spreads[0]:
        return None
    return 90 - (90 - round(float(np.degrees(np.arctan2(axes[0, 1], axes[0, 0]))), 1)) % 180
