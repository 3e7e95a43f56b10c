"""The band gains' network in PyTorch. `rtbss/separators/room/path/network.py` runs it."""

import numpy as np
import torch
from torch import nn

from rtbss.separators.room.path.bands import BANDS
from rtbss.separators.room.path.cues import AWAKE, OVERALL
from rtbss.separators.room.path.features import FEATURES, LOUDNESS
from rtbss.separators.room.path.gains import ASLEEP, LARGEST
from rtbss.separators.room.path.network import BLOCKS, HINDSIGHT, UNITS, VOTES, Weights

_HALVED = torch.cpu.get_capabilities().get("avx512_bf16", False)  # elsewhere bfloat16 is the slower
_POOLING = torch.tensor([1] * UNITS + [0.25] * UNITS + [1])


class Scan(torch.autograd.Function):
    """state[t] = kept[t] state[t - 1] + new[t]"""

    @staticmethod
    def forward(context, kept, new):
        states = new.clone()
        for t in range(1, len(states)):
            states[t].addcmul_(kept[t], states[t - 1])
        context.save_for_backward(kept, states)
        return states

    @staticmethod
    def backward(context, gradient):
        kept, states = context.saved_tensors
        gradient, of_kept = gradient.clone(), torch.zeros_like(kept)
        for t in range(len(states) - 2, -1, -1):
            gradient[t].addcmul_(kept[t + 1], gradient[t + 1])
        torch.mul(gradient[1:], states[:-1], out=of_kept[1:])
        return of_kept, gradient


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.beside, self.pooled = nn.Linear(3 * UNITS, UNITS, bias=False), nn.Linear(2 * UNITS, UNITS)
        self.gates = nn.Linear(UNITS, 2 * UNITS)
        self.gates.bias.data[:UNITS] = torch.linspace(-4, 1, UNITS)  # memories of many lengths

    def forward(self, h, loudness, awake):
        kernel = self.beside.weight.view(UNITS, 3, 1, UNITS).permute(0, 3, 2, 1)
        around = nn.functional.conv2d(h.permute(0, 3, 1, 2), kernel, padding=(0, 1)).permute(0, 2, 3, 1)
        means = torch.cat([h.mean(-2), (h * loudness).sum(-2) / 4], -1)
        inner = torch.relu(around + self.pooled(means)[..., None, :])
        pace, aim = self.gates(inner).float().chunk(2, -1)
        pace = torch.sigmoid(pace)
        return h + inner, (1 - pace) * awake, pace * torch.tanh(aim) * awake


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.overall = (
            nn.Linear(FEATURES - 1, UNITS, bias=False),
            nn.Linear(OVERALL, UNITS, bias=False),
        )
        self.place = nn.Parameter(torch.linspace(-0.3, 0.3, BANDS)[:, None] * torch.randn(UNITS))
        self.blocks, self.last = (
            nn.ModuleList(Block() for _ in range(BLOCKS)),
            nn.Linear(UNITS, VOTES * (HINDSIGHT + 2)),
        )
        self.last.weight.data *= 0.1
        self._says = torch.tensor([1] + [1 / (HINDSIGHT + 1)] * (HINDSIGHT + 1)).repeat_interleave(VOTES)
        self.last.bias.data[:] = self._says * torch.tensor([0.5, -1.5, -2, -2]).repeat(HINDSIGHT + 2)

    def forward(self, features):
        """From (steps, batch, features, bands): gains (steps, batch, bands, 2) at once and with hindsight."""
        seen, awake = features[:, :, :-1].transpose(2, 3), features[:, :, -1:, AWAKE, None]
        with torch.autocast("cpu", torch.bfloat16, enabled=_HALVED):
            h = torch.relu(self.first(seen) + self.overall(features[:, :, -1:, :OVERALL]) + self.place)
            for block in self.blocks:
                h, kept, new = block(h, seen[..., LOUDNESS, None], awake)
                h = h + Scan.apply(kept, new)
        now, *later = torch.lerp(ASLEEP * self._says, self.last(h.float()), awake).split(VOTES, -1)
        later = sum(votes[age : len(h) - HINDSIGHT + age] for age, votes in enumerate(later))
        chances = now.sigmoid(), later.sigmoid()
        return [LARGEST * each[..., :2] * (1 - each[..., 2:]) + each[..., 2:] for each in chances]

    def adopt(self, weights: Weights) -> None:
        """The inverse of `export`."""
        w = Weights(*map(torch.tensor, weights))
        self.first.weight.data, self.overall.weight.data, self.place.data[:] = w.first, w.overall, w.place.T
        biased = [(self.last, torch.cat([w.last, w.hindsight]))]
        for block, beside, pooled, gates in zip(self.blocks, w.beside, w.pooled, w.gates, strict=True):
            block.beside.weight.data[:] = beside
            biased += [(block.pooled, pooled / _POOLING), (block.gates, gates)]
        for layer, values in biased:
            layer.weight.data[:], layer.bias.data[:] = values[:, :-1], values[:, -1]

    def export(self) -> Weights:
        def biased(layer):
            return torch.cat([layer.weight, layer.bias[:, None]], 1)

        beside, pooled, gates = zip(
            *((b.beside.weight, biased(b.pooled), biased(b.gates)) for b in self.blocks), strict=True
        )
        pooled = torch.stack(pooled) * _POOLING
        layers = (
            self.first.weight,
            self.place.T,
            self.overall.weight,
            torch.stack(beside),
            pooled,
            torch.stack(gates),
        )
        return Weights(
            *(
                layer.detach().numpy().astype(np.float16)
                for layer in (*layers, *biased(self.last).tensor_split([VOTES]))
            )
        )
