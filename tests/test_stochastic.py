"""The kernel of `gradient` and `newton`, against the printed equations."""

import numpy as np
import pytest
from mixtures import RATE, bursts, hear, leak

import rtbss
from rtbss.separators.instantaneous.stochastic import adapt

LAMBDA, RHO = 5e-4, 1e-2


def printed(mix, newton, prior=None, step=LAMBDA):
    """Equations 18, 19 and 21 to 23, with ω scaled by 1.01. With `prior` = n₀, the variance of section 5."""
    size = mix.shape[1]
    B, smoothed, omega = np.eye(size), np.ones(size), np.ones((size, size))
    for x in mix:
        s = B @ x
        smoothed += RHO * (s**2 - smoothed)
        variance = smoothed if prior is None else (s**2 + prior * smoothed) / (1 + prior)
        H = np.outer(s / variance, s)
        if newton:
            omega += step * (np.outer(1 / variance, variance) - omega)
            H = (1.01 * omega.T * H - H.T) / (1.01**2 * omega * omega.T - 1)
        np.fill_diagonal(H, 0)
        B = B - step * H @ B
    return B


def compiled(mix, newton, samples, prior=None, step=LAMBDA):
    size = mix.shape[1]
    B, hop = np.eye(size), np.ascontiguousarray(mix.T, np.float32)
    share = 0.0 if prior is None else 1 / (1 + prior)
    adapt(
        B,
        np.ones(size),
        np.ones((size, size)),
        hop,
        np.zeros(size),
        samples,
        step,
        RHO,
        share,
        newton,
    )
    return B


@pytest.mark.parametrize("prior", [None, 3.0])
@pytest.mark.parametrize("newton", [False, True])
def test_one_sample_at_a_time_is_the_paper(newton, prior):
    mix, _ = hear(bursts(0.5, 3), 3)
    expected = printed(mix, newton, prior)
    assert np.abs(expected - np.eye(3)).max() > 0.2
    assert np.allclose(compiled(mix, newton, 1, prior), expected, atol=1e-3)


@pytest.mark.parametrize("newton", [False, True])
def test_steps_of_4_ms_stay_close_to_it(newton):
    mix, _ = hear(bursts(2, 3), 3)
    assert leak(compiled(mix, newton, 32, step=1e-4) @ np.linalg.inv(printed(mix, newton, step=1e-4))) < 0.02


@pytest.mark.parametrize("method", ["gradient", "newton"])
def test_the_bayesian_variance_separates_sources_that_have_no_envelope(method):
    """Independent heavy-tailed samples: the rule has become non-Gaussian ICA."""
    sources = np.random.default_rng(0).laplace(size=(30 * RATE, 2))
    mixing = np.array([[1, 0.7], [0.6, 1]])
    leaks = {}
    for variance in ("bayesian", "smoothed"):
        separator = rtbss.create(method, channels=2, samplerate=RATE, variance=variance, smoothing_ms=500)
        separator.process(sources @ mixing.T)
        leaks[variance] = np.sort(
            np.abs(separator.demixing @ mixing) / np.abs(separator.demixing @ mixing).max(1)[:, None]
        )[:, 0].max()
    assert leaks["bayesian"] < 0.05 < leaks["smoothed"]
