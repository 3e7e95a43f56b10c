"""Soak tests of the real daemon, on Linux. Each prints its targets beside what it measured.

python tools/soak_daemon.py faults --minutes 30    in real time, on a virtual sound card
python tools/soak_daemon.py endurance --hours 24   audio at full speed

`faults` has reloads, unplugs, stuck clients and a full disk, for which it needs user namespaces.
`endurance` watches memory and separation.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import resample_poly

sys.path.insert(0, str(Path(__file__).parents[1] / "rig"))

from helpers import wait_until
from running_daemon import SERVER, Daemon
from virtual_audio import RATE, Pulse

from rtbss.lab.demo import demo_scene
from rtbss.lab.evaluate import improvement

CLIENTS = 20
CYCLE_S = 60
COUNTER = 4093  # a prime that fits the low 12 bits of a sample
IN_NAMESPACE = "RTBSS_SOAK_NAMESPACE"


def endurance(folder, hours):
    """The demo's recording in a loop, with rotation, retention, saved state and the server all at work."""
    scene = demo_scene()
    soundfile.write(folder / "mix.wav", scene.mix, scene.samplerate, "FLOAT")
    series = {"file": "out/a.wav", "format": "s16", "rotate": {"seconds": 60}, "keep": {"files": 3}}
    config = {
        "input": {"file": "mix.wav", "loop": True},
        "outputs": [{"pipe": "stdout", "format": "f32"}, series],
        "state": {"file": "state.npz", "save_every_seconds": 5},
        "control": SERVER,
    }
    laps = max(20, round(hours * 3600 * scene.samplerate / len(scene.mix)))
    scores, memory, began = [], [], time.monotonic()
    with Daemon(folder, config, stdout=subprocess.PIPE) as daemon:
        for _ in range(laps):
            talkers = np.frombuffer(daemon.stdout.read(scene.truth.nbytes), "<f4").reshape(scene.truth.shape)
            scores.append(improvement(scene.truth, talkers, scene.mix).mean())
            memory.append(megabytes(daemon.pid))
            daemon.status()
        peak, code = megabytes(daemon.pid, "VmHWM"), daemon.finish(signal.SIGTERM)
    print_compiling(daemon)
    audio_s, tenth = laps * len(scene.mix) / scene.samplerate, laps // 10
    print(f"{audio_s / 3600:.1f} h of audio at {audio_s / (time.monotonic() - began):.0f} times real time")
    early, late = slice(tenth, 2 * tenth), slice(-tenth, None)
    print(f"SI-SDR improvement: {np.mean(scores[early]):.2f} dB early, {np.mean(scores[late]):.2f} dB late")
    return [
        ("peak memory, MB", peak, 400),
        ("memory growth from the second tenth to the last, MB", max(memory[late]) - max(memory[early]), 10),
        ("fall in separation between them, dB", np.mean(scores[early]) - np.mean(scores[late]), 0.5),
        ("the worst lap but the first, dB below the early mean", np.mean(scores[early]) - min(scores[1:]), 3),
        ("recordings left", len(list(folder.glob("out/*.wav"))), 3),
        ("exit code", code, 0),
    ]


