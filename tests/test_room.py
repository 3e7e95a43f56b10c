"""What `room` makes of people who sit, walk, talk alone, or talk over other sounds."""

import numpy as np
import pytest
from room_scenes import (
    RATE,
    Stage,
    create,
    decibels,
    duet,
    during,
    energy,
    gain,
    gains,
    mixed,
    order,
    seeds,
    si_sdr,
    span,
    streamed,
    through,
)
from scipy.signal import butter, resample_poly, sosfilt

from rtbss.lab.people import Place
from rtbss.offline import separate_stream


def worst_moment(images, outputs):
    """The least gain in any 2 s after the first four, with everyone held to one output."""
    outputs = outputs[:, order(images, outputs, span(4))]
    return min(gains(images, outputs, span(start, start + 2)).mean() for start in range(4, 11))


@seeds
@pytest.mark.parametrize(
    ("manner", "array", "least"),
    [("still", "square", 12), ("still", "pair", 9), ("calm", "square", 11), ("lively", "pair", 7)],
)
def test_two_seated_people_are_separated_throughout(seed, manner, array, least):
    images, _, outputs = duet(Stage(seed, manner, array))
    assert gain(images, outputs, span(4)) > least
    assert worst_moment(images, outputs) > 3


@seeds
def test_somebody_who_walks_keeps_their_output(seed):
    stage = Stage(seed, "calm")
    walker = stage.image(stage.voice(1, 12), stage.seat(1)._replace(walks_to=270))
    images = [duet(stage)[0][0], walker]
    outputs = streamed(mixed(images))
    assert gain(images, outputs, span(4)) > 8
    assert worst_moment(images, outputs) > 3


@seeds
def test_the_filters_alone_separate_and_the_band_gains_add_to_that(seed):
    images, mix, outputs = duet(Stage(seed, "calm"))
    assert gain(images, outputs, span(4)) - 1 > gain(images, streamed(mix, postfilter=0), span(4)) > 7


@seeds
def test_three_people_at_once(seed):
    images = Stage(seed).talkers(3, 12)
    assert gain(images, streamed(mixed(images), 3), span(6)) > 8


@seeds
def test_somebody_15_db_quieter_is_found(seed):
    loud, quiet = duet(Stage(seed))[0]
    images = [loud, quiet * 10 ** (-15 / 20)]
    outputs = streamed(mixed(images))
    assert gains(images, outputs[:, order(images, outputs, span(6))], span(6))[1] > 10


@seeds
@pytest.mark.parametrize(("manner", "array"), [("still", "square"), ("lively", "pair")])
def test_a_lone_talker_is_unharmed_and_the_spare_output_silent(seed, manner, array):
    image = duet(Stage(seed, manner, array))[0][0][span(0, 8)]
    room = create(image.shape[1])
    own, spare = through(room, mixed([image])).T
    assert [(talker.id, talker.output) for talker in room.talkers] == [(0, 0)]
    assert decibels(energy(image[:, 0]), energy(own - image[:, 0])) > 15  # from the first word, at its level
    assert decibels(energy(spare[span(2)]), energy(own[span(2)])) < -20


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("manner", ["still", "calm"])
def test_somebody_alone_is_not_taken_for_two(seed, manner):
    stage = Stage(seed, manner, ["pair", "square"][seed % 2])
    image = stage.image(stage.voice(0, 9), stage.seat(seed % 3))
    assert decibels(*energy(streamed(mixed([image]), postfilter=0)[span(2)])) > 20


def in_one_direction(seed):
    stage = Stage(seed, array="pair")
    places = [Place(90, 1.2), Place(90, 1.9, height=0.5)]
    return [stage.image(stage.voice(k, 18), place) for k, place in enumerate(places)]


@seeds
def test_two_people_in_one_direction_are_told_apart_by_their_echoes(seed):
    images, room = in_one_direction(seed), create(2)
    assert gain(images, through(room, mixed(images)), span(12)) > 3
    assert [talker.output for talker in room.talkers] == [0]  # so a mute silences both outputs


def test_a_recording_of_two_people_in_one_direction_gets_two_tracks():
    images = in_one_direction(0)
    stream = separate_stream(lambda: [mixed(images)], 2, RATE)
    assert gain(images, np.vstack(list(stream)), span(2)) > 3
    assert {turn.talker for turn in stream.turns()} == {0, 1}


