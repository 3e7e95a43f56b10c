"""The real process, fed through a pipe or a file, so that every frame can be accounted for."""

import json
import os
import resource
import signal
import socket
import subprocess
import tempfile
import time

import numpy as np
import pytest
import soundfile
from helpers import PATIENCE_S, rtbss, wait_until
from running_daemon import SERVER, Daemon, joined, piped

from rtbss.lab.demo import demo_scene
from rtbss.lab.evaluate import improvement

RATE = 16000
QUICK = {"method": "newton", "sources": 2}


@pytest.fixture(scope="module")
def scene():
    return demo_scene(talkers=2, seconds=16)


@pytest.fixture
def looped(tmp_path, scene):
    soundfile.write(tmp_path / "mix.wav", scene.mix, RATE, "FLOAT")
    return {"input": {"file": "mix.wav", "realtime": True, "loop": True}, "separator": QUICK}


def replayed(mix, folder):
    """Kernels round differently in the process that compiles them, so such a run does not count."""
    soundfile.write(folder / "mix.wav", mix, RATE, "FLOAT")
    for _ in range(2):
        done = rtbss("replay", "mix.wav", "-o", "replayed.wav", "--force", cwd=folder)
    assert done.returncode == 0
    return joined([folder / "replayed.wav"])


def test_reloads_keep_every_frame_and_what_was_learned(tmp_path, scene):
    steady = {"file": "steady/all.wav", "rotate": {"seconds": 1.7}}
    config = {"input": piped(4), "outputs": [steady, {"file": "a/b/first.wav"}], "control": SERVER}
    parts = np.array_split(scene.mix[: 8 * RATE], 4)
    undisturbed = replayed(np.vstack(parts), tmp_path)
    with Daemon(tmp_path, config) as daemon:
        daemon.feed(parts[0])
        assert "not reloaded" in daemon.reload(outputs=[], separator={"sources": 13})
        daemon.feed(parts[1])
        assert "outputs changed" in daemon.reload(outputs=[{"file": "second.wav"}, steady])
        daemon.feed(parts[2])
        assert "not reloaded" in daemon.reload(outputs=[{"file": "x" * 300 + "/third.wav"}])
        assert "not reloaded" in daemon.reload(input=piped(2))
        assert "nothing changed" in daemon.reload()
        daemon.feed(parts[3])
        assert daemon.end_input() == 0
    rotated = joined(tmp_path.glob("steady/*.wav"))
    assert np.array_equal(joined([tmp_path / "a/b/first.wav", tmp_path / "second.wav"]), rotated)
    assert np.array_equal(rotated, undisturbed)
    assert daemon.log.count("state: starting") == 1
    assert "separator.sources: cannot separate 13 sources" in daemon.log


def test_a_new_separator_takes_over_what_was_learned(tmp_path, scene):
    config = {"input": piped(4), "outputs": [{"file": "out.wav"}], "control": SERVER}
    unheard = slice(14 * RATE, 16 * RATE)
    with Daemon(tmp_path, config) as daemon:
        daemon.feed(scene.mix[: unheard.start])
        assert "separator changed" in daemon.reload(separator={"options": {"memory_s": 13}})
        daemon.feed(scene.mix[unheard])
        assert daemon.end_input() == 0
    after = joined([tmp_path / "out.wav"])[unheard]
    assert improvement(scene.truth[unheard], after, scene.mix[unheard]).mean() > 10  # cold: under 8


def test_a_restart_separates_within_a_second(tmp_path, scene):
    config = {
        "input": piped(4),
        "outputs": [{"file": "out.wav"}],
        "control": SERVER,
        "state": {"file": "state.npz"},
    }
    (tmp_path / "state.npz").write_text("not a state")
    with Daemon(tmp_path, config) as daemon:
        daemon.feed(scene.mix[: 14 * RATE])
        assert daemon.finish(signal.SIGTERM) == 0
    assert "set aside as state.npz.rejected-1" in daemon.log
    with Daemon(tmp_path, config) as daemon:  # a start and a stop in silence must not lose it
        daemon.feed(np.zeros((RATE, 4)))
        assert daemon.finish(signal.SIGINT) == 0
    unheard = slice(14 * RATE, 15 * RATE)
    with Daemon(tmp_path, config | {"outputs": [{"file": "warm.wav"}]}) as daemon:
        daemon.feed(scene.mix[unheard])
        assert daemon.end_input() == 0
    assert improvement(scene.truth[unheard], joined([tmp_path / "warm.wav"]), scene.mix[unheard]).mean() > 8
    assert soundfile.info(tmp_path / "out.wav").frames == 14 * RATE, "the restart overwrote a recording"


