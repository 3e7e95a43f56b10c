"""The room method's kernels, against plain NumPy and SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from rtbss.algebra.lanes import COMPLEX, REAL, pack, unpack, zeros
from rtbss.separators.room.frames import Frames
from rtbss.separators.room.grid import Grid
from rtbss.separators.room.learner import likelihood, subspace
from rtbss.separators.room.learner.priors import LEAST
from rtbss.separators.room.learner.taps import _LOADING, _TREBLE_LOADING, fit_taps
from rtbss.separators.room.path.convolver import Convolver, Filter


def normal(random, *shape):
    return (random.standard_normal(shape) + 1j * random.standard_normal(shape)).astype(np.complex64)


def filtered(taps, audio):
    return np.stack(
        [sum(lfilter(h, 1, x) for h, x in zip(row, audio.T, strict=True)) for row in taps], axis=1
    )


@settings(max_examples=20)
@given(st.integers(1, 4), st.integers(2, 5), st.integers(1, 400), st.integers(1, 300))
def test_the_convolver_is_a_convolution(outputs, channels, length, block):
    random = np.random.default_rng(length)
    taps = random.standard_normal((outputs, channels, length), np.float32)
    audio = random.standard_normal((1000, channels), np.float32)
    convolver = Convolver(channels, outputs, 32, 400)
    convolver.change([(Filter.of(each, 32), 1) for each in taps])
    out = np.vstack([convolver.process(audio[start : start + block]) for start in range(0, 1000, block)])
    np.testing.assert_allclose(out, filtered(taps, audio), atol=1e-3)


def test_new_filters_fade_in_without_a_step():
    random = np.random.default_rng(0)
    old, new = random.standard_normal((2, 2, 3, 200), np.float32)
    audio = random.standard_normal((1000, 3), np.float32)
    convolver, kept = Convolver(3, 2, 32, 200), (Filter.of(old[0], 32), 1)
    convolver.change([kept, (Filter.of(old[1], 32), 1)])
    before = [convolver.process(block) for block in np.split(audio[:320], 2)]
    convolver.change([kept, (Filter.of(new[1], 32), 0.5)])
    after, new = [convolver.process(block) for block in np.split(audio[320:], 8)], [old[0], new[1] / 2]
    share = np.clip((np.arange(1000)[:, None] - 320) / 192, 0, 1)
    expected = (1 - share) * filtered(old, audio) + share * filtered(new, audio)
    np.testing.assert_allclose(np.vstack(before + after), expected, atol=1e-3)


@pytest.mark.parametrize("samplerate", [8000, 44100])
def test_short_frames_are_windowed_spectra(samplerate):
    grid = Grid.of(samplerate, 432)
    audio, frames = np.random.default_rng(0).standard_normal((20 * grid.step, 3), np.float32), Frames(grid, 3)
    spectra = [unpack(each) for block in np.array_split(audio, 7) for each in frames.hear(block)]
    padded = np.pad(audio.T, ((0, 0), (grid.short - grid.step, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, grid.short, 1)[:, :: grid.step]
    expected = np.fft.rfft(windows * grid.window())[..., : grid.bins].swapaxes(0, 1)
    np.testing.assert_allclose(spectra, expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_taps_solve_the_causal_least_squares_problem(seed):
    random, size, length, ahead = np.random.default_rng(seed), 64, 20, 3
    paths = np.fft.rfft(random.standard_normal((2, 3, 5)), size)  # microphones, sources
    covariance = np.einsum("isf,jsf->ijf", paths, paths.conj())
    target = paths[0, 0] * paths[:, 0].conj()
    padded = [np.pad(a, [(0, 0)] * (a.ndim - 1) + [(0, 15)], "edge") for a in (covariance, target[None])]
    level = np.trace(padded[0]).real.reshape(-1, 16).sum(1).repeat(16)  # evens out the fit's own weighting
    covariance, target = (a / level for a in padded)
    loading = (_LOADING + _TREBLE_LOADING * (np.arange(3) / 3).repeat(16) ** 2) * np.trace(covariance) / 2
    loaded = covariance + np.eye(2)[..., None] * loading
    lags, cross = (np.fft.irfft(a[..., : size // 2 + 1]) for a in (loaded, target[0]))
    blocks = [[toeplitz(lags[i, j, :length], lags[j, i, :length]) for i in range(2)] for j in range(2)]
    best = np.linalg.solve(np.block(blocks), np.roll(cross, ahead, axis=1)[:, :length].ravel())

    taps, misses = np.zeros((1, 2, length), np.float32), []
    for _ in range(30):  # each fit stops when little is left to gain, and the next goes on from there
        taps = fit_taps(pack(covariance), pack(target), np.zeros(1, int), taps, ahead)
        misses.append((taps.ravel() - best) @ np.block(blocks) @ (taps.ravel() - best))

    assert misses[0] < 0.01 * best @ np.block(blocks) @ best
    np.testing.assert_allclose(taps.ravel(), best, atol=2e-3)


def plain_sweep(x, q, g, v, importance, hiss):
    """One bin: x (frames, microphones), q (rows, microphones), g (sources, rows), v (frames, sources)."""

    def power():
        return abs(x @ q.T) ** 2 + hiss * (abs(q) ** 2).sum(1)

    def weight():
        return 1 / (v @ g + likelihood._LEAST_VARIANCE)

    def ratio():
        return (power() * weight() ** 2) @ g.T / (weight() @ g.T)

    g = g * ((importance * v).T @ (power() * weight() ** 2)) / ((importance * v).T @ weight())
    v = v * (1 + likelihood._TRUST * (ratio() - 1))
    weights = importance * weight()
    spreads = np.einsum("tr,ti,tj->rij", weights, x, x.conj())
    spreads += hiss * weights.sum(0)[:, None, None] * np.eye(x.shape[1])
    for k in range(len(q)):
        towards = spreads @ q[k].conj()
        leaks = (q * towards).sum(1) / (towards @ q[k])
        leaks[k] = 0
        q = q - np.outer(leaks, q[k])
    q, g = q / np.sqrt(g.sum(0))[:, None], g / g.sum(0) + likelihood._LEAST_GAIN
    return q, g, v * ratio()


def plain_statistics(x, q, a, g, v, importance, homes):
    """Of the microphones, and of each person's Wiener estimate at their own with them; `a` undoes `q`."""
    level = (abs(x) ** 2).sum(1, keepdims=True)
    emphasis = importance[..., None] / np.sqrt(level / (importance[..., None] * level).mean() + 0.01)
    scaled = np.einsum("rmf,tmf->trf", q, x) / (np.einsum("tsf,srf->trf", v, g) + likelihood._LEAST_VARIANCE)
    images = np.einsum("tsf,srf,rsf,trf->tsf", v[:, :-1], g[:-1], a[:, homes], scaled)
    return [np.einsum("tif,tjf->ijf", emphasis * each, x.conj()) / len(x) for each in (x, images)]


