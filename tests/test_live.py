"""Real PortAudio on private virtual devices. Timing targets are measured by tools/soak_live.py."""

import os
import re
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
import scipy.io.wavfile
import soundfile
from helpers import COMMAND, refusal, rtbss, spawn, wait_until
from stand_ins import install_delay, noise
from virtual_audio import RATE

DELAY = ("--method", "delay")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", install_delay(tmp_path)["PYTHONPATH"])
    return tmp_path


def say(server, device, audio):
    soundfile.write("said.wav", audio, RATE, "FLOAT")
    return server.play(device, "said.wav")


def holds(path, audio):
    """Whether the file has `audio` somewhere in it, bit for bit."""
    return audio.tobytes() in soundfile.read(path, dtype="float32")[0].tobytes()


def tones(pitches, seconds, rate=RATE):
    return (0.2 * np.sin(2 * np.pi * np.outer(np.arange(seconds * rate), pitches) / rate)).astype(np.float32)


def pitches(audio):
    """Each channel's strongest, to 20 Hz, and 0 for silence."""
    return (20 * np.round(abs(np.fft.rfft(audio, axis=0)).argmax(axis=0) * RATE / len(audio) / 20)).tolist()


def sounding(server, device, path):
    audio = server.recorded(device, path)
    return audio[audio.any(axis=1)]


def test_devices_are_listed_and_never_guessed(pulse):
    pulse.alias("ReSpeaker 4 Mic Array", "mic4")
    with (pulse.folder / "asound.conf").open("a") as config:
        config.write("pcm.unserved { type null }\n")
    listing = rtbss("devices", env=pulse.env).stdout
    assert re.search(r"unserved +any channels", listing)
    assert re.search(r"mic8 +8 channels +48000 Hz", listing) and re.search(r"spk +2 channels", listing)
    assert "no raw channels: flash its 6-channel firmware" in listing
    assert "6-channel firmware" in refusal("live", *DELAY, env=pulse.env)
    assert "'mic4', 'mic8'" in refusal("live", *DELAY, "-i", "mic", env=pulse.env)
    assert "'spk', 'spk4'" in refusal(
        "live", *DELAY, "-i", "mic4", "-p", "hdmi", "-o", "out.wav", env=pulse.env
    )
    with pytest.raises(soundfile.LibsndfileError):
        soundfile.info("out.wav")


def test_a_known_array_gives_its_raw_channels_and_nothing_is_played(pulse):
    pulse.plug("mic6", 6)
    pulse.alias("ReSpeaker 4 Mic Array", "mic6")
    with spawn("live", *DELAY, "--capture", "in.wav", env=pulse.env) as command:
        assert "channels 1, 2, 3, 4 at 16 kHz" in command.expect("listening")
        say(pulse, "mic6", tones([200, 400, 600, 800, 1000, 1200], 1)).wait()
        command.expect("running: microphones")
        assert not pulse._run("pactl", "list", "short", "sink-inputs").stdout
        assert command.finish(signal.SIGINT) == 0
    assert pitches(soundfile.read("in.wav")[0]) == pytest.approx(
        [1200, 1800, 2400, 3000], abs=20
    )  # read at 3x


