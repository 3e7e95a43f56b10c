"""Failing microphones are named and kept from the method; tracks that merely pause are left alone."""

import logging
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mixtures import MIXING, worst_snr

import rtbss
from rtbss.lab.demo import demo_scene
from rtbss.lab.voices import voices
from rtbss.offline import separate_stream

RATE = 16_000


class Ear(rtbss.Separator):
    """Gives out what a method hears, and notes all that it is told."""

    def prepare(self):
        self.named, self.left_out = {}, []

    def separate(self, block):
        self.named |= self.faults
        self.left_out += [set(range(self.channels)) - set(self.usable)] * len(block)
        return block


def listen(mix, **arguments):
    ear = rtbss.create(Ear, channels=mix.shape[1], samplerate=RATE, **arguments)
    return ear, ear.process(mix)


def span(start, end=None):
    return slice(round(start * RATE), end and round(end * RATE))


@cache
def _array():
    mix = demo_scene(seconds=12).mix
    return 0.2 * mix / abs(mix).max()


def array(channels=4):
    return _array()[:, :channels].copy()


@cache
def people():
    speech = voices(3, RATE, seconds=24)
    return (0.03 * speech / speech.std(0)).astype(np.float32)


def noise(shape, level, seed=0):
    return level * np.random.default_rng(seed).standard_normal(shape, np.float32)


def with_bursts(mix, channels, count, seed):
    random, spoiled = np.random.default_rng(seed), mix.copy()
    for start in random.integers(RATE, len(mix) - RATE, count):
        spoiled[start : start + 128, channels] = random.uniform(-0.9, 0.9, (128, len(channels)))
    return spoiled


def test_a_healthy_array_is_heard_as_it_is_but_for_the_instant_that_a_clap_takes_to_cross_it():
    mix, clap = array(), noise(800, 0.2) * np.geomspace(1, 0.01, 800)
    for channel in range(4):
        mix[6 * RATE + channel :][:800, channel] += clap
    ear, heard = listen(mix)
    assert (heard != mix).any(1).sum() < 8 and not ear.named


