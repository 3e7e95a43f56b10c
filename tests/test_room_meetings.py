"""Who is there, who speaks when, and who holds which output."""

from functools import cache

import numpy as np
import pytest
from room_scenes import RATE, Stage, create, decibels, energy, mixed, seeds, si_sdr, span

from rtbss.lab.diarization import score_turns
from rtbss.lab.people import Place
from rtbss.offline import separate_stream

kinds = pytest.mark.parametrize(
    ("manner", "array", "people", "sources"),
    [("calm", "square", 4, 4), ("still", "square", 5, 2), ("still", "pair", 3, 3)],
    ids=["an output each", "more people than outputs", "more outputs than microphones"],
)


def in_turn(speakers, seed):
    """A script of turns of 2 to 3 s, with short pauses between."""
    random, script, time = np.random.default_rng(seed), [], 0.5
    for who in speakers:
        script.append((time, end := time + random.uniform(2, 3), who))
        time = end + random.uniform(0.1, 0.7)
    return script


@cache
def meeting(seed, manner, array, people):
    script = in_turn([*range(people), *np.roll(range(people), 2)], seed)
    images = Stage(seed, manner, array).meeting(script)
    return script, images, mixed(images)


def attend(room, mix, script):
    """The outputs, and the talkers as they were shortly before the end of each turn."""
    pieces = np.split(mix, [round((end - 0.2) * RATE) for _, end, _ in script])
    with room:
        outputs, talkers = zip(*[(room.process(piece), room.talkers) for piece in pieces], strict=True)
        return np.vstack([*outputs, room.flush()])[room.latency :], talkers[:-1]


@cache
def attended(seed, manner, array, people, sources):
    script, images, mix = meeting(seed, manner, array, people)
    room = create(mix.shape[1], sources)
    return script, images, room, *attend(room, mix, script), room.turns()


@seeds
@kinds
def test_everyone_is_counted_once_and_known_again(seed, manner, array, people, sources):
    script, _, room, _, _, turns = attended(seed, manner, array, people, sources)
    assert len(room.talkers) == people
    scores = score_turns(script, turns)
    assert scores.people == people and scores.confused < 0.02 and scores.error < 0.15


@seeds
@kinds
def test_each_turn_comes_whole_on_the_output_that_its_talker_holds(seed, manner, array, people, sources):
    script, images, _, outputs, talkers, _ = attended(seed, manner, array, people, sources)
    held = {}
    for (start, end, who), present in zip(script, talkers, strict=True):
        scores = si_sdr([images[who]], outputs, span(start, end))[0]
        assert scores.max() > 6
        assert scores.argmax() in [talker.output for talker in present if talker.speaking]
        second, first = np.sort(energy(outputs[span(start + 0.5, end)]))[-2:]
        assert decibels(first, second) > 15
        assert held.setdefault(who, scores.argmax()) == scores.argmax() or people > sources


@seeds
def test_whoever_has_been_silent_longest_gives_way(seed):
    script, images, _, outputs, talkers, _ = attended(seed, "still", "square", 5, 2)
    carriers = [si_sdr([images[who]], outputs, span(start, end)).argmax() for start, end, who in script]
    assert carriers[:5] == [0, 1, 0, 1, 0]
    assert sorted(talker.output for talker in talkers[-1] if talker.output is not None) == [0, 1]


@seeds
def test_people_are_found_under_a_much_louder_loudspeaker_which_is_not_one(seed):
    stage, mix = Stage(seed), meeting(seed, "calm", "square", 4)[2]
    played = stage.voice(4, len(mix) / RATE)
    with create(4, 4, references=1) as room:
        room.process(np.c_[mix + 6 * stage.image(played, Place(310, 0.2, height=0)), played])
        assert len(room.talkers) == 4


@seeds
def test_a_recording_gets_an_output_for_each_person(seed):
    script, images, mix = meeting(seed, "calm", "square", 4)
    stream = separate_stream(lambda: [mix], 4, RATE, "room", "auto")
    assert stream.sources == 4
    assert si_sdr(images, np.vstack(list(stream)), span(0)).diagonal().min() > 12  # in order of appearance
    assert score_turns(script, stream.turns()).error < 0.15
