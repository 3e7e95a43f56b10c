"""Drift, the growing buffer and lost input, on simulated clocks."""

from types import SimpleNamespace

import numpy as np
import pytest
from simulated_device import SimulatedLink

from rtbss.audio import capture, follower, playback
from rtbss.audio.cushion import Cushion
from rtbss.audio.devices import Device
from rtbss.audio.drift import Steering
from rtbss.audio.header import INPUT_OVERFLOW

RATE, BLOCK = 16_000, 64
BLOCK_S = BLOCK / RATE


@pytest.fixture
def simulate(monkeypatch):
    """Puts a simulated stereo card behind a module. Gives the clock, whose `sleep` passes no time."""

    def install(module, kind):
        card = Device(0, "card", "Windows WASAPI", kind, 2, RATE, default=True)
        clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now, sleep=lambda _: None)
        monkeypatch.setattr(module, "Link", lambda _, kind, plan: SimulatedLink(card, kind, plan))
        monkeypatch.setattr(module, "time", clock)
        monkeypatch.setattr(capture, "READ_WAIT_S", -1)
        return clock

    return install


def steer(ppm, seconds, shock=0.0, block_s=0.008):
    """The true margin in ms and the ratio after each block, and the jumps, when wake-ups jitter by 4 ms."""
    steering, margin, course, jumps = Steering(0.014), 0.014, [], []
    lateness = np.random.default_rng(0).uniform(-0.002, 0.002, round(seconds / block_s))
    for index, late in enumerate(lateness.tolist()):
        margin += shock * (index == len(lateness) // 2)
        if jump := steering.update(margin - late, block_s):
            jumps.append(jump)
        margin += jump + block_s * (steering.ratio * (1 + ppm / 1e6) - 1)
        course.append((1000 * margin, steering.ratio))
    return *np.transpose(course), jumps


@pytest.mark.parametrize("ppm", [-500, 50, 500])
def test_drift_is_resampled_away_at_a_ratio_that_settles(ppm):
    margins, ratios, jumps = steer(ppm, 600)
    assert abs(margins - 14).max() < 3 and not jumps
    assert np.median(1e6 * (1 - ratios[len(ratios) // 2 :])) == pytest.approx(ppm, abs=10)
    assert np.count_nonzero(np.diff(ratios[len(ratios) // 2 :])) < 10


@pytest.mark.parametrize("shock", [0, 0.005])
def test_on_one_clock_the_ratio_is_exactly_1_also_after_a_hiccup(shock):
    margins, ratios, _ = steer(0, 60, shock)
    assert (ratios[len(ratios) * 2 // 3 :] == 1).all() and margins[-1] == pytest.approx(14, abs=1)


@pytest.mark.parametrize("shock", [-3, -0.04, 0.04, 1])
def test_the_delay_is_back_within_a_second_of_a_stall(shock):
    margins, _, jumps = steer(0, 4, shock)
    assert abs(margins[len(margins) * 3 // 4 :] - 14).max() < 3 and len(jumps) == 1


def cushion_through(lateness, step_s):
    """The dropouts, and the size after each step."""
    cushion, dropouts, sizes = Cushion(0.01), 0, []
    for late in lateness.tolist():
        dropouts += (dry := late > cushion.size_s)
        sizes.append(cushion.update(late, step_s, dry))
    return dropouts, np.array(sizes)


def crowded(seed, tail):
    """The worst lateness of each 0.1 s in ten minutes. On average 62 are too much for a 15 ms buffer."""
    return 0.015 * (62 / 6000) ** (1 / tail) * (1 + np.random.default_rng(seed).pareto(tail, 6000))


@pytest.mark.parametrize("tail", [2, 3, 5])
def test_a_crowded_machine_costs_under_five_dropouts_in_ten_minutes(tail):
    dropouts = [cushion_through(crowded(seed, tail), 0.1)[0] for seed in range(20)]
    assert np.percentile(dropouts, 90) < 5


def test_the_buffer_shrinks_once_the_machine_is_calm():
    _, sizes = cushion_through(np.concatenate([crowded(0, 3), np.full(6000, 0.002)]), 0.1)
    assert sizes[5999] > 0.02 and sizes[-1] == 0.01


def ramp(start, frames):
    """Each frame's value says which it is."""
    return np.repeat((1000 + np.arange(start, start + frames, dtype=np.float32))[:, None] / 2**21, 2, axis=1)


def play_with_stalls(output, seconds, stalls):
    """What the card plays, when the writer stands still during `stalls`, and then catches up."""
    played, sent = [], 0
    for step in range(round(seconds / BLOCK_S)):
        played.append(output._link.callback(np.empty((BLOCK, 2), np.float32))[:, 0])
        if not any(0 <= step * BLOCK_S - start < length for start, length in stalls):
            for start in range(sent, (step + 1) * BLOCK, BLOCK):  # the engine cuts a backlog into blocks
                output.write(ramp(start, BLOCK))
            sent = (step + 1) * BLOCK
    return np.concatenate(played)


def delay_ms(played, at_s):
    frame = round(at_s * RATE)
    return 1000 * (frame - (played[frame] * 2**21 - 1000)) / RATE


def test_after_one_dropout_the_same_stall_is_covered_and_later_the_delay_returns(simulate):
    simulate(playback, "output")
    output = playback.DeviceOutput("card", RATE, 2)
    played = play_with_stalls(output, 85, [(2, 0.03), (3, 0.03), (4, 0.03)])
    silent = played[RATE:] == 0
    assert np.count_nonzero(np.diff(silent)) == 2 and output.dropouts == 1
    assert delay_ms(played, 1.9) < 20 and 40 < delay_ms(played, 5) < 100
    assert delay_ms(played, 84) == pytest.approx(delay_ms(played, 1.9), abs=1.5)


def test_a_stall_that_no_buffer_covers_adds_no_delay(simulate):
    simulate(playback, "output")
    output = playback.DeviceOutput("card", RATE, 2)
    played = play_with_stalls(output, 5, [(2, 1)])
    assert output.dropouts == 1
    for after_s in (3.1, 4.9):
        assert delay_ms(played, after_s) == pytest.approx(delay_ms(played, 1.9), abs=1.5)


def listen(clock, seconds, lost=(0, 0), held=(0, 0), ppm=0, flags=0):
    """Gives the input and all that it read. The card loses what falls in `lost`, and is late in `held`."""
    source, blocks, sent, missed = capture.DeviceInput("card", block_frames=BLOCK), [], 0, False
    source.start()
    jitter = np.random.default_rng(0).uniform(0, 0.003, round(seconds / BLOCK_S))
    for step, late in enumerate(jitter.tolist(), 1):
        clock.now = step * BLOCK_S * (1 + ppm / 1e6) + late
        if lost[0] <= step * BLOCK_S < lost[1]:
            sent, missed = step * BLOCK, True
        elif not held[0] <= step * BLOCK_S < held[1]:
            frames = min(step * BLOCK - sent, 2 * BLOCK)  # a backlog comes at twice the pace
            source._link.callback(ramp(sent, frames), flags * missed)
            sent, missed = sent + frames, False
        while len(block := source.read()):
            blocks.append(block[:, 0])
    return source, np.concatenate(blocks)


@pytest.mark.parametrize("flags", [0, INPUT_OVERFLOW])
@pytest.mark.parametrize("length", [0.012, 0.1, 1.0])
def test_lost_input_becomes_silence_of_its_length_whether_or_not_the_driver_tells(simulate, length, flags):
    source, heard = listen(simulate(capture, "input"), 4, lost=(1.5, 1.5 + length), flags=flags)
    assert source.lost == pytest.approx(length * RATE, abs=BLOCK) == np.count_nonzero(heard == 0)
    assert abs(delay_ms(heard, 3.9)) <= 1000 * BLOCK_S


@pytest.mark.parametrize(("held", "ppm"), [((1.5, 2.5), 0), ((0, 0.4), 0), ((0, 0), 4000), ((0, 0), -4000)])
def test_neither_a_backlog_nor_drift_is_taken_for_lost_input(simulate, held, ppm):
    source, heard = listen(simulate(capture, "input"), 6, held=held, ppm=ppm)
    assert source.lost == 0 and np.array_equal(heard, ramp(0, len(heard))[:, 0])


@pytest.mark.parametrize("ppm", [0, 300])
def test_a_second_device_keeps_step_with_the_microphones(simulate, ppm):
    clock = simulate(follower, "input")
    second, sent, taken = follower.Follower("card", RATE), 0, []

    def arrive(seconds):
        nonlocal sent
        clock.now += seconds
        frames = int(clock.now * RATE * (1 + ppm / 1e6)) // 32 * 32 - sent
        second._link.callback(ramp(sent, frames))
        sent += frames

    clock.sleep = arrive
    for step, late in enumerate(np.random.default_rng(0).uniform(0, 0.004, 5000).tolist(), 1):
        arrive(max(0, step * 0.008 + late - clock.now))
        taken.append(second.take(128)[:, 0])
    frames = np.arange(2 * RATE, 5000 * 128)
    lags = frames - (np.concatenate(taken)[frames].astype(float) * 2**21 - 1000) / (1 + ppm / 1e6)
    assert abs(lags - second.lag).max() < 0.005 * RATE
    assert np.ptp(lags) < (0.003 * RATE if ppm else 0.5)
