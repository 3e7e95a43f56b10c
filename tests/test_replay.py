import os
import pty
import resource
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from http.client import HTTPConnection

import numpy as np
import pytest
import soundfile
from helpers import COMMAND, refusal, rtbss, spawn, wait_until
from stand_ins import install_delay, noise

from rtbss import create
from rtbss.cli import flags
from rtbss.errors import RtbssError
from rtbss.lab.demo import demo_scene
from rtbss.web.client import Client

AUDIO = noise(40_000, 3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", install_delay(tmp_path)["PYTHONPATH"])
    soundfile.write("in.wav", AUDIO, 8000)
    return tmp_path


def test_the_result_is_the_separators_own_without_its_latency():
    mix = demo_scene(seconds=3).mix
    soundfile.write("the café.wav", mix, 16_000, "FLOAT")
    result = rtbss("replay", "the café.wav", "-o", "out/talkers.wav", "--set", "latency_ms=4")
    with create(channels=4, samplerate=16_000, latency_ms=4) as separator:
        expected = np.vstack([separator.process(mix), separator.flush()])[-len(mix) :]
    # Freshly compiled kernels round differently from cached ones. One frame's shift would be 100 times this.
    assert (
        abs(soundfile.read("out/talkers.wav")[0] - expected).max()
        < 1e-4
        < abs(np.diff(expected, axis=0)).max() / 100
    )
    assert "3.0 s of the café.wav" in result.stderr and "wrote out/talkers.wav" in result.stderr


def test_many_outputs_at_once_with_clipping_reported():
    outputs = ("-o", "each.flac", "-o", "one.wav@1", "-o", "-@1,0", "--split", "--format", "s16")
    soundfile.write("in.wav", 4 * AUDIO, 8000, "FLOAT")
    result = rtbss("replay", "in.wav", "-m", "delay", "--set", "gain=2", "-c", "2,0", *outputs, text=False)
    expected = np.clip(8 * 32768 * AUDIO[:, [2, 0]], -32768, 32767)
    for name, talker in (("each-0.flac", 0), ("each-1.flac", 1), ("one-0.wav", 1)):
        assert np.array_equal(soundfile.read(name, dtype="int16")[0], expected[:, talker])
    assert np.array_equal(np.frombuffer(result.stdout, "<i2").reshape(-1, 2), expected[:, ::-1])
    assert f"{np.count_nonzero(abs(8 * AUDIO[:, [2, 0]]) > 1):,} samples clipped" in result.stderr.decode()


def test_raw_and_wav_pipes_give_the_audio_whole(folder):
    raw = ("live", "-i", "-", "-r", 8000, "--channel-count", 3, "--input-format", "f32")
    for arguments, data in ((raw, AUDIO.tobytes()), (("replay", "-"), (folder / "in.wav").read_bytes())):
        result = rtbss(*arguments, "-m", "delay", "-o", "-", "--format", "f32", input=data, text=False)
        assert result.stdout == AUDIO.tobytes()


def test_a_stuck_reader_does_not_hold_up_a_recorders_pipe():
    audio = noise(4 * 96_000, 2)
    raw = ("-i", "-", "-r", 96_000, "--channel-count", 2, "--input-format", "f32")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with spawn("live", *raw, "-m", "delay", "-o", "-", "-o", "out.wav", **pipes) as command:
        command.expect("listening")
        for block in np.split(audio, 40):
            command.stdin.write(block.tobytes())
            time.sleep(0.075)
        command.stdin.close()
        assert command.finish() == 0
    assert np.array_equal(soundfile.read("out.wav")[0], audio)
    assert "standard output is not keeping up" in command.log


@pytest.mark.parametrize("frames", [0, 3])
def test_tiny_files(frames):
    soundfile.write("tiny.wav", AUDIO[:frames], 8000)
    assert rtbss("replay", "tiny.wav", "-o", "out.wav").returncode == 0
    assert soundfile.read("out.wav")[0].shape == (frames, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.wav -o out.wav", "No such file"),
        ("text.m4a -o out.wav", "ffmpeg -i text.m4a"),
        ("in.wav -o out.wav -c 1", "at least 2 channels"),
        ("in.wav -o out.wav -c 1-3", "no channel 3"),
        ("in.wav -o out.wav -m newton -n 4", "4 sources from 3 channels"),
        ("in.wav -o out.wav -m rooom", "did you mean 'room'"),
        ("in.wav -o out.wav --set latency=4", "did you mean 'latency_ms'"),
        ("in.wav -o out.wav -n 0", "--sources: '0' is too small"),
        ("in.wav -o out.wav -n two", "--sources"),
        ("in.wav -o out.wav --sorces 2", "--sources"),
        ("in.wav -o out.wav -o text.m4a/out.wav", "no folder"),
        ("in.wav -o out.mp3", "end it in .wav"),
        ("in.wav -o out.wav -o ./out.wav", "twice"),
        ("in.wav -o link.wav", "is the input"),
        ("in.wav -o link.wav --force", "is the input"),
        ("in.wav -o old.wav", "--force"),
        ("in.wav -o old.wav -o out.wav@2 --force", "no talker 2"),
        ("in.wav", "nowhere"),
    ],
)
def test_bad_input_gets_one_line_and_harms_nothing(folder, arguments, cause):
    (folder / "text.m4a").write_text("no sound in here")
    (folder / "old.wav").write_text("precious")
    (folder / "link.wav").symlink_to("in.wav")
    assert cause in refusal("replay", *arguments.split())
    assert not (folder / "out.wav").exists() and (folder / "old.wav").read_text() == "precious"
    assert np.array_equal(soundfile.read("in.wav")[0], AUDIO)


