"""The files of several recorders, joined on one timeline."""

from contextlib import ExitStack
from functools import cache

import numpy as np
import pytest
import soundfile
from scipy.signal import correlate, fftconvolve, resample

from rtbss import RtbssError
from rtbss.batch.job import Job, separate_file
from rtbss.batch.opening import by_voice
from rtbss.batch.plan import plan
from rtbss.batch.take import Take
from rtbss.lab.voices import voices

RATE, SECONDS = 16000, 24


@cache
def speech():
    return voices(3, seconds=SECONDS)


def in_turns(people=3):
    """Each speaks once, in order."""
    return speech()[:, :people] * np.eye(people).repeat(len(speech()) // people, axis=0)


def heard(dry, microphones, seed=0, step=4):
    """With reverberation and hiss. From talker to talker, the lag between neighbours grows by `step`."""
    random, mix = np.random.default_rng(seed), 0
    for k, voice in enumerate(dry.T):
        taps = 0.03 * random.standard_normal((3000, microphones)) * np.exp(-np.arange(3000) / 600)[:, None]
        taps[:200] = 0
        taps[100 + np.round(step * (k - (dry.shape[1] - 1) / 2) * np.arange(microphones)).astype(int),
             np.arange(microphones)] = 1  # fmt: skip
        mix = mix + fftconvolve(voice[:, None], taps, axes=0)[: len(dry)]
    return (mix + 0.01 * mix.std() * random.standard_normal(mix.shape)).astype(np.float32)


def recorded(sound, ppm=0, rate=RATE):
    """By another clock. The transform is another resampler than the product's."""
    return resample(sound, round(len(sound) * rate / RATE * (1 + ppm / 1e6)))


@pytest.fixture
def join(tmp_path):
    def join(*files, reference=None, **options):
        def saved(name, file):
            sound, rate = file if isinstance(file, tuple) else (file, RATE)
            soundfile.write(tmp_path / f"{name}.wav", sound, rate, "FLOAT")
            return tmp_path / f"{name}.wav"

        with ExitStack() as closing:
            played = None if reference is None else saved("played", reference)
            paths = [saved(k, file) for k, file in enumerate(files)]
            take = Take(closing, paths, reference_file=played, **options)
            notes = take.align()
            return np.concatenate(list(take.blocks())), notes

    return join


def lag(sound, truth, start_s):
    """By how many samples `sound` is late, over two seconds."""
    span = slice(round(start_s * RATE), round((start_s + 2) * RATE))
    likeness = resample(correlate(sound[span], truth[span])[2 * RATE - 1001 : 2 * RATE + 999], 20_000)
    return np.abs(likeness).argmax() / 10 - 1000


@pytest.mark.parametrize("seed", range(5))
def test_a_late_recorder_with_its_own_clock_is_put_on_the_first_ones_timeline(join, seed):
    random = np.random.default_rng(seed)
    ppm, late_s, rate = random.uniform(-300, 300), random.uniform(0, 8), random.choice([16000, 44100])
    first, second = heard(speech(), 2, seed).T
    take, notes = join(first, ((-1) ** seed * recorded(second, ppm, rate)[round(late_s * rate) :], rate))
    assert np.array_equal(take[:, 0], first)
    early, late = lag(take[:, 1], second, 9), lag(take[:, 1], second, 21)
    assert abs(early) < 6 and abs(late - early) < 0.25
    assert f"{late_s:.1f}"[:2] in notes[0] and ("fast" if ppm > 0 else "slow") in notes[0]


def test_recorders_a_minute_apart_and_their_files_move_as_one(join, caplog):
    sound = heard(speech(), 4)
    before = 0.01 * np.random.default_rng(0).standard_normal((60 * RATE, 2))
    other = recorded(np.vstack([before, sound[:, 2:]]), -300)
    take, notes = join(sound[:, :2], other[:, 0], other[:, 1])
    assert np.array_equal(take[:, :2], sound[:, :2]) and len(notes) == 1
    lags = [lag(take[:, column], sound[:, column], start_s) for column in (2, 3) for start_s in (1, 21)]
    assert np.ptp(lags) < 0.25 and abs(lags[0]) < 10
    assert "first 60.0 s" in caplog.text


def test_what_is_recorded_after_the_first_recorder_stops_is_kept(join):
    first, second = heard(speech(), 2).T
    take, _ = join(first[: 15 * RATE], second[RATE:])
    assert len(take) == pytest.approx(len(second), abs=6) and take[-RATE:, 1].std() > 0.01


def test_a_file_is_placed_through_one_that_comes_after_it(join):
    sound = heard(speech(), 3)
    take, _ = join(sound[: 10 * RATE, 0], sound[12 * RATE :, 1], sound[RATE:, 2])
    assert abs(lag(take[:, 1], sound[:, 1], 15)) < 10


@pytest.mark.parametrize("step", [1, 2, 4, 60])
@pytest.mark.parametrize("dry", [speech, in_turns])
def test_the_files_of_one_recorder_are_left_exactly_alone(join, dry, step):
    sound = heard(dry(), 2, step=step)
    take, notes = join(*sound.T)
    assert np.array_equal(take, sound) and not notes


@pytest.mark.parametrize("hiss", [0, 1e-4])
def test_a_dead_microphone_is_no_other_take(join, hiss):
    sound = heard(speech(), 3)
    sound[:, 0] = hiss * np.random.default_rng(1).standard_normal(len(sound))
    assert np.array_equal(join(*sound.T)[0], sound)


def test_the_isolated_tracks_of_a_call_are_taken_as_they_are(join):
    call = in_turns().astype(np.float32)
    assert np.array_equal(join(*call.T)[0], call)


@pytest.mark.parametrize("seconds", [SECONDS, 15])
@pytest.mark.parametrize("other", [1, 2])
def test_files_that_share_no_sound_are_refused(join, other, seconds):
    with pytest.raises(RtbssError, match="shares no sound"):
        join(heard(speech()[:, :1], 1), heard(speech()[: seconds * RATE, [other]], 1, seed=1))


@pytest.mark.parametrize(("start_s", "ppm"), [(-3, 0), (2, 150)])
def test_a_reference_file_is_moved_to_just_before_its_echo(join, start_s, ppm):
    played = speech()[:, 2]
    microphone = heard(speech()[:, 1:], 1)
    moved = played[start_s * RATE :] if start_s > 0 else np.pad(played, (-start_s * RATE, 9 * RATE))
    take, _ = join(microphone, reference=recorded(moved, ppm))
    assert np.array_equal(take[:, :1], microphone)
    assert all(100 < lag(take[:, 0], take[:, 1], at_s) < 1000 for at_s in (4, 20))


def test_references_come_last_and_an_unrelated_one_is_no_error(join):
    sound, played = heard(speech()[:, :2], 3), speech()[:, 2]
    assert np.array_equal(join(sound, references=[0])[0], sound[:, [1, 2, 0]])
    assert np.array_equal(join(sound, reference=played, channels=[2])[0], np.c_[sound[:, 2], played])


def test_what_one_recorder_hears_alone_goes_to_the_people_who_said_it(tmp_path):
    second = np.arange(len(speech())) // RATE
    dry = speech()[:, :2] * np.eye(2)[second // 3 % 2]
    mix, paths = heard(dry, 2, step=12), [tmp_path / "early.wav", tmp_path / "late.wav"]
    soundfile.write(paths[0], mix[:, 0], RATE, "FLOAT")
    soundfile.write(paths[1], mix[6 * RATE :, 1], RATE, "FLOAT")
    result = separate_file(Job(plan(paths, str(tmp_path / "out.wav"))[0]))
    tracks = soundfile.read(tmp_path / "out.wav")[0]
    assert tracks.shape == (len(mix), 2)
    assert np.allclose(tracks[: 6 * RATE].sum(1), mix[: 6 * RATE, 0], atol=0.02 * mix.std())
    for start_s in 0, 3:
        alone, later = (tracks[(at + 1) * RATE : (at + 3) * RATE].var(0) for at in (start_s, start_s + 12))
        assert alone[later.argmax()] > 3 * alone[later.argmin()]  # the two voices are much alike
        own = np.clip(
            [turn[:2] for turn in result.turns if turn.output == later.argmax()], start_s, start_s + 3
        )
        assert np.diff(own).sum() > 2


@pytest.mark.parametrize(("rate", "later_s"), [(8000, 0), (44100, 0.1), (16000, 2)])
def test_an_opening_is_kept_whole_though_nobody_is_heard_later(rate, later_s):
    sound, silence = speech()[:rate, 0].astype(np.float32), np.zeros((round(later_s * rate), 3), np.float32)
    assert np.allclose(by_voice(sound, silence, silence[:, 0], rate), sound[:, None] / 3, atol=1e-5)
