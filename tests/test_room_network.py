"""The band gains' kernels, against plain NumPy. The weights are random, so that every one of them counts."""

import numpy as np
import pytest
from scipy.special import expit

from rtbss.algebra import lane_functions
from rtbss.algebra.lanes import COMPLEX, WIDTH, lanes, unpack, zeros
from rtbss.jit import kernel
from rtbss.separators.room.grid import Grid
from rtbss.separators.room.path import network
from rtbss.separators.room.path.bands import BANDS, band_filters
from rtbss.separators.room.path.cues import AWAKE, LEAST
from rtbss.separators.room.path.features import FEATURES, LOUDNESS
from rtbss.separators.room.path.gains import ASLEEP, BACK, LARGEST, Gains
from rtbss.separators.room.path.network import HINDSIGHT, VOTES


@kernel
def _elementary(x, reals, turned):
    for i in range(len(turned)):
        value = lanes(x)[i]
        lanes(reals)[0, i], lanes(reals)[1, i] = lane_functions.log(value), lane_functions.tanh(value)
        lanes(reals)[2, i], lanes(reals)[3, i] = (
            lane_functions.sigmoid(value),
            lane_functions.clip(value, -1, 2),
        )
        lanes(turned)[i] = lane_functions.turned(value)


def test_the_lane_functions_are_good_to_four_digits():
    x = np.float32(np.r_[np.linspace(-30, 30, 4001), np.geomspace(1e-36, 1e36, 3999)])
    reals, turned = zeros((4, len(x))), zeros((len(x) // WIDTH,), COMPLEX)
    _elementary(x, reals, turned)
    x = x.astype(float)
    np.testing.assert_allclose(reals[0, x > 0], np.log(x[x > 0]), atol=1e-4)
    np.testing.assert_allclose(reals[1:], [np.tanh(x), expit(x), x.clip(-1, 2)], atol=1e-4)
    np.testing.assert_allclose(unpack(turned)[x < 1e3], np.exp(2j * np.pi * x[x < 1e3]), atol=1e-4)


def with_one(rows):
    return np.vstack([rows, np.ones(rows.shape[1])])


def plain_network(w, last, features):
    """(steps, rows of `last`, bands) votes from one output's (steps, features, bands)."""
    state = np.zeros((network.BLOCKS, network.UNITS, BANDS))
    for seen in features:
        if not seen[-1, AWAKE]:
            state[:] = 0
            yield np.full((len(last), BANDS), ASLEEP * VOTES / len(last))
            continue
        h = np.maximum(
            w.first @ seen[:-1] + w.place + (w.overall @ seen[-1, : w.overall.shape[1]])[:, None], 0
        )
        for kept, beside, pooled, gates in zip(state, w.beside, w.pooled, w.gates, strict=True):
            padded, means = np.pad(h, ((0, 0), (1, 1))), np.r_[h.mean(1), h @ seen[LOUDNESS], 1]
            inner = np.maximum(
                beside @ np.vstack([padded[:, :-2], h, padded[:, 2:]]) + (pooled @ means)[:, None], 0
            )
            opening, new = np.split(gates @ with_one(inner), 2)
            kept += expit(opening) * (np.tanh(new) - kept)
            h = h + kept + inner
        yield last @ with_one(h)


def plain_gains(votes):
    """(steps, 2, bands), each as soon as its last vote is in."""
    ages = np.split(votes, votes.shape[1] // VOTES, 1)[::-1]
    sums = sum(np.pad(each, ((since, 0), (0, 0), (0, 0)))[: len(votes)] for since, each in enumerate(ages))
    sums[: len(ages) - 1] += ASLEEP
    gains, whole = np.split(expit(sums), 2, 1)
    return LARGEST * gains * (1 - whole) + whole


def plain_mix(y, x, gains, filters, step, late):
    """Each step's gains act on the next, which fades to them in its first half."""
    parts = np.array([[np.convolve(signal, taps) for taps in filters] for signal in (y, x - y)])
    parts = np.pad(parts, ((0, 0), (0, 0), (late, 0)))[..., : len(y)]
    steps, place = np.divmod(np.arange(len(y)), step)
    fade = np.minimum(1, 2 * place / step)[:, None, None]
    return np.einsum("tsb,sbt->t", (1 - fade) * gains[steps] + fade * gains[steps + 1], parts)


@pytest.mark.parametrize(
    ("samplerate", "strength", "hindsight", "block"),
    [(16000, 1.0, False, 77), (8000, 0.6, False, 1000), (44100, 1.0, True, 352)],
)
def test_the_gains_are_the_networks_applied_band_by_band(samplerate, strength, hindsight, block, monkeypatch):
    random, grid, steps = np.random.default_rng(block), Grid.of(samplerate, 432), 30
    weights = network.Weights(
        *(np.float32(random.standard_normal(w.shape) * 0.6 / w.shape[-1] ** 0.5) for w in network.weights())
    )
    monkeypatch.setattr(network, "weights", lambda: weights)
    signals = random.standard_normal((steps * grid.step, 4), np.float32)
    features = random.standard_normal((steps, 2, FEATURES, BANDS), np.float32)
    features[:, :, LOUDNESS] = 4 * random.dirichlet(np.ones(BANDS), (steps, 2))
    features[:, :, -1, AWAKE], features[:, :, -1, LEAST] = 1, 0
    features[3:6, 0, -1, LEAST] = 0.7
    features[12:24, 1, -1, AWAKE] = 0

    mixer = Gains(grid, 2, grid.step // 2, strength, hindsight)
    out = [
        mixer.process(
            signals[start : start + block], features[start // grid.step : (start + block) // grid.step]
        )
        for start in range(0, len(signals), block)
    ]

    delay, back = grid.step // 2 + hindsight * HINDSIGHT * grid.step, int(BACK * grid.step)
    filters, last = band_filters(grid, min(delay, back), back)[:BANDS], weights[-1 if hindsight else -2]
    for k, output in enumerate(np.vstack(out).T):
        gains = plain_gains(np.array([*plain_network(weights, last, features[:, k])]))
        gains = np.maximum(gains, features[:, k, -1, LEAST, None, None])
        assert gains.std() > 0.1
        gains = strength * np.pad(gains, ((2, 0), (0, 0), (0, 0))) + [[1 - strength], [0]]
        gains[0] = 0
        expected = plain_mix(*signals[:, [k, 2 + k]].T, gains, filters, grid.step, max(0, delay - back))
        np.testing.assert_allclose(output, expected, atol=1e-3)


@pytest.mark.parametrize(("samplerate", "delay"), [(8000, 8), (16000, 64), (96000, 768)])
def test_equal_gains_in_all_bands_are_a_pure_delay(samplerate, delay):
    np.testing.assert_allclose(
        band_filters(Grid.of(samplerate, 432), delay, 5 * delay)[:BANDS].sum(0),
        np.arange(6 * delay + 1) == delay,
        atol=1e-6,
    )