def test_ctrl_c_leaves_a_valid_file_where_force_replaced_one(folder):
    (folder / "out.wav").write_text("old")
    soundfile.write("long.wav", np.tile(AUDIO, (40, 1)), 8000)
    with spawn("replay", "long.wav", "-m", "delay", "--realtime", "-o", "out.wav", "--force") as command:
        wait_until(lambda: (folder / "out.wav").stat().st_size > 1000)
        assert command.finish(signal.SIGINT) == 130
    audio = soundfile.read("out.wav")[0]
    assert len(audio) > 50 and np.array_equal(audio[:40_000], AUDIO[: len(audio)])
    assert "interrupted" in command.log


def test_a_full_disk_stops_one_output_and_leaves_it_valid():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_001, 300_001))

    result = rtbss("replay", "in.wav", "-m", "delay", "-o", "big.wav", "-o", "small.wav@0", preexec_fn=limit)
    assert result.returncode == 1 and "cannot write big.wav" in result.stderr
    big = soundfile.read("big.wav")[0]
    assert len(big) > 24_900 and np.array_equal(big, AUDIO[: len(big)])
    assert np.array_equal(soundfile.read("small.wav")[0], AUDIO[:, 0])


def test_an_endless_run_ends_when_its_only_reader_does():
    arguments = ("replay", "in.wav", "-m", "delay", "--loop", "--realtime", "-o", "-")
    with spawn(*arguments, stdout=subprocess.PIPE) as command:
        command.stdout.close()
        assert command.finish() == 1
    assert "has ended" in command.log and "Traceback" not in command.log


def test_a_terminal_shows_meters():
    ours, theirs = pty.openpty()
    arguments = ("replay", "in.wav", "-m", "delay", "--realtime", "--duration", "0.5")
    with subprocess.Popen([*COMMAND, *arguments], stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        screen = b""
        with suppress(OSError), os.fdopen(ours, "rb") as terminal:
            while more := terminal.read1():
                screen += more
    for part in ("microphone 2", "talker 2", "-17 dB", "load", "delay", "0 dropouts"):
        assert part in screen.decode()


def test_help_loads_nothing_heavy():
    code = "import sys, rtbss.cli; print({'numpy', 'numba', 'pydantic', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_lists_and_routes_as_people_type_them():
    assert flags.numbers(" 0, 2-4,") == [0, 2, 3, 4]
    assert flags.routed("hw:1,0@0:2, 1:3") == ("hw:1,0", {"talkers": ("0", "1"), "channels": ("2", "3")})
    assert flags.routed("me@2.wav") == ("me@2.wav", {})
    for text in ("", "a", "3-1", "-1"):
        with pytest.raises(RtbssError):
            flags.numbers(text)


def test_a_recording_for_the_page_waits_for_it_ends_its_streams_and_plays_again(folder, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    with spawn("replay", "in.wav", "-m", "delay", "--listen", "0", "--duration", "0.5") as command:
        client = Client(command.expect("Open ").split()[1].partition("/#")[0])
        command.expect("starts when the page opens")
        assert (client.status()["state"], client.status()["frames"]) == ("ready", 0)
        with closing(HTTPConnection(client.url.removeprefix("http://"), timeout=60)) as connection:
            connection.request("GET", f"/audio/2.pcm?format=f32&samplerate=16000&token={client.token}")
            heard = np.frombuffer(connection.getresponse().read(), "<f4")
        assert len(heard) == 8000 and np.corrcoef(heard[::2], AUDIO[:4000, 2])[0, 1] > 0.95
        assert client.status()["state"] == "ended"
        client.act("replay")
        command.expect("separated 0.500 s", 2)
        assert command.finish(signal.SIGINT) == 0


def test_running_out_of_memory_is_one_line():
    assert "not enough memory" in refusal(
        "replay", "in.wav", "-m", "delay", "--set", f"frames={2**55}", "-o", "o.wav"
    )
