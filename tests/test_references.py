"""From wherever it comes, a reference is in the last columns, in step with the microphones."""

import os
from itertools import count, takewhile

import numpy as np
import pytest
import soundfile
from helpers import refusal, wait_until
from hypothesis import given
from hypothesis import strategies as st
from running_daemon import SERVER, Daemon
from stand_ins import Blocks, Collector, Keeper, noise

from rtbss import RtbssError
from rtbss.audio.references import Referenced
from rtbss.engine import Engine
from rtbss.settings import build, inputs, parse

AUDIO = noise(20_000, 6)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("in.wav", AUDIO, 8000)


def read_all(source):
    with source:
        source.start()
        return np.concatenate([*takewhile(lambda block: block is not None, (source.read() for _ in count()))])


def opened(array=None, **keys):
    return inputs.open_input(
        parse({"input": {"file": "in.wav"} | keys, "array": array and {"preset": array}})
    )


@pytest.mark.parametrize(
    ("keys", "microphones", "references"),
    [
        ({"reference": [4, 1]}, [0, 2, 3, 5], [4, 1]),
        ({"reference": 0, "channels": [3]}, [3], [0]),
        ({"array": "respeaker-usb"}, [1, 2, 3, 4], [5]),
        ({"array": "respeaker-usb", "reference": "none"}, [1, 2, 3, 4], []),
        ({"array": "respeaker-usb", "channels": [4, 5]}, [4, 5], []),
    ],
)
def test_channels_of_the_input(keys, microphones, references):
    source = opened(**keys)
    assert (source.chosen, source.references) == (microphones, len(references))
    assert np.array_equal(read_all(source), AUDIO[:, microphones + references])


@pytest.mark.parametrize("rate", [8000, 44_100])
def test_a_second_file_at_any_rate_is_in_step_and_silent_after_its_end(rate):
    def tone(rate):
        return np.sin(2 * np.pi * 700 * np.arange(2 * rate) / rate)

    soundfile.write("far.wav", np.outer(tone(rate), [0, 1, 0]), rate, "FLOAT")
    heard = read_all(opened(channels=[2], reference={"file": "far.wav", "channels": [1]}))
    assert np.array_equal(heard[:, 0], AUDIO[:, 2])
    assert abs(heard[:16_000, 1] - tone(8000))[200:-200].max() < 1e-3 and not heard[16_000:, 1].any()


def test_a_reference_file_that_is_cut_off_costs_no_microphone_audio():
    soundfile.write("far.wav", AUDIO[:, 0], 8000)
    os.truncate("far.wav", 9000)
    engine, kept = Engine(opened(reference={"file": "far.wav"}), Keeper(6, 8000, references=1)), Collector()
    engine.add(kept, talkers=[], microphones=range(6))
    with pytest.raises(RtbssError, match=r"far\.wav is cut off"):
        engine.run()
    assert np.array_equal(kept.audio, AUDIO)


@given(st.lists(st.integers(0, 300), max_size=10), st.integers(0, 400))
def test_the_microphones_wait_for_a_reference_that_lags_and_lose_nothing(sizes, lag):
    class Late:
        channels, connected, start, close = 1, True, lambda _: None, lambda _: None

        def take(self, frames):
            block, self.rest = np.split(self.rest, [frames])
            return block

    audio, late = noise(sum(sizes) + 1, 3), Late()
    late.lag, late.rest = lag, np.pad(audio[:, 2:], ((lag, 1000), (0, 0)))
    source = Blocks(np.split(audio[:, :2], np.cumsum(sizes, dtype=int)))
    assert np.array_equal(read_all(Referenced(source, [0, 1], [], late)), audio)


@given(st.integers(1, 20), st.integers(0, 200))
def test_what_is_played_comes_back_as_a_reference_8_ms_after_it_was_made(blocks, latency):
    audio, separator = noise(3000), Keeper(2, 8000, references=1, frames=latency)
    engine = Engine(Blocks(np.array_split(audio, blocks)), separator)
    engine.add(Collector(delay=0.02), talkers=[1])
    engine.add(Collector(), talkers=[0])
    engine.run()
    heard = np.vstack(separator.heard)[: len(audio)]
    assert np.array_equal(heard[:, 2], np.pad(audio[:, 1], (latency + 64, 0))[: len(audio)])


@pytest.mark.parametrize(
    ("keys", "talkers", "references"),
    [({}, None, 2), ({}, [1, 1], 1), ({"reference": [3]}, None, 2), ({"reference": "none"}, None, 0)],
)
def test_playing_takes_the_references_that_are_free(keys, talkers, references):
    source = {"pipe": "stdin", "samplerate": 8000, "channel_count": 4} | keys
    settings = parse({"input": source, "outputs": [{"device": "spk", "talkers": talkers}]})
    assert build.separator_recipe(settings, opened(**keys))[2]["references"] == references


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"reference": [1], "channels": [0, 1]}, "both a microphone and a reference"),
        ({"reference": [6]}, "no channel 6"),
        ({"reference": [0, 1, 2]}, "at most 2"),
        ({"reference": {"file": "in.wav"}}, r"choose them, as in --reference in.wav@0,1"),
        ({"reference": {"file": "absent.wav"}}, "No such file"),
        ({"reference": {"device": "monitor"}}, "do not start together"),
    ],
)
def test_a_wrong_reference_is_refused_in_words(keys, cause):
    with pytest.raises(RtbssError, match=cause):
        opened(**keys)


def test_no_output_replaces_the_reference():
    soundfile.write("far.wav", AUDIO[:, 0], 8000)
    assert "is the input" in refusal("replay", "in.wav", "--reference", "far.wav", "-o", "far.wav", "--force")


def test_the_microphones_go_on_while_the_reference_device_is_away(pulse, tmp_path):
    source = {"device": "mic4", "reference": {"device": "spk4.monitor", "channels": [0]}}
    pulse.unplug("spk4")
    with Daemon(
        tmp_path, {"input": source, "separator": {"method": "newton"}, "control": SERVER}, pulse.env
    ) as daemon:
        for away, then in ((True, pulse.replug), (False, pulse.unplug), (True, pulse.replug)):
            wait_until(lambda away=away: daemon.reaches("running")["reference_away"] == away)
            frames = daemon.status()["frames"]
            wait_until(lambda frames=frames: daemon.status()["frames"] > frames + 4800)
            then("spk4")
    assert "waiting for device" not in daemon.log
