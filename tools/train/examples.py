"""What the band gains' network sees in a scene, by the product's own code, and what it should answer."""

from pathlib import Path

import numpy as np
import scenes
import truth
from scipy.ndimage import maximum_filter1d
from sounds import RATE

from rtbss.separators.room import Room
from rtbss.separators.room.grid import REVIEW
from rtbss.separators.room.path.cues import AWAKE
from rtbss.separators.room.path.network import HINDSIGHT

_PAUSE = RATE // 2  # in a command, through which a television stays out
RECORDINGS = 5  # every so many scenes go through `separate`, whose filters are better than a stream's


class Recorder:
    """Takes the place of the band gains."""

    strength = 1.0

    def __init__(self) -> None:
        self.signals, self.features = [], []

    def process(self, signals: np.ndarray, features: np.ndarray) -> np.ndarray:
        self.signals.append(signals)
        self.features.append(features.astype(np.float16))
        return signals[:, : features.shape[1]]


def examples(seed: int, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """For the steps in and around which an output is awake: its features, and its signals.

    The signals are the filtered sound, the rest of its microphone, and the sound that is wanted.
    """
    scene = scenes.kept(seed, folder)
    channels, references = scene.mix.shape[1], scene.reference.shape[1]
    outputs = max(1, scene.people + int(np.random.default_rng(seed).choice([-1, 0, 0, 0, 0, 0, 1])))
    outputs = 1 + (seed % 4 == 0) if "commands" in scene.kind else outputs + (scene.people == seed % 2 == 1)
    if seed % RECORDINGS:
        room = Room(channels, RATE, outputs, references=references)
    else:
        room = Room.for_recording(
            lambda: [np.c_[scene.mix, scene.reference]], channels, RATE, outputs, references=references
        )
    tracker, recorder, step = truth.inform(room, scene), Recorder(), room.grid.step
    room.path.gains, casts = recorder, [_cast(room, tracker, scene)]
    with room:
        truth.play(room, scene, lambda: casts.append(_cast(room, tracker, scene)))
    delay = room.path.timing.wait + room.path.timing.ahead
    signals, features = np.concatenate(recorder.signals), np.concatenate(recorder.features)
    outputs = features.shape[1]
    wanted, yielding = np.zeros((2, len(signals) + delay, outputs), np.float32)
    for review, cast in enumerate(casts):
        for output, (sources, home, yields) in enumerate(cast):
            piece = scene.images[sources, review * REVIEW * step :, home][:, : REVIEW * step].sum(0)
            wanted[delay + review * REVIEW * step :, output][: len(piece)] = piece
            yielding[delay + review * REVIEW * step :, output][: len(piece)] = yields
    newcomer = (wanted**2 * (1 - yielding)).sum(1) > 0.01 * scene.images[0].var()
    wanted *= 1 - yielding * maximum_filter1d(newcomer, _PAUSE, origin=_PAUSE // 2 - 1)[:, None]
    own, microphone, length = signals[:, :outputs], signals[:, outputs : 2 * outputs], len(features) * step
    steps = np.stack([own, microphone - own, wanted[: len(own)]], 2)[:length].reshape(-1, step, outputs, 3)
    levels = np.sort((steps[..., -1] ** 2).mean(1).max(1))
    steps /= np.sqrt(levels[len(levels) // 2 :].mean() * 0.5 + 1e-9)
    features, steps = features.swapaxes(0, 1), steps.transpose(2, 0, 3, 1).astype(np.float16)
    kept = maximum_filter1d(features[:, :, -1, AWAKE] > 0, 2 * HINDSIGHT + 5)
    return features[kept], steps[kept]


def _cast(room: Room, tracker: truth.Informed, scene: scenes.Scene) -> list[tuple[list[int], int, bool]]:
    """Each place's sources and microphone, and whether it yields. Newcomers belong in the vacant one."""
    seats, cast = room.seats, {}
    for holder in sorted(filter(None, seats.places), key=lambda holder: -holder.heard_at):
        cast.setdefault(tracker.owner(holder), seats.places.index(holder))
    for person in set(tracker.people) - set(seats.awaited(tracker.people)):
        cast.setdefault(tracker.owner(person), None)
    cast = dict.fromkeys(range(scene.people), seats.vacant) | cast
    cast.pop(truth.NOISE, None)
    return [
        (
            [source for source, place in cast.items() if place == k],
            min(room.home(holder), scene.images.shape[2] - 1),
            bool(holder) and seats.yielding,
        )
        for k, holder in enumerate(seats.places)
    ]
