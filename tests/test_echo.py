"""The echo canceller, on echoes made by plain convolution."""

import pickle
from functools import cache

import numpy as np
import pytest
from scipy.signal import fftconvolve, resample

from rtbss.lab.voices import voices
from rtbss.separators.echo import Canceller, kalman
from rtbss.separators.echo.responses import PARTITIONS, Responses
from rtbss.separators.intake import Intake

RATE = 16000
seeds = pytest.mark.parametrize("seed", range(3))


@cache
def speech(seed, seconds=10, rate=RATE):
    """Three synthetic voices, from another place in their texts and in another order for each seed."""
    start = 5 * seed * rate
    talkers = np.roll(voices(3, rate), (-start, seed), (0, 1))[: seconds * rate].T
    return 0.05 * talkers / talkers.std()


def room(seed, channels=1, rate=RATE):
    """(taps, channels): a direct sound, and a tail that is 10 dB weaker and lasts 0.3 s."""
    random = np.random.default_rng(seed)
    times = np.arange(int(0.3 * rate))[:, None] / rate
    taps = random.standard_normal((len(times), channels)) * 1000 ** (-times / 0.3)
    taps *= 0.3 / np.linalg.norm(taps, axis=0)
    taps[random.integers(4, 12, channels), range(channels)] = 1
    return taps


def echo_of(played, taps, late_s=0.04, rate=RATE):
    """15 dB louder than the talker."""
    delayed = np.pad(played, (round(late_s * rate), 0))
    return 5.6 * fftconvolve(delayed[:, None], taps, axes=0)[: len(played)]


def talker(voice, channels=1, rate=RATE):
    """Someone who talks throughout, over a little noise."""
    heard = echo_of(voice, room(99, channels, rate), 0, rate) / 5.6
    return heard + 1e-3 * np.random.default_rng(0).standard_normal(heard.shape)


def removed(echo, near, played, start_s, stop_s=None, rate=RATE, canceller=None):
    """How far the echo falls in the worst microphone, in dB. Harm to the talker counts as echo."""
    played = played.reshape(len(echo), -1)
    canceller = canceller or Canceller(echo.shape[1], played.shape[1], rate)
    left = canceller.process(echo + near, played)[0] - near
    span = slice(round(start_s * rate), stop_s and round(stop_s * rate))
    return min(10 * np.log10((echo[span] ** 2).sum(0) / (left[span] ** 2).sum(0)))


@pytest.mark.parametrize(("seed", "late_s"), list(enumerate([0, 0.003, 0.12, 0.31, 0.5])))
def test_it_finds_the_delay_and_learns_while_someone_talks(seed, late_s):
    far, near, _ = speech(seed)
    canceller = Canceller(2, 1, RATE)
    assert removed(echo_of(far, room(seed, 2), late_s), talker(near, 2), far, 5, canceller=canceller) > 27
    assert canceller.delays_s[0] == pytest.approx(late_s, abs=0.002)
    assert canceller.removed_db == pytest.approx(15, abs=4)


@pytest.mark.parametrize(("rate", "channels"), [(8000, 16), (11025, 1), (44100, 2), (96000, 1)])
def test_at_any_rate_and_with_any_number_of_microphones(rate, channels):
    far, near, _ = speech(0, 6, rate)
    echo = echo_of(far, room(0, channels, rate), 0.2, rate)
    assert removed(echo, talker(near, channels, rate), far, 3, rate=rate) > 23


@pytest.mark.parametrize(("seed", "later_s"), list(enumerate([0.0005, 0.01, 0.45, -0.02, -0.05])))
def test_a_jump_in_the_delay_loses_nothing_that_was_learned(seed, later_s):
    far, near, _ = speech(seed)
    before, after = (echo_of(far, room(seed), late_s) for late_s in (0.05, 0.05 + later_s))
    assert removed(np.r_[before[: 7 * RATE], after[7 * RATE :]], talker(near), far, 8) > 25


@seeds
def test_it_recovers_within_two_seconds_of_a_move(seed):
    far, near, _ = speech(seed)
    before, after = echo_of(far, room(seed)), echo_of(far, room(seed + 10))
    assert removed(np.r_[before[: 6 * RATE], after[6 * RATE :]], talker(near), far, 8) > 20


@pytest.mark.parametrize(("seed", "ppm"), list(enumerate([-200, 50, 125])))
def test_it_follows_a_loudspeaker_on_its_own_clock(seed, ppm):
    far, near, _ = speech(seed)
    stretched = np.resize(resample(far, round(len(far) * (1 + ppm / 1e6))), len(far))
    assert removed(echo_of(stretched, room(seed)), talker(near), far, 5, 9.9) > 26


