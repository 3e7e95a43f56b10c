"""What `room` promises about time: its thread, its latency, its copies, and whole recordings."""

import copy
import logging
import pickle
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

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
    si_sdr,
    span,
    through,
)
from scipy.signal import resample_poly

import rtbss
from rtbss.offline import separate_stream
from rtbss.separators.limiter import Limiter
from rtbss.separators.room.learner.learner import Learner


@seeds
def test_audio_goes_on_while_the_learner_is_stuck(seed, monkeypatch):
    (images, mix, _), released, update = duet(Stage(seed)), threading.Event(), Learner.update
    room = create(realtime=True, postfilter=0)
    monkeypatch.setattr(Learner, "update", lambda *arguments: released.wait(60) and update(*arguments))
    try:
        early = room.process(mix[span(0, 6)])
    finally:
        released.set()
    assert room.late_updates > 30
    assert si_sdr([mix], early[room.latency :, :1], span(1, 5)).item() > 20
    room.realtime = False  # the backlog alone is enough to learn from
    assert gain([image[span(6)] for image in images], through(room, mix[span(6, 8)]), span(0.5, 1.5)) > 6


@seeds
@pytest.mark.parametrize("working", [[1, 1, 1, 1], [1, 1, 0, 1]], ids=["healthy", "with a dead channel"])
def test_a_learner_that_fails_begins_again_behind_its_filters(seed, working, monkeypatch, caplog):
    stage, room, update = Stage(seed), create(postfilter=0), Learner.update
    images, mix, _ = duet(stage)

    def fail_once(*_):
        monkeypatch.setattr(Learner, "update", update)
        raise ZeroDivisionError

    room.process(mix[span(0, 8)] * working)
    monkeypatch.setattr(Learner, "update", fail_once)
    caplog.clear()
    outputs = room.process(mix[span(8)] * working)[room.latency :]
    assert gain([image[span(8)] for image in images], outputs, span(0, 2)) > 8
    moved = [stage.image(stage.voice(k, 10), stage.seat(3 + k)) for k in range(2)]
    assert gain(moved, through(room, mixed(moved) * working), span(7)) > 6
    assert room.learner_restarts == 1
    (line,) = [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert "ZeroDivisionError" in line.message


def test_a_learner_that_always_fails_does_not_flood_the_log(monkeypatch, caplog):
    monkeypatch.setattr(Learner, "update", lambda *_: 1 / 0)
    assert through(room := create(), duet(Stage(0))[1])[span(10)].any()
    assert room.learner_restarts > 64 and caplog.text.count("the learner failed") < 8


@seeds
def test_a_live_run_that_keeps_up_equals_a_replay(seed):
    _, mix, replay = duet(Stage(seed, "calm"))
    with create(realtime=True) as room:
        blocks = []
        for block in np.split(mix[span(0, 5)], 500):
            blocks.append(room.process(block))
            room._background.wait()
    assert room.late_updates == 0
    np.testing.assert_array_equal(np.vstack(blocks)[room.latency :], replay[: 5 * RATE - room.latency])


@pytest.mark.parametrize(
    "arguments", [{}, {"samplerate": 48000, "references": 1, "postfilter": 0.5, "latency_ms": 100}], ids=str
)
def test_a_realtime_separator_has_loaded_every_kernel_before_audio_comes(arguments, tmp_path):
    program = f"""
import gc, numba, numpy as np, rtbss

def loaded():
    kernels = [each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher]
    return {{(each.py_func.__qualname__, str(types)) for each in kernels for types in each.overloads}}

room = rtbss.create(channels=4, positions=np.eye(4, 2), realtime=True, **{ {"samplerate": RATE} | arguments })
before, room.realtime, mix = loaded(), False, np.load("mix.npy")
for block in mix[:1], mix[1:100], mix, mix * [0, 1, 1, 1, 1][: mix.shape[1]]:
    room.process(block)
assert len(room.talkers) > 1 and len(before) > 10
state = room.state()
room.frozen = True
room.process(mix[:20000]), room.flush()
for state in state, np.load({str(Path(__file__).parent / "data" / "state-v1.npz")!r}):
    room.reset()
    room.restore({{name: state[name] for name in state if "json" not in name}})
    room.process(mix[:20000])
print(loaded() - before)
"""
    mix = duet(Stage(0))[1][span(0, 4)]
    mix = np.c_[mix, Stage(0).voice(2, 4)][:, : 4 + arguments.get("references", 0)]
    np.save(tmp_path / "mix.npy", resample_poly(mix, arguments.get("samplerate", RATE), RATE))
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=tmp_path)
    assert done.stdout == "set()\n", done.stdout + done.stderr


