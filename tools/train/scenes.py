"""Random scenes to train on: every kind of array, room, company and noise that rtbss is meant for."""

import pickle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sounds
from scipy.ndimage import gaussian_filter1d
from scipy.signal import butter, lfilter, sosfilt, sosfiltfilt
from scipy.spatial.transform import Rotation
from sounds import RATE

from rtbss.lab.acoustics import POSES_PER_S, Poses, Walls, heard
from rtbss.lab.people import Manner, Place, poses
from rtbss.lab.simulate import circle, line

ARRAYS = {"ring": 8, "pair": 4, "line": 2, "head": 2.5, "spaced": 1, "close": 1.5, "desk": 0.5}
COMPANY = {"all": 11, "turns": 7, "lone": 2, "commands": 1.5}


class Scene(NamedTuple):
    kind: str
    mix: np.ndarray
    """(frames, microphones)"""
    images: np.ndarray
    """(sources, frames, microphones): the people, and then any television or music."""
    people: int
    reference: np.ndarray
    """(frames, 0 or 1): what the device's loudspeaker plays."""


class Stage:
    def __init__(self, array: str, frames: int, random: np.random.Generator) -> None:
        self.array, self.frames, self.random = array, frames, random
        size = random.uniform([4.5, 4.5, 2.4], [9, 7, 3.3])
        self.walls = Walls(size, float(np.clip(random.lognormal(-1, 0.3), 0.15, 0.8)))
        self.centre = np.r_[size[:2] / 2 + random.uniform(-0.3, 0.3, 2), random.uniform(0.75, 1.3)]
        flat = {
            "ring": circle(
                random.choice([3, 4, 4, 4, 4, 6, 6, 7, 8]),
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

    def moving(self, place: Place, manner: Manner) -> Poses:
        return poses(place, manner, self.centre, self.frames / RATE, self.random)

    def hear(self, sound: np.ndarray, where: Poses) -> np.ndarray:
        if self.array == "desk":
            return sound[:, None] * self.random.uniform(-1, 1, len(self.microphones)).astype(np.float32)
        if self.crossover is None:
            return heard(sound, RATE, self.walls, where, self.microphones)
        bass, damped = sosfiltfilt(self.crossover, sound), self.walls._replace(rt60=0.75 * self.walls.rt60)
        treble = heard(sound - bass, RATE, damped, where, self.microphones, self.aims)
        return treble + heard(bass, RATE, self.walls, where, self.microphones)

    def still(
        self, sound: np.ndarray, azimuth: float, distance: float = 1.8, height: float = 0.2
    ) -> np.ndarray:
        image = self.hear(sound, self.moving(Place(azimuth, distance, height=height), Manner(0, 0)))
        return image / image.std()


def scene(seed: int, folder: Path) -> Scene:
    random = np.random.default_rng(seed)
    array, company = _draw(ARRAYS, random), _draw(COMPANY, random)
    if call := seed % 16 == 7:  # one microphone beside a loudspeaker
        array, company = "pair", random.choice(["lone", "call", "call"])
    if roaming := seed % 16 == 3:  # people who will not keep still
        array, company = random.choice(["ring", "ring", "ring", "line"]), random.choice(["lone", "all"])
    company = "turns" if array == "close" else company
    frames = RATE * (40 if company == "turns" else 24)
    stage = Stage(array, frames, random)
    most = 3 if stage.one_sided or array in ("close", "desk") else 6
    count = {
        "all": random.choice([2, 2, 2, min(3, len(stage.microphones))]),
        "turns": random.integers(2, most + 1),
    }
    count = count.get(company, 1)
    azimuths, arc = stage.seats(count + (company == "commands"))
    liveliness = random.choice([0, 0, 0.3, 1, 1, 1, 1.5, 2.5, 3.5])
    restless = 0 if array == "close" or not liveliness else 0.06 if company == "turns" else 0.25
    if roaming:
        liveliness, restless = random.uniform(1.5, 4), -1
    moves = [_person(stage, azimuth, arc, liveliness, restless) for azimuth in azimuths[:count]]
    if seed % 16 == 15 and count == 2 and array not in ("close", "desk"):  # told apart only by their echoes
        places = [
            Place(azimuths[0] + random.normal(0, 3), metres)
            for metres in random.uniform([0.8, 1.4], [1.2, 1.9])
        ]
        moves = [
            stage.moving(place, Manner(*random.choice([0, 0.3]) * np.array([0.015, 10]))) for place in places
        ]
    if array == "close":
        mouths = np.array([move.mouth.mean(0) - stage.centre for move in moves])
        stage.microphones = stage.centre + mouths * (1 - random.uniform(0.2, 0.45, (count, 1)))
        stage.aims = np.zeros((count, 3))
    images = []
    for k, gate in enumerate(_gates(company, count, frames, random)):
        image = stage.hear(sounds.voice(folder, frames, random) * gate, moves[k])
        level = image[:, k if array == "close" else 0].std() / gate.mean() ** 0.5
        images.append(image * np.float32(10 ** (random.normal(0, 2.5) / 20) / level))
    if company == "commands":
        programme = sounds.music(folder, frames, random) + random.choice([0, 3]) * sounds.voice(
            folder, frames, random
        )
        images.append(_decibels(random, -3, 6) * stage.still(programme, azimuths[-1]))
    elif random.random() < 0.12:
        images.append(_decibels(random, -15, -3) * stage.still(sounds.music(folder, frames, random), 270))
    mix, reference = sum(images) + _noise(stage), np.zeros((frames, 0), np.float32)
    if random.random() < 0.2:
        mix += _knocks(stage)
    if call or (array in ("ring", "pair", "line") and company != "commands" and random.random() < 0.15):
        sent = random.choice([sounds.music, sounds.voice])(folder, frames, random)
        reference = sent[:, None] / abs(sent).max()
        mix += _decibels(random, -5, 20) * _played(stage, reference[:, 0])
    mix, *images = _recorded([mix, *images], random)
    kept = slice(1 if call else None)
    return Scene(f"{array}-{company}", mix[:, kept], np.array(images)[..., kept], count, reference)


def _person(stage: Stage, azimuth: float, arc: float, liveliness: float, restless: float) -> Poses:
    """`restless` is the chance of walking to and fro, and then of roaming. Below 0 they always roam."""
    random = stage.random
    distance = random.uniform(0.7, 1) if stage.array == "close" else random.uniform(0.7, 1.8)
    place = Place(azimuth, distance, speed=random.uniform(0.1, 0.7), height=random.uniform(0.1, 0.6))
    if random.random() < restless:
        place = place._replace(
            walks_to=azimuth + random.choice([-1, 1]) * min(arc, 200) * random.uniform(0.2, 0.45)
        )
    moving = stage.moving(place, Manner(*liveliness * random.uniform(0.6, 1.4) * np.array([0.015, 10])))
    if place.walks_to is None and (restless < 0 or random.random() < restless):
        moving = _roaming(moving, stage, np.radians(min(0.3 * arc, 120)))
    return moving._replace(facing=moving.facing * random.uniform(0.8, 1.6))


def _roaming(moving: Poses, stage: Stage, reach: float) -> Poses:
    """Somebody who stands, steps aside briskly or ducks, and stands again."""
    random, times, places = stage.random, [0.0], [np.zeros(2)]
    while times[-1] < stage.frames / RATE:
        goal = random.uniform([-reach, -0.3], [reach, 0.3])
        times += [times[-1] + random.uniform(0.5, 5)]
        times += [times[-1] + 0.4 + abs(goal - places[-1])[0] / random.uniform(0.3, 1.1)]
        places += [places[-1], goal]
    time = np.arange(len(moving.mouth)) / POSES_PER_S
    angle, lift = gaussian_filter1d([np.interp(time, times, each) for each in np.transpose(places)], 8)
    turn = Rotation.from_rotvec(np.outer(angle, [0, 0, 1]))
    mouth = stage.centre + turn.apply(moving.mouth - stage.centre) + np.outer(lift, [0, 0, 1])
    return Poses(mouth, turn.apply(moving.facing))


def _played(stage: Stage, sent: np.ndarray) -> np.ndarray:
    """Late, through a cone that distorts and a compressor that pumps, which no linear filter undoes."""
    random = stage.random
    wobble = np.interp(np.linspace(0, 200, stage.frames), np.arange(201), random.standard_normal(201))
    cone = np.tanh(random.uniform(0.1, 3) * sent) * np.exp(random.choice([0, 0, 0.1, 0.3, 0.5]) * wobble)
    late = np.pad(cone, (random.integers(RATE // 10), 0))[: stage.frames]
    return stage.still(late, 270, random.uniform(0.12, 0.4), -0.05)


def _knocks(stage: Stage) -> np.ndarray:
    """A door, a cup or a cough."""
    random, sound = stage.random, np.zeros(stage.frames)
    for start in random.integers(stage.frames - RATE, size=3):
        burst = lfilter([1], [1, -random.uniform(0, 0.97)], random.standard_normal(RATE // 2))
        sound[start : start + len(burst)] += burst * np.exp(
            -np.arange(len(burst)) / random.uniform(100, 2500)
        )
    return _decibels(random, -22, -8) * stage.still(sound, random.uniform(0, 360))


def _gates(company: str, count: int, frames: int, random: np.random.Generator) -> np.ndarray:
    """When each person speaks: (people, frames)."""
    ticks = frames * POSES_PER_S // RATE
    gates, now, speaker = np.zeros((count, ticks)), 0.3, 0
    if company in ("all", "lone"):
        gates[:] = 1
    while company in ("commands", "call") and (now := now + random.uniform(3.5, 7)) < frames / RATE - 1:
        gates[0, int(now * POSES_PER_S) :][: random.integers(POSES_PER_S, 3 * POSES_PER_S)] = 1
    overlap = random.uniform(0.3, 0.8)
    while company == "turns" and now < frames / RATE:
        length = np.clip(random.lognormal(1.1, 0.7), 0.8, 10)
        unheard = np.flatnonzero(~gates.any(1))
        speaker = unheard[0] if len(unheard) else (speaker + random.integers(1, count)) % count
        gates[speaker, int(now * POSES_PER_S) : int((now + length) * POSES_PER_S)] = 1
        now += length + (
            -min(length - 0.3, random.uniform(0.3, 3)) if random.random() < overlap else random.random()
        )
    time = np.arange(frames) * POSES_PER_S / RATE
    return np.float32([np.interp(time, np.arange(ticks), gate + 1e-5) for gate in gates])


def _noise(stage: Stage) -> np.ndarray:
    """Fans all around, and the microphones' own hiss."""
    random, shape = stage.random, (stage.frames, len(stage.microphones))
    hiss = _decibels(random, -55, -25) * random.standard_normal(shape, np.float32)
    if stage.array == "desk":
        return hiss * np.float32(0.1)
    white = random.standard_normal((3, stage.frames // 4), np.float32)
    fans = lfilter([1], [1, -random.uniform(0.7, 0.98)], white)
    rumble = sum(stage.still(fan, random.uniform(0, 360), 1.8, 1.0) for fan in fans) / 3**0.5
    return hiss + _decibels(random, *random.choice([(-45, -25), (-35, -18), (-20, -5)])) * np.tile(
        rumble, (4, 1)
    )


def _recorded(tracks: list[np.ndarray], random: np.random.Generator) -> list[np.ndarray]:
    """Through microphones that do not quite match, and sometimes a telephone's bandwidth or a low-cut."""
    count, mismatch = tracks[0].shape[1], random.choice([0, 0.3, 1])
    gains, poles = 10 ** (random.normal(0, 0.1 * mismatch, count)), random.normal(0, 0.1 * mismatch, count)
    band = random.choice([0, 3700, 120], p=[0.84, 0.08, 0.08])
    for track in tracks:
        for m in range(count if mismatch else 0):
            track[:, m] = lfilter([gains[m]], [1, poles[m]], track[:, m])
        if band:
            track[:] = sosfilt(
                butter(*((16, band, "low") if band > 1000 else (4, band, "high")), fs=RATE, output="sos"),
                track,
                0,
            )
    return [np.float32(0.03 * track) for track in tracks]


def _decibels(random: np.random.Generator, low: float, high: float) -> np.float32:
    return np.float32(10 ** (random.uniform(low, high) / 20))


def _draw(odds: dict[str, float], random: np.random.Generator) -> str:
    weights = np.array(list(odds.values()))
    return str(random.choice(list(odds), p=weights / weights.sum()))


def kept(seed: int, folder: Path) -> Scene:
    """`scene`, rendered once. Only close microphones keep the images at any but the first."""
    if not (file := folder / "scenes" / f"{seed}.pk").exists():
        made = scene(seed, folder)
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(
            pickle.dumps(tuple(made._replace(images=made.images[..., : None if "close" in made.kind else 1])))
        )
    return Scene(*pickle.loads(file.read_bytes()))