def test_talkers_reach_files_and_chosen_channels_of_two_devices(pulse):
    pulse.record("spk", "spk.f32")
    pulse.record("spk4", "spk4.f32")
    outputs = ("-p", "spk@3,0", "-p", "spk4@1:3,2:1", "--play-samplerate", 44_100, "-o", "out.wav")
    audio = tones([300, 500, 700, 900], 1) + noise(RATE, 4) / 64
    with spawn("live", "-i", "mic4", *DELAY, "--reference", "none", *outputs, env=pulse.env) as command:
        command.expect("listening")
        say(pulse, "mic4", audio)
        wait_until(lambda: holds("out.wav", audio[RATE // 4 :]))
        assert command.finish(signal.SIGTERM) == 0
    assert pitches(sounding(pulse, "spk", "spk.f32")) == [900, 300]
    assert pitches(sounding(pulse, "spk4", "spk4.f32")) == [0, 700, 0, 500]


def test_replay_plays_a_file_at_its_own_pace(pulse):
    soundfile.write("in.wav", tones([400, 1000], 1, 16_000), 16_000)
    pulse.record("spk", "spk.f32")
    arguments = ("replay", "in.wav", *DELAY, "--realtime", "--play", "spk", "--buffer-ms", 600)
    assert rtbss(*arguments, env=pulse.env).returncode == 0
    wait_until(lambda: not pulse.recorded("spk", "spk.f32")[-1000:].any())
    played = sounding(pulse, "spk", "spk.f32")
    assert pitches(played) == [400, 1000] and len(played) == pytest.approx(RATE, rel=0.01)


def test_a_live_recording_equals_a_replay_of_what_was_captured(pulse):
    soundfile.write("warm.wav", noise(RATE, 4), RATE)
    rtbss("replay", "warm.wav", "-m", "newton", "-o", "warmed.wav")  # compiling changes the rounding
    say(pulse, "mic4", noise(60 * RATE, 4))
    rtbss(
        "live", "-i", "mic4", "-m", "newton", "-o", "live.wav", "--capture", "in.wav", "-d", 1, env=pulse.env
    )
    rtbss("replay", "in.wav", "-m", "newton", "-o", "replay.wav")
    assert soundfile.info("live.wav").frames == RATE and soundfile.read("live.wav")[0].any()
    assert np.array_equal(soundfile.read("live.wav")[0], soundfile.read("replay.wav")[0])


def test_devices_start_on_a_single_core(pulse):
    """There, a driver's real-time thread that spins can starve the one that it waits for."""
    pinned = ("taskset", "-c", str(max(os.sched_getaffinity(0))), *COMMAND)
    arguments = ("live", "-i", "mic4", *DELAY, "-n", 2, "-p", "spk", "-o", "out.wav", "-d", 0.5)
    with spawn(*arguments, command=pinned, env=pulse.env) as command:
        assert command.finish() == 0, command.log
    assert soundfile.info("out.wav").frames == RATE // 2


def test_an_unplug_a_crash_and_a_freeze_become_silence_of_their_length(pulse):
    faults = [
        (lambda: pulse.unplug("mic4"), lambda: pulse.replug("mic4")),
        (pulse.crash, pulse.revive),
        (pulse.freeze, pulse.thaw),
    ]
    with spawn("live", "-i", "mic4", *DELAY, "-o", "out.wav", env=pulse.env) as command:
        command.expect("listening")
        began = time.monotonic()
        for number, (fail, mend) in enumerate(faults, 1):
            fail()
            command.expect("lost mic4", number)
            mend()
            command.expect("mic4 is back", number)
            audio = noise(RATE // 2, 4, seed=number)
            say(pulse, "mic4", audio)
            wait_until(lambda audio=audio: holds("out.wav", audio[-1000:]))
        elapsed = time.monotonic() - began
        assert command.finish(signal.SIGINT) == 0
    assert soundfile.info("out.wav").duration == pytest.approx(elapsed, abs=0.6)
    assert "was lost, and is silence" in command.log


def test_an_unplugged_loudspeaker_costs_no_input_and_plays_again(pulse):
    audio = noise(60 * RATE, 4)
    with spawn(
        "live", "-i", "mic4", *DELAY, "-n", 2, "-p", "spk", "--capture", "in.wav", env=pulse.env
    ) as command:
        command.expect("listening")
        say(pulse, "mic4", audio)
        pulse.unplug("spk")
        command.expect("lost spk")
        pulse.replug("spk")
        pulse.record("spk", "spk.f32")
        wait_until(lambda: len(sounding(pulse, "spk", "spk.f32")) > RATE // 2)
        pulse.freeze()
        assert command.finish(signal.SIGINT, timeout=15) == 0  # PortAudio itself would block for 30 s
    captured = soundfile.read("in.wav", dtype="float32")[0]
    assert captured[captured.any(axis=1).argmax() :][: RATE // 2].tobytes() in audio.tobytes()
    assert "was lost" not in command.log and "spk had" in command.log


def test_a_recording_survives_kill_9_and_no_process_is_left(pulse):
    if not shutil.which("soxi"):
        pytest.skip("needs sox")
    with spawn("live", "-i", "mic4", *DELAY, "-o", "out.wav", env=pulse.env) as command:
        command.expect("listening")
        time.sleep(1.5)
        command.finish(signal.SIGKILL)
    frames = len(scipy.io.wavfile.read("out.wav")[1])
    assert frames > RATE // 2 and int(subprocess.check_output(["soxi", "-s", "out.wav"])) == frames
    wait_until(lambda: pulse._run("pactl", "list", "short", "clients").stdout.count("\n") == 1, timeout=30)


def test_jack_overruns_are_reported_and_its_crash_is_survived(jack):
    with spawn("live", "-i", "system", *DELAY, "-p", "system", "-o", "out.wav", env=jack.env) as command:
        command.expect("only digital silence")
        reports = command.log.count("of input was lost")
        jack.freeze()
        time.sleep(0.5)
        jack.thaw()

        def worst_ms():  # a busy machine adds short overruns of its own
            return max(map(int, re.findall(r"(\d+) ms of input was lost", command.log)[reports:]), default=0)

        wait_until(lambda: worst_ms() > 450, timeout=30, what="the overrun's report")
        assert worst_ms() < 3000
        jack.crash()
        command.expect("lost system", 2)
        jack.revive()
        command.expect("system is back", 2)
        assert command.finish(signal.SIGINT) == 0


def test_without_portaudio_files_work_and_live_names_the_package(folder, monkeypatch):
    monkeypatch.setenv("PULSE_SERVER", f"unix:{folder}/absent")
    (folder / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    soundfile.write("in.wav", noise(100), 8000)
    assert rtbss("replay", "in.wav", *DELAY, "-o", "out.wav").returncode == 0
    assert "libportaudio2" in refusal("live", *DELAY)
    assert "libportaudio2" in refusal("devices")
