"""Trains the band gains' network on the very sound that its gains would make."""

import numpy as np
import torch
from gains import Network
from sounds import RATE

from rtbss.separators.room.grid import Grid
from rtbss.separators.room.path.bands import CENTRES_HZ, band_filters, triangles
from rtbss.separators.room.path.features import LOUDNESS, SHAPE
from rtbss.separators.room.path.gains import BACK
from rtbss.separators.room.path.network import Weights

_STEPS, _BATCH, _WARM_UP = 128, 10, 6
_WEIGHTS = 1, 0.15, 5
_GRID = Grid.of(RATE, 432)
STEP = _GRID.step
_HALF, _AHEAD, _BACK = STEP // 2, STEP // 4, int(BACK * STEP)
_WINDOW = torch.hann_window(2 * STEP).sqrt() / STEP**0.5
_TRIANGLES = torch.from_numpy(triangles(np.fft.rfftfreq(2 * STEP, 1 / RATE)).T.copy())


class Synthesis:
    """What `Gains` does with the network's gains, for filters that reach `ahead`."""

    def __init__(self, ahead: int) -> None:
        self._size = ahead + _BACK + STEP + _HALF
        filters = torch.from_numpy(band_filters(_GRID, ahead, _BACK)[:-1])
        self._responses = torch.view_as_real(torch.fft.rfft(filters, self._size)).flatten(1)

    def __call__(self, gains, signals):
        """From (batch, 3, frames) `signals`: what is made, what is wanted, and the microphone."""
        gains, start = gains[_WARM_UP:-3].permute(1, 0, 3, 2), (_WARM_UP + 1) * STEP - _AHEAD
        frames = signals[:, :2, start - _BACK :].unfold(2, self._size, STEP)[:, :, : gains.shape[1]]
        responses = torch.view_as_complex((gains @ self._responses).unflatten(-1, (-1, 2)))
        made = torch.fft.irfft((responses * torch.fft.rfft(frames).transpose(1, 2)).sum(2), self._size)
        rise, middle, fall = made[..., -3 * _HALF :].chunk(3, -1)
        faded = torch.lerp(fall[:, :-1], rise[:, 1:], torch.arange(_HALF) / _HALF)
        made = torch.cat([faded, middle[:, 1:]], 2).flatten(1)
        own, rest, wanted = signals[..., start + STEP :][..., : made.shape[1]].unbind(1)
        return made, wanted, own + rest


def coloured(features, random):
    """Recorded voices differ far more in their bass and hiss than ours do. Only two features show that.

    Changes those, and gives each example's power gain in each band.
    """
    bends = random.normal(0, [6, 3, 3, 3, 6, 8], (_BATCH, 6)) + np.array([0, 0, 0, 0, 3, 6])
    decibels = [np.interp(CENTRES_HZ, [40, 150, 500, 1500, 3500, 6000], each) for each in bends]
    gains = torch.tensor(10 ** (np.array(decibels) / 20), dtype=torch.float32)
    amplitudes = features[:, :, LOUDNESS] * gains
    scale = (amplitudes.sum(-1, keepdim=True) / 4).clamp(min=1e-3)
    features[:, :, LOUDNESS] = amplitudes / scale
    features[:, :, SHAPE] += (gains / scale).log() / 3
    return gains.square()


def spectra(sound):
    return torch.view_as_real(torch.fft.rfft(sound.unfold(-1, 2 * STEP, STEP) * _WINDOW))


def errors(made, wanted, microphone, colour):
    """As SI-SDR has it; of each band; and of compressed spectra, where a faint leftover in a pause counts."""
    made, wanted = spectra(made), spectra(wanted)
    wrong, whole = (
        each.square().sum(-1).mean(1) @ _TRIANGLES for each in (made - wanted, spectra(microphone))
    )
    louder = (whole * colour).sum(1) / whole.sum(1).clamp(min=1e-9) + 1e-9
    made, wanted = ((each.square().sum(-1) + 1e-5) ** 0.2 for each in (made, wanted))
    return (
        (((wrong * colour).sum(1) / louder / STEP + 0.0005) ** 0.3).mean() / 0.3,
        (wrong + 0.001 * whole + 1e-4).log().mean(),
        (made - wanted).square().mean(),
    )


def train(features: np.ndarray, signals: np.ndarray, batches: int, start: Weights | None) -> Network:
    """Weights that are only a `start` are moved half as fast."""
    torch.manual_seed(0)
    network, pace = Network(), 0.5 if start else 1
    if start:
        network.adopt(start)
    inner = [each for each in network.blocks.parameters() if each.ndim == 2] + [network.first.weight]
    outer = [each for each in network.parameters() if not any(each is other for other in inner)]
    rates = {
        torch.optim.Muon(inner, weight_decay=0.02, adjust_lr_fn="match_rms_adamw"): 8e-3,
        torch.optim.AdamW(outer, weight_decay=0.02, fused=True): 1.6e-3,
    }
    for block in network.blocks:
        block.compile()
    at_once, with_hindsight = Synthesis(_AHEAD), Synthesis(_BACK)
    random, losses = np.random.default_rng(0), []
    for batch in range(batches):
        steps = random.integers(len(features) - _STEPS, size=_BATCH) + np.arange(_STEPS)[:, None]
        colour = coloured(seen := torch.from_numpy(features[steps]).float(), random)
        now, later = network(seen)
        sounds = torch.from_numpy(signals[steps.T]).transpose(1, 2).flatten(2).float()
        some = slice(_BATCH // 2)
        live = errors(*at_once(now, sounds), colour)
        late = errors(*with_hindsight(later[:, some], sounds[some]), colour[some])
        network.zero_grad()
        sum(weight * (a + 0.4 * b) for weight, a, b in zip(_WEIGHTS, live, late, strict=True)).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        for optimiser, rate in rates.items():
            optimiser.param_groups[0]["lr"] = pace * rate * min(1 - batch / batches, (batch + 1) / 50)
            optimiser.step()
        losses.append([error.item() for error in (*live, late[0])])
        if len(losses) % 500 == 0:
            print(
                f"{len(losses)} of {batches} batches: errors {np.mean(losses[-500:], 0).round(4)}", flush=True
            )
    return network
