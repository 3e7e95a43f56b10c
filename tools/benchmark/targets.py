"""The parts that each hold one promise against its figure."""

import os
import platform
from itertools import product
from unittest import mock

import numpy as np
import soundfile
from parts import Parts
from runs import RTBSS, launch
from scipy.optimize import linear_sum_assignment

import rtbss
from rtbss.lab.evaluate import improvement
from rtbss.lab.scene import MIX, TRUTH
from rtbss.lab.simulate import Room, circle, in_room, line
from rtbss.lab.voices import SAMPLERATE, voices

_LIGHT = {"effort": 0.1}
_LOOP_S = 90


class Targets(Parts):
    def speed(self):
        """Every CPU and memory target, in about 5 minutes. Give --scenes for steady talkers and meetings."""
        self._against_oobss()
        self._large()
        self._light()
        self._quick()
        self._older_processors()

    def command(self):
        """A lone command of 2 s from a new place in a quiet room, with --sources 1."""
        print("\nSI-SDR in dB of four commands in turn, each from a new place (target 25)")
        arrays = {"pair": line(2, 0.06), "square": circle(4, 0.032), "ring": circle(6, 0.046)}
        scores = []
        for seed, (name, _) in enumerate(product(arrays, range(6 if self.full else 2))):
            scores += (found := self._commands(arrays[name], seed))
            print(f"{name:8}seed {seed:<3}" + "".join(f"{score:7.1f}" for score in found), flush=True)
        print(f"mean {np.mean(scores):.1f}, least {min(scores):.1f}")

    def meeting(self):
        """6 people on 8 microphones through separate, for 6 minutes. With --full, for an hour too."""
        print(
            "\nA meeting through separate (targets for an hour: no swap, 240 s, 10 times 6 minutes', 1000 MB)"
        )
        print("minutes  tracks  swaps  first gain  last gain   CPU s  peak MB")
        scene, result = self.make.meeting(8, 6, _LOOP_S), self.make.scratch / "meeting.wav"
        mix, truth = (soundfile.read(scene.path / name, dtype="float32")[0] for name in (MIX, TRUTH))
        for minutes in (6, 60)[: 1 + self.full]:
            looped = self.make.excerpt(scene, 0, 60 * minutes, names=[MIX])
            _, cpu_s, megabytes = launch([*RTBSS, "separate", looped.path / MIX, "-o", result, "-f"])
            seats, gains = [], []
            for tracks in soundfile.blocks(result, len(mix), dtype="float32", always_2d=True):
                found, tracks = (
                    tracks.shape[1],
                    np.c_[tracks, mix[:, [0] * (scene.sources - tracks.shape[1])]],
                )
                seats.append(linear_sum_assignment(-abs(truth.T @ tracks))[1])
                gains.append(improvement(truth, tracks, mix).mean())
            swaps = np.count_nonzero(np.diff(seats, axis=0))
            print(
                f"{minutes:7}{found:8}{swaps:7}{gains[0]:12.1f}{gains[-1]:11.1f}{cpu_s:8.1f}{megabytes:9.0f}"
            )

    def _against_oobss(self):
        self.table.heading("CPU beside tuned oobss")
        rooms = [scene for scene in self._rooms() if not scene.path.name.startswith("meeting")]
        rooms += [] if self.given else [self.make.scene(8, 2)]
        groups = {
            "steady scenes (target 8)": rooms,
            "their pairs alone (target 2.5)": [scene for scene in rooms if scene.microphones == 2],
            "meetings (target 10)": self._meetings(),
        }
        entrants = ("oobss-256ms", "python"), ("room", "process")
        cpu_s = {
            scene: [self.table.run(scene, *entrant).cpu_s for entrant in entrants]
            for scene in [*rooms, *self._meetings()]
        }
        for name, scenes in groups.items():
            if scenes:
                theirs, ours = np.sum([cpu_s[scene] for scene in scenes], axis=0)
                print(f"room takes {theirs / ours:.1f} times less CPU on {name}")

    def _large(self):
        self.table.heading("Large arrays")
        self.table.run(self.make.scene(16, 4, 96000, 12), "room", "process")
        print("Its target is 500 MB.")
        scene = self.make.with_echo(8, people=6, samplerate=48000)
        self.table.run(scene, "room", "process")
        found, megabytes = self._paced(scene, 128)
        print(
            f"At a sound card's pace, in blocks of 128: {found['cpu_s'] / scene.seconds:.1%} of a core "
            f"(target 20%), {found['late']} late updates (0), {megabytes:.0f} MB (400)."
        )

    def _light(self):
        self.table.heading("AEC3 on one microphone, the defaults, and the light setting")
        scene = self.make.with_echo(4, people=2)
        self.table.run(scene, "aec3", "python")
        usual, light = (self.table.run(scene, "room", "process", options=each) for each in ({}, _LIGHT))
        share, loss = light.cpu_s / scene.seconds, usual.settled - light.settled
        print(f"The light setting takes {share:.1%} of a core (target 2%), and loses {loss:.1f} dB (2).")

    def _quick(self):
        self.table.heading("latency_ms=4")
        for scene in self.make.meeting(4, 2, 30, take_turns=False), *self._meetings():
            usual, quick = (
                self.table.run(scene, "room", "process", options={"latency_ms": ms}) for ms in (8, 4)
            )
            print(f"It loses {usual.settled - quick.settled:.1f} dB (target 1).")

    def _older_processors(self):
        """Each compiles afresh. NumPy, its BLAS and the FFT are held back as the kernels are."""
        scene, short = self.make.with_echo(4, people=2), self.make.scene(4, seconds=3)
        levels = {"this processor": {}}
        if platform.machine() in ("x86_64", "AMD64"):
            found = np.show_config("dicts")["SIMD Extensions"]["found"]
            wide = [name for name in found if "512" in name or name == "X86_V4"]
            levels["no AVX-512"] = _held_back("x86-64-v3", "Haswell", "auto", wide)
            levels["no AVX2 either"] = _held_back("x86-64-v2", "Nehalem", "generic", found)
        for number, (name, variables) in enumerate(levels.items()):
            self.table.heading(f"With {name}: the defaults, and the light setting")
            with mock.patch.dict(
                os.environ, variables, NUMBA_CACHE_DIR=f"{self.make.scratch}/kernels{number}"
            ):
                cpu_s = launch(
                    [*RTBSS, "replay", short.path / MIX, "-f", "-o", self.make.scratch / "first.wav"]
                )[1]
                for options in {}, _LIGHT:
                    self.table.run(scene, "room", "process", options=options)
            print(f"The first run, which compiles, took {cpu_s:.1f} s of CPU (target 25).")

    def _meetings(self):
        given = [scene for scene in self.given if scene.path.name.startswith("meeting")]
        return given or [self.make.meeting(7, 4, 60)]

    def _commands(self, microphones, seed):
        random, count, step = np.random.default_rng(seed), 4, 6 * SAMPLERATE
        voice, dry = voices()[:, seed % 3], np.zeros((count * step, count), np.float32)
        spans = [slice((k + 1) * step - 3 * SAMPLERATE, (k + 1) * step - SAMPLERATE) for k in range(count)]
        for k, span in enumerate(spans):
            dry[span, k] = voice[span]
        places = np.c_[
            random.uniform(0, 360) + 100 * np.arange(count), random.uniform(0.8, 1.8, count)
        ].tolist()
        scene = in_room(dry, SAMPLERATE, Room(microphones), places, 35, seed, "calm")
        layout = {"channels": len(microphones), "samplerate": SAMPLERATE, "sources": 1}
        with rtbss.create("room", **layout, **self.table.options) as separator:
            heard = np.r_[separator.process(scene.mix), separator.flush()][separator.latency :, 0]
        likeness = [np.corrcoef(heard[span], scene.truth[span, k])[0, 1] ** 2 for k, span in enumerate(spans)]
        return [10 * np.log10(each / (1 - each)) for each in likeness]


def _held_back(level, blas, fft, numpy_features):
    return {
        "NUMBA_CPU_NAME": level,
        "NUMBA_CPU_FEATURES": "",
        "OPENBLAS_CORETYPE": blas,
        "ROCKET_FFT_SIMD": fft,
        "NPY_DISABLE_CPU_FEATURES": " ".join(numpy_features),
    }
