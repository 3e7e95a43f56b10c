"""One run of one method through one interface, in a fresh process, and the table of such runs."""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from peers import PEERS

import rtbss
from rtbss.lab.scene import MIX

RTBSS = [sys.executable, "-m", "rtbss"]
WORKER = [sys.executable, Path(__file__).with_name("worker.py")]
STREAMING = ("process", "replay", "daemon")
# A child starts out with its parent's peak memory, so a small process stands between it and us.
_LAUNCHER = """
import os, sys
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024))
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Run(NamedTuple):
    settled: float
    whole: float
    cpu_s: float


class Failed(Exception):
    """A run ended with an error. The message is its last line."""


def launch(command, environment=None):
    """Its standard output, its CPU time in s and its peak memory in MB."""
    launcher = [sys.executable, "-S", "-c", _LAUNCHER]
    done = subprocess.run([*launcher, *map(str, command)], capture_output=True, text=True, env=environment)
    if done.returncode:
        raise Failed(done.stderr.strip().rpartition("\n")[2] or f"exit code {done.returncode}")
    *output, used = done.stdout.splitlines()
    return output, *map(float, used.split())


def work(function, **arguments):
    """What a function of worker.py returns, and the peak memory of its process."""
    output, _, megabytes = launch([*WORKER, function, json.dumps(arguments, default=str)])
    return json.loads(output[-1]), megabytes


class Table:
    """Prints a row for each run, as it ends. `options` apply to `room`."""

    def __init__(self, scratch, options):
        self.scratch, self.options, self.failures = scratch, options, 0

    def heading(self, title):
        print(f"\n{title}\n{'scene':26}{'mics':>4}{'kHz':>4}{'s':>5}  {'method':19}{'through':14}", end="")
        print(
            f"{'settled':>8}{'whole':>7}{'CPU s':>8}{'of a core':>10}{'delay ms':>9}{'peak MB':>8}",
            flush=True,
        )

    def run(self, scene, method, interface, block=512, options=None):
        """Interfaces: process, replay, daemon, separate (the command), and python (a whole array at once)."""
        options = (self.options if method == "room" else {}) | (options or {})
        through = f"process {block}" if interface == "process" else interface
        print(
            f"{scene.path.name[:25]:26}{scene.microphones:4}{scene.samplerate / 1000:4g}{scene.seconds:5.0f}"
            f"  {method:19}{through:14}",
            end="",
            flush=True,
        )
        result = self.scratch / "result.wav"
        try:
            cpu_s, megabytes = self._measure(scene, method, interface, block, options, result)
        except Failed as error:
            print(f"FAILED: {error}")
            self.failures += 1
            return Run(np.nan, np.nan, np.nan)
        run = Run(*scene.scores(result), cpu_s)
        result.unlink()
        delay = _delay_ms(scene, method, interface, options)
        print(
            f"{run.settled:8.1f}{run.whole:7.1f}{cpu_s:8.2f}{cpu_s / scene.seconds:10.2%}".replace(
                "nan", "  -"
            ),
            f"{'file' if delay is None else f'{delay:.1f}':>8}{megabytes:8.0f}",
        )
        return run

    def _measure(self, scene, method, interface, block, options, result):
        mix, sources = scene.path / MIX, scene.sources
        if interface in ("process", "python"):
            job = {"mix": mix, "output": result, "method": method, "sources": sources, "options": options}
            job["references"] = scene.references
            found, megabytes = (
                work("process", block=block, **job) if interface == "process" else work("whole", **job)
            )
            return found["cpu_s"], megabytes
        if interface == "daemon":
            config = self.scratch / "daemon.yaml"
            settings = {
                "input": {"file": mix.absolute()},
                "separator": {"method": method, "sources": sources, "options": options},
                "outputs": [{"file": result}],
            }
            config.write_text(json.dumps(settings, default=str))
            return launch([*RTBSS, "daemon", config])[1:]
        assignments = [f"--set={name}={value}" for name, value in options.items()]
        return launch(
            [*RTBSS, interface, mix, "-o", result, "-f", "-m", method, "-n", sources, *assignments]
        )[1:]


def _delay_ms(scene, method, interface, options):
    """None for what needs the whole file."""
    if method in PEERS:
        return PEERS[method].delay_ms
    if interface not in STREAMING:
        return None
    layout = {"channels": scene.microphones, "samplerate": scene.samplerate, "sources": scene.sources}
    with rtbss.create(method, **layout, references=scene.references, **options) as separator:
        return 1000 * separator.latency / scene.samplerate
