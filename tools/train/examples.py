"""What the band gains' network sees in a scene, by the product's own code, and what it should answer."""

from pathlib import Path

import numpy as np
import scenes
import truth
from sounds import RATE

from rtbss.separators.room import Room
from rtbss.separators.room.grid import REVIEW
from rtbss.separators.room.path.bands import triangles
from rtbss.separators.room.path.cues import AWAKE

RECORDINGS = 6  # every so many scenes go through `separate`, whose filters are better than a stream's


class Recorder:
    """Takes the place of the band gains."""

    strength = 1.0

    def __init__(self) -> None:
        self.signals, self.features = [], []

    def process(self, signals: np.ndarray, features: np.ndarray) -> np.ndarray:
        self.signals.append(signals)
        self.features.append(features.astype(np.float16))
        return signals[:, : features.shape[1]]


def examples(seed: int, folder: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For every step in which an output is awake: its features, its products, and whether it has just woken.

    The products make the error in each band a quadratic in the two gains.
    """
    scene = scenes.kept(seed, folder)
    channels, references = scene.mix.shape[1], scene.reference.shape[1]
    outputs = max(1, scene.people + int(np.random.default_rng(seed).choice([-1, 0, 0, 0, 0, 0, 1])))
    outputs = 1 if "commands" in scene.kind and seed % 3 else outputs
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
    wanted = np.zeros((len(signals) + delay, outputs), np.float32)
    for review, cast in enumerate(casts):
        for output, sources, home in cast:
            piece = scene.images[sources, review * REVIEW * step :, home][:, : REVIEW * step].sum(0)
            wanted[delay + review * REVIEW * step :, output][: len(piece)] = piece
    # Frames that are centred on the end of each step.
    window = np.sin(np.pi * (np.arange(2 * step, dtype=np.float32) + 0.5) / (2 * step))
    both = truth.spectra(np.c_[signals[:, : 2 * outputs], wanted[: len(signals)]], window, step)[1:]
    own, microphone, true = np.split(both, 3, 1)
    rest, bands = microphone - own, triangles(np.fft.rfftfreq(2 * step, 1 / RATE)).T
    pairs = (own, own), (rest, rest), (own, rest), (true, own), (true, rest), (true, true)
    products = np.stack([(p.real * q.real + p.imag * q.imag) @ bands for p, q in pairs], 2)
    levels = np.sort(products[:, :, -1].sum(2).max(1))
    products /= levels[len(levels) // 2 :].mean() * 0.5 + 1e-9
    features, products = features[:-1].swapaxes(0, 1), products.swapaxes(0, 1)
    awake = features[:, :, -1, AWAKE] > 0
    woken = np.diff(awake, axis=1, prepend=False)
    return features[awake], products[awake], woken[awake]


def _cast(room: Room, tracker: truth.Informed, scene: scenes.Scene) -> list[tuple[int, list[int], int]]:
    """Each output's sources and microphone. People without an output belong on the one that they will get."""
    holders, cast = room.seats.holders, {}
    for output in sorted(range(room.sources), key=lambda k: -holders[k].heard_at if holders[k] else 0):
        if (holder := holders[output]) and (owner := tracker.owner(holder)) != truth.NOISE:
            cast.setdefault(owner, output)
    if room.seats.next is not None:
        cast = dict.fromkeys(range(scene.people), room.seats.next) | cast
    homes = [min(room.home(holder), scene.images.shape[2] - 1) for holder in holders]
    return [
        (k, [source for source, output in cast.items() if output == k], homes[k]) for k in range(room.sources)
    ]
