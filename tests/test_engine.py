import itertools
import threading
import time

import numpy as np
import pytest
from helpers import wait_until
from hypothesis import given
from hypothesis import strategies as st
from stand_ins import Blocks, Collector, Delay, noise

from rtbss import RtbssError
from rtbss.engine import Engine, Route


def engine_on(blocks, realtime=False, **options):
    return Engine(Blocks(blocks, realtime=realtime), Delay(2, 8000, **options))


def idle():
    return itertools.repeat(lambda: time.sleep(0.005))


@given(st.lists(st.integers(0, 300), max_size=12), st.integers(0, 500))
def test_outputs_line_up_with_the_input_however_it_is_cut(sizes, latency):
    audio, output = noise(sum(sizes) + 1), Collector()
    engine = engine_on(np.split(audio, np.cumsum(sizes, dtype=int)), frames=latency, gain=2)
    engine.add(output, talkers=[1, 0], microphones=[1])
    assert engine.run().frames == len(audio)
    assert np.array_equal(output.audio, audio[:, [1, 0, 1]] * [2, 2, 1])
    assert output.closed


def test_a_switch_and_a_reset_lose_and_repeat_no_frame():
    audio, output = noise(900), Collector()
    louder = Delay(2, 8000, frames=400, gain=2)
    engine = engine_on(
        [audio[:300], lambda: engine.switch(louder), audio[300:600], lambda: engine.reset(), audio[600:]]
    )
    engine.add(output)
    engine.run()
    assert np.array_equal(output.audio, np.vstack([audio[:300], 2 * audio[300:]]))


def test_one_output_takes_over_from_another_at_the_same_frame():
    audio, first, second = noise(200_000), Collector(), Collector()
    blocks = itertools.chain(
        np.split(audio[:100_000], 100), itertools.takewhile(lambda _: not first.closed, idle())
    )
    with engine_on(itertools.chain(blocks, [audio[100_000:]])) as engine:
        engine.add(first)
        engine.start()
        wait_until(lambda: first.blocks)
        engine.change(add=[Route(second)], remove=[first])
        engine.wait()
    assert np.array_equal(np.vstack([first.audio, second.audio]), audio)


def test_a_stuck_output_drops_and_keeps_time_while_the_others_go_on(caplog):
    audio = noise(40_000)
    stuck, healthy = Collector(queue_s=0.5, keeps_time=True), Collector(queue_s=10)
    stuck.flowing.clear()

    def release():
        wait_until(lambda: sum(map(len, healthy.blocks)) == 39_000)
        stuck.flowing.set()
        wait_until(lambda: engine.status().outputs[0].frames > 4000)

    engine = engine_on([*np.split(audio[:39_000], 39), release, audio[39_000:]], realtime=True, frames=0)
    engine.change(add=[Route(stuck), Route(healthy)])
    status = engine.run()
    assert np.array_equal(healthy.audio, audio)
    assert [(each.dropouts, each.dropped_frames) for each in status.outputs] == [(1, 34_000), (0, 0)]
    audio[5000:39_000] = 0
    assert np.array_equal(stuck.audio, audio)
    assert "not keeping up" in caplog.text


def test_a_file_waits_for_a_slow_output():
    audio, slow = noise(40_000), Collector(queue_s=0.5)
    slow.flowing.clear()
    with engine_on(np.split(audio, 40)) as engine:
        engine.add(slow)
        engine.start()
        assert not engine.wait(0.2)
        assert engine.call(lambda: engine.status().frames).result(10) < 6000
        slow.flowing.set()
        engine.wait()
    assert np.array_equal(slow.audio, audio)


def test_a_stop_does_not_wait_for_an_output_that_never_answers():
    stuck = Collector()
    stuck.flowing.clear()
    engine = engine_on(itertools.repeat(noise(1000)))
    engine.add(stuck)
    engine.start()
    wait_until(lambda: engine.status().frames)
    engine.stop(0.2)
    assert engine.wait(30)
    assert engine.state == "stopped" and engine.status().outputs[0].dropped_frames > 0
    stuck.flowing.set()


@pytest.mark.parametrize("queue_s", [0, 2])
def test_an_output_that_fails_ends_alone(queue_s):
    def fail(block):
        raise RtbssError("no space")

    audio, failing, healthy = noise(80_000), Collector(write=fail, queue_s=queue_s), Collector()
    engine = engine_on(np.split(audio, 80))
    engine.change(add=[Route(failing), Route(healthy)])
    assert [output.error for output in engine.run().outputs] == ["no space", None]
    assert failing.closed and np.array_equal(healthy.audio, audio)


