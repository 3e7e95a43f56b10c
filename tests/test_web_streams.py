"""Each talker as a stream that clients join and leave."""

import io
import shutil
import socket
import subprocess
import time
import wave

import numpy as np
import pytest
import soundfile
from helpers import wait_until
from hypothesis import given
from hypothesis import strategies as st
from web_rig import RATE, Rig, Unmix, misfit, noises

from rtbss.audio.writing import FileOutput
from rtbss.web import streams
from rtbss.web.feed import Listener, Packet


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path).running() as rig:
        yield rig


def test_each_stream_is_its_own_audio_without_a_gap(rig):
    assert misfit(rig.hear(0, 4000), rig.sources[:, :1]) < 1e-6
    assert misfit(rig.hear(1, 4000), rig.sources[:, 1:]) < 1e-6
    assert misfit(rig.hear("all", 4000, 2), rig.sources) < 1e-6
    assert misfit(rig.hear("mixture", 4000), rig.mix[:, :1]) < 1e-6
    wait_until(lambda: rig.status()["listeners"] == 0)


def test_the_standard_library_reads_the_wav(rig):
    with rig.open("/audio/1.wav") as reply, wave.open(reply) as stream:
        assert (stream.getnchannels(), stream.getframerate(), stream.getsampwidth()) == (1, RATE, 2)
        heard = np.frombuffer(stream.readframes(4000), "<i2")[:, None] / 32768
    assert misfit(heard, rig.sources[:, 1:]) < 1e-4


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
@pytest.mark.parametrize("format", ["s16", "f32"])
def test_ffmpeg_joins_by_the_address_alone(rig, format):
    url = f"{rig.server.url}/audio/all.wav?format={format}&token={rig.token}"
    command = ["ffmpeg", "-v", "error", "-max_probe_packets", "1", "-i", url, "-t", "0.3", "-f", "f32le", "-"]
    result = subprocess.run(command, capture_output=True, check=True, timeout=60, stdin=subprocess.DEVNULL)
    heard = np.frombuffer(result.stdout, "<f4").reshape(-1, 2)
    assert len(heard) == 0.3 * RATE and misfit(heard, rig.sources) < 1e-4


def test_a_stream_has_the_whole_run_and_ends_with_it(tmp_path):
    rig = Rig(tmp_path, noises(1), loop=False)
    with rig.serving():
        reply = rig.open("/audio/all.wav?format=f32")
        rig.engine.run()
    with reply:
        heard, rate = soundfile.read(io.BytesIO(reply.read()))
    assert rate == RATE
    np.testing.assert_allclose(heard, rig.sources, atol=1e-6)


def test_a_muted_talker_is_in_no_stream(rig):
    rig.ask("/api/mute", {"talkers": [1]})
    frames = rig.status()["frames"]
    wait_until(lambda: rig.status()["frames"] > frames + RATE / 20)
    assert not rig.hear(1, 2000).any() and not rig.hear("mixture", 2000).any()
    assert misfit(rig.hear(0, 2000), rig.sources[:, :1]) < 1e-6
    rig.ask("/api/mute", {"muted": False})
    wait_until(lambda: misfit(rig.hear("mixture", 1000), rig.mix[:, :1]) < 1e-6, 20)


def test_the_mixture_is_the_first_microphone_that_works(rig, monkeypatch):
    monkeypatch.setattr(Unmix, "faults", {0: "silent"})
    assert misfit(rig.hear("mixture", 2000), rig.mix[:, 1:2]) < 1e-6
    assert [each["fault"] for each in rig.status()["microphones"]] == ["silent", None, None]


def test_stuck_clients_cost_nobody_a_frame_and_lose_their_place(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "STUCK_S", 1)
    rig = Rig(tmp_path)
    rig.engine.add(FileOutput(tmp_path / "out.wav", RATE, 2))
    page = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    page += f"Sec-WebSocket-Key: {'A' * 22}==\r\n"
    with rig.running(), socket.socket() as first, socket.socket() as second:
        for stuck, path, extra in ((first, "/audio/all.pcm?format=f32&", ""), (second, "/api/live?", page)):
            stuck.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            stuck.connect(("127.0.0.1", rig.server.port))
            stuck.sendall(f"GET {path}token={rig.token} HTTP/1.1\r\nHost: localhost\r\n{extra}\r\n".encode())
        wait_until(lambda: rig.status()["listeners"] == 2)
        with rig.open("/audio/all.pcm?format=f32") as reply:
            heard = b""
            while rig.status()["listeners"] > 1:
                heard += reply.read(8 * RATE // 4)
        status = rig.status()
        assert status["lost_frames"] == status["dropouts"] == 0
        with rig.open("/metrics") as reply:
            assert b"rtbss_listener_dropped_seconds_total 0.0\n" not in reply.read()
    assert misfit(np.frombuffer(heard, "<f4").reshape(-1, 2), rig.sources) < 1e-6
    assert misfit(soundfile.read(tmp_path / "out.wav")[0], rig.sources) < 1e-6


def test_a_stream_outlives_an_engine_but_not_a_change_of_shape(rig):
    with rig.open("/audio/all.pcm?format=f32") as reply:
        rig.engine.stop()
        with rig.new_engine() as second:
            rig.server.attach(second, rig.settings)
            second.start()
            assert len(reply.read(8 * RATE // 2)) == 8 * RATE // 2
            second.switch(Unmix(3, RATE, 1))
            rig.server.attach(second, rig.settings)
            assert len(reply.read()) % 8 == 0
            assert len(second.outputs) == 1
            assert misfit(rig.hear("all", 1000), rig.sources[:, :1]) < 1e-6


def test_stopping_the_server_leaves_the_engine_running_and_untapped(tmp_path):
    rig = Rig(tmp_path)
    with rig.engine:
        rig.engine.start()
        with rig.serving():
            reply = rig.open("/audio/0.pcm")
        reply.close()
        wait_until(lambda: not rig.engine.outputs)
        time.sleep(0.05)
        assert rig.engine.state == "running"
    with pytest.raises(ConnectionRefusedError):
        rig.status()


@pytest.mark.parametrize(
    ("path", "status", "remedy"),
    [
        ("/audio/2.wav", 404, "0, 1, all, mixture"),
        ("/audio/0.wav?format=s16le", 400, "did you mean 's16'"),
        ("/audio/0.wav?rate=8000", 400, "only format, samplerate and token"),
    ],
)
def test_a_wrong_stream_names_the_remedy(rig, path, status, remedy):
    code, answer = rig.ask(path)
    assert code == status and remedy in answer["error"]


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=40))
def test_a_backlog_is_bounded_and_keeps_the_newest(lengths):
    listener = Listener(backlog_s=4)
    packets = [Packet(np.zeros((1, length)), start, 1024, ()) for start, length in enumerate(lengths)]
    dropped = sum(map(listener.put, packets))
    kept = listener.take()
    assert [packet.start for packet in kept] == list(range(len(lengths)))[-len(kept) :]
    assert sum(packet.seconds for packet in kept[:-1]) <= 4
    assert dropped + sum(packet.seconds for packet in kept) == sum(lengths) / 1024
    assert not dropped or sum(lengths[-len(kept) - 1 : -1]) > 4 * 1024
