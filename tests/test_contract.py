"""What every registered separator promises, plug-ins included."""

import logging
import tracemalloc
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.ndimage import maximum_filter1d
from scipy.signal import correlate

import rtbss
from rtbss.lab.evaluate import improvement
from rtbss.lab.simulate import by_matrix
from rtbss.lab.voices import voices
from rtbss.offline import MATRIX_METHODS
from rtbss.separators.limiter import Limiter

RATE = 16_000
pytestmark = pytest.mark.parametrize("method", rtbss.methods())


@cache
def scene(samplerate=RATE, seconds=12):
    return by_matrix(voices(2, samplerate, seconds), samplerate, [[1, 0.6], [-0.5, 1], [0.7, 0.8]], snr_db=60)


def create(method, samplerate=RATE, **more):
    return rtbss.create(method, channels=3, samplerate=samplerate, sources=2, **more)


def aligned(separator, mix):
    with separator:
        return np.vstack([separator.process(mix), separator.flush()])[separator.latency :]


def score(method, samplerate=RATE, level=1):
    mix, truth = scene(samplerate).mix, scene(samplerate).truth
    late = slice(8 * samplerate, None)
    talkers = aligned(create(method, samplerate), mix * level) / level
    return improvement(truth[late], talkers[late], mix[late]).mean()


@settings(max_examples=4)
@given(sizes=st.lists(st.integers(0, 6000), min_size=1, max_size=12))
def test_the_output_does_not_depend_on_block_sizes(method, sizes):
    mix = scene().mix[: 3 * RATE]
    cuts = np.cumsum(np.resize([*sizes, 1, 700], 200))
    with create(method) as whole, create(method) as pieces:
        blocks = [pieces.process(block) for block in np.split(mix, cuts)]
        assert [len(block) for block in blocks] == [len(block) for block in np.split(mix, cuts)]
        assert {block.dtype for block in blocks} == {np.dtype(np.float32)}
        np.testing.assert_array_equal(np.vstack(blocks), whole.process(mix))


@pytest.mark.parametrize("samplerate", [8000, 44100])
def test_the_stated_latency_is_the_true_one(method, samplerate):
    mix = scene(samplerate).mix[: 6 * samplerate]
    with create(method, samplerate) as separator:
        for output in separator.process(mix).T:
            lag = np.abs(correlate(output, mix[:, 0], method="fft")).argmax() - (len(mix) - 1)
            assert lag == separator.latency <= 0.008 * samplerate


def test_it_separates_alike_at_any_level(method):
    usual = score(method)
    assert usual > 15
    for level in 1e-5, 3e4:
        assert score(method, level=level) == pytest.approx(usual, abs=1)


@pytest.mark.parametrize("samplerate", [8000, 22050, 96000])
def test_it_separates_at_any_rate(method, samplerate):
    assert score(method, samplerate) > min(score(method) - 3, 30)


def test_a_source_that_starts_late_is_never_a_blast(method):
    for rate in 8000, 44100:
        with create(method, rate) as separator:
            mix = scene(rate).mix[: 2 * rate]
            assert abs(separator.process(mix)).max() <= 2 * abs(mix).max()


def odd_signal(random, frames):
    """Tones, noise, steps and silence, on each channel its own, at levels up to 60 dB apart."""
    time = np.arange(frames)[:, None] / 8000
    kinds = (
        lambda: np.sin(2 * np.pi * time * random.choice([50, 440, 1000, 3999], 3) + random.random(3)),
        lambda: np.sin(2 * np.pi * time * random.uniform(20, 4000, 2)) @ random.standard_normal((2, 3)),
        lambda: random.standard_normal((frames, 3)) * random.integers(0, 2, 3),
        lambda: np.ones((frames, 1)) * random.standard_normal(3),
        lambda: np.zeros((frames, 3)),
    )
    return kinds[random.integers(len(kinds))]() * 10 ** random.uniform(-3, 0)


def assert_no_blast(mix, out):
    nearby = maximum_filter1d(abs(mix).max(1), 4001)  # a quarter of a second either way
    assert (abs(out).max(1) <= 2 * nearby).all()


@settings(max_examples=4)
@given(seed=st.integers(0, 10**6))
def test_no_output_is_6_db_above_the_input_nearby(method, seed):
    random = np.random.default_rng(seed)
    mix = np.vstack([odd_signal(random, frames) for frames in random.integers(4000, 16_000, 4)], dtype="f4")
    assert_no_blast(mix, aligned(create(method, 8000), mix))
    for each in [method, *(MATRIX_METHODS if method == "newton" else [])]:
        assert_no_blast(mix, rtbss.separate(mix, 8000, each, 2))


