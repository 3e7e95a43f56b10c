"""`room` with poor signals, failing microphones and accidents."""

import numpy as np
import pytest
from room_scenes import (
    RATE,
    Stage,
    create,
    decibels,
    duet,
    energy,
    gain,
    gains,
    mixed,
    order,
    seeds,
    span,
    streamed,
    through,
)
from scipy.signal import butter, resample_poly, sosfilt

import rtbss

LATE = span(5)
EMPTY_BANDS = {
    "low-cut": (200, "highpass"),
    "low-pass": (5000, "lowpass"),
    "notch": ((2000, 2500), "bandstop"),
}


@seeds
@pytest.mark.parametrize("band", EMPTY_BANDS)
def test_an_empty_band_costs_little(seed, band):
    """The measure is the plain recording's result, put through the same filter."""
    images, mix, outputs = duet(Stage(seed))
    sections = butter(12, *EMPTY_BANDS[band], fs=RATE, output="sos")
    *images, mix, outputs = (sosfilt(sections, audio, axis=0) for audio in (*images, mix, outputs))
    assert gain(images, streamed(mix), LATE) > gain(images, outputs, LATE) - 1.5


@seeds
def test_16_khz_audio_that_arrives_at_48_costs_little(seed):
    images, mix, outputs = duet(Stage(seed))
    upsampled = streamed(resample_poly(mix, 3, 1, window=("kaiser", 14)), samplerate=3 * RATE)
    assert gain(images, upsampled[::3], LATE) > gain(images, outputs, LATE) - 1.5


@seeds
@pytest.mark.parametrize("flaw", ["unequal gains", "inverted", "offset and hum"])
def test_imperfect_microphones_still_separate(seed, flaw):
    images, mix, outputs = duet(Stage(seed))
    hum = 0.005 * np.sin(2 * np.pi * 50 * np.arange(len(mix)) / RATE)
    spoiled = {
        "unequal gains": mix * [1, 0.5, 2, 0.6],
        "inverted": mix * [1, -1, 1, 1],
        "offset and hum": mix + np.array([0.05, -0.03, 0.02, 0.1]) + np.outer(hum, [0, 0.8, 1.2, 0.9]),
    }
    assert gain(images, streamed(spoiled[flaw]), LATE) > gain(images, outputs, LATE) - 3


def failed(mix, channel, fault, when):
    spoiled, hiss = mix.copy(), 0.1 * np.random.default_rng(1).standard_normal(len(mix))
    spoiled[when, channel] = {"dead": 0 * hiss, "hissing": hiss, "copied": mix[:, 1]}[fault][when]
    return spoiled


@seeds
@pytest.mark.parametrize(("channel", "fault", "start"), [(0, "dead", 5), (2, "hissing", 5), (3, "copied", 0)])
def test_a_failed_microphone_is_named_and_left_out(seed, channel, fault, start):
    images, mix, _ = duet(Stage(seed))
    outputs = through(room := create(), failed(mix, channel, fault, span(start)))
    assert list(room.faults) == [channel]
    assert gain(images, outputs, span(8), microphone=int(channel == 0)) > 10


@seeds
@pytest.mark.parametrize(("channel", "fault"), [(0, "hissing"), (2, "dead")])
def test_a_microphone_that_fails_while_learning_is_frozen_is_left_out(seed, channel, fault):
    images, mix, _ = duet(Stage(seed))
    mix, room = failed(mix, channel, fault, span(7)), create(postfilter=0)
    before = room.process(mix[span(0, 6)])
    room.frozen = True
    outputs = np.vstack([before, room.process(mix[span(6)]), room.flush()])[room.latency :]
    assert list(room.faults) == [channel]
    assert gain(images, outputs, span(9), microphone=int(channel == 0)) > 6


@seeds
def test_a_microphone_that_recovers_is_used_again(seed):
    images = Stage(seed).talkers(2, 22)
    outputs = through(room := create(), failed(mixed(images), 0, "dead", span(5, 8)))
    assert not room.faults
    assert gains(images, outputs[:, order(images, outputs, span(3, 5))], span(18)).min() > 8


@seeds
def test_a_processed_channel_that_comes_late_is_left_out(seed):
    images, mix, _ = duet(Stage(seed))
    outputs = through(room := create(6), np.c_[np.roll(mix.mean(1), 1008), mix, np.zeros(len(mix))])
    assert room.faults == {0: "63 ms behind the microphones", 5: "silent"}
    assert gain(images, outputs, span(8)) > 10


@seeds
def test_with_one_working_microphone_no_speech_is_lost(seed):
    mix = failed(duet(Stage(seed, array="pair"))[1][span(0, 8)], 0, "dead", span(4))
    outputs, heard = streamed(mix)[span(6)], mix[span(6), 1:]
    nearest, together = energy(outputs - heard).min(), energy(outputs.sum(1) - heard[:, 0])
    assert decibels(energy(mix[span(6), 1]), min(nearest, together)) > 10


@seeds
def test_a_recording_is_separated_before_during_and_after_a_microphone_fails(seed):
    images = Stage(seed).talkers(2, 24)
    outputs = rtbss.separate(failed(mixed(images), 2, "dead", span(8, 14)), RATE, sources=2)
    outputs = outputs[:, order(images, outputs, span(0))]
    assert min(gains(images, outputs, when).min() for when in (span(0, 8), span(9, 14), span(16))) > 8


@seeds
@pytest.mark.parametrize("gap", [0, np.nan])
def test_after_a_gap_all_is_as_it_was(seed, gap):
    """The gap is put in, so that both runs have heard the same speech."""
    images, mix, clean = duet(Stage(seed))
    spoiled, seats = np.insert(mix, [span(6).start] * 2 * RATE, gap, 0), order(images, clean, LATE)
    resumed = np.delete(streamed(spoiled), span(6, 8), 0)
    before, after = (gains(images, outputs[:, seats], span(7)) for outputs in (clean, resumed))
    assert after.mean() > before.mean() - 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("postfilter", [0, 1])
@pytest.mark.parametrize(
    ("seed", "before", "after"),
    [(0, 1, 0.01), (1, 1, 0.01), (2, 0.01, 1), (0, 1e3, 1), (1, 1e-30, 1), (2, 1e-9, 1e6)],
)
def test_learning_goes_on_after_any_jump_in_level(seed, before, after, postfilter):
    """The people then take other seats, for which nothing that was learned before is of use."""
    stage = Stage(seed)
    images = [stage.image(stage.voice(k, 12), stage.seat(3 + k)) for k in range(2)]
    room = create(postfilter=postfilter)
    room.process(before * duet(stage)[1][span(0, 5)])
    assert gain(images, through(room, after * mixed(images)), span(8)) > 8


def test_without_learning_the_test_of_jumps_in_level_would_fail():
    stage, room = Stage(0), create()
    images = [stage.image(stage.voice(k, 12), stage.seat(3 + k)) for k in range(2)]
    room.process(duet(stage)[1][span(0, 5)])
    room.frozen = True
    assert gain(images, through(room, mixed(images)), span(8)) < 4
