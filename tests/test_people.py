"""Names, mutes, turns and events belong to people. In `Seats` each has a level that gives them away."""

import json
import os
import signal

import numpy as np
import pytest
import soundfile
from helpers import rtbss, wait_until
from hypothesis import given
from hypothesis import strategies as st
from running_daemon import SERVER, Daemon, joined, piped
from stand_ins import Blocks, Collector, Seats, install_delay, speech

from rtbss import RtbssError
from rtbss.engine import Engine

RATE = 8000
HELLO = speech((0, 0, 0.1), (1, 0.2, 0.3), (2, 0.4, 0.5), seconds=0.6)
"""Seats 0, 1 and 2 become talkers 0, 1 and 2."""
BACKWARDS = speech((2, 0.1, 0.5), (1, 0.6, 1), (0, 1.1, 1.5), seconds=2)


def seats_in(audio):
    return {seat for seat in range(3) if (audio == (seat + 1) / 8).any()}


def run(*steps):
    """The audio after HELLO, microphones included, and the engine. A step may be a function of the engine."""
    steps = [(lambda step=step: step(engine)) if callable(step) else step for step in steps]
    engine, output = Engine(Blocks([HELLO, *steps], 3), Seats(3, RATE)), Collector()
    engine.add(output, microphones=range(3))
    engine.run()
    return output.audio[len(HELLO) :], engine


turns = st.tuples(st.integers(0, 2), st.floats(0, 1.5), st.floats(0.005, 0.5))