@pytest.mark.parametrize(
    ("microphones", "rows", "people"), [(2, 2, 2), (4, 3, 2), (5, 4, 3), (3, 2, 1), (2, 2, 4)]
)
def test_a_sweep_follows_the_equations(microphones, rows, people):
    random, frames, sources = np.random.default_rng(0), 30, people + 1
    x = normal(random, frames, microphones, 16) * np.geomspace(1, 0.05, microphones)[:, None]
    slots, homes = random.permutation(frames)[:25], random.integers(microphones, size=people)
    expected, envelopes = (random.random((1, sources, n), np.float32) + 0.1 for n in (25, frames))
    (stakes, ages), fading = random.random((2, 25), np.float32) + 0.1, np.float32([0.7])
    demix, mixing = zeros((2, 1, rows, microphones), COMPLEX)
    hiss, gains = zeros((1,), REAL), pack(random.random((sources, rows, 16)) + 0.1)
    found = zeros((1, microphones, microphones), COMPLEX), zeros((1, people, microphones), COMPLEX)
    subspace.start(pack(x), slots, demix, mixing, hiss, 1e-3)
    q, g, own = unpack(demix), unpack(gains), envelopes[0][:, slots]
    white = np.einsum("rmf,tmf->frt", q, x[slots])
    np.testing.assert_allclose(white @ white.conj().swapaxes(1, 2) / 25 - np.eye(rows), 0, atol=0.1)

    spatial = demix, mixing, gains, hiss
    likelihood.sweep(
        pack(x), slots, stakes, ages, fading, np.arange(1), *spatial, expected, envelopes, homes, *found
    )

    importance = stakes / (1 + ages * fading)
    importance = importance[:, None] / importance.mean()
    start = (own / own.mean(1, keepdims=True) + LEAST).T ** 0.75 * expected[0].T ** 0.25
    bins = [
        plain_sweep(x[slots, :, f], q[..., f], g[..., f], start / start.mean(0), importance, unpack(hiss)[f])
        for f in range(16)
    ]
    q, g, v = (np.stack(part, axis=-1) for part in zip(*bins, strict=True))
    np.testing.assert_allclose(unpack(demix), q, rtol=2e-3, atol=1e-3)
    np.testing.assert_allclose(unpack(gains), g, rtol=2e-3)
    np.testing.assert_allclose(envelopes[0][:-1, slots], v.mean(2).T[:-1], rtol=2e-3)
    np.testing.assert_allclose(np.einsum("rmf,smf->frs", q, unpack(mixing)) - np.eye(rows), 0, atol=1e-3)
    plain = plain_statistics(x[slots], q, unpack(mixing), g, v, importance, homes)
    for kernels, numpys in zip(found, plain, strict=True):
        np.testing.assert_allclose(unpack(kernels), numpys, rtol=2e-3, atol=1e-4)