def faults(folder, minutes):
    """Every minute: four reloads, an unplug, a stuck client and a full disk. Other clients come and go."""
    (folder / "small").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "small", folder / "small"], check=True)
    steady = {"file": "steady/a.flac", "talkers": [0], "format": "s16", "rotate": {"seconds": 45}}
    cramped = {"file": "small/a.wav", "format": "s16", "rotate": {"seconds": 10}, "keep": {"files": 3}}
    config = {
        "input": {"device": "mic4", "samplerate": RATE, "channels": [0, 1, 2, 3]},
        "outputs": [steady, cramped],
        "state": {"file": "small/state.npz", "save_every_seconds": 3},
        "control": SERVER,
    }
    with Pulse() as pulse, Daemon(folder, config, pulse.env) as daemon:
        daemon.reaches("running")
        witness, crowd = Witness(daemon, pulse), Crowd(daemon)
        wrong_reloads, recoveries, memory = 0, [], []
        for cycle in range(max(1, round(minutes * 60 / CYCLE_S))):
            ends = time.monotonic() + CYCLE_S
            with daemon.open("/audio/all.wav?format=f32"):  # and never read
                wrong_reloads += reload_all_ways(daemon, [steady, cramped], cycle)
                fill_disk(daemon, folder / "small" / "ballast")
                recoveries.append(witness.unplug())
                time.sleep(max(0, ends - time.monotonic()))
            memory.append(megabytes(daemon.pid))
            print(f"minute {cycle + 1}: {memory[-1]:.0f} MB, {witness.breaks} breaks", flush=True)
        crowd.leave()
        status, asked = daemon.status(), time.monotonic()
        lost = status["lost_frames"] - witness.lost_unplugged
        code, stop_s = daemon.finish(signal.SIGTERM), time.monotonic() - asked
    subprocess.run(["umount", folder / "small"], check=True)
    *whole, last = [soundfile.info(path).frames for path in sorted(folder.glob("steady/*.flac"))]
    missing = status["frames"] - sum(whole) - last + sum(frames != 45 * RATE for frames in whole)
    print_compiling(daemon)
    print(f"{len(recoveries)} cycles; {crowd.visits} visits by clients; {witness.frames} frames witnessed")
    print(f"most memory at the end of a minute: {max(memory):.0f} MB")
    return [
        ("input frames that the daemon lost outside the unplugs", lost, 0),
        ("breaks in the numbered input outside the unplugs", witness.breaks, 0),
        ("share of the input that was not witnessed", 1 - witness.frames / status["frames"], 0.2),
        (
            "frames missing from the recording on the good disk",
            max(missing, 0) + status["outputs"][0]["dropped_frames"],
            0,
        ),
        ("reloads with the wrong verdict", wrong_reloads, 0),
        ("clients refused or cut off", crowd.failures, 0),
        ("slowest recovery after a replug, s", max(recoveries), 3),
        ("tracebacks in the log", daemon.log.count("Traceback"), 0),
        ("time to stop, s", stop_s, 3),
        ("exit code", code, 0),
    ]


def reload_all_ways(daemon, outputs, cycle):
    """Gives the number of wrong verdicts."""
    changes = [
        ({"outputs": [*outputs, {"device": "spk"}]}, "outputs changed"),
        ({"separator": {"sources": 13}}, "not reloaded"),
        ({"separator": {"options": {"memory_s": 19 + cycle % 2}}}, "separator changed"),
        ({"outputs": outputs}, "outputs changed"),
    ]
    wrong = 0
    for sections, verdict in changes:
        wrong += verdict not in daemon.reload(**sections)
        time.sleep(3)
    return wrong


def fill_disk(daemon, ballast):
    """Raises unless the recording on that disk pauses, and resumes."""

    def is_recording():
        return daemon.status()["outputs"][1]["connected"]

    def has_paused():
        with suppress(OSError), ballast.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(4096))
        return not is_recording()

    wait_until(has_paused, what="the recording to pause")
    time.sleep(5)
    ballast.unlink()
    wait_until(is_recording, what="the recording to resume")


