"""Random scenes to train on: every kind of array, room, company and noise that rtbss is meant for."""

import pickle
import zlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sounds
from scipy.signal import butter, lfilter, sosfilt
from sounds import RATE
from stage import Stage

from rtbss.lab.acoustics import POSES_PER_S, Poses
from rtbss.lab.people import Place

ARRAYS = {"ring": 8, "pair": 4, "line": 2, "head": 2.5, "spaced": 1, "close": 1.3, "desk": 0.6}
COMPANY = {"all": 11, "turns": 5, "roaming": 3.5, "pacing": 3.5, "lone": 1, "commands": 3.3, "call": 2.7}
"""Those who are `pacing` walk on while they pause, and so turn up somewhere else."""
_SECONDS = {"turns": 40, "commands": 36, "call": 12}


class Scene(NamedTuple):
    kind: str
    mix: np.ndarray
    """(frames, microphones)"""
    images: np.ndarray
    """(sources, frames, microphones): the people, and then any television or music."""
    people: int
    reference: np.ndarray
    """(frames, 0 or 1): what the device's loudspeaker plays."""


def scene(seed: int, folder: Path) -> Scene:
    random = np.random.default_rng(seed)
    array, company = _draw(ARRAYS, random), _draw(COMPANY, random)
    company = "turns" if array == "close" else "all" if array == "desk" else company
    array = "pair" if company == "call" else array
    frames = RATE * _SECONDS.get(company, 24)
    stage = Stage(array, frames, random.random() < (0.6 if company == "roaming" else 0.2), random)
    moves, elsewhere = _people(stage, company)
    if array == "close":
        stage.hand_out(moves)
    images, voice = [], sounds.voice(folder, frames, random)
    for k, gate in enumerate(_gates(company, len(moves), frames, random)):
        voice = voice if company == "commands" else sounds.voice(folder, frames, random)
        image = stage.hear(voice * gate, moves[k])
        level = image[:, k if array == "close" else 0].std() / max(gate.mean(), 0.01) ** 0.5
        images.append(image * np.float32(10 ** (random.normal(0, 2.5) / 20) / level))
    if company == "commands" and random.random() < 0.7:
        music, talk = ((1, 0), (0.3, 1), (0, 1))[random.integers(3)]
        programme = music * sounds.music(folder, frames, random) + talk * sounds.voice(folder, frames, random)
        images.append(_decibels(random, -3, 6) * stage.thing(programme, Place(elsewhere, 1.8)))
    elif company in ("all", "turns", "lone") and random.random() < 0.15:
        music = stage.thing(sounds.music(folder, frames, random), Place(elsewhere, 1.8))
        images.append(_decibels(random, -15, 0) * music)
    if array == "close" and random.random() < 0.25:  # a recorded call, with no bleed
        images = [
            image * np.float32(np.arange(len(moves)) == k) for k, image in enumerate(images[: len(moves)])
        ]
    mix, reference = sum(images) + _noise(stage), np.zeros((frames, 0), np.float32)
    if random.random() < 0.2:
        mix += _knocks(stage)
    call = company == "call"
    if call or (array in ("ring", "pair", "line") and company != "commands" and random.random() < 0.12):
        sent = (sounds.voice if call or random.random() < 0.5 else sounds.music)(folder, frames, random)
        reference = sent[:, None] / abs(sent).max()
        mix += _decibels(random, *((-18, 10) if call else (-5, 20))) * _played(stage, reference[:, 0])
    mix, *images = _recorded([mix, *images], random)
    kept = slice(1 if call else None)
    return Scene(f"{array}-{company}", mix[:, kept], np.array(images)[..., kept], len(moves), reference)


