"""The band gains' network in PyTorch, and its training. `rtbss/separators/room/path/network.py` runs it."""

import time

import numpy as np
import torch
from torch import nn

from rtbss.separators.room.path.bands import BANDS
from rtbss.separators.room.path.cues import OVERALL
from rtbss.separators.room.path.features import FEATURES, LOUDNESS
from rtbss.separators.room.path.gains import HINDSIGHT
from rtbss.separators.room.path.network import BLOCKS, LARGEST_GAIN, UNITS, Weights

_STEPS, _BATCH, _WARM_UP = 96, 12, 8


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

    def forward(self, h, loudness, continuing):
        wide = nn.functional.pad(h, (0, 0, 1, 1))
        around = torch.cat([wide[..., :-2, :], h, wide[..., 2:, :]], -1)
        means = torch.cat([h.mean(-2), (h * loudness).sum(-2) / 4], -1)
        inner = torch.relu(self.beside(around) + self.pooled(means)[..., None, :])
        pace, aim = self.gates(inner).float().chunk(2, -1)
        pace = torch.sigmoid(pace)
        return h + inner, (1 - pace) * continuing, pace * torch.tanh(aim)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.overall = (
            nn.Linear(FEATURES - 1, UNITS, bias=False),
            nn.Linear(OVERALL, UNITS, bias=False),
        )
        self.place = nn.Parameter(torch.linspace(-0.3, 0.3, BANDS)[:, None] * torch.randn(UNITS))
        self.blocks, self.last = nn.ModuleList(Block() for _ in range(BLOCKS)), nn.Linear(UNITS, 8)
        self.last.weight.data *= 0.1
        self.last.bias.data[:] = torch.tensor([0.5, -1.5, 0.5, -1.5, -2, -2, -2, -2])

    def forward(self, features, woken):
        """(steps, batch, bands, 4) from (steps, batch, features, bands)."""
        seen, continuing = features[:, :, :-1].transpose(2, 3), (~woken)[..., None, None].float()
        h = torch.relu(self.first(seen) + self.overall(features[:, :, -1:, :OVERALL]) + self.place)
        for block in self.blocks:
            h, kept, new = block(h, seen[..., LOUDNESS, None], continuing)
            h = h + Scan.apply(kept, new)
        with torch.autocast("cpu", enabled=False):
            gains, whole = torch.sigmoid(self.last(h.float())).chunk(2, -1)
        return LARGEST_GAIN * gains * (1 - whole) + whole

    def export(self) -> Weights:
        def biased(layer):
            return torch.cat([layer.weight, layer.bias[:, None]], 1)

        beside, pooled, gates = zip(
            *((b.beside.weight, biased(b.pooled), biased(b.gates)) for b in self.blocks), strict=True
        )
        pooled = torch.stack(pooled) * torch.tensor([1] * UNITS + [0.25] * UNITS + [1])
        layers = (
            self.first.weight,
            self.place.T,
            self.overall.weight,
            torch.stack(beside),
            pooled,
            torch.stack(gates),
        )
        return Weights(*(layer.detach().numpy().astype(np.float16) for layer in (*layers, biased(self.last))))


def loss(gains, products):
    """Mostly the whole error, as SI-SDR has it; and a little that of each band, as a listener does."""
    a, b = gains.unbind(-1)
    yy, rr, yr, sy, sr, ss = products.unbind(2)
    errors = (a * (a * yy + 2 * (b * yr - sy)) + b * (b * rr - 2 * sr) + ss).mean(0).clamp(min=0)
    whole = ((errors.sum(1) + 0.001) ** 0.3).mean() / 0.3
    return whole + 0.15 * torch.log(errors + 0.01 * (yy + rr).mean(0).detach() + 1e-5).mean()


def train(network, features, products, woken, seconds, rate):
    optimiser, random = (
        torch.optim.AdamW(network.parameters(), weight_decay=0.02, fused=True),
        np.random.default_rng(0),
    )
    for block in network.blocks:
        block.compile()
    began, losses = None, []
    while (done := (time.time() - (began or time.time())) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = rate * min(
            1.01 - done, 2 - 2 * done + 0.01, (len(losses) + 1) / 100
        )
        steps = random.integers(len(woken) - _STEPS, size=_BATCH) + np.arange(_STEPS)[:, None]
        with torch.autocast("cpu", torch.bfloat16):
            gains = network(torch.from_numpy(features[steps]).float(), torch.from_numpy(woken[steps]))
        truth = torch.from_numpy(products[steps])
        now = loss(gains[_WARM_UP:, ..., :2], truth[_WARM_UP:])
        later = loss(gains[_WARM_UP:, ..., 2:], truth[_WARM_UP - HINDSIGHT : -HINDSIGHT])
        optimiser.zero_grad()
        (now + 0.4 * later).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        began = began or time.time()
        losses.append((now.item(), later.item()))
        if len(losses) % 1000 == 0:
            print(
                f"{done:4.0%}: {len(losses)} batches, losses {np.mean(losses[-1000:], 0).round(3)}",
                flush=True,
            )