@seeds
def test_it_learns_a_distorting_cone(seed):
    far, near, _ = speech(seed)
    drive = 2.5 / abs(far).max()
    bent = np.tanh(drive * far) / drive
    best_linear = 10 * np.log10(bent.var() / (bent - far * (far @ bent) / (far @ far)).var())
    assert removed(echo_of(bent, room(seed)), talker(near), far, 5) > best_linear + 8


@seeds
def test_correlated_stereo(seed):
    far, near, other = speech(seed)
    played = np.c_[far + 0.2 * other, far - 0.2 * other] / 2
    echo = echo_of(played[:, 0], room(seed, 2)) + echo_of(played[:, 1], room(seed + 10, 2))
    assert removed(echo, talker(near, 2), played, 5) > 24


@seeds
def test_a_reference_that_starts_late_or_is_never_heard_does_not_hinder_the_other(seed):
    far, near, other = speech(seed)
    far = far * (np.arange(len(far)) > 3 * RATE) + 1e-5 * other[::-1]
    assert removed(echo_of(far, room(seed)), talker(near), np.c_[other, far], 7) > 25


@seeds
def test_a_delay_found_in_faint_hiss_does_not_spoil_the_loud_sound_that_follows(seed):
    far, near, _ = speech(seed)
    hiss = 3e-4 * np.random.default_rng(seed).standard_normal(len(far))
    far = far * (np.arange(len(far)) > 3 * RATE) + hiss
    assert removed(echo_of(far, room(seed)), talker(near), far, 5) > 22


@seeds
@pytest.mark.parametrize("kind", ["silence", "a voice", "a tone", "our own output"])
def test_a_reference_that_is_not_heard_does_no_harm(seed, kind):
    other, near, _ = speech(seed)
    heard = talker(near, 2)
    played = {
        "silence": 0 * other,
        "a voice": other,
        "a tone": np.sin(0.08 * np.arange(len(other))),
        "our own output": np.roll(heard[:, 0], 128 * (1 + seed)),
    }[kind]
    echo = Canceller(2, 1, RATE).process(heard, played[:, None])[1]
    assert echo.var() < 1e-4 * heard.var()


@seeds
def test_when_the_loudspeaker_is_muted_its_echo_is_not_put_in(seed):
    far, near, _ = speech(seed)
    near, echo = talker(near), echo_of(far, room(seed))
    echo[4 * RATE :] = 0
    taken = Canceller(1, 1, RATE).process(near + echo, far[:, None])[1]
    assert taken[round(4.5 * RATE) :].var() < 0.02 * near.var()


def test_it_stops_a_howl():
    near, taps, block = talker(speech(0)[0]), 3 * room(0)[:, 0], 128
    canceller = Canceller(1, 1, RATE)
    played, echo = np.zeros((2, len(near) + RATE, 1))
    for at in range(0, len(near), block):
        now = slice(at, at + block)
        played[at + block :][:block] = canceller.process((near[now] + echo[now]).clip(-1, 1), played[now])[0]
        echo[at + 800 :, 0][: block + len(taps) - 1] += fftconvolve(played[now, 0].clip(-1, 1), taps)
    assert played[3 * RATE : len(near)].std() == pytest.approx(near[3 * RATE :].std(), rel=0.3)


@seeds
def test_neither_blocks_nor_pickling_change_a_sample(seed):
    far, near, other = speech(seed, 7)
    played = np.c_[far, other].astype(np.float32)
    echo = echo_of(far, room(seed, 2), 0.002 * 8**seed) + echo_of(other, room(9, 2))
    heard = (np.r_[echo[: 5 * RATE], echo[5 * RATE - 300 : -300]] + talker(near, 2)).astype(np.float32)
    cleaned, taken = Canceller(2, 2, RATE).process(heard, played)
    assert np.array_equal(cleaned, heard - taken)
    cuts = np.sort(np.r_[np.random.default_rng(seed).integers(0, len(heard), 900), 40000:40300])
    canceller, pieces = Canceller(2, 2, RATE), []
    for count, blocks in enumerate(zip(np.split(heard, cuts), np.split(played, cuts), strict=True)):
        canceller = canceller if count % 200 else pickle.loads(pickle.dumps(canceller))
        pieces.append(canceller.process(*blocks)[0])
    assert np.array_equal(np.concatenate(pieces), cleaned)


def test_frozen_it_cancels_and_does_not_learn():
    far, near, _ = speech(0)
    near, first, second = talker(near), echo_of(far, room(0)), 1.5 * echo_of(far, room(0))
    canceller = Canceller(1, 1, RATE)
    canceller.frozen = True
    assert not canceller.process(near + first, far[:, None])[1].any()
    canceller.frozen = False
    canceller.process(near + first, far[:, None])
    canceller.frozen = True
    assert removed(second, near, far, 5, canceller=canceller) == pytest.approx(20 * np.log10(3), abs=0.3)