@given(st.lists(turns, max_size=10), st.integers(1, 30))
def test_no_sample_of_a_muted_person_gets_out_however_the_outputs_change_hands(turns, blocks):
    audio = speech(*((seat, start, start + length) for seat, start, length in turns), seconds=2)
    audio[:, 1] *= -1
    fade = np.zeros((RATE // 200, 3), np.float32)
    heard, _ = run(lambda engine: engine.people.mute([1]), fade, *np.array_split(audio, blocks))
    assert heard.min() == 0


def test_the_others_are_heard_also_on_the_output_that_a_muted_person_had():
    audio = speech((0, 0.1, 0.2), (2, 0.3, 0.4), (1, 0.5, 1), (0, 1.1, 1.2), (2, 1.3, 2), seconds=2)
    heard, engine = run(lambda engine: engine.people.mute([1]), audio)
    assert seats_in(heard) == {0, 2} and seats_in(heard[-RATE // 4 :]) == {2}
    assert [(each.output, each.muted) for each in engine.status().talkers] == [
        (0, False),
        (None, True),
        (1, False),
    ]


def test_a_muted_person_is_not_overheard_on_the_output_of_someone_who_listens():
    def leak(engine):
        separate = engine.separator.separate
        engine.separator.separate = lambda block: separate(block) @ np.float32([[1, 0.1], [0.1, 1]])
        engine.people.mute([1])

    heard, _ = run(leak, speech((1, 0.1, 0.5), (2, 0.6, 1), seconds=1))
    assert not heard[: RATE // 2 - 64].any() and seats_in(heard) == {2}


@pytest.mark.parametrize("upset", [Engine.reset, lambda engine: engine.switch(Seats(3, RATE))])
def test_when_ids_lose_their_meaning_everything_is_silent_until_it_is_unmuted(upset):
    def tag(engine):
        engine.people.mute([0])
        engine.people.name(1, "Ann")

    heard, engine = run(tag, HELLO * 0, upset, BACKWARDS)
    status = engine.status()
    assert not heard.any() and "cannot be recognised" in status.silenced
    assert [(each.name, each.muted) for each in status.talkers] == [(f"Talker {k}", True) for k in range(3)]
    heard, _ = run(tag, upset, BACKWARDS, lambda engine: engine.people.mute([0], False), BACKWARDS)
    assert seats_in(heard) == {2}
    heard, engine = run(tag, upset, lambda engine: engine.people.mute(None, False), BACKWARDS)
    assert seats_in(heard) == {0, 1, 2} and engine.status().silenced is None


def test_a_muted_person_whom_the_separator_loses_silences_everyone():
    heard, engine = run(
        lambda engine: engine.people.mute([1]), lambda engine: engine.separator.prepare(), BACKWARDS
    )
    assert not heard.any() and "lost track" in engine.status().silenced


def test_a_turn_keeps_what_came_before_and_after_a_mute_and_nothing_between():
    def muting(muted):
        return lambda: engine.people.mute([0], muted)

    second, turns = speech((0, 0, 1), seconds=1), []
    steps = [second, muting(True), second, muting(False), second, muting(True), second, 0 * second, second]
    engine = Engine(Blocks(steps, 3), Seats(3, RATE))
    engine.add(Collector(note=turns.append))
    assert engine.run().talkers[0].speaking_s == pytest.approx(2, abs=0.01)
    np.testing.assert_allclose([turn[:2] for turn in turns], [(0, 1), (2, 3)], atol=0.005)


def test_only_someone_who_has_been_heard_can_be_muted():
    with pytest.raises(RtbssError, match="no talker 3: choose from 0, 1, 2"):
        run(lambda engine: engine.people.mute([3]))


def test_replay_writes_peoples_turns_and_says_how_many_were_heard(tmp_path):
    soundfile.write(tmp_path / "in.wav", np.vstack([HELLO, BACKWARDS[: round(1.3 * RATE)]]), RATE)
    env = os.environ | install_delay(tmp_path)
    result = rtbss("replay", "in.wav", "-m", "seats", "--activity", "a.rttm", cwd=tmp_path, env=env)
    assert "heard 3 talkers: Talker 0 for 0.300 s, Talker 1 for 0.500 s" in result.stderr
    lines = [line.split() for line in (tmp_path / "a.rttm").read_text().splitlines()]
    assert [(float(words[3]), float(words[4]), words[7][-1]) for words in lines] == [
        *((0, 0.1, "0"), (0.2, 0.1, "1"), (0.4, 0.1, "2")),
        *((0.7, 0.4, "2"), (1.2, 0.4, "1"), (1.7, 0.2, "0")),
    ]


@pytest.fixture
def start(tmp_path):
    env = os.environ | install_delay(tmp_path)
    config = {"input": piped(3, RATE), "separator": {"method": "seats"}, "control": SERVER}
    return lambda **sections: Daemon(tmp_path, config | sections, env)


def who(daemon):
    return [(each["name"], each["muted"]) for each in daemon.status()["talkers"]]


def test_names_and_mutes_stay_with_people_through_a_reload_and_a_crash(start, tmp_path):
    kept = {"state": {"file": "state.npz"}, "talkers": ["Al", "Bo"]}
    tagged = [("Al", False), ("Bea", True), ("Talker 2", False)]
    with start(**kept) as daemon:
        daemon.feed(HELLO)
        daemon.ask("/api/name", {"talker": 1, "name": "Bea"})
        daemon.ask("/api/mute", {"talkers": [1]})
        daemon.reload(separator={"method": "seats", "options": {"frames": 40}})
        daemon.reload(separator={"method": "seats", "sources": 3})
        assert who(daemon) == tagged
        daemon.reload(separator={"method": "seats"})
        assert who(daemon) == tagged
        daemon.finish(signal.SIGKILL)
    with start(**kept, outputs=[{"file": "out.wav"}, {"capture": "microphones.wav"}]) as daemon:
        daemon.feed(BACKWARDS)
        assert who(daemon) == tagged
        daemon.reload(talkers=["Cy"])
        assert who(daemon)[:2] == [("Cy", False), ("Talker 1", True)]
        assert daemon.end_input() == 0
    assert seats_in(joined([tmp_path / "out.wav"])) == {0, 2}
    assert not joined([tmp_path / "microphones.wav"]).any()


def test_without_a_state_a_mute_outlasts_a_crash_by_silencing_everyone(start, tmp_path):
    with start() as daemon:
        daemon.feed(HELLO)
        daemon.ask("/api/mute", {"talkers": [0]})
        daemon.finish(signal.SIGKILL)
    with start(outputs=[{"file": "out.wav"}]) as daemon:
        daemon.feed(BACKWARDS)
        assert "started afresh" in daemon.status()["silenced"]
        daemon.ask("/api/mute", {"muted": False})
        daemon.feed(speech((1, 0.1, 0.5), seconds=1))
        assert daemon.end_input() == 0
    assert seats_in(joined([tmp_path / "out.wav"])) == {1}
    assert not list(tmp_path.rglob("mutes-*"))


def test_the_daemon_tells_events_and_records_turns_and_microphones_in_series(start, tmp_path):
    rotate = {"rotate": {"seconds": 1}}
    with start(outputs=[{"activity": "a.rttm"} | rotate, {"capture": "m.flac"} | rotate]) as daemon:
        daemon.feed(HELLO[: round(0.35 * RATE)])
        with daemon.open("/api/events") as stream:
            for part in np.split(
                np.vstack([HELLO[round(0.35 * RATE) :], speech((2, 0.2, 0.7), seconds=1)]), 25
            ):
                daemon.feed(part)
            wait_until(lambda: "talker2" in "".join(path.read_text() for path in tmp_path.glob("a-*.rttm")))
            assert daemon.end_input() == 0
            events = [json.loads(line.removeprefix(b"data: ")) for line in stream if line.strip()]
    assert [(each["event"], each["talker"], each["output"]) for each in events] == [
        *(("appeared", 0, 0), ("appeared", 1, 1), ("moved", 0, None), ("appeared", 2, 0)),
        *(("started", 2, 0), ("stopped", 2, 0)) * 2,
    ]
    assert (events[-1]["time_s"], events[-1]["direction"]) == (pytest.approx(1.3, abs=0.06), 180)
    last = [path.read_text().splitlines()[-1].split()[3:5] for path in sorted(tmp_path.glob("a-*.rttm"))]
    assert last == [["0.800", "0.200"], ["0.000", "0.300"]]
    assert np.array_equal(joined(tmp_path.glob("m-*.flac"))[: len(HELLO)], HELLO)
