"""Scenes from dry sources: in a simulated room, or mixed by a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from rtbss import limits
from rtbss.errors import RtbssError
from rtbss.lab.acoustics import Paths, Poses, Walls
from rtbss.lab.people import MANNERS, Manner, Place, poses
from rtbss.lab.scene import Scene, recorded, render

MAX_RT60_S, MAX_SIDE_M = 2.0, 100.0
MAX_SAMPLES = 2e9  # of the mixture and the truth together: 8 GB
_MAX_ECHOES = 2.2e6
_SABINE = 0.161  # seconds for each metre of volume over absorbing area
_ARRAY_SPOT = (0.46, 0.43, 0.32)  # shares of the room's size; off centre, where echoes would coincide
_QUICKEST_WALK_S = 2  # from end to end, or a short walk would be a tremor


def circle(count: int, radius: float) -> np.ndarray:
    """(x, y) of microphones on a circle, counter-clockwise from the x axis."""
    angles = 2 * np.pi * np.arange(count) / count
    return radius * np.stack([np.cos(angles), np.sin(angles)], axis=1)


def line(count: int, spacing: float) -> np.ndarray:
    """(x, y) of microphones along the x axis."""
    return np.outer(np.arange(count) - (count - 1) / 2, [spacing, 0])


def seats(count: int) -> list[tuple[float, float]]:
    """Places for `count` talkers, all on one side, so that a line of microphones tells them apart too."""
    return [(20 + 150 * (k + 0.25) / (count - 0.25), (11 + k % 3) / 10) for k in range(count)]


@dataclass(frozen=True)
class Room:
    """A shoebox room with a microphone array on a table. Lengths are in metres."""

    microphones: np.ndarray = field(default_factory=lambda: circle(4, 0.032))
    """(x, y) of each microphone, from the array's centre."""
    size: tuple[float, float, float] = (5.5, 4.6, 2.7)
    rt60: float = 0.3
    """Seconds for an echo to fall by 60 dB; 0 for no walls."""

    def responses(self, places: Sequence[Sequence[float]], samplerate: int) -> np.ndarray:
        """(taps, microphones, places). A place is an azimuth in degrees from the x axis, and a distance."""
        paths = self.paths(samplerate)
        mouths = [self._fixed(self._place((azimuth, distance))) for azimuth, distance in places]
        return np.array([paths.response(mouth) for mouth in mouths]).T

    def paths(self, samplerate: int) -> Paths:
        limits.check_samplerate(samplerate)
        walls = self._walls()
        microphones = self._centre + np.pad(np.asarray(self.microphones, float), ((0, 0), (0, 1)))
        limits.check_channels(len(microphones))
        self._check_inside(microphones, "the array")
        return Paths(samplerate, walls, microphones)

    def talker(
        self, numbers: Sequence[float], manner: Manner, seconds: float, random: np.random.Generator
    ) -> Poses:
        """How somebody moves at a place. Whoever sways against a wall is stopped by it."""
        place = self._place(numbers)
        if not any(manner) and place.walks_to is None:
            return self._fixed(place)
        mouth, facing = poses(place, manner, self._centre, seconds, random)
        return Poses(mouth.clip(0, self.size), facing)

    @property
    def _centre(self) -> np.ndarray:
        return np.multiply(self.size, _ARRAY_SPOT)

    def _fixed(self, place: Place) -> Poses:
        """It need not be a person, so it is equally loud all round."""
        return Poses(self._centre + place.extremes()[:1], np.zeros((1, 3)))

    def _place(self, numbers: Sequence[float]) -> Place:
        if len(numbers) not in (2, 3) or not np.isfinite(numbers).all():
            raise RtbssError(f"{numbers} is no place: give degrees, metres and, for a walk, its last degrees")
        place = Place(*numbers)
        if place.distance < 0:
            raise RtbssError(
                f"a distance of {place.distance:g} m is negative: give degrees first, then metres"
            )
        what = f"the talker at {place.azimuth:g} degrees and {place.distance:g} m"
        if place.walks_to is not None:
            what = f"part of the walk to {place.walks_to:g} degrees of {what}"
            arc = abs(np.radians(place.walks_to - place.azimuth)) * place.distance
            place = place._replace(speed=min(place.speed, arc / _QUICKEST_WALK_S))
        self._check_inside(self._centre + place.extremes(), what)
        return place

    def _walls(self) -> Walls:
        if not all(0 < side <= MAX_SIDE_M for side in self.size):
            raise RtbssError(
                f"the room's sides must be above 0 and at most {MAX_SIDE_M:g} m: check the units"
            )
        if not 0 <= self.rt60 <= MAX_RT60_S:
            raise RtbssError(f"an RT60 of {self.rt60:g} s cannot be simulated: choose 0 to {MAX_RT60_S:g} s")
        walls = Walls(np.array(self.size, float), self.rt60)
        if 0 < self.rt60 < _SABINE / (2 / walls.size).sum():
            raise RtbssError(
                f"an RT60 of {self.rt60:g} s is too short for this room: raise it, or use 0 for no walls"
            )
        if walls.echoes > _MAX_ECHOES:
            raise RtbssError(
                f"an RT60 of {self.rt60:g} s is too long for this room: lower it, or enlarge the room"
            )
        return walls

    def _check_inside(self, points: np.ndarray, what: str) -> None:
        if not ((points > 0).all() and (points < self.size).all()):
            size = " x ".join(f"{side:g}" for side in self.size)
            raise RtbssError(f"{what} is outside the {size} m room: move it closer, or enlarge the room")


