"""The tracker's judge: examples from running the tracker, and the network that is fitted to them."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import scenes
import truth
from sounds import RATE

from rtbss.separators.room.listener import Listener
from rtbss.separators.room.talkers.track import Track
from rtbss.separators.room.talkers.trials import NOBODY, OTHER, SAME

_PURE = 0.6  # a track with less of one source follows nobody in particular
_UNITS, _BATCHES, _MEMBERS, _BLUR = 48, 5000, 3, 0.45


class Pupil(truth.Informed):
    """Notes each question to the judge with its true answer. With `patience`, that answer is also given."""

    patience: int | None
    examples: list[tuple[np.ndarray, list[int]]]

    def verdict(self, young: Track) -> np.ndarray:
        owner, elders = self.owner(young), self.trials[young]
        answers = [SAME if self.owner(person) == owner else OTHER for person in elders] or [OTHER]
        answers = [NOBODY] * len(answers) if owner == truth.NOISE or self.purity(young) < _PURE else answers
        self.examples.append((self.features(young), answers))
        if self.patience is None:
            return super().verdict(young)
        return np.eye(3)[answers] * (young.noticed > self.patience)


def examples(seed: int, folder: Path, taught: bool) -> list[tuple[np.ndarray, list[int]]]:
    """At first the truth leads the tracker. Then the judge does, so that it meets its own mistakes."""
    scene = scenes.kept(seed, folder)
    listener = Listener(
        scene.mix.shape[1], RATE, scene.people + seed % 3 // 2, references=scene.reference.shape[1]
    )
    pupil = truth.inform(listener, scene, Pupil)
    pupil.patience, pupil.examples = 3 << seed % 4 if taught else None, []
    truth.play(listener, scene, lambda: None)
    return pupil.examples


def train(examples: list[tuple[np.ndarray, list[int]]]) -> list[np.ndarray]:
    """Layers of (members, inputs + 1, outputs), with biases last. One member alone has whims."""
    import torch

    torch.manual_seed(0)
    features, answers = (torch.tensor(np.concatenate(part)) for part in zip(*examples, strict=True))
    mean, spread = features.mean(0), features.std(0) + 1e-3
    features, sizes = (features - mean) / spread, [features.shape[1], _UNITS, _UNITS, 3]
    layers = [(torch.randn(_MEMBERS, a + 1, b) / a**0.5).requires_grad_() for a, b in pairwise(sizes)]
    optimiser = torch.optim.AdamW(layers, weight_decay=0.2, fused=True)
    for batch in range(_BATCHES):
        optimiser.param_groups[0]["lr"] = 6e-3 * (1 - batch / _BATCHES)
        chosen = torch.randint(len(features), (_MEMBERS, 256))
        value = features[chosen] + _BLUR * torch.randn(256, sizes[0])  # real rooms are not quite these
        for depth, layer in enumerate(layers):
            value = (value.relu() if depth else value) @ layer[:, :-1] + layer[:, -1:]
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(value.flatten(0, 1), answers[chosen].flatten()).backward()
        optimiser.step()
    with torch.no_grad():
        layers[0][:, :-1] /= spread[:, None]
        layers[0][:, -1] -= mean @ layers[0][:, :-1]
    return [layer.detach().numpy() for layer in layers]