def test_the_limiter_leaves_separated_speech_alone(method, monkeypatch):
    late = slice(3 * RATE, 6 * RATE)
    limited = aligned(create(method), scene().mix[: late.stop])
    monkeypatch.setattr(Limiter, "apply", lambda *_: None)
    np.testing.assert_array_equal(limited[late], aligned(create(method), scene().mix[: late.stop])[late])


def test_each_source_is_as_loud_as_at_the_first_microphone(method):
    late = slice(8 * RATE, None)
    talkers = aligned(create(method), scene().mix)[late]
    np.testing.assert_allclose(np.sort(talkers.std(0)), np.sort(scene().truth[late].std(0)), rtol=0.1)


@settings(max_examples=10)
@given(junk=arrays(np.float32, (24, 3), elements=st.floats(width=32)), repeats=st.integers(1, 2000))
def test_the_output_is_finite_whatever_comes_in(method, junk, repeats):
    speech = scene().mix[: 2 * RATE]
    with create(method) as separator:
        for block in speech, np.tile(junk, (repeats, 1)), speech, junk.repeat(repeats, axis=0), speech:
            assert np.isfinite(separator.process(block)).all()


def test_memory_is_bounded(method):
    mix, used = scene(8000).mix, []
    with create(method, 8000) as separator:
        for turn in range(12):
            if turn == 3:
                tracemalloc.start()
            separator.process(mix)
            used.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert min(used[-3:]) < max(used[5:8]) + 200_000  # one turn's input is 1.1 MB


def test_reset_forgets_everything(method):
    mix = scene().mix[: 3 * RATE]
    with create(method) as separator:
        first = separator.process(mix)
        separator.process(mix[::-1, ::-1])
        separator.reset()
        np.testing.assert_array_equal(separator.process(mix), first)


def test_a_frozen_separator_is_a_fixed_filter(method):
    linear = {"postfilter": 0} if method == "room" else {}  # band gains follow the sound
    with create(method, **linear) as separator:
        separator.process(scene().mix[: 3 * RATE])
        separator.frozen = True
        other = scene().mix[: 8 * 4096, ::-1]  # whole periods of the guards
        *_, second, third = (separator.process(other) for _ in range(6))
    assert second.std() > 0
    np.testing.assert_allclose(second, third, atol=1e-5)


def test_saved_state_separates_from_the_start(method):
    with create(method) as before:
        before.process(scene().mix)
        state = before.state()
    after, opening = create(method), slice(RATE, 2 * RATE)
    after.restore(state)
    mix = scene().mix[opening]
    assert improvement(scene().truth[opening], aligned(after, mix), mix).min() > 12
    with (
        rtbss.create(method, channels=4, samplerate=RATE, sources=2) as other,
        pytest.raises(rtbss.RtbssError),
    ):
        other.restore(state)


def test_a_realtime_separator_that_keeps_up_gives_the_same(method):
    mix = scene().mix[: 3 * RATE]
    with create(method, realtime=True) as live, create(method) as replay:
        blocks = []
        for block in np.split(mix, 100):
            blocks.append(live.process(block))
            if method == "room":
                live._background.wait()
        np.testing.assert_array_equal(np.vstack(blocks), replay.process(mix))
        assert live.late_updates == 0


def test_a_dead_channel_is_named_by_the_number_its_user_knows(method, caplog):
    with create(method) as separator, caplog.at_level(logging.WARNING):
        separator.channel_numbers = (4, 5, 6)
        separator.process(scene().mix[:RATE] * [1, 1, 0])
    assert separator.faults == {2: "silent"}
    assert caplog.messages == ["channel 6 is silent"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"channels": 1}, "at least 2 channels"),
        ({"channels": 17}, "limit is 16"),
        ({"sources": 17}, "17 sources"),
        ({"sources": 0}, "ask for 1 to"),
        ({"samplerate": 4000}, "resample"),
        ({"nonsense": 1}, "unknown option 'nonsense'"),
    ],
)
def test_what_cannot_work_is_refused(method, arguments, words):
    with pytest.raises(rtbss.RtbssError, match=words):
        rtbss.create(method, **{"channels": 2, "samplerate": RATE} | arguments)


def test_only_room_has_more_outputs_than_microphones(method):
    if method == "room":
        with rtbss.create(method, channels=2, samplerate=RATE, sources=3) as room:
            assert room.process(scene().mix[:99, :2]).shape == (99, 3)
    else:
        with pytest.raises(rtbss.RtbssError, match="3 sources from 2 channels"):
            rtbss.create(method, channels=2, samplerate=RATE, sources=3)


def test_blocks_of_the_wrong_shape_are_refused(method):
    with create(method) as separator:
        for block in np.zeros(9), np.zeros((3, 90)), np.zeros((9, 3), complex):
            with pytest.raises(rtbss.RtbssError, match="audio must be"):
                separator.process(block)
