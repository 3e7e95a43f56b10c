"""The experiments of both papers, seeded. papers_report.py draws them, and the tests run short versions."""

import numpy as np
from scipy.optimize import linear_sum_assignment

import rtbss
from rtbss.algebra.distributions import Distribution
from rtbss.algebra.jacobi import unitary_diagonalize
from rtbss.algebra.rejection import predicted_rejection, rejection_index
from rtbss.algebra.whitening import whiten
from rtbss.lab.voices import voices
from rtbss.offline import identify
from rtbss.separators.instantaneous.stochastic import adapt

RATE = 8000
ARRAY = np.exp(1j * np.pi * np.outer(np.arange(3), np.sin(np.radians([0, 20]))))
"""Three sensors half a wavelength apart, and sources at 0 and 20 degrees."""


def decibels(power):
    return 10 * np.log10(power)


def sir(system):
    """The outputs' mean SIR in dB, for a global system B A and unit-power sources."""
    shares = system**2 / (system**2).sum(1, keepdims=True)
    own = shares[linear_sum_assignment(shares, maximize=True)]
    return decibels(own / np.maximum(1 - own, 1e-16)).mean()


def track(method, sources, mixing, hop, **options):
    """The global system B A after each hop."""
    mix = sources @ mixing.T
    separator = rtbss.create(method, channels=len(mixing), samplerate=RATE, **options)
    systems = []
    for start in range(0, len(mix) - hop + 1, hop):
        separator.process(mix[start : start + hop])
        systems.append(separator.demixing @ mixing)
    return np.array(systems)


def steps_to_reach(systems, level=20):
    return next((step for step, system in enumerate(systems, 1) if sir(system) >= level), np.inf)


def steps_to_hold(systems, level=20, span=12):
    """The first step from which the level lasts for `span` steps."""
    good = np.array([sir(system) >= level for system in systems])
    return next((step + 1 for step in range(len(good) - span) if good[step : step + span].all()), np.inf)


def random_mixing(random):
    """Every microphone hears every source, at half to full strength, and the inverse is well behaved."""
    while np.linalg.cond(mixing := random.uniform(0.5, 1, (3, 3)) * random.choice([-1, 1], (3, 3))) > 10:
        pass
    return mixing


def modulated_noise(random, frames, count=3):
    """Gaussian noise of unit power, times amplitudes that swing by 20 dB every 500 to 1500 samples."""
    phases = np.outer(np.arange(frames), 1 / random.uniform(500, 1500, count)) + random.random(count)
    sources = (0.55 + 0.45 * np.sin(2 * np.pi * phases)) * random.standard_normal((frames, count))
    return sources / sources.std(0)


STOCHASTIC_HOP = 512


def stochastic_rules(seed, frames=80_000):
    """Pham and Cardoso's figure 1: ρ = 1/100 and λ = ρ/20, on the same signals from the same start."""
    random = np.random.default_rng(seed)
    sources, mixing = modulated_noise(random, frames), random_mixing(random)
    steps = {"smoothing_ms": 1000 * 100 / RATE, "memory_s": 2000 / RATE}
    return {rule: track(rule, sources, mixing, STOCHASTIC_HOP, **steps) for rule in ("gradient", "newton")}


def bare_rules(seed, frames=80_000):
    """The same without the separators' guards: the equations alone, one sample at a time, from B = I."""
    random = np.random.default_rng(seed)
    sources, mixing = modulated_noise(random, frames), random_mixing(random)
    mix = (mixing @ sources.T).astype(np.float32)
    systems = {"gradient": [], "newton": []}
    for rule, history in systems.items():
        basis, variances, omega = np.eye(3), mix.var(1, dtype=float), np.ones((3, 3))
        for start in range(0, frames, STOCHASTIC_HOP):
            hop = mix[:, start : start + STOCHASTIC_HOP].copy()
            adapt(basis, variances, omega, hop, np.zeros(3), 1, 1 / 2000, 1 / 100, 0.0, rule == "newton")
            history.append(basis @ mixing)
    return systems


