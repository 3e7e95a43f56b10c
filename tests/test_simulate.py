import tracemalloc

import numpy as np
import pytest
import soundfile
from helpers import refusal, rtbss
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import correlate, fftconvolve, hilbert, resample_poly

from rtbss import RtbssError
from rtbss.lab import acoustics
from rtbss.lab.people import MANNERS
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


@pytest.mark.parametrize(
    ("size", "rt60"),
    [((5.5, 4.6, 2.7), 0.2), ((5.5, 4.6, 2.7), 0.4), ((4, 3.5, 2.5), 0.5), ((10, 8, 4), 0.9)],
)
def test_echoes_last_about_as_long_as_asked(size, rt60):
    response = Room(size=size, rt60=rt60).responses([(40, 1.5)], 16000)[:, 0, 0]
    decay = 10 * np.log10(np.cumsum(response[::-1] ** 2.0)[::-1] / (response**2).sum() + 1e-20)
    assert 3 * ((decay < -5) & (decay > -25)).sum() / 16000 == pytest.approx(rt60, rel=0.25)


def test_a_still_source_has_the_early_echoes_that_pyroomacoustics_finds():
    peer = pytest.importorskip("pyroomacoustics", reason="needs pyroomacoustics")
    room = Room()
    centre = np.multiply(room.size, (0.46, 0.43, 0.32))
    absorption, _ = peer.inverse_sabine(room.rt60, room.size)
    theirs = peer.ShoeBox(room.size, 16000, materials=peer.Material(absorption), max_order=3)
    theirs.add_microphone_array((centre + np.pad(room.microphones, ((0, 0), (0, 1)))).T)
    theirs.add_source(np.add(centre, [0, 1.2, 0.3]))
    theirs.compute_rir()
    late = peer.constants.get("frac_delay_length") // 2
    for ours, (wanted,) in zip(room.responses([(90, 1.2)], 16000)[..., 0].T, theirs.rir, strict=True):
        assert np.corrcoef(ours[:320], wanted[late:][:320])[0, 1] > 0.97