def test_a_state_from_before_the_array_was_turned_does_no_harm(tmp_path, scene):
    def score(name, heard, **sections):
        config = {"input": piped(4), "outputs": [{"file": name}], "control": SERVER} | sections
        with Daemon(tmp_path, config) as daemon:
            daemon.feed(heard.mix)
            assert daemon.end_input() == 0
        span = slice(2 * RATE, 6 * RATE)
        return improvement(heard.truth[span], joined([tmp_path / name])[span], heard.mix[span]).mean()

    turned = demo_scene(talkers=2, seconds=6, microphones=[1, 2, 3, 0])
    score("before.wav", scene, state={"file": "state.npz"})
    stale, cold = score("stale.wav", turned, state={"file": "state.npz"}), score("cold.wav", turned)
    assert stale > cold - 1


def test_the_state_and_the_recording_survive_a_kill(tmp_path, scene):
    state = {"file": "state.npz", "save_every_seconds": 1}
    config = {"input": piped(4), "outputs": [{"file": "out.wav"}], "control": SERVER, "state": state}
    with Daemon(tmp_path, config) as daemon:
        daemon.feed(scene.mix[: 4 * RATE])
        # It came in a burst, which the writer's thread may not have taken yet.
        wait_until(lambda: daemon.status()["outputs"][0]["frames"] > 3.9 * RATE)
        (tmp_path / "state.npz").unlink(missing_ok=True)
        wait_until((tmp_path / "state.npz").exists)
        daemon.finish(signal.SIGKILL)
    assert soundfile.info(tmp_path / "out.wav").frames > 3.9 * RATE
    with Daemon(tmp_path, config) as daemon:
        daemon.expect("resuming with what was learned")


def test_a_full_disk_pauses_that_recording_only(tmp_path, looped):
    """The limit on a file's size stands in for the disk: both make a write fail part of the way."""
    outputs = [
        {"file": "wide.wav", "talkers": [0, 1] * 8},
        {"file": "narrow.wav", "talkers": [0], "format": "s16"},
    ]
    with Daemon(tmp_path, looped | {"outputs": outputs, "control": SERVER}) as daemon:
        daemon.reaches("running")
        limits = resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
        daemon.expect("this recording pauses")
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, limits)
        daemon.expect("wide-2")
        wide, narrow = daemon.status()["outputs"]
        assert daemon.finish(signal.SIGTERM) == 0
    assert wide["dropouts"] == 1 and wide["dropped_frames"] > RATE and narrow["dropped_frames"] == 0
    kept, whole = joined([tmp_path / "wide.wav"])[:, 0], joined([tmp_path / "narrow.wav"])[:, 0]
    assert len(kept) and np.allclose(kept, whole[: len(kept)], atol=1e-4)


def test_a_mute_outlasts_every_kind_of_reload(tmp_path, looped):
    with Daemon(tmp_path, looped | {"control": SERVER}) as daemon:
        daemon.reaches("running")
        daemon.ask("/api/mute", {})
        daemon.reload(separator=QUICK | {"sources": 3})
        daemon.reload(input=looped["input"] | {"channels": [0, 1, 2]}, outputs=[{"file": "out.wav"}])
        wait_until(lambda: len((now := daemon.status())["microphones"]) == 3 and now["frames"] > RATE)
        assert daemon.finish(signal.SIGTERM) == 0
    recorded = joined([tmp_path / "out.wav"])
    assert recorded.shape[1] == 3 and not recorded.any()


def test_ctl_reloads_and_the_server_follows(tmp_path, looped):
    with (
        Daemon(tmp_path, looped | {"control": SERVER}) as daemon,
        socket.create_server(("127.0.0.1", 0)) as taken,
    ):
        daemon.reaches("running")
        ctl = ("ctl", "reload", "--url", daemon.url, "--token-file", tmp_path / "token")
        good = daemon.path.read_text()
        daemon.path.write_text(f"{good}talker: [a]\n")
        refused = rtbss(*ctl)
        assert refused.returncode != 0 and "did you mean 'talkers'?" in refused.stderr
        busy = SERVER | {"port": taken.getsockname()[1]}
        assert "not reloaded" in daemon.reload(control=busy, talkers=["a"])
        assert daemon.status()["talkers"][0]["name"] != "a"

        daemon.path.write_text(good.replace("port: 0", "port: 0\n  max_clients: 3"))
        assert "control changed" in rtbss(*ctl).stdout
        assert daemon.reaches("running")["max_listeners"] == 3
        same_port = SERVER | {"port": int(daemon.url.rpartition(":")[2]), "max_clients": 5}
        daemon.reload(control=same_port)
        daemon.expect("listening on", 3)
        assert daemon.status()["max_listeners"] == 5

        daemon.reload(control=None)
        wait_until(lambda: not is_listening(same_port["port"]))


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def test_it_stops_in_time_although_nobody_reads_its_output(tmp_path, looped):
    outputs = [{"pipe": "stdout", "format": "f32"}, {"file": "out.flac"}]
    with Daemon(tmp_path, looped | {"outputs": outputs}, stdout=subprocess.PIPE) as daemon:
        daemon.expect("standard output is not keeping up")
        assert daemon.finish(signal.SIGTERM, timeout=3) == 0
    assert len(joined([tmp_path / "out.flac"])) > 2 * RATE
    assert "listening" not in daemon.log