def check_size(seconds: float, samplerate: int, microphones: int, sources: int) -> None:
    longest = MAX_SAMPLES // (samplerate * (microphones + sources))
    if seconds > longest:
        raise RtbssError(
            f"a scene is made in memory, and {microphones} microphones and {sources} sources at "
            f"{samplerate} Hz may last {longest:.0f} s at most: shorten it, or lower the sample rate"
        )


def in_room(
    sources: np.ndarray,
    samplerate: int,
    room: Room | None = None,
    places: Sequence[Sequence[float]] | None = None,
    snr_db: float = 40,
    seed: int = 0,
    motion: str = "still",
) -> Scene:
    """(frames, sources) as an array hears them, each from its (azimuth in degrees, distance in metres).

    A place's third number is an azimuth to walk to, and back, again and again. With a `motion` of "calm" or
    "lively", people sway and turn their heads. The `seed` decides those movements, and the hiss.

    >>> from rtbss.lab.voices import voices
    >>> in_room(voices(2, seconds=1), 16000, Room(line(3, 0.05), rt60=0.2), [(40, 1), (130, 1.5)]).mix.shape
    (16000, 3)
    """
    (frames, count), room = sources.shape, room or Room()
    places = places or seats(count)
    if len(places) != count:
        raise RtbssError(f"there are {count} sources and {len(places)} places: give one place for each")
    if motion not in MANNERS:
        raise RtbssError(f"there is no motion called {motion!r}: choose from {', '.join(MANNERS)}")
    paths, seconds = room.paths(samplerate), frames / samplerate
    check_size(seconds, samplerate, len(room.microphones), count)
    talkers = [
        room.talker(place, MANNERS[motion], seconds, random)
        for place, random in zip(places, np.random.default_rng(seed).spawn(count), strict=True)
    ]
    mix, truth = np.zeros((frames, len(room.microphones)), np.float32), np.zeros(sources.shape, np.float32)
    for k, talker in enumerate(talkers):
        span = slice(0, 0)
        for piece in paths.pieces(sources[:, k], talker):
            span = slice(span.stop, span.stop + len(piece))
            mix[span] += piece
            truth[span, k] = piece[:, 0]
    return recorded(mix, truth, samplerate, snr_db, seed)


def by_matrix(
    sources: np.ndarray, samplerate: int, matrix: ArrayLike, snr_db: float = 80, seed: int = 0
) -> Scene:
    """An instantaneous mixture. The matrix has a row for each microphone and a column for each source."""
    gains = np.asarray(matrix, float)
    if gains.shape[1:] != sources.shape[1:] or not np.isfinite(gains).all():
        raise RtbssError(
            f"there are {sources.shape[1]} sources: give the matrix that many numbers in each row"
        )
    limits.check_channels(len(gains))
    check_size(len(sources) / samplerate, samplerate, *gains.shape)
    if not gains.any():
        raise RtbssError("the matrix is all zeros, which would give silence: give it some gains")
    return render(sources, gains[None] / np.abs(gains).max(), samplerate, snr_db, seed)
