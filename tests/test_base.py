"""What the base class does for any method, shown with methods that do next to nothing."""

import copy
import pickle
from importlib.metadata import version

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from stand_ins import Delay, noise

import rtbss
from rtbss.offline import separate_stream
from rtbss.separators.directions import Compass

RATE = 8000
SQUARE = [(0.032, 0), (0, 0.032), (-0.032, 0), (0, -0.032)]
TETRAHEDRON = [(0.04, 0, 0), (-0.02, 0.035, 0), (-0.02, -0.035, 0), (0, 0, 0.05)]


def conversation():
    """Talker 0 from 1 to 2 s, and talker 1 from 3 s to the end at 4 s."""
    levels = np.full((4 * RATE, 2), 1e-3, np.float32)
    levels[RATE : 2 * RATE, 0] = levels[3 * RATE :, 1] = 1
    return levels * noise(4 * RATE)


def assert_turns(turns):
    assert [turn.talker for turn in turns] == [0, 1]
    np.testing.assert_allclose([turn.start_s for turn in turns], [1, 3], atol=0.04)
    assert 2 <= turns[0].end_s < 2.35 and turns[1].end_s == pytest.approx(4)  # a turn outlasts short pauses


@pytest.mark.parametrize("latency", [0, 7, 9000])
def test_turns_are_on_the_inputs_timeline_and_flush_ends_them(latency):
    mix, separator = conversation(), rtbss.create(Delay, channels=2, samplerate=RATE, frames=latency)
    out = separator.process(mix)
    assert separator.talkers == (rtbss.Talker(0, 0, False), rtbss.Talker(1, 1, latency < RATE))
    assert separator.active.tolist() == [False, latency < RATE]
    turns = separator.turns()
    assert len(turns) == 1 and not separator.turns()
    assert np.array_equal(np.vstack([out, separator.flush()])[latency:], mix)
    assert_turns(turns + separator.turns())


def test_a_recordings_turns_owe_nothing_to_the_rehearsal():
    stream = separate_stream(lambda: np.array_split(conversation(), 9), 2, RATE, Delay, "auto", frames=300)
    assert stream.sources == 2 and np.array_equal(np.vstack(list(stream)), conversation())
    assert_turns(stream.turns())


class Counter(Delay):
    """Finds talkers: as many as the recording has seconds, and all speak throughout."""

    finds_talkers = underdetermined = True

    @classmethod
    def for_recording(cls, read, channels, samplerate, sources, **arguments):
        return cls(channels, samplerate, sources or sum(map(len, read())) // samplerate, **arguments)

    def separate(self, block):
        return np.zeros((len(block), self.sources))

    @property
    def talkers(self):
        return (rtbss.Talker(9, 1, True), rtbss.Talker(4, None, True))

    def end_open_turns(self):
        self.end_turn(rtbss.Turn(-1, 99, 9))


def test_a_method_may_count_people_and_report_their_turns():
    stream = separate_stream(lambda: [conversation()], 2, RATE, Counter)
    assert stream.sources == 4 and stream.separator.active.tolist() == [False, True, False, False]
    assert sum(map(len, stream)) == 4 * RATE and stream.turns() == [(0, 4, 9)]
    assert rtbss.create(Counter, channels=1, references=1, samplerate=RATE).sources == 1


@pytest.mark.parametrize(("subtype", "dtype"), [("PCM_16", "int16"), ("PCM_32", "int32")])
def test_integers_are_scaled_as_soundfile_scales_them(tmp_path, subtype, dtype):
    soundfile.write(tmp_path / "a.wav", noise(RATE), RATE, subtype)
    integers, floats = (soundfile.read(tmp_path / "a.wav", dtype=each)[0] for each in (dtype, "float32"))
    assert np.array_equal(Delay(2, RATE, frames=0).process(integers), floats)
    for method in Delay, "sobi":
        assert np.array_equal(rtbss.separate(integers, RATE, method), rtbss.separate(floats, RATE, method))


def test_unsigned_bytes_are_centred():
    assert Delay(2, RATE, frames=0).process(np.uint8([[128, 0]])).tolist() == [[0, -1]]


class Narrow(Delay):
    def separate(self, block):
        return block[:, :1]


def test_a_plug_in_that_gives_too_few_columns_is_refused():
    with pytest.raises(rtbss.RtbssError, match=r"Narrow.separate gave the shape \(9, 1\)"):
        Narrow(2, RATE).process(noise(9))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"sources": 2.0}, "whole number"),
        ({"channels": "2"}, "whole number"),
        ({"sources": "auto"}, "'auto' is for recordings"),
        ({"references": 3}, "give 0 to 2"),
        ({"channels": 1, "references": 1}, "at least 2 channels"),
        ({"samplerate": None}, "sample rate"),
        ({"positions": SQUARE}, "4 positions for 2 microphones"),
        ({"positions": [(0, 0), (1,)]}, "not a position"),
        ({"method": dict}, "not a method"),
    ],
)
def test_refusals(arguments, words):
    with pytest.raises(rtbss.RtbssError, match=words):
        rtbss.create(**{"method": Delay, "channels": 2, "samplerate": RATE} | arguments)


