"""The benchmark's figures, against the same things measured here."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rtbss
from rtbss.lab.evaluate import improvement
from rtbss.lab.scene import Scene
from rtbss.lab.simulate import in_room
from rtbss.lab.voices import SAMPLERATE, voices

BENCHMARK = Path(__file__).parents[1] / "tools" / "benchmark"


def test_results_are_aligned_and_costs_are_each_runs_own(tmp_path):
    dry = voices(2, seconds=6) * [1, 3]
    heard = in_room(dry, SAMPLERATE)
    mix, truth = np.c_[heard.mix, dry[:, 1]].astype(np.float32), heard.truth[:, :1]
    Scene(mix, truth, SAMPLERATE).save(tmp_path)
    (tmp_path / "scene.json").write_text('{"references": 1}')
    ballast = np.ones(800_000_000, np.uint8)  # a child starts out with its parent's peak memory

    command = [sys.executable, BENCHMARK, "echo", "--scenes", tmp_path]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    rows = {words[4]: words[-5:] for words in (line.split() for line in lines if "% " in line)}

    with rtbss.create("room", channels=4, samplerate=SAMPLERATE, sources=1, references=1) as separator:
        talkers = np.r_[separator.process(mix), separator.flush()][separator.latency :]
    wanted = improvement(*(audio[2 * SAMPLERATE :] for audio in (truth, talkers, mix))).mean()
    assert float(rows["room"][0]) == pytest.approx(wanted, abs=0.06)
    assert float(rows["aec3"][0]) > 3  # misaligned, it would lose
    for _, cpu_s, _, _, megabytes in rows.values():
        assert float(cpu_s) > 0 and 30 < float(megabytes) < ballast.nbytes / 1e6
