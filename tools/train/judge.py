"""The tracker's judge: examples from running the tracker, and the network that is fitted to them."""

from pathlib import Path

import numpy as np
import scenes
import truth
from sounds import RATE

from rtbss.separators.room.listener import Listener
from rtbss.separators.room.talkers.judge import NOBODY, OTHER, SAME
from rtbss.separators.room.talkers.track import Track

_UNITS, _BATCHES, _MEMBERS = 32, 4000, 4


class Pupil(truth.Informed):
    """Notes each question to the judge with its true answer. With `patience`, that answer is also given."""

    patience: int | None
    examples: list[tuple[np.ndarray, list[int]]]

    def verdict(self, young: Track) -> np.ndarray:
        owner, elders = self.owner(young), self._young[young]
        answers = [SAME if self.owner(person) == owner else OTHER for person in elders] or [OTHER]
        answers = [NOBODY] * len(answers) if owner == truth.NOISE else answers
        self.examples.append((self.features(young), answers))
        if self.patience is None:
            return super().verdict(young)
        return np.eye(3)[answers] * (young.noticed > self.patience)


def examples(seed: int, folder: Path, taught: bool) -> list[tuple[np.ndarray, list[int]]]:
    """At first the truth leads the tracker. Then the judge does, so that it meets its own mistakes."""
    scene = scenes.kept(seed, folder)
    listener = Listener(scene.mix.shape[1], RATE, 1, references=scene.reference.shape[1])
    pupil = truth.inform(listener, scene, Pupil)
    pupil.patience, pupil.examples = 3 << seed % 4 if taught else None, []
    truth.play(listener, scene, lambda: None)
    return pupil.examples


def train(examples: list[tuple[np.ndarray, list[int]]]) -> list[np.ndarray]:
    """Layers of (members, inputs + 1, outputs), with biases last. One member alone has whims."""
    members = [_member(examples) for _ in range(_MEMBERS)]
    return [np.stack(layer) for layer in zip(*members, strict=True)]


def _member(examples: list[tuple[np.ndarray, list[int]]]) -> list[np.ndarray]:
    import torch

    features, answers = (torch.tensor(np.concatenate(part)) for part in zip(*examples, strict=True))
    mean, spread = features.mean(0), features.std(0) + 1e-3
    features, sizes = (features - mean) / spread, [features.shape[1], _UNITS, _UNITS, 3]
    first, second, third = layers = [torch.nn.Linear(*sizes[i : i + 2]) for i in range(3)]
    network = torch.nn.Sequential(first, torch.nn.ReLU(), second, torch.nn.ReLU(), third)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.2, fused=True)
    for batch in range(_BATCHES):
        optimiser.param_groups[0]["lr"] = 5e-3 * (1 - batch / _BATCHES)
        chosen = torch.randint(len(features), (256,))
        blurred = features[chosen] + 0.3 * torch.randn(256, sizes[0])  # real rooms are not quite these
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(blurred), answers[chosen]).backward()
        optimiser.step()
    with torch.no_grad():
        first.weight /= spread
        first.bias -= first.weight @ mean
        return [torch.vstack([layer.weight.T, layer.bias]).numpy() for layer in layers]