@pytest.mark.parametrize(("heard", "played"), [(1e-4, 1), (1, 1e-4), (3e4, 3e4), (2e9, 2e9), (1, 2e9)])
def test_levels_do_not_matter(heard, played):
    far, near, _ = speech(0)
    assert removed(heard * echo_of(far, room(0)), heard * talker(near), played * far, 5) > 27


def test_a_muted_microphone_stays_silent_and_keeps_its_response():
    far, near, _ = speech(0)
    near, echo = talker(near, 2), echo_of(far, room(0, 2))
    near[6 * RATE : 8 * RATE, 1] = echo[6 * RATE : 8 * RATE, 1] = 0
    cleaned = Canceller(2, 1, RATE).process(near + echo, far[:, None])[0]
    assert not cleaned[round(6.1 * RATE) : 8 * RATE, 1].any()
    assert removed(echo, near, far, 8.3, 9) > 25


def test_the_echo_is_found_though_the_first_microphone_is_dead():
    far, near, _ = speech(0, 6)
    near, echo = talker(near, 2) * [0, 1], echo_of(far, room(0, 2)) * [0, 1]
    left = Canceller(2, 1, RATE).process(near + echo, far[:, None])[0] - near
    assert left[4 * RATE :].var() < 0.005 * echo[4 * RATE :].var()


def test_blocks_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="cannot cancel"):
        Canceller(2, 1, RATE).process(np.zeros((8, 2)), np.zeros((7, 1)))


@seeds
def test_responses_are_plain_convolution(seed):
    random, hop = np.random.default_rng(seed), 80
    responses = Responses(3, 2, hop)
    responses.taps[:] = random.standard_normal(responses.taps.shape)
    for reference in range(2):
        responses.shift(reference, 0)
    played = np.pad(random.standard_normal((2, 40 * hop)), ((0, 0), (2 * hop, 0))).astype(np.float32)
    wanted = fftconvolve(responses.taps, played[None], axes=2).sum(1)
    for end in range(3 * hop, played.shape[1], hop):
        latest = played[:, end - 3 * hop : end].copy()
        responses.apply(latest, 0, hop)
        assert np.allclose(responses.echo, wanted[:, end - 2 * hop : end], atol=1e-3)
        responses.compare(latest, np.zeros(2, int), np.zeros((3, end), np.float32), end)
        responses.advance()


@seeds
@pytest.mark.parametrize("offsets", [(0.1, 0), (0, 0.1)], ids=["microphone", "reference"])
def test_a_separator_cancels_in_spite_of_a_dc_offset(seed, offsets):
    far, voice, _ = speech(seed, 6)
    echo, near = echo_of(far, room(seed)) / 4, talker(voice) / 4
    pieces = Intake(1, 1, RATE).pieces((np.c_[echo + near, far] + offsets).astype(np.float32))
    left = np.vstack([piece.microphones for piece in pieces]) - near
    assert 20 * np.log10(echo[-RATE:].std() / left[-RATE:].std()) > 32


@seeds
def test_the_gains_are_the_textbook_kalman_filters(seed, monkeypatch):
    monkeypatch.setattr(kalman, "_TELLING", 0.0)  # no frame is passed over
    random, bins = np.random.default_rng(seed), 21
    fast = kalman.Kalman(2, PARTITIONS, bins)
    for reference in range(2):
        fast.doubt(reference, 1.0)
    covariance = np.tile(np.diag(fast._profile).astype(complex), (bins, 1, 1))
    frames, noise = np.zeros((bins, 2, PARTITIONS), complex), 0
    for _ in range(40):
        played, errors = (random.standard_normal((2, 2, bins, 2)) @ [1, 1j]).astype(np.complex64)
        fast.hear(played)
        fast.agreement = 0  # no change is suspected
        fast.update(errors, 0 * errors)
        frames = np.dstack([played.T, frames[..., :-1]])
        x = frames.reshape(bins, -1)
        noise = kalman._NOISE_KEEP * noise + (1 - kalman._NOISE_KEEP) * (abs(errors) ** 2).mean(0)
        spread = np.einsum("kij,kj->ki", covariance, x.conj())
        gains = spread / (noise + (x * spread).sum(1).real)[:, None]
        covariance -= kalman._TRUST * gains[:, :, None] * spread[:, None].conj()
        real, imag = fast.gains[..., :bins]
        assert np.allclose(real + 1j * imag, gains.T, atol=2e-3)
