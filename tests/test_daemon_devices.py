"""The real process on virtual sound cards."""

import signal
import subprocess

import numpy as np
import pytest
import soundfile
from helpers import wait_until
from running_daemon import SERVER, Daemon, joined
from virtual_audio import RATE

MICROPHONE = {"device": "mic4", "samplerate": RATE, "channels": [0, 1, 2, 3]}


@pytest.fixture
def noise(tmp_path):
    audio = np.random.default_rng(0).uniform(-0.3, 0.3, (60 * RATE, 4))
    soundfile.write(tmp_path / "noise.wav", audio, RATE, "FLOAT")
    return tmp_path / "noise.wav"


def hear(stream, frames=RATE // 2):
    """The next stretch of a stream that is not silence."""
    wait_until(lambda: np.frombuffer(stream.read(4 * 480), "<f4").all(), what="sound")
    return np.frombuffer(stream.read(4 * frames), "<f4")


def test_from_before_the_device_exists_to_sigterm(tmp_path, pulse, noise):
    pulse.unplug("mic4")
    outputs = [{"file": "out/a.wav", "rotate": {"seconds": 1}}]
    linear = {"options": {"postfilter": 0}}  # so that noise passes
    with Daemon(tmp_path, {"input": MICROPHONE, "separator": linear, "control": SERVER}, pulse.env) as daemon:
        daemon.reaches("waiting for device")
        assert daemon.open("/healthz").status == 503
        assert "outputs changed" in daemon.reload(outputs=outputs)
        pulse.replug("mic4")
        daemon.reaches("running")
        assert daemon.open("/healthz").status == 200
        pulse.play("mic4", noise)
        with daemon.open("/audio/1.pcm?format=f32") as stream:
            before = hear(stream)
            daemon.reload(outputs=[*outputs, {"device": "spk"}])
            pulse.unplug("mic4")
            daemon.reaches("waiting for device")
            assert b'rtbss_state{state="waiting for device"} 1' in daemon.open("/metrics").read()
            wait_until(lambda: not any(stream.read(4 * 480)), what="silence")
            pulse.replug("mic4")
            daemon.reaches("running")
            pulse.play("mic4", noise)
            after = hear(stream)
        frames = daemon.status()["frames"]
        assert daemon.finish(signal.SIGTERM, timeout=3) == 0
    recorded = joined(tmp_path.glob("out/*.wav"))
    assert len(recorded) >= frames
    talker = recorded[:, 1].tobytes()
    assert 0 <= talker.find(before.tobytes()) < talker.find(after.tobytes())
    states = [line.partition("state: ")[2] for line in daemon.lines if "state: " in line]
    waits = [state for state in states if state != "starting"]
    assert waits == ["waiting for device", "running"] * 2 + ["stopping"]


def test_a_reload_moves_to_another_device_but_not_to_one_that_cannot_work(tmp_path, pulse):
    config = {"input": MICROPHONE, "separator": {"method": "newton"}, "control": SERVER}
    with Daemon(tmp_path, config, pulse.env) as daemon:
        daemon.reaches("running")
        assert "not reloaded" in daemon.reload(input=MICROPHONE | {"channels": [0, 200]})
        assert daemon.status()["state"] == "running"
        daemon.reload(input=MICROPHONE | {"device": "absent"})
        daemon.reaches("waiting for device")
        daemon.reload(input=MICROPHONE | {"device": "mic8", "channels": [5, 6, 7]})
        assert [each["channel"] for each in daemon.reaches("running")["microphones"]] == [5, 6, 7]


@pytest.mark.parametrize("moment", ["waiting for device", "running"])
def test_it_stops_in_time_although_the_sound_server_hangs(tmp_path, pulse, moment):
    source = MICROPHONE if moment == "running" else {"device": "absent"}
    config = {
        "input": source,
        "separator": {"method": "newton", "sources": 2},
        "outputs": [{"device": "spk"}],
    }
    with Daemon(tmp_path, config, pulse.env, start_new_session=True) as daemon:
        daemon.expect(f"state: {moment}")
        pulse.freeze()
        assert daemon.finish(signal.SIGTERM, timeout=3) == 0
    wait_until(lambda: not living_in_session(daemon.pid), timeout=10, what="the device processes to end")


def living_in_session(leader):
    listing = subprocess.run(
        ["ps", "-o", "stat=", "-s", str(leader)], capture_output=True, text=True, check=False
    )
    return [state for state in listing.stdout.split() if not state.startswith("Z")]