def test_reset_ends_a_freeze_and_close_ends_everything():
    with Delay(2, RATE) as separator:
        separator.frozen = True
        separator.reset()
        assert not separator.frozen
    with pytest.raises(rtbss.RtbssError, match="closed"):
        separator.process(noise(9))


class EchoEar(Delay):
    def separate(self, block):
        self.heard = block + self.echo
        return block


def test_the_references_echo_is_taken_out_before_the_method():
    played, voices = noise(6 * RATE, 1, seed=1), 0.02 * noise(6 * RATE)
    microphones = voices + np.roll(played, 400) * np.float32([0.5, -0.3])
    mix, late = np.c_[microphones, played], slice(4 * RATE, None)
    mix[5, 2] = np.nan
    separator = EchoEar(2, RATE, references=1, frames=0)
    assert (separator.process(mix) - voices)[late].std() < 0.05 * microphones.std()
    np.testing.assert_allclose(separator.heard, microphones[-len(separator.heard) :], atol=1e-6)
    assert separator.echo_removed_db > 10 and Delay(2, RATE).echo_removed_db is None
    assert rtbss.separate(mix, RATE, "sobi", references=1)[late].std() < 0.1 * microphones.std()


class Centred(Delay):
    removes_dc = True


def test_an_offset_is_removed_and_other_audio_is_untouched():
    mix = noise(3 * RATE)
    out = Centred(2, RATE, frames=0).process(np.vstack([mix + np.float32([0, 0.3]), 0 * mix]))
    pieces = map(Centred(2, RATE, frames=0).process, np.array_split(mix + np.float32([0, 0.3]), 333))
    assert np.array_equal(np.vstack(list(pieces)), out[: len(mix)])
    assert np.array_equal(out[: len(mix), 0], mix[:, 0]) and not out[len(mix) + 1 :].any()
    np.testing.assert_allclose(out[RATE // 2 : len(mix), 1], mix[RATE // 2 :, 1], atol=0.01)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_goes_on_as_the_original_does(duplicate):
    mix = np.c_[conversation() @ np.float32([[1, 0.5], [0.4, 1]]), noise(4 * RATE, 1, seed=2)]
    original = rtbss.create("newton", channels=2, references=1, samplerate=RATE)
    original.process(mix[:12_345])
    twin = duplicate(original)
    assert np.array_equal(twin.process(mix[12_345:]), original.process(mix[12_345:]))


def test_the_version_is_the_packages():
    assert rtbss.__version__ == version("rtbss")


def arrivals(places, azimuth, elevation=0):
    """Of a talker 2 m away."""
    around, up = np.radians([azimuth, elevation])
    mouth = 2 * np.array([np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)])
    return np.linalg.norm(np.array([(*place, 0)[:3] for place in places]) - mouth, axis=1) / 343


def apart(a, b):
    return abs((a - b + 180) % 360 - 180)


@given(st.sampled_from([SQUARE, TETRAHEDRON]), st.integers(0, 359), st.integers(-10, 50))
def test_the_compass_finds_any_direction(places, azimuth, elevation):
    assert apart(Compass(places).locate(arrivals(places, azimuth, elevation)), azimuth) <= 1.5


@given(st.integers(0, 179), st.integers(20, 160), st.sampled_from([1, -1]))
def test_a_line_gives_both_sides(axis, angle, side):
    places = np.outer([-0.03, 0.01, -0.01, 0.03], [np.cos(np.radians(axis)), np.sin(np.radians(axis))])
    compass = Compass(places)
    found = compass.locate(arrivals(places, axis + side * angle))
    for truth in axis + angle, axis - angle:
        assert min(apart(found, truth), apart(compass.mirrored(found), truth)) <= 1


def test_channels_without_a_place_or_a_delay_are_left_out_and_no_direction_is_made_up():
    delays = arrivals(SQUARE, 200)
    assert apart(Compass([None, *SQUARE]).locate([0.063, np.nan, *delays[1:]]), 200) <= 1
    for unfit in [np.nan] * 4, [np.nan, np.nan, *delays[2:]], [0, 1e-3, 0, 1e-3], arrivals(SQUARE, 0, 90):
        assert Compass(SQUARE).locate(unfit) is None
    assert Compass([(0, 0, 0), (0, 0, 0.1)]).locate([0, 1e-4]) is None