def test_the_treble_of_a_lone_microphone_is_shared_like_the_rest():
    sound = 0.05 * np.random.default_rng(0).standard_normal(3 * 48000) * np.sin(np.arange(144000) / 3000) ** 2
    outputs = through(create(2, samplerate=48000), np.c_[sound, sound])
    assert decibels(energy(sound[-9600:]), energy(outputs[-9600:].sum(1) - sound[-9600:])) > 40


@seeds
def test_a_bass_line_is_kept_out_of_the_filters(seed):
    stage, time = Stage(seed), np.arange(12 * RATE) / RATE
    pitch = np.random.default_rng(seed).uniform(41, 70, 36).repeat(RATE // 3 + 1)[: len(time)]
    bass = stage.image(np.sin(2 * np.pi * pitch * time) * np.exp(-9 * (time % (1 / 3))), stage.seat(3))
    images = duet(stage)[0]
    outputs = streamed(mixed([*images, bass]), postfilter=0)
    assert si_sdr(images, outputs[:, order(images, outputs, span(6))], span(6)).diagonal().min() > 8


@seeds
def test_at_48_khz_the_treble_goes_with_its_talker(seed):
    """The treble is the voices' own hiss, mirrored above 8 kHz."""
    images = [
        resample_poly(image, 3, 1) for image in Stage(seed).meeting([(0, 3, 0), (3.5, 7, 1), (7.5, 10, 0)])
    ]
    time, high = np.arange(len(images[0]))[:, None] / 48000, butter(16, 10000, "high", fs=48000, output="sos")
    hiss = butter(8, 5500, "high", fs=48000, output="sos")
    images = [image + sosfilt(hiss, image, 0) * np.cos(2 * np.pi * 18000 * time) for image in images]
    outputs = sosfilt(high, through(create(samplerate=48000), mixed(images)), 0)
    assert si_sdr([sosfilt(high, image, 0) for image in images], outputs, span(0)).diagonal().min() > 10


@seeds
def test_a_lone_walker_stays_one_person(seed):
    stage, room = Stage(seed, "calm"), create()
    image = stage.image(stage.voice(0, 10), stage.seat(0)._replace(walks_to=200, speed=0.6))
    outputs = through(room, mixed([image]))
    assert len(room.talkers) == 1 and si_sdr([image], outputs, span(0))[0, 0] > 12
    assert decibels(*energy(outputs[span(2)])) > 20


@seeds
@pytest.mark.parametrize("noise", ["fan", "music", "door"])
def test_other_sounds_do_not_take_a_persons_output(seed, noise, request):
    """The sound is there first, and the people have no output to spare."""
    slow = (seed, noise) == (0, "music")
    request.applymarker(pytest.mark.xfail(slow, reason="music is recognised too slowly"))
    stage = Stage(seed)
    images = [np.pad(image[span(0, 10)], ((span(3).start, 0), (0, 0))) for image in duet(stage)[0]]
    sound = stage.door(13, 1, 2, 6, 9) if noise == "door" else 0.5 * getattr(stage, noise)(13)
    outputs = streamed(mixed([*images, sound]))
    outputs = outputs[:, order(images, outputs, span(6))]
    for when in span(6, 9), span(9.5):
        bare = si_sdr(images, mixed([*images, sound])[:, :1], when)[:, 0]
        assert (si_sdr(images, outputs, when).diagonal() - bare).min() > 5


@seeds
@pytest.mark.parametrize("noise", ["fan", "music"])
def test_a_single_output_goes_to_the_talker_and_not_to_a_sound_as_loud(seed, noise):
    image = duet(Stage(seed))[0][0]
    mix = mixed([image, getattr(Stage(seed), noise)(12)])
    after, before = si_sdr([image], np.c_[streamed(mix, 1), mix[:, 0]], span(6))[0]
    assert after > before + 5


@seeds
def test_a_single_output_carries_a_command_over_a_television_from_its_first_syllable(seed, request):
    request.applymarker(pytest.mark.xfail(seed == 1, reason="this command gains too little"))
    stage = Stage(seed)
    images = stage.meeting([(0, 17, 0), (14, 16.5, 1)])
    mix = mixed(images)
    outputs = streamed(mix, 1)
    assert si_sdr(images, outputs, span(1, 14))[0, 0] > 20
    for when, least in (span(14, 16.5), 7), (span(14, 14.8), 3):
        after, before = si_sdr(images, np.c_[outputs, mix[:, 0]], when)[1]
        assert after > before + least


@seeds
def test_lone_commands_from_new_places_pass_unharmed(seed):
    script = [(1, 3, 0), (5, 7, 1)]
    images = Stage(seed, "calm").meeting(script)
    outputs = streamed(mixed(images), 1)
    assert min(si_sdr(images, outputs, span(start, end))[who, 0] for start, end, who in script) > 22


@seeds
def test_one_microphone_and_a_reference_have_a_talker_with_turns(seed):
    stage = Stage(seed)
    near, far = stage.meeting([(3, 5, 0), (0, 7, 1)])
    room = create(1, 1, references=1)
    through(room, np.c_[mixed([near, far])[:, 0], during(stage.voice(1, 8), (0, 7))])
    spoken = [min(end, 5) - max(start, 3) for start, end, _ in room.turns()]
    assert len(room.talkers) == 1 and sum(np.maximum(spoken, 0)) > 1.2


@seeds
def test_what_a_canceller_leaves_on_one_microphone_is_turned_down(seed):
    """The loudspeaker sways and its volume pumps, so that no filter can cancel it."""
    stage, played = Stage(seed, "lively"), Stage(seed).voice(1, 8)
    pumping = 1 + 0.3 * np.sin(np.arange(len(played)) * 20 / RATE)
    call = np.c_[mixed([stage.image(played * pumping, stage.seat(0))])[:, 0], played]
    linear, gated = (through(create(1, 1, references=1, postfilter=each), call)[span(3)] for each in (0, 1))
    before, after = (energy(each.reshape(-1, 800).T) for each in (linear, gated))
    assert np.median(decibels(before, after)) > 6


CALL = [(0, 3, 1), (3.5, 6, 0), (5.5, 9, 2), (9, 12, 1), (10, 13, 0), (13, 15, 2)]


@seeds
def test_people_with_a_microphone_each_come_out_as_it_hears_them(seed):
    places = [Place(120 * k + 10 * seed, 0.9, height=0.1) for k in range(3)]
    angles = np.radians([place.azimuth for place in places])
    images = Stage(seed, "calm").meeting(CALL, places, 0.7 * np.c_[np.cos(angles), np.sin(angles)])
    outputs = streamed(mix := mixed(images), 3)
    for k, image in enumerate(images):
        after, before = si_sdr([image], np.c_[outputs[:, k], mix[:, k]], span(0), microphone=k)[0]
        assert after > before


@seeds
def test_a_call_with_no_bleed_comes_through_as_it_is(seed, request):
    request.applymarker(pytest.mark.xfail(seed == 2, reason="an interrupter's first word is damaged"))
    voices = [
        during(Stage(seed).voice(k, 16), *[turn[:2] for turn in CALL if turn[2] == k]) for k in range(3)
    ]
    tracks = np.transpose(voices)
    outputs = through(room := create(3, 3), tracks)
    assert not room.faults and len(room.talkers) == 3
    assert decibels(energy(tracks), energy(outputs - tracks)).min() > 15


@seeds
def test_a_recorded_call_comes_back_as_it_is(seed):
    voices = [
        during(Stage(seed).voice(k, 16), *[turn[:2] for turn in CALL if turn[2] == k]) for k in range(3)
    ]
    outputs = np.vstack(list(separate_stream(lambda: [np.transpose(voices)], 3, RATE)))
    np.testing.assert_allclose(outputs.T, voices, atol=1e-3)


@seeds
@pytest.mark.parametrize(
    "options",
    [{"latency_ms": 2}, {"latency_ms": 256}, {"effort": 0.1, "frame_ms": 96, "memory_s": 4}],
    ids=str,
)
def test_the_options_work_at_their_ends(seed, options):
    images, mix, _ = duet(Stage(seed))
    assert gain([image[span(0, 8)] for image in images], streamed(mix[span(0, 8)], **options), span(4)) > 7