@pytest.mark.parametrize("rate", [11025, 48000])
def test_a_tone_that_passes_by_has_dopplers_pitch_and_the_level_of_its_distance(rate):
    def mouth(time):
        return np.c_[2 + 5 * time, 3 + 0 * time, 1 + 0 * time]

    time, microphone = np.arange(2 * rate) / rate, np.array([[7.0, 1, 1]])
    path = mouth(np.arange(102) / acoustics.POSES_PER_S)
    walls, poses = acoustics.Walls(np.array([20.0, 5, 3]), 0), acoustics.Poses(path, 0 * path)
    tone = hilbert(acoustics.heard(np.sin(2000 * np.pi * time), rate, walls, poses, microphone)[:, 0])
    distance = np.linalg.norm(mouth(time) - microphone, axis=1)
    for at in (rate // 4, rate, 7 * rate // 4):
        near = slice(at - rate // 50, at + rate // 50)
        pitch = np.polyfit(time[near], np.unwrap(np.angle(tone[near])), 1)[0] / (2 * np.pi)
        receding = 5 * (mouth(time)[at, 0] - 7) / distance[at]
        assert pitch == pytest.approx(1000 * 343 / (343 + receding), abs=0.4)
        assert abs(tone[near]).mean() == pytest.approx(1 / distance[at], rel=0.03)


def test_a_walker_is_heard_from_each_end_in_turn():
    noise = np.random.default_rng(0).standard_normal((11 * 48000, 1))
    mix = in_room(noise, 48000, Room(line(2, 0.2), (9, 9, 3), 0), [(30, 1.273, 120)]).mix  # 2 m, so 5 s
    for second, azimuth in [(0, 30), (2.45, 75), (4.95, 120), (9.95, 30)]:
        left, right = mix[round(48000 * second) :][:4800].T
        wanted = 48000 * 0.2 * np.cos(np.radians(azimuth)) * 1.273 / np.hypot(1.273, 0.3) / 343
        assert correlate(left, right).argmax() - 4799 == pytest.approx(wanted, abs=1)


@pytest.mark.parametrize("seed", range(3))
def test_the_livelier_people_are_the_less_a_fixed_filter_explains(seed):
    dry, room, left = voices(1, seconds=6), Room(rt60=0.2), {}
    still = fftconvolve(dry[:, 0], room.responses([(40, 1.2)], 16000)[:, 0, 0])[: len(dry)]
    for motion in MANNERS:
        truth = in_room(dry, 16000, room, [(40, 1.2)], seed=seed, motion=motion).truth[:, 0]
        left[motion] = 1 - np.corrcoef(truth, still)[0, 1] ** 2
    assert left["still"] < 1e-6 and 0.01 < left["calm"] < left["lively"]


def test_bundled_echoes_of_a_mouth_at_rest_are_the_plain_ones():
    room, sound = Room(), voices(1, seconds=2)[:, 0]
    paths, mouth = room.paths(16000), np.tile([1.0, 3, 1.2], (102, 1))
    plain, bundled = (
        np.vstack(list(paths.pieces(sound, acoustics.Poses(mouth[:n], 0 * mouth[:n])))) for n in (1, 102)
    )
    assert (plain - bundled).std() < 0.03 * plain.std()


@pytest.mark.parametrize("place", [(40, 1.2), (40, 1.2, 160)])
def test_pieces_join_without_a_seam(monkeypatch, place):
    arguments = voices(1, 11025, seconds=5.3), 11025, Room(line(2, 0.1)), [place]
    whole = in_room(*arguments).mix
    monkeypatch.setattr(acoustics, "_FRAMES_AT_ONCE", 12000)
    np.testing.assert_allclose(in_room(*arguments).mix, whole, atol=1e-5)


def test_a_long_scene_needs_little_more_memory_than_it_holds(monkeypatch):
    monkeypatch.setattr(acoustics, "_FRAMES_AT_ONCE", 1 << 15)
    dry, room = voices(1, 8000, seconds=120), Room(rt60=0.15)
    in_room(dry[:100], 8000, room, motion="calm")  # loads the kernel
    tracemalloc.start()
    scene = in_room(dry, 8000, room, motion="calm")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * (scene.mix.nbytes + scene.truth.nbytes)


@given(st.floats(-400, 400), st.floats(1.5, 3.2), st.floats(-400, 400))
def test_nobody_passes_through_a_wall(start, metres, end):
    room, angles = Room(), np.radians(np.linspace(start, end, 20_000))
    arc = np.multiply(room.size[:2], (0.46, 0.43)) + metres * np.c_[np.cos(angles), np.sin(angles)]
    clearance = np.minimum(arc, room.size[:2] - arc).min()
    try:
        mouth = room.talker((start, metres, end), MANNERS["lively"], 20, np.random.default_rng(0)).mouth
    except RtbssError as error:
        assert "outside" in str(error) and clearance < 1e-4
    else:
        assert clearance > 0 and (mouth >= 0).all() and (mouth <= room.size).all()


@pytest.mark.parametrize(
    ("room", "places", "cause"),
    [
        (Room(), [(0, 9)], "outside"),
        (Room(), [(0, 2.4, -180)], "part of the walk"),
        (Room(), [(0, np.nan)], "no place"),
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
    flags = "--array line:3:50 --room 6x5x3 --rt60 0.2 --at 30,1 --at -70,1.5 --at 200,1,250 --seconds 1"
    assert rtbss("simulate", *flags.split(), "--snr", 30, "--motion", "calm", "-o", tmp_path).returncode == 0
    room = Room(line(3, 0.05), (6, 5, 3), 0.2)
    wanted = in_room(
        voices(3, seconds=1), 16000, room, [(30, 1), (-70, 1.5), (200, 1, 250)], 30, motion="calm"
    )
    np.testing.assert_allclose(soundfile.read(tmp_path / "mix.wav")[0], wanted.mix, atol=1e-6)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--matrix 1,2;3", "rows of one length"),
        ("--array respeaker", "did you mean"),
        ("--at 40", "degrees and metres"),
        ("--seconds 1e9", "3600"),
        ("--seconds 3600 --samplerate 96000 -n 16", "1041 s at most"),
        ("--motion wild", "still, calm, lively"),
    ],
)
def test_mistaken_flags_are_refused(tmp_path, flags, cause):
    assert cause in refusal("simulate", *flags.split(), "-o", tmp_path / "scene")
    assert not any(tmp_path.iterdir())