@seeds
@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda room: pickle.loads(pickle.dumps(room))], ids=["copy", "pickle"]
)
def test_a_copy_goes_on_exactly_as_the_original(seed, duplicate):
    _, mix, whole = duet(Stage(seed))
    cut = 20_011 * (seed + 1)
    with create() as room:
        room.process(mix[:cut])
        with duplicate(room) as twin:
            for each in twin, room:
                outputs = each.process(mix[cut : 5 * RATE])
                np.testing.assert_array_equal(outputs, whole[cut - room.latency :][: len(outputs)])
            assert twin.talkers == room.talkers and twin.turns() == room.turns()


@seeds
@pytest.mark.parametrize("options", [{}, {"postfilter": 0}, {"latency_ms": 2}, {"latency_ms": 100}], ids=str)
def test_an_output_never_depends_on_more_of_the_future_than_its_latency(seed, options):
    images, mix, _ = duet(Stage(seed))
    cut, image = 3 * RATE + 1777 * seed, images[0]
    with create(**options) as room, create(**options) as other:
        assert room.latency <= options.get("latency_ms", 8) * RATE / 1000
        same = room.process(mix[: cut + 4000])
        changed = other.process(np.vstack([mix[:cut], image[::-1][:4000]]))
    np.testing.assert_array_equal(same[:cut], changed[:cut])
    assert (same[cut:] != changed[cut:]).any()
    for output in same.T:  # and the sound is no later than is said
        near = [output[RATE + lag : cut + lag] @ mix[RATE:cut, 0] for lag in range(2 * room.latency)]
        assert np.argmax(near) == room.latency


@seeds
def test_without_band_gains_a_frozen_room_is_a_linear_filter(seed, monkeypatch):
    monkeypatch.setattr(Limiter, "apply", lambda *_: None)
    images, mix, _ = duet(Stage(seed))
    with create(postfilter=0) as room:
        room.process(mix[span(0, 6)])
        room.frozen = True
        room.process(mix[span(6, 7)])
        first, second = (image[span(7, 10)] for image in images)
        a, b, both, past = (
            through(copy.deepcopy(room), sound)[span(0.5, 2.5)]
            for sound in (first, second, first - 2 * second, first + second)
        )
    assert decibels(energy(both), energy(a - 2 * b - both)).min() > 50
    assert decibels(energy(past), energy(a + b - past)).min() > 50
    assert abs(decibels(energy(a), energy(b))).min() > 6  # and one that separates


@seeds
@pytest.mark.parametrize("manner", ["still", "calm"])
def test_a_recording_is_clean_from_its_first_second_and_better_than_live(seed, manner):
    images, mix, live = duet(Stage(seed, manner))
    outputs = rtbss.separate(mix, RATE)
    assert outputs.shape == (len(mix), 2)
    assert gains(images, outputs[:, order(images, outputs, span(0))], span(0, 1)).mean() > 10
    assert gain(images, outputs, span(4)) > gain(images, live, span(4))


@pytest.mark.parametrize("frames", [0, 1, 100, 2304, 5000, 20000])
def test_recordings_of_any_length_come_back_whole_and_aligned(frames):
    for seed in range(3):
        mix = mixed([duet(Stage(seed))[0][0][span(1)][:frames]])
        outputs = rtbss.separate(mix, RATE)
        assert outputs.shape == (frames, 1)
        assert frames < 2000 or decibels(energy(mix[:, 0]), energy(outputs[:, 0] - mix[:, 0])) > 10


def test_a_long_recording_takes_no_more_memory_than_a_shorter_one():
    mix, peaks = resample_poly(duet(Stage(0, array="pair"))[1], 1, 2), []
    for repeats in 2, 6:
        tracemalloc.start()
        blocks = separate_stream(lambda n=repeats: iter([mix] * n), 2, RATE // 2, "room", 2, memory_s=4)
        assert sum(map(len, blocks)) == repeats * len(mix)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + mix.nbytes
