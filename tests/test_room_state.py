"""What `room` learned is restored whole, or refused whole."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from room_scenes import RATE, Stage, create, duet, gain, gains, mixed, order, seeds, span, streamed, through
from scipy.signal import resample_poly

import rtbss
from rtbss.daemon import saved_state


@cache
def learned(seed):
    with create() as room:
        room.process(duet(Stage(seed))[1][span(0, 8)])
        return room.state(), room.talkers


def restored(state, **arguments):
    (room := create(**arguments)).restore(state)
    return room


def version_1():
    path = Path(__file__).parent / "data" / "state-v1.npz"
    return saved_state.read(path, saved_state.Setup("room", RATE, [0, 1, 2, 3], 2)).arrays


@seeds
@pytest.mark.parametrize("options", [{}, {"postfilter": 0}, {"frame_ms": 288, "latency_ms": 32}], ids=str)
def test_people_keep_their_ids_and_outputs_and_are_separated_from_the_first_second(seed, options):
    (images, mix, whole), (state, talkers) = duet(Stage(seed)), learned(seed)
    room = restored(state, **options)
    assert [(each.id, each.output) for each in room.talkers] == [(each.id, each.output) for each in talkers]
    outputs = through(room, mix[span(8)])[:, order(images, whole, span(4, 8))]
    for when in span(0, 1), span(1):
        assert gains([image[span(8)] for image in images], outputs, when).mean() > 8
    assert len(room.talkers) == len(talkers)


@seeds
def test_a_state_from_another_room_does_no_lasting_harm(seed):
    images, mix, _ = duet(Stage(seed))
    turned = np.roll(mix, -1, axis=1)
    warm, cold = through(restored(learned((seed + 1) % 3)[0]), turned), streamed(turned)
    assert gain(images, warm, span(8), microphone=1) > gain(images, cold, span(8), microphone=1) - 3


@seeds
def test_after_a_restore_the_rooms_fan_is_not_taken_for_anybody(seed):
    fan = 0.3 * Stage(seed).fan(12)
    with create() as before:
        before.process((duet(Stage(seed))[1] + fan)[span(0, 6)])
    through(room := restored(before.state()), mixed([fan[span(6)]]))
    assert len(room.talkers) == len(before.talkers) and not room.turns()


def changed(name, how):
    return lambda state: state | {name: how(state[name])}


def assert_refused_whole(state, words="start without it", **arguments):
    room, fresh = create(**arguments), create(**arguments)
    with pytest.raises(rtbss.RtbssError, match=words):
        room.restore(state)
    assert not room.talkers
    mix = duet(Stage(0))[1][span(0, 1), : room.channels]
    np.testing.assert_array_equal(through(room, mix), through(fresh, mix))


DAMAGE = {
    "no factors": changed("factors", lambda factors: factors[:0]),
    "no bins": changed("factors", lambda factors: factors[..., :3]),
    "NaN": changed("factors", lambda factors: factors * np.nan),
    "silent": changed("factors", lambda factors: factors * 0),
    "faint": changed("factors", lambda factors: factors * 1e-30),
    "huge": changed("factors", lambda factors: factors * 1e20),
    "text": changed("factors", lambda _: np.array(["factors"])),
    "a crowd": changed("factors", lambda factors: factors.repeat(5, 0)),
}
DAMAGE_TO_PEOPLE = {
    "one id twice": changed("people", lambda people: people * [0, 1, 1]),
    "one output twice": changed("people", lambda people: people * [1, 0, 1]),
    "a negative id": changed("people", lambda people: people - np.array([99, 0, 0])),
    "no such microphone": changed("people", lambda people: people + np.array([0, 0, 9])),
    "fractions": changed("people", lambda people: people / 2),
    "modelled twice": changed("modelled", lambda ids: 0 * ids),
    "negative power": changed("voices", lambda voices: voices - 1e9),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("damage", DAMAGE | DAMAGE_TO_PEOPLE)
def test_a_damaged_state_is_refused(damage):
    assert_refused_whole((DAMAGE | DAMAGE_TO_PEOPLE)[damage](learned(0)[0]))
    if damage in DAMAGE:
        assert_refused_whole(DAMAGE[damage](version_1()))


def test_a_state_with_an_array_missing_or_misshapen_is_refused():
    state = learned(0)[0]
    for name, array in state.items():
        for spoiled in {key: state[key] for key in state.keys() - {name}}, state | {name: array[None]}:
            with create() as room, pytest.raises(rtbss.RtbssError, match="start without it"):
                room.restore(spoiled)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [({"channels": 3}, "other channels"), ({"sources": 1}, "more sources"), ({"samplerate": 48000}, "rate")],
)
def test_a_state_for_another_setup_is_refused(arguments, words):
    assert_refused_whole(learned(0)[0], words, **arguments)


def test_a_second_state_does_not_double_the_people():
    with restored(learned(0)[0]) as room:
        with pytest.raises(rtbss.RtbssError, match="call `reset` first"):
            room.restore(learned(1)[0])
        assert len(room.talkers) == len(learned(0)[1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_odd_numbers_that_pass_for_a_state_give_finite_audio(seed):
    random, state = np.random.default_rng(seed), dict(learned(0)[0])
    name = ["factors", "signatures", "delays", "voices"][seed % 4]
    shape = [size if random.integers(2) else 1 for size in state[name].shape]
    state[name] = state[name] * random.choice(np.float32([0, 1e-9, 1, 1e4]), shape)
    with create() as room:
        try:
            room.restore(state)
        except rtbss.RtbssError:
            assert not room.talkers
        assert np.isfinite(room.process(duet(Stage(0))[1][span(0, 1)])).all() and not room.learner_restarts


def test_a_state_from_a_rate_that_goes_past_hearing_separates_from_the_first_second():
    images, mix, _ = duet(Stage(0))
    fast = resample_poly(mix[span(0, 7)], 11, 2)
    with create(samplerate=88000) as room:
        room.process(fast[: 6 * 88000])
    outputs = resample_poly(through(restored(room.state(), samplerate=88000), fast[6 * 88000 :]), 2, 11)
    assert gain([image[span(6, 7)] for image in images], outputs, span(0, 1)) > 8