def test_a_failing_input_is_raised_and_outputs_are_closed():
    engine, output = engine_on([noise(100), lambda: 1 / 0]), Collector()
    engine.add(output)
    with pytest.raises(ZeroDivisionError):
        engine.run()
    assert output.closed


def test_calls_run_on_the_processing_thread_while_the_device_is_away():
    with engine_on(idle()) as engine:
        assert engine.state == "starting"
        engine.input.connected = False
        engine.start()
        assert engine.state == "waiting for device"
        assert engine.call(threading.current_thread).result(30).name == "rtbss-engine"
        assert isinstance(engine.call(lambda: 1 / 0).exception(30), ZeroDivisionError)
        beat = engine.heartbeat
        wait_until(lambda: engine.heartbeat > beat)


def test_muting_fades_and_takes_the_microphones_with_any_talker():
    ones, output = np.ones((200, 2), np.float32), Collector()
    steps = [
        ones,
        lambda: engine.people.mute([1]),
        ones,
        lambda: engine.people.mute(),
        ones,
        lambda: engine.people.mute(muted=False),
        ones,
    ]
    engine = engine_on(steps, frames=0)
    engine.add(output, microphones=[0])
    engine.run()
    assert output.audio[199::200].tolist() == [[1, 1, 1], [1, 0, 0], [0, 0, 0], [1, 1, 1]]
    assert abs(np.diff(output.audio, axis=0)).max() < 0.03


def test_a_mute_from_before_the_start_lets_nothing_through():
    engine, output = engine_on([noise(500)]), Collector()
    engine.add(output, microphones=[0])
    engine.people.mute()
    engine.run()
    assert not output.audio.any()


def test_levels_and_clipping_are_measured():
    tone = np.sin(np.arange(16_000))[:, None].astype(np.float32) * np.float32([0.1, 0.01])
    tone[[5, 6], 0] = 1, -1
    status = engine_on(np.split(tone, 100), gain=0.1).run()
    assert [each.level_db for each in status.microphones] == pytest.approx((-23, -43), abs=0.1)
    assert status.source_db == pytest.approx((-43, -63), abs=0.1)
    assert status.clipped_samples == 2


def test_a_duration_is_exact():
    engine, output = Engine(Blocks(itertools.repeat(noise(999))), Delay(2, 8000), duration=0.5), Collector()
    engine.add(output)
    engine.run()
    assert len(output.audio) == 4000


def test_an_output_that_is_added_during_the_start_is_opened_and_fed():
    audio, late, added = noise(500), Collector(), threading.Event()
    idling = itertools.takewhile(lambda _: not added.is_set(), idle())
    engine = engine_on(itertools.chain(idling, [audio]))
    adder = threading.Thread(target=lambda: (engine.add(late), added.set()))
    engine.input.start = lambda: (adder.start(), time.sleep(0.05))
    engine.run()
    assert np.array_equal(late.audio, audio) and late.closed


@pytest.mark.parametrize("unfit", [(3, 8000), (2, 16_000)])
def test_a_separator_that_does_not_fit_is_refused_and_audio_goes_on(unfit):
    def switch():
        with pytest.raises(RtbssError, match="create it for 2 and 0 at 8000 Hz"):
            engine.switch(Delay(*unfit))

    audio, output = noise(600), Collector()
    engine = engine_on([audio[:300], switch, audio[300:]])
    engine.add(output)
    engine.run()
    assert np.array_equal(output.audio, audio)


def test_a_reset_while_frozen_learns_again():
    engine = engine_on([lambda: engine.freeze(), noise(100), lambda: engine.reset()])
    assert not engine.run().frozen


def test_an_input_that_breaks_off_still_gives_the_outputs_all_that_came():
    def break_off():
        raise RtbssError("cut off")

    audio, output = noise(100), Collector()
    engine = engine_on([audio, break_off], frames=50)
    engine.add(output)
    with pytest.raises(RtbssError, match="cut off"):
        engine.run()
    assert np.array_equal(output.audio, audio)


@given(st.sampled_from([5000, 16_000, 44_100]), st.integers(1, 40))
def test_a_resampled_output_is_in_step_and_as_long(rate, blocks):
    def tones(rate):
        return np.sin(2 * np.pi * np.outer(np.arange(rate // 2) / rate, [440, 1500])).astype(np.float32)

    engine, output = engine_on(np.array_split(tones(8000), blocks)), Collector()
    engine.change(add=[Route(output, samplerate=rate)])
    engine.run()
    assert abs(output.audio - tones(rate))[rate // 50 : -rate // 50].max() < 1e-3