def test_a_first_word_into_somebodys_own_microphone_is_no_burst():
    mix = noise((RATE, 1), 0.001) + noise((RATE, 2), 0.0003, 1)
    mix[span(0.4, 0.5)] += noise((RATE // 10, 1), 0.05, 2) * np.float32([1, 0.15])
    ear, heard = listen(mix)
    assert np.array_equal(heard, mix) and not ear.named


@settings(max_examples=12)
@given(st.sets(st.integers(0, 3), min_size=1, max_size=2), st.integers(1, 60), st.integers(0, 99))
def test_bursts_are_named_and_concealed(channels, count, seed):
    mix = array()
    ear, heard = listen(with_bursts(mix, sorted(channels), count, seed))
    assert ear.named == dict.fromkeys(channels, "corrupted by bursts") and not any(ear.left_out)
    # With no look-ahead, a burst's first sample can pass for part of a hissed word.
    assert np.count_nonzero(abs(heard) > 2 * abs(mix).max()) <= count // 20
    assert np.square(heard - mix).sum() < 0.001 * count * np.square(mix).sum()


@pytest.mark.parametrize("start_s", [0, 0.1, 0.3, 0.6])
def test_a_burst_at_the_very_start_does_not_let_later_ones_in(start_s):
    mix = with_bursts(array(), [1], 9, 0)
    mix[span(start_s, start_s + 0.008), 1] = noise(128, 0.5)
    assert abs(listen(mix)[1][span(3)]).max() <= 2 * abs(array()).max()


@pytest.mark.parametrize("channels", [2, 4])
@pytest.mark.parametrize("channel", [0, 1])
@pytest.mark.parametrize(
    ("level", "reason", "within_s"),
    [(0, "silent", 1), (1e-6, "silent", 1), (0.003, "only noise", 2), (0.3, "only noise", 0.6)],
)
def test_a_microphone_that_fails_is_left_out_until_it_works_again(channels, channel, level, reason, within_s):
    mix = array(channels)
    mix[span(4, 8), channel] = noise(4 * RATE, level)
    ear, heard = listen(mix)
    assert ear.named[channel] == reason and list(ear.named) == [channel] and not ear.faults
    assert all(out == {channel} for out in ear.left_out[span(4 + within_s, 8)])
    assert not any(ear.left_out[span(0, 4)] + ear.left_out[span(10)])
    assert abs(heard).max() <= 2 * abs(array()).max()


@pytest.mark.parametrize("start_s", [0, 4, 5.1])
@pytest.mark.parametrize("channels", [2, 4])
def test_good_channels_that_pause_beside_a_roaring_one_are_not_blamed(channels, start_s):
    mix = array(channels)
    mix[span(5, 9)] *= 1e-4
    mix[span(start_s), 1] = noise(len(mix[span(start_s)]), 0.5)
    assert listen(mix)[0].named == {1: "only noise"}


def test_a_microphone_that_was_dead_all_along():
    mix = array() * np.float32([0, 1, 8, 1])
    assert listen(mix[span(0, 2)])[0].faults == {0: "silent"}
    # One of a pair could be a caller who has yet to speak, unless it is known to be an array.
    pair = mix[:, :2]
    assert listen(pair[span(0, 2)], positions=[(0, 0), (0.1, 0)])[0].faults == {0: "silent"}
    assert listen(np.tile(pair, (5, 1)))[0].faults == {0: "silent"}
    ear = listen(pair)[0]
    assert not ear.faults
    ear.flush()
    assert ear.faults == {0: "silent"}


def taking_turns(count, seed):
    """Who has the floor at each frame. Turns overlap a little."""
    random = np.random.default_rng(seed)
    floor, start, talker = np.zeros((24 * RATE, count), np.float32), 0.0, random.integers(count)
    while start < 24:
        length = random.uniform(1, 6)
        floor[span(start, start + length), talker] = 1
        start, talker = start + length + random.uniform(-0.6, 0.4), (talker + 1) % count
    return floor


@settings(max_examples=20)
@given(st.integers(2, 3), st.sampled_from([0, 0.03, 0.3]), st.sampled_from([0, 3e-4]), st.data())
def test_a_track_for_each_person_is_no_fault_and_comes_through_whole(count, bleed, hiss, data):
    floor = taking_turns(count, data.draw(st.integers(0, 999)))
    own = people()[:, :count] * floor
    tracks = own + noise(own.shape, hiss)
    for distance in range(1, count):
        for delay, gain in (50, 0.8), (171, 0.5), (333, -0.3):
            tracks += np.float32(bleed * gain) * np.roll(own, (distance * delay, distance), (0, 1))
    gated = data.draw(st.lists(st.booleans(), min_size=count, max_size=count))
    tracks[:, gated] *= floor[:, gated]
    ear, heard = listen(tracks)
    assert not ear.named and np.array_equal(heard, tracks)


def test_a_host_who_mutes_their_microphone_loses_no_word_afterwards():
    own = people()[:, :2] * (np.arange(24 * RATE)[:, None] // (6 * RATE) % 2 == [0, 1])
    tracks = own + 0.3 * np.roll(own, (50, 1), (0, 1))
    tracks[span(13, 18), 1] = 0
    ear, heard = listen(tracks)
    assert not any(ear.left_out[span(18.01)]) and np.array_equal(heard[span(18.01)], tracks[span(18.01)])


@settings(max_examples=5)
@given(st.lists(st.integers(1, 9000), min_size=1, max_size=8))
def test_repairs_do_not_depend_on_block_sizes(sizes):
    mix = with_bursts(array(), [1], 9, 0)
    mix[span(6, 8), 2], mix[span(0, 5), 3] = noise(2 * RATE, 0.3), 0
    whole, heard = listen(mix)
    ear = Ear(4, RATE)
    blocks = np.split(mix, np.cumsum(np.resize([*sizes, 700], 300)))
    assert np.array_equal(np.vstack([ear.process(block) for block in blocks]), heard)
    assert ear.left_out == whole.left_out


@pytest.mark.parametrize("method", ["newton", "block-jd", "block-likelihood", "sobi"])
def test_bursts_cost_a_recording_little(method):
    mix, truth = people()[span(0, 12), :2] @ MIXING[:, :2].T, people()[span(0, 12), :2] * MIXING[0, :2]
    mix += noise(mix.shape, 3e-4)
    clean, spoiled = (
        worst_snr(truth, rtbss.separate(x, RATE, method, 2)) for x in (mix, with_bursts(mix, [3, 4], 6, 0))
    )
    assert spoiled > clean - 3 > 20


@pytest.mark.parametrize("level", [0, 0.3])
def test_a_frozen_filter_outlives_a_microphone(level):
    mix = people()[:, :2] @ MIXING[:4, :2].T + noise((24 * RATE, 4), 1e-4)
    mix[span(12), 1] = noise(12 * RATE, level, 1)
    separator = rtbss.create("newton", channels=4, samplerate=RATE, sources=2)
    separator.process(mix[span(0, 10)])
    separator.frozen = True
    out = separator.process(mix[span(10)])
    assert list(separator.faults) == [1]
    assert worst_snr(people()[span(13), :2] * MIXING[0, :2], out[span(3)]) > 20


@pytest.mark.parametrize("gains", [[1, 1], [1, 0.7], [1, -1], [0.1, -1, 0, 0.5]])
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_copies_of_one_signal_are_refused(gains, dtype):
    mix = (people()[span(0, 3), :1] * gains * (32768 if dtype is np.int16 else 1)).astype(dtype)
    assert listen(mix)[0].copies
    with pytest.raises(rtbss.RtbssError, match="copies of one signal"):
        rtbss.separate(mix, RATE, "newton")


def test_a_mixture_whose_second_source_is_late_and_quiet_is_no_copy():
    sources = people()[span(0, 12), :2] * [1, 0.05]
    sources[span(0, 11), 1] = 0
    mix = sources @ MIXING[:2, :2].T
    ear = listen(mix)[0]
    assert not ear.copies and not ear.named and rtbss.separate(mix, RATE, "sobi").any()


@pytest.mark.parametrize("gain", [1, -1, 0.3])
def test_one_copied_channel_of_an_array_is_left_out(gain):
    mix = array()
    mix[:, 3] = gain * mix[:, 1]
    ear = listen(mix, channel_numbers=[2, 3, 4, 5])[0]
    assert ear.faults == {3: "a copy of channel 3"} and ear.usable == [0, 1, 2] and not ear.copies


@pytest.mark.parametrize("method", ["newton", "sobi"])
def test_a_recording_reports_each_fault_and_its_clipping_once(method, caplog):
    mix = (9 * array()).clip(-1, 1) * [1, 1, 1, 0]
    with caplog.at_level(logging.INFO):
        stream = separate_stream(lambda: [mix], 4, RATE, method, channel_numbers=[4, 5, 6, 7])
        list(stream)
    clipped = np.count_nonzero(abs(mix) >= 32767 / 32768)
    assert stream.faults == {3: "silent"} and stream.clipped == clipped > 0
    assert [line for line in caplog.messages if "'room'" not in line and "compiling" not in line] == [
        "channel 7 is silent",
        f"{clipped:,} input samples are clipped: record with less gain",
    ]
