"""A random room and array, and the ways in which people move about in it."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import butter, sosfiltfilt
from scipy.spatial.transform import Rotation
from sounds import RATE

from rtbss.lab.acoustics import POSES_PER_S, Poses, Walls, heard
from rtbss.lab.people import Manner, Place, poses
from rtbss.lab.simulate import circle, line


class Stage:
    def __init__(self, array: str, frames: int, far: bool, random: np.random.Generator) -> None:
        """In a `far` scene the reverberation is much louder than the direct sound."""
        self.array, self.frames, self.random = array, frames, random
        size = (
            random.uniform([5.5, 5.5, 2.3], [7, 6, 2.7])
            if far
            else random.uniform([4.5, 4.5, 2.4], [9, 7, 3.3])
        )
        self.walls = Walls(size, float(np.clip(random.lognormal(-0.6 if far else -1, 0.3), 0.15, 0.8)))
        self.centre = np.r_[size[:2] / 2 + random.uniform(-0.3, 0.3, 2), random.uniform(0.75, 1.3)]
        self.distances = (0.7, 1) if array == "close" else (1.7, 2.3) if far else (0.7, 1.8)
        flat = {
            "ring": circle(
                random.choice([3, 4, 4, 4, 4, 4, 6, 6, 7, 8]),
                random.choice([0.03, 0.035, 0.045, 0.06, 0.1, 0.1]),
            ),
            "pair": line(2, random.uniform(0.05, 0.25)),
            "line": line(random.integers(3, 7), random.uniform(0.03, 0.08)),
            "head": line(2, random.uniform(0.2, 0.25)),  # the way round a head is longer than through it
        }.get(array, random.uniform(-0.35, 0.35, (random.integers(2, 5), 2)))
        self.microphones = self.centre + np.pad(flat, ((0, 0), (0, 1)))
        self.one_sided = len(flat) == 2 or array == "line"
        # Heads and housings shade the treble, and rooms ring longer in the bass.
        shade = 0.8 if array == "head" else random.choice([0, 0, 0.4])
        self.aims = shade * np.pad(flat, ((0, 0), (0, 1))) / np.linalg.norm(flat, axis=1).max()
        self.crossover = butter(1, random.uniform(700, 1500), fs=RATE, output="sos") if shade else None

    def seats(self, count: int) -> tuple[np.ndarray, float]:
        """Azimuths, and the arc that each person has to themselves."""
        arc = (170 if self.one_sided and self.array != "close" else 360) / count
        turn = 5 if self.one_sided else self.random.uniform(0, 360)
        return turn + arc * (self.random.permutation(count) + self.random.uniform(0.2, 0.8, count)), arc

    def hand_out(self, moves: list[Poses]) -> None:
        """Put a microphone before each mouth."""
        mouths = np.array([move.mouth.mean(0) - self.centre for move in moves])
        self.microphones = self.centre + mouths * (1 - self.random.uniform(0.2, 0.45, (len(moves), 1)))
        self.aims = np.zeros((len(moves), 3))

    def moving(self, place: Place, liveliness: float) -> Poses:
        manner = Manner(*liveliness * self.random.uniform(0.6, 1.4) * np.array([0.015, 10]))
        return poses(place, manner, self.centre, self.frames / RATE, self.random)

    def person(self, azimuth: float, arc: float, liveliness: float, walks: bool, roams: bool) -> Poses:
        random = self.random
        distance, height = random.uniform(*self.distances), random.uniform(0.1, 0.6 + 0.3 * roams)
        place = Place(azimuth, distance, speed=random.uniform(0.1, 0.9), height=height)
        if walks:
            turn = random.choice([-1, 1]) * min(arc, 200) * random.uniform(0.2, 0.45)
            place = place._replace(walks_to=azimuth + turn)
        moving = self.moving(place, liveliness)
        if roams:
            moving = self._roaming(moving, np.radians(min(0.35 * arc, 120)))
        return moving._replace(facing=moving.facing * random.uniform(0.8, 1.7))

    def hear(self, sound: np.ndarray, where: Poses) -> np.ndarray:
        if self.array == "desk":
            return sound[:, None] * self.random.uniform(-1, 1, len(self.microphones)).astype(np.float32)
        if self.crossover is None:
            return heard(sound, RATE, self.walls, where, self.microphones)
        bass, damped = sosfiltfilt(self.crossover, sound), self.walls._replace(rt60=0.75 * self.walls.rt60)
        treble = heard(sound - bass, RATE, damped, where, self.microphones, self.aims)
        return treble + heard(bass, RATE, self.walls, where, self.microphones)

    def thing(self, sound: np.ndarray, place: Place, liveliness: float = 0) -> np.ndarray:
        """At a level of 1."""
        image = self.hear(sound, self.moving(place, liveliness))
        return image / image.std()

    def _roaming(self, moving: Poses, reach: float) -> Poses:
        """Somebody who stands, steps aside briskly, comes nearer, ducks or turns away, and stands again."""
        random, times, places = self.random, [0.0], [np.zeros(4)]
        while times[-1] < self.frames / RATE:
            goal = random.uniform([-reach, -0.35, -0.4, -2], [reach, 0, 0, 2])
            goal = places[-1] + random.choice([0.3, 0.5, 1]) * (goal - places[-1])
            times += [times[-1] + random.exponential(1.5)]
            times += [times[-1] + 0.5 + abs(goal - places[-1])[0] / random.uniform(0.3, 1.1)]
            places += [places[-1], goal]
        time = np.arange(len(moving.mouth)) / POSES_PER_S
        angle, out, lift, away = gaussian_filter1d(
            [np.interp(time, times, p) for p in np.transpose(places)], 8
        )
        turn, look = (Rotation.from_rotvec(np.outer(each, [0, 0, 1])) for each in (angle, angle + away))
        offset = turn.apply(moving.mouth - self.centre) * (1 + np.outer(out, [1, 1, 0]))
        return Poses(self.centre + offset + np.outer(lift, [0, 0, 1]), look.apply(moving.facing))