def test_it_stops_in_time_while_it_compiles(tmp_path, looped):
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "empty")}
    with Daemon(tmp_path, looped | {"separator": {"method": "room"}}, env) as daemon:
        daemon.expect("compiling")
        assert daemon.finish(signal.SIGTERM, timeout=3) == 0


def test_each_failure_has_its_exit_code(tmp_path, looped):
    def outcome(sections, **options):
        with Daemon(tmp_path, looped | sections, **options) as daemon:
            if daemon.stdout:
                daemon.stdout.close()
            code = daemon.finish()
        assert "Traceback" not in daemon.log
        return code

    assert outcome({"inptu": 1}) == 78
    soundfile.write(tmp_path / "twins.wav", np.sin(np.arange(100))[:, None] * [0.5, 0.5], RATE)
    assert outcome({"input": {"file": "twins.wav"}}) == 66
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert outcome({"control": SERVER | {"port": taken.getsockname()[1]}}) == 69
    assert outcome({"outputs": [{"pipe": "stdout"}]}, stdout=subprocess.PIPE) == 73


def test_a_fault_in_the_separator_cannot_repeat_through_the_saved_state(tmp_path, looped):
    (package := tmp_path / "faulty-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[rtbss.separators]\nfaulty = faulty:Faulty\n")
    (tmp_path / "faulty.py").write_text(
        "import rtbss\n"
        "class Faulty(rtbss.Separator):\n"
        "    poisoned = False\n"
        "    def prepare(self): pass\n"
        "    def separate(self, block): return block * (1 / (not self.poisoned))\n"
        "    def state(self): return {'poison': 1}\n"
        "    def restore(self, state): self.poisoned = True\n"
    )
    config = {"input": {"file": "mix.wav"}, "separator": {"method": "faulty"}, "state": {"file": "s.npz"}}
    for code in (0, 70, 0):
        with Daemon(tmp_path, config, os.environ | {"PYTHONPATH": str(tmp_path)}) as daemon:
            assert daemon.finish() == code, daemon.log


def test_log_formats(tmp_path, looped):
    with Daemon(tmp_path, looped | {"log": {"format": "json"}}) as daemon:
        daemon.expect("state: running")
        records = [json.loads(line) for line in daemon.lines]
        states = [record["message"] for record in records if record["message"].startswith("state")]
        assert states == ["state: starting", "state: running"]
        assert all(record.keys() == {"time", "level", "logger", "message"} for record in records)
        assert daemon.reload(log={"format": "journald"}).startswith("<6>reloaded")
        assert daemon.reload(log={"format": "xml"}).startswith("<3>not reloaded")


def test_systemd_hears_of_readiness_reloads_and_life(tmp_path, looped):
    with tempfile.TemporaryDirectory() as short, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"{short}/notify")
        systemd.settimeout(PATIENCE_S)

        def until(message):
            heard = [systemd.recv(4096).decode()]
            while not heard[-1].startswith(message):
                heard.append(systemd.recv(4096).decode())
            return heard

        env = os.environ | {"NOTIFY_SOCKET": f"{short}/notify", "WATCHDOG_USEC": "400000"}
        with Daemon(tmp_path, looped, env) as daemon:
            assert until("READY=1")[-2] == "STATUS=running"
            for _ in range(3):
                until("WATCHDOG=1")
            daemon.send_signal(signal.SIGHUP)
            assert (
                abs(int(until("RELOADING=1")[-1].split("MONOTONIC_USEC=")[1]) / 1e6 - time.monotonic()) < 60
            )
            until("READY=1")
            daemon.terminate()
            until("STOPPING=1")
            assert daemon.finish() == 0


def test_recordings_are_private_and_a_series_has_one_writer(tmp_path, looped):
    config = looped | {"outputs": [{"file": "series/a.wav", "rotate": {"seconds": 60}}]}
    with Daemon(tmp_path, config, umask=0o022) as first:
        first.expect("recording to")
        with Daemon(tmp_path, config) as second:
            assert second.finish() == 73 and "another rtbss daemon is recording" in second.log
        assert first.finish(signal.SIGTERM) == 0
    (recording,) = tmp_path.glob("series/*.wav")
    assert recording.stat().st_mode & 0o777 == 0o600
