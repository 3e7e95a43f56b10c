import numpy as np
import pytest
import soundfile
from helpers import refusal, rtbss
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import correlate, fftconvolve, resample_poly

from rtbss import RtbssError
from rtbss.lab.scene import render
from rtbss.lab.simulate import Room, circle, in_room, line
from rtbss.lab.voices import AUDIO, voices


def test_the_embedded_audio_is_small_and_the_voices_are_unrelated():
    assert sum(path.stat().st_size for path in AUDIO.iterdir()) < 3e6
    assert np.abs(np.corrcoef(voices(6).T) - np.eye(6)).max() < 0.03


@settings(max_examples=20)
@given(st.integers(1, 20_000), st.integers(1, 3000))
def test_rendering_is_convolution(frames, taps):
    random = np.random.default_rng(frames)
    sources, responses = random.standard_normal((frames, 2)), random.standard_normal((taps, 3, 2))
    images = fftconvolve(sources[:, None], responses, axes=0)[:frames]
    scene = render(sources, responses, 16000, snr_db=200)
    gain = 0.7 / max(np.abs(images.sum(2)).max(), np.abs(images[:, 0]).max())
    np.testing.assert_allclose(scene.mix, gain * images.sum(2), atol=1e-4)
    np.testing.assert_allclose(scene.truth, gain * images[:, 0], atol=1e-4)


@pytest.mark.parametrize("azimuth", [0, 60, 90, 180])
def test_sound_arrives_from_its_place(azimuth):
    room = Room(line(2, 0.2), size=(20, 20, 3), rt60=0)
    mix = in_room(voices(1, 48000, seconds=1), 48000, room, [(azimuth, 6)]).mix
    lag = correlate(mix[:, 0], mix[:, 1]).argmax() - len(mix) + 1
    assert lag == pytest.approx(48000 * 0.2 * np.cos(np.radians(azimuth)) / 343, abs=1)


def test_echoes_last_about_as_long_as_asked():
    response = Room(rt60=0.4).responses([(40, 1.5)], 16000)[:, 0, 0]
    decay = 10 * np.log10(np.cumsum(response[::-1] ** 2.0)[::-1] / (response**2).sum() + 1e-20)
    assert 3 * ((decay < -5) & (decay > -25)).sum() / 16000 == pytest.approx(0.4, rel=0.25)


@pytest.mark.parametrize(
    ("room", "places", "cause"),
    [
        (Room(), [(0, 9)], "outside"),
        (Room(circle(4, 5)), [(0, 1)], "the array is outside"),
        (Room(), [(0, 1), (90, 1)], "one place for each"),
        (Room(size=(550, 460, 270)), [(0, 1)], "check the units"),
        (Room(), [(1, -40)], "degrees first"),
        (Room(rt60=0.02), [(0, 1)], "too short"),
        (Room(rt60=1.9), [(0, 1)], "too long"),
    ],
)
def test_impossible_rooms_are_refused(room, places, cause):
    with pytest.raises(RtbssError, match=cause):
        in_room(voices(1, seconds=1), 16000, room, places)


def test_the_command_mixes_files_of_any_rate_and_length_by_a_matrix(tmp_path):
    long, short = voices(2, seconds=2).T
    short = resample_poly(short[:16000], 1, 2)
    soundfile.write(tmp_path / "é a.flac", long, 16000)
    soundfile.write(tmp_path / "b.wav", short, 8000, "FLOAT")
    matrix = "1, 0.5; -0.3 1; 0,1"
    done = rtbss("simulate", "é a.flac", "b.wav", "--matrix", matrix, "-o", "scene", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    mix, rate = soundfile.read(tmp_path / "scene/mix.wav")
    dry = np.column_stack([long, np.pad(resample_poly(short, 2, 1), (0, 16000))])
    gains = np.linalg.lstsq(dry, mix)[0].T
    assert rate == 16000
    np.testing.assert_allclose(gains / gains[0, 0], [[1, 0.5], [-0.3, 1], [0, 1]], atol=1e-3)
    np.testing.assert_allclose(soundfile.read(tmp_path / "scene/truth.wav")[0], dry * gains[0], atol=1e-3)
    assert "--force" in refusal("simulate", "-o", tmp_path / "scene")


def test_the_command_builds_the_room_that_it_is_given(tmp_path):
    flags = "--array line:3:50 --room 6x5x3 --rt60 0.2 --at 30,1 --at -70,1.5 --at 200,1 --seconds 1 --snr 30"
    assert rtbss("simulate", *flags.split(), "-o", tmp_path).returncode == 0
    room = Room(line(3, 0.05), (6, 5, 3), 0.2)
    wanted = in_room(voices(3, seconds=1), 16000, room, [(30, 1), (-70, 1.5), (200, 1)], 30)
    np.testing.assert_allclose(soundfile.read(tmp_path / "mix.wav")[0], wanted.mix, atol=1e-6)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--matrix 1,2;3", "rows of one length"),
        ("--array respeaker", "did you mean"),
        ("--at 40", "degrees and metres"),
        ("--seconds 1e9", "3600"),
    ],
)
def test_mistaken_flags_are_refused(tmp_path, flags, cause):
    assert cause in refusal("simulate", *flags.split(), "-o", tmp_path / "scene")
    assert not any(tmp_path.iterdir())