class Witness:
    """Plays speech with each frame's number in its lowest bits, and checks the numbers that come out.

    PulseAudio hides lost input from PortAudio, so the daemon's own count is not proof enough.
    """

    def __init__(self, daemon, pulse):
        self._daemon, self._pulse = daemon, pulse
        self.frames = self.breaks = self.lost_unplugged = 0
        self._excused = 0
        mix = resample_poly(demo_scene().mix, 3, 1).astype(np.float32)
        self._audio = np.ascontiguousarray(mix[: len(mix) // COUNTER * COUNTER])
        bits = self._audio.view(np.uint32)
        bits[:, 0] = bits[:, 0] >> 12 << 12 | 1 + np.arange(len(bits), dtype=np.uint32) % COUNTER
        in_background(self._listen, daemon.open("/audio/mixture.pcm?format=f32"))
        in_background(self._play)

    def unplug(self):
        """Gives the seconds from the replug until the daemon runs again."""
        lost = self._daemon.status()["lost_frames"]
        self._excused = 1
        self._pulse.unplug("mic4")
        self._daemon.reaches("waiting for device")
        time.sleep(random.uniform(1, 3))
        self._pulse.replug("mic4")
        replugged = time.monotonic()
        self._daemon.reaches("running")
        recovery, frames = time.monotonic() - replugged, self.frames
        in_background(self._play)
        wait_until(lambda: self.frames > frames + RATE // 2, what="audio after the replug")
        self._excused = 0
        self.lost_unplugged += self._daemon.status()["lost_frames"] - lost
        return recovery

    def _play(self):
        layout = ("--format=float32le", f"--rate={RATE}", "--channels=4", "--no-remap", "--no-remix")
        command = ["pacat", "-d", "mic4", "--raw", "--latency-msec=500", *layout]
        options = {"env": self._pulse.env, "stdin": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with suppress(BrokenPipeError), subprocess.Popen(command, **options) as player:
            while True:
                player.stdin.write(self._audio.tobytes())

    def _listen(self, stream):
        previous = np.empty(0, int)
        while data := stream.read(4 * RATE // 10):
            bits = np.frombuffer(data, "<u4")
            numbers = np.concatenate([previous, (bits[bits != 0] & 0xFFF).astype(int)])
            if not self._excused:
                self.breaks += np.count_nonzero(np.diff(numbers) % COUNTER != 1)
            self.frames += len(numbers) - len(previous)
            previous = numbers[-1:]


class Crowd:
    """Clients that each listen for a few seconds, leave, and come back."""

    def __init__(self, daemon):
        self._daemon, self._over = daemon, threading.Event()
        self.visits = self.failures = 0
        self._threads = [in_background(self._visit, random.Random(seed)) for seed in range(CLIENTS)]

    def leave(self):
        self._over.set()
        for thread in self._threads:
            thread.join()

    def _visit(self, chance):
        while not self._over.wait(chance.uniform(0, 2)):
            path = f"/audio/{chance.choice(['0', '1', 'mixture'])}.{chance.choice(['wav', 'pcm'])}"
            wanted, received = 2 * RATE * chance.randint(1, 10), 0
            with suppress(Exception), self._daemon.open(path) as stream:
                received = len(stream.read(wanted))
            self.visits += 1
            self.failures += received != wanted


def print_compiling(daemon):
    if "compiling" in daemon.log:
        print("the kernels were compiled in this run, which takes memory; later runs load them")


def in_background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def megabytes(pid, field="VmRSS"):
    """The daemon's resident memory, and what its device processes do not share with it."""

    def read(path, name):
        return int(Path(path).read_text().partition(f"{name}:")[2].split()[0]) * 1024 / 1e6

    total = read(f"/proc/{pid}/status", field)
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError, IndexError):
            for child in (task / "children").read_text().split():
                total += sum(
                    read(f"/proc/{child}/smaps_rollup", f"Private_{kind}") for kind in ("Clean", "Dirty")
                )
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts = parser.add_subparsers(dest="part", required=True)
    parts.add_parser("faults").add_argument("--minutes", type=float, default=30)
    parts.add_parser("endurance").add_argument("--hours", type=float, default=24)
    arguments = parser.parse_args()
    if arguments.part == "faults" and IN_NAMESPACE not in os.environ:  # where a small disk needs no rights
        command = ["unshare", "--map-root-user", "--mount", sys.executable, *sys.argv]
        os.execvpe(command[0], command, os.environ | {IN_NAMESPACE: "1"})
    with tempfile.TemporaryDirectory() as folder:
        if arguments.part == "faults":
            results = faults(Path(folder), arguments.minutes)
        else:
            results = endurance(Path(folder), arguments.hours)
    for name, measured, limit in results:
        print(f"{'ok' if measured <= limit else 'MISSED':<7}{name}: {measured:.4g} (at most {limit})")
    sys.exit(any(not measured <= limit for _, measured, limit in results))


if __name__ == "__main__":
    main()
