"""The benchmark's parts. Each varies one thing; `full` crosses it with the others."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from runs import RTBSS, STREAMING, Failed, Table, launch, work
from scenes import Folder, Maker

import rtbss
from rtbss import offline
from rtbss.lab.scene import MIX

_TALKERS = {2: 2, 4: 2, 8: 4, 16: 4}  # for `room`, by the number of microphones
_EXCERPT_S = 10


@dataclass
class Parts:
    table: Table
    make: Maker
    given: list[Folder]
    full: bool

    def peers(self):
        """room beside tuned oobss and ILRMA."""
        self.table.heading("rtbss and its peers")
        entrants = [("room", "process"), ("room", "python"), ("oobss-256ms", "python"), ("ilrma", "python")]
        entrants += [("oobss-8ms", "python")] * self.full
        means = self._compare(self._rooms(), entrants)
        print(f"room streams in {means[0][2] / means[2][2]:.2f} of oobss-256ms's CPU time (target 0.125).")

    def excerpts(self):
        """rtbss.separate beside ILRMA, on 10 s at a time."""
        self.table.heading(f"Excerpts of {_EXCERPT_S} s")
        scenes = [
            self.make.excerpt(scene, start, _EXCERPT_S)
            for scene in self._rooms()
            for start in range(0, int(scene.seconds) - _EXCERPT_S + 1, _EXCERPT_S)[: None if self.full else 1]
        ]
        ours, theirs = self._compare(scenes, [("room", "python"), ("ilrma", "python")])
        gain, share = ours[0] - theirs[0], ours[2] / theirs[2]
        print(f"room is {gain:+.1f} dB on ILRMA (target +3), in {share:.2f} of its CPU time (target 1).")

    def echo(self):
        """The echo canceller, alone and under room, beside WebRTC's AEC3."""
        self.table.heading("Echo cancellation")
        scenes = [scene for scene in self.given if scene.references] or map(self.make.with_echo, (1, 2, 4, 8))
        for scene in scenes:
            theirs, ours = (self.table.run(scene, method, "python") for method in ("aec3", "canceller"))
            self.table.run(scene, "room", "process")
            share = ours.cpu_s / scene.microphones / theirs.cpu_s
            print(f"For each microphone, the canceller takes {share:.2f} of AEC3's CPU time (target 0.5).")

    def methods(self):
        """Every method through every interface."""
        self.table.heading("Methods and interfaces")
        for method in offline.methods():
            for interface in (*STREAMING * (method in rtbss.methods()), "separate"):
                self.table.run(self._suited(method), method, interface)

    def microphones(self):
        """2 to 16 microphones, at 16 and 48 kHz."""
        self.table.heading("Microphones and sample rates")
        for method, count, rate in product(rtbss.methods(), _TALKERS, (16000, 48000)):
            interfaces = (*STREAMING, "separate") if self.full else ("process",)
            if self.full or method == "room" or (count, rate) in ((2, 48000), (16, 16000)):
                for interface in interfaces:
                    self.table.run(self._suited(method, count, rate), method, interface)

    def blocks(self):
        """Blocks of 32 to 4096 frames."""
        self.table.heading("Block sizes")
        for method in rtbss.methods() if self.full else ("room", "newton"):
            for block in (32, 128, 512, 4096):
                self.table.run(self._suited(method, samplerate=48000, seconds=10), method, "process", block)

    def lengths(self):
        """10 s to an hour, of one scene that loops."""
        self.table.heading("Lengths")
        methods = offline.methods() if self.full else ["room"]
        for seconds, method in product((10, 300, 3600), methods):
            streaming = (STREAMING if self.full else ("replay",)) * (method in rtbss.methods())
            for interface in (*streaming, "separate"):
                self.table.run(
                    self._suited(method, 4 if self.full else 2, seconds=seconds), method, interface
                )

    def silence(self):
        """What room costs when nobody talks."""
        self.table.heading("Silence")
        self.table.run(self.make.excerpt(self.make.scene(), 0, 30, gain=0), "room", "process")

    def realtime(self):
        """How long a block takes with realtime=True, at the pace of a sound card."""
        print("\nA block's wall time over its period, room at 48 kHz (target: 1 in 1000 under 25%)")
        print("mics talkers block  median 1 in 1000   worst late updates")
        layouts = product(_TALKERS, (32, 128, 512)) if self.full else [(4, 128), (8, 128)]
        for count, block in layouts:
            scene = self._suited("room", count, 48000, seconds=30 if self.full else 12)
            found, _ = self._paced(scene, block)
            median, rare, worst = found["shares"]
            print(
                f"{count:4}{scene.sources:8}{block:6}{median:8.1%}{rare:10.1%}{worst:8.1%}{found['late']:13}"
            )

    def startup(self):
        """--help, a warm start to the first audio, and the one-off compilation."""
        print("\nStart-up, wall time in s")
        four, seven = (self.make.scene(count, seconds=3).path / MIX for count in (4, 7))
        cold = {**os.environ, "NUMBA_CACHE_DIR": str(self.make.scratch / "kernels")}

        def replay(mix, method="room"):
            return ["replay", mix, "-m", method, "-n", "2", "-f", "-o", self.make.scratch / "start.wav"]

        def show(what, seconds, target=""):
            print(f"{what:52}{seconds:6.2f}  {target and f'(target {target})'}", flush=True)

        show("rtbss --help, median of 5", np.median([_first_output(["--help"]) for _ in range(5)]), 0.3)
        for name, pace in (("replay", []), ("replay --realtime", ["--realtime"])):
            times = [_first_output(["replay", four, *pace, "-o", "-"]) for _ in range(3)]
            show(f"{name} to its first audio, median of 3", np.median(times), 1.5)
        show("first run of room, with compilation", _wall(replay(four), cold), 25)
        show("then with another number of channels", _wall(replay(seven), cold))
        for method in (method for method in rtbss.methods() * self.full if method != "room"):
            show(f"then the first run of {method}", _wall(replay(four, method), cold))

    def kernels(self):
        """The papers' kernels beside plain loops, qndiag and pyriemann."""
        print(flush=True)
        if subprocess.run([sys.executable, Path(__file__).parents[1] / "papers_speed.py"]).returncode:
            raise Failed("papers_speed.py failed")

    def _paced(self, scene, block):
        job = {"sources": scene.sources, "references": scene.references, "options": self.table.options}
        return work("paced", mix=scene.path / MIX, block=block, **job)

    def _rooms(self):
        given = [scene for scene in self.given if not scene.references]
        return given or [self.make.scene(count, talkers) for count, talkers in ((2, 2), (4, 2), (4, 3))]

    def _suited(self, method, microphones=4, samplerate=16000, seconds=30):
        """A room for `room`; for the others a matrix, with a source on every channel."""
        sources = _TALKERS[microphones] if method == "room" else microphones
        return self.make.scene(microphones, sources, samplerate, seconds, in_a_room=method == "room")

    def _compare(self, scenes, entrants):
        """Each entrant's mean settled score, mean whole score and total CPU time."""
        runs = np.array([[self.table.run(scene, *entrant) for entrant in entrants] for scene in scenes])
        means = np.column_stack([runs[..., :2].mean(0), runs[..., 2].sum(0)])
        for (method, interface), (settled, whole, cpu_s) in zip(entrants, means, strict=True):
            print(f"{f'all {len(scenes)}':41}{method:19}{interface:14}{settled:8.1f}{whole:7.1f}{cpu_s:8.2f}")
        return means


def _wall(arguments, environment):
    began = time.perf_counter()
    launch([*RTBSS, *arguments], environment)
    return time.perf_counter() - began


def _first_output(arguments):
    began = time.perf_counter()
    with subprocess.Popen([*RTBSS, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        first = process.stdout.read(1)
        took = time.perf_counter() - began
        process.kill()
    if not first:
        raise Failed(f"rtbss {arguments[0]} gave no output")
    return took