def block_rule(runs, blocks=50):
    """Their figure 2: m = 320 and L = 12, on three voices that each start at a random place."""
    speech = voices(3, RATE).astype(float)
    for seed in range(runs):
        random = np.random.default_rng(seed)
        starts = random.integers(len(speech) - 320 * blocks, size=3)
        sources = np.stack(
            [speech[start : start + 320 * blocks, k] for k, start in enumerate(starts)], axis=1
        )
        yield track("block-jd", sources / sources.std(0), random_mixing(random), 320, block_ms=40, blocks=12)


def row_error(seed, frames, silent):
    """The relative error in the first source's row of B, if it is `silent` for a fifth of the time or not."""
    random = np.random.default_rng(seed)
    sources, mixing = modulated_noise(random, frames), random_mixing(random)
    sources[: frames // 5 * silent, 0] = 0
    system = np.abs(identify(sources @ mixing.T, RATE, "block-likelihood") @ mixing)
    return (np.linalg.norm(system[:, 1:], axis=1) / system[:, 0]).min()


def circular_noise(random, *shape):
    return (random.standard_normal(shape) + 1j * random.standard_normal(shape)) / np.sqrt(2)


def switching_mixtures(shift, runs):
    """Belouchrani and Amin's two autoregressive sources at 5 dB SNR: (runs, 850, 3)."""
    random = np.random.default_rng(0)
    frequencies = np.repeat(
        [[0.0625, 0.375], [0.125, 0.125 + shift], [0.375, 0.0625]], [400, 50, 400], axis=0
    )
    sources = circular_noise(random, runs, 850, 2)
    for t in range(1, 850):
        sources[:, t] += 0.85 * np.exp(2j * np.pi * frequencies[t]) * sources[:, t - 1]
    sources /= np.sqrt(np.mean(np.abs(sources) ** 2, axis=1, keepdims=True))
    return sources @ ARRAY.T + circular_noise(random, runs, 850, 3) * 10 ** (-5 / 20)


AS_PRINTED = {"kernel": "choi-williams", "selection": "strongest", "points": 8}


def mean_rejection(mixtures, method, **options):
    """An entry of their table 1."""
    return decibels(
        np.mean([rejection_index(identify(x, RATE, method, 2, **options), ARRAY) for x in mixtures])
    )


def simulated_rejection(sources, mixing, noise_power, distribution, points, runs):
    """The index of the paper's procedure at fixed (t, f) points, over fresh noise."""
    random = np.random.default_rng(0)
    real, count, half = np.isrealobj(sources @ mixing.T), sources.shape[1], distribution.length // 2
    bins = [np.abs(distribution.frequencies(real) - f).argmin() for _, f in points]
    indices = []
    for _ in range(runs):
        shape = len(sources), len(mixing)
        noise = random.standard_normal(shape) if real else circular_noise(random, *shape)
        mix = sources @ mixing.T + np.sqrt(noise_power) * noise
        whitener = whiten(mix.T @ mix.conj() / len(mix), count)[0][:count]
        segments = np.array([whitener @ mix[t - half : t + half + 1].T for t, _ in points])
        matrices = distribution(segments)[np.arange(len(points)), bins]
        indices.append(rejection_index(unitary_diagonalize(matrices) @ whitener, mixing))
    return np.mean(indices)


def sinusoids(frames, noise_db, runs):
    """A point of their figures 1 and 2: the predicted and the simulated index, in dB."""
    tones = (0.4375, 0.0625)
    sources = np.exp(2j * np.pi * np.outer(np.arange(frames), tones))
    points = [(32 + 65 * k, tones[k % 2]) for k in range(frames // 65)]
    setting = sources, ARRAY, 10 ** (noise_db / 10), Distribution("wigner", 65), points
    return decibels(predicted_rejection(*setting).sum()), decibels(simulated_rejection(*setting, runs))
