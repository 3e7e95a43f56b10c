"""The room method's kernels, against plain NumPy and SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rtbss.separators.room.convolver import Convolver, Filters
from rtbss.separators.room.direct import direct_sound
from rtbss.separators.room.filters import fit_taps
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from rtbss.algebra.lanes import COMPLEX, REAL, pack, unpack, zeros
from rtbss.separators.room import likelihood, subspace


def normal(random, *shape):
    return (random.standard_normal(shape) + 1j * random.standard_normal(shape)).astype(np.complex64)


def filtered(taps, audio):
    return np.stack(
        [sum(lfilter(h, 1, x) for h, x in zip(row, audio.T, strict=True)) for row in taps], axis=1
    )


@settings(max_examples=20)
@given(st.integers(1, 4), st.integers(2, 5), st.integers(33, 400), st.integers(1, 300))
def test_the_convolver_is_a_convolution(outputs, channels, length, block):
    random = np.random.default_rng(length)
    taps = random.standard_normal((outputs, channels, length), np.float32)
    audio = random.standard_normal((1000, channels), np.float32)
    convolver = Convolver(Filters.of(taps, 32), 32)
    out = np.vstack([convolver.process(audio[start : start + block]) for start in range(0, 1000, block)])
    np.testing.assert_allclose(out, filtered(taps, audio), atol=1e-3)


def test_new_filters_fade_in_without_a_step():
    random = np.random.default_rng(0)
    old, new = random.standard_normal((2, 2, 3, 200), np.float32)
    audio = random.standard_normal((1000, 3), np.float32)
    convolver = Convolver(Filters.of(old, 32), 32)
    before = convolver.process(audio[:320])
    convolver.change(Filters.of(new, 32))
    share = np.clip((np.arange(1000)[:, None] - 320) / 192, 0, 1)
    expected = (1 - share) * filtered(old, audio) + share * filtered(new, audio)
    np.testing.assert_allclose(np.vstack([before, convolver.process(audio[320:])]), expected, atol=1e-3)


def test_the_taps_solve_the_causal_least_squares_problem():
    random, size, length, ahead = np.random.default_rng(0), 64, 20, 3
    paths = np.fft.rfft(random.standard_normal((2, 3, 5)), size)  # microphones, sources
    covariance = np.einsum("isf,jsf->ijf", paths, paths.conj())
    target = paths[0, 0] * paths[:, 0].conj()
    padded = [np.pad(a, [(0, 0)] * (a.ndim - 1) + [(0, 15)], "edge") for a in (covariance, target[None])]
    level = np.trace(padded[0]).real.reshape(-1, 16).sum(1).repeat(16)  # evens out the fit's own weighting
    covariance, target = (a / level for a in padded)

    taps = fit_taps(pack(covariance), pack(target), np.zeros((1, 2, length), np.float32), ahead, steps=40)

    lags, cross = (np.fft.irfft(a[..., : size // 2 + 1]) for a in (covariance, target[0]))
    blocks = [[toeplitz(lags[i, j, :length], lags[j, i, :length]) for i in range(2)] for j in range(2)]
    best = np.linalg.solve(np.block(blocks), np.roll(cross, ahead, axis=1)[:, :length].ravel())
    np.testing.assert_allclose(taps.ravel(), best, atol=2e-3)


def plain_sweep(x, q, g, prior, trust):
    """One bin of docs/room.md's sweep: x (frames, microphones), q (rows, microphones), g (sources, rows)."""

    def ratio(v):
        model = v @ g + 1e-5
        return (abs(y) ** 2 / model**2) @ g.T / ((1 / model) @ g.T)

    y, v = x @ q.T, np.c_[(prior / prior.mean(1, keepdims=True)).T, np.ones(len(x))]
    model = v @ g + 1e-5
    g = g * (v.T @ (abs(y) ** 2 / model**2)) / (v.T @ (1 / model))
    v = v * (1 - trust + trust * ratio(v))
    weight = 1 / (v @ g + 1e-5)
    for k in range(len(q)):
        leaks = (weight * y).T @ y[:, k].conj() / (weight.T @ abs(y[:, k]) ** 2)
        leaks[k] = 0
        q = q - np.outer(leaks, q[k])
        y = x @ q.T
    q, g = q / np.sqrt(g.sum(0))[:, None], g / g.sum(0) + 1e-3
    y = x @ q.T
    return q, g, v * ratio(v)


@pytest.mark.parametrize(("microphones", "rows", "talkers"), [(2, 2, 2), (4, 3, 2), (5, 4, 3), (3, 2, 1)])
def test_a_sweep_follows_the_equations(microphones, rows, talkers):
    random, frames = np.random.default_rng(0), 30
    x = normal(random, frames, microphones, 16) * np.geomspace(1, 0.05, microphones)[:, None]
    slots, prior = random.permutation(frames)[:25], random.random((1, talkers, 25), np.float32) + 0.1
    demix, mixing = (zeros((1, rows, microphones), COMPLEX) for _ in range(2))
    hiss, gains = zeros((1,), REAL), pack(random.random((talkers + 1, rows, 16)) + 0.1)
    subspace.start(pack(x), slots, demix, mixing, hiss, 0.0)
    before, envelopes = (unpack(demix), unpack(gains)), np.zeros((1, talkers + 1, frames), np.float32)
    white = np.einsum("rmf,tmf->frt", before[0], x[slots])
    np.testing.assert_allclose(white @ white.conj().swapaxes(1, 2) / 25 - np.eye(rows), 0, atol=0.1)

    likelihood.sweep(pack(x), slots, np.arange(1), demix, mixing, gains, hiss, prior, envelopes, 0.8, 1e-3)

    bins = [
        plain_sweep(x[slots, :, f], before[0][..., f], before[1][..., f], prior[0], 0.8) for f in range(16)
    ]
    q, g, v = (np.stack(part, axis=-1) for part in zip(*bins, strict=True))
    np.testing.assert_allclose(unpack(demix), q, rtol=2e-3, atol=1e-3)
    np.testing.assert_allclose(unpack(gains), g, rtol=2e-3)
    np.testing.assert_allclose(envelopes[0][:, slots], v.mean(2).T, rtol=2e-3)
    np.testing.assert_allclose(np.einsum("rmf,smf->frs", q, unpack(mixing)) - np.eye(rows), 0, atol=1e-3)


def test_the_direct_sound_is_continued_to_higher_bands():
    delays, hertz = np.array([2.0, -1.7, 0.4]), np.linspace(0, 1, 64)[:, None, None]
    direct = 0.4 * np.exp(1j * np.pi * delays * hertz + 1j)
    echoes = 0.05 * normal(np.random.default_rng(0), 32, 1, 3)
    np.testing.assert_allclose(direct_sound(direct[:32] + echoes, 64), direct, atol=0.25)
