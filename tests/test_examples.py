"""The examples, as docs/python.md shows them."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import soundfile
from helpers import COMMAND, PATIENCE_S, rtbss

from rtbss.lab.demo import demo_scene
from rtbss.lab.evaluate import improvement
from rtbss.lab.simulate import by_matrix
from rtbss.lab.voices import voices

ROOT = Path(__file__).parent.parent
EXAMPLES, MANUAL = ROOT / "examples", (ROOT / "docs/python.md").read_text()


def test_the_manuals_code_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo_scene(seconds=4).save(tmp_path)
    names = {}
    for code in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL):
        exec(code, names)
    assert soundfile.info("talkers.wav").channels == 2


def test_in_your_own_program(pulse, tmp_path):
    dry = voices(2, 48000, seconds=20)
    scene = by_matrix(dry, 48000, [[1, 0.8], [0.5, 1], [1, -0.6], [-0.3, 1]])
    scene.save(tmp_path)
    pulse.record("spk", tmp_path / "heard")
    command = [sys.executable, EXAMPLES / "in_your_program.py", "mic4", "spk", "7"]
    with subprocess.Popen(command, env=pulse.env, stdout=subprocess.PIPE, text=True) as program:
        assert program.stdout.readline() == "speaking: [False False]\n"
        pulse.play("mic4", tmp_path / "mix.wav")
        assert "True" in program.communicate(timeout=PATIENCE_S)[0] and program.returncode == 0
    heard = pulse.recorded("spk", tmp_path / "heard")
    last = heard[heard.any(1)][-2 * 48000 :]
    # The two ears are unrelated, which no two of the microphones are; dropouts do not change that.
    assert last.std(0).min() > 0.01 and abs(np.corrcoef(last.T)[0, 1]) < 0.15


def test_one_talker_piped_into_a_recogniser(tmp_path):
    by_matrix(voices(2, seconds=9), 16000, [[1, 0.9], [-0.7, 1]]).save(tmp_path)
    replay = [*COMMAND, "replay", tmp_path / "mix.wav", "--method", "newton", "--output=-@0"]
    with subprocess.Popen(replay, stdout=subprocess.PIPE) as talker:
        heard = subprocess.check_output([sys.executable, EXAMPLES / "transcribe.py"], stdin=talker.stdout)
    said = [
        "train coast climbs first hour left watch lights hills",
        "flat tire bicycle wheel tube pump under water",
    ]
    found = sorted(len(set(words.split()) & set(heard.decode().split())) for words in said)
    assert found[0] == 0 and found[1] >= 4, heard


def test_the_plug_in_is_found_by_name_and_separates(tmp_path):
    project = tomllib.loads((EXAMPLES / "plugin/pyproject.toml").read_text())["project"]
    ((group, entries),) = project["entry-points"].items()
    installed = tmp_path / "blockwise-1.0.dist-info"  # what pip would leave
    installed.mkdir()
    (installed / "METADATA").write_text("Name: blockwise\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\nblockwise = {entries['blockwise']}\n")
    scene = by_matrix(voices(2, seconds=8), 16000, [[1, 0.7], [0.6, 1]])
    scene.save(tmp_path)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(EXAMPLES / "plugin")])}
    flags = "mix.wav -o out.wav --method blockwise --set block_ms=50"
    done = rtbss("replay", *flags.split(), cwd=tmp_path, env=environment)
    assert done.returncode == 0, done.stderr
    talkers = soundfile.read(tmp_path / "out.wav")[0]
    assert improvement(*(audio[32000:] for audio in (scene.truth, talkers, scene.mix))).min() > 25
    assert len((EXAMPLES / "plugin/blockwise.py").read_text().splitlines()) <= 30