def _people(stage: Stage, company: str) -> tuple[list[Poses], float]:
    """How each moves, and an azimuth that is free."""
    random, few = stage.random, stage.one_sided or stage.array == "close"
    count = {
        "all": random.choice([2, 2, 2, min(3, len(stage.microphones))]),
        "turns": random.integers(2, 4 if few else 7),
        "roaming": random.integers(1, 3),
        "commands": 3 if few else 4,  # one person, who is somewhere else each time
    }.get(company, 1)
    if company == "pacing":
        azimuths, arc = stage.seats(random.integers(1, 3))
        walks = random.random() < 0.7
        return [stage.person(azimuth, 2 * arc - 100, 1, walks, not walks) for azimuth in azimuths], 270
    azimuths, arc = stage.seats(count + (company == "commands"))
    liveliness = random.choice([0, 0, 0.3, 1, 1, 1, 1.5, 2.5, 3.5])
    restless = {"turns": 0.06, "commands": 0}.get(company, 0.2) * (stage.array != "close" and liveliness > 0)
    moves = [
        stage.person(azimuth, arc, random.uniform(1, 4), False, True)
        if company == "roaming"
        else stage.person(azimuth, arc, liveliness, random.random() < restless, False)
        for azimuth in azimuths[:count]
    ]
    return moves, azimuths[-1] if company == "commands" else 270


def _played(stage: Stage, sent: np.ndarray) -> np.ndarray:
    """Late, through a small cone that distorts and a compressor that pumps, on a device that may be moved."""
    random = stage.random
    wobble = np.interp(np.linspace(0, 200, stage.frames), np.arange(201), random.standard_normal(201))
    cone = np.tanh(random.uniform(0.1, 3) * sent) * np.exp(random.choice([0, 0, 0.15, 0.35]) * wobble)
    cone = sosfilt(butter(2, random.choice([60, 200, 450]), "high", fs=RATE, output="sos"), cone)
    late = np.pad(cone, (random.integers(RATE // 10), 0))[: stage.frames]
    return stage.thing(
        late, Place(270, random.uniform(0.12, 0.4), height=-0.05), random.choice([0, 0, 0.1, 0.4])
    )


def _knocks(stage: Stage) -> np.ndarray:
    """A door, a cup or a cough."""
    random, sound = stage.random, np.zeros(stage.frames)
    for start in random.integers(stage.frames - RATE, size=3):
        burst = lfilter([1], [1, -random.uniform(0, 0.97)], random.standard_normal(RATE // 2))
        sound[start : start + len(burst)] += burst * np.exp(
            -np.arange(len(burst)) / random.uniform(100, 2500)
        )
    return _decibels(random, -22, -8) * stage.thing(sound, Place(random.uniform(0, 360), 1.8))


def _gates(company: str, count: int, frames: int, random: np.random.Generator) -> np.ndarray:
    """When each person speaks: (people, frames)."""
    ticks = frames * POSES_PER_S // RATE
    gates, now, speaker = np.zeros((count, ticks)), 0.3, 0
    if company not in ("turns", "commands", "call") or (company == "call" and random.random() < 0.5):
        gates[:] = 1
    elif company != "turns":
        for k, start in enumerate(np.linspace(0, ticks, max(4, count + 1), endpoint=False)[1:]):
            start = int(start + random.uniform(-1, 1) * POSES_PER_S)
            gates[k % count, start:][: random.integers(POSES_PER_S, 3 * POSES_PER_S)] = 1
    for start in random.integers(ticks, size=(count, 10)).T if company == "pacing" else []:
        for gate, first in zip(gates, start, strict=True):
            gate[first:][: random.integers(POSES_PER_S // 4, POSES_PER_S)] = 0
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
    rumble = sum(stage.thing(fan, Place(random.uniform(0, 360), 1.8, height=1)) for fan in fans) / 3**0.5
    return hiss + _decibels(
        random, *random.choice([(-50, -30), (-45, -25), (-35, -18), (-20, -3)])
    ) * np.tile(rumble, (4, 1))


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


@cache
def _recipe() -> str:
    """Changes with the code that makes the scenes."""
    sources = (Path(__file__).with_name(f"{name}.py").read_bytes() for name in ("scenes", "sounds", "stage"))
    return f"{zlib.crc32(b''.join(sources)):08x}"


def kept(seed: int, folder: Path) -> Scene:
    """`scene`, rendered once. Only close microphones keep the images at any but the first."""
    if not (file := folder / f"scenes-{_recipe()}" / f"{seed}.pk").exists():
        made = scene(seed, folder)
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(
            pickle.dumps(tuple(made._replace(images=made.images[..., : None if "close" in made.kind else 1])))
        )
    return Scene(*pickle.loads(file.read_bytes()))
