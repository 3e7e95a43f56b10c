"""The examples in configs/ are valid, and do what their comments say."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import soundfile
import yaml
from helpers import rtbss, wait_until
from running_daemon import SERVER, Daemon, joined
from virtual_audio import RATE

from rtbss.lab.demo import demo_scene
from rtbss.lab.voices import SAMPLERATE, resample
from rtbss.settings import Settings, load
from rtbss.settings.schema import json_schema

ROOT = Path(__file__).parents[1]
CONFIGS = ROOT / "configs"
EXAMPLES = sorted(CONFIGS.glob("*.yaml"))


def example(name):
    """As it is, but on a free port."""
    return yaml.safe_load((CONFIGS / f"{name}.yaml").read_text()) | {"control": SERVER}


@pytest.fixture
def plugged(pulse, tmp_path):
    """Runs an example with a virtual card under its device's name, and two voices at the microphones."""

    def run(name, channels, **options):
        config = example(name)
        pulse.plug("micx", channels)
        pulse.alias(config["input"]["device"], "micx")
        mix = resample(demo_scene(seconds=20).mix, SAMPLERATE, RATE)
        heard = np.column_stack([np.roll(mix[:, k % 4], 3 * (k // 4)) for k in range(channels)])
        heard += 1e-4 * np.random.default_rng(0).standard_normal(heard.shape)
        soundfile.write(tmp_path / "voices.wav", heard, RATE)
        for output in config.get("outputs", ()):
            if "device" in output:
                output["device"] = "spk"
        daemon = Daemon(tmp_path, config, pulse.env | {"HOME": str(tmp_path)}, **options)
        started.append(daemon)
        daemon.reaches("running")
        pulse.play("micx", tmp_path / "voices.wav")
        return daemon

    started = []
    yield run
    for daemon in started:
        daemon.__exit__(None, None, None)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_examples_pass_the_check_and_the_schema(path):
    load(path)
    jsonschema.validate(yaml.safe_load(path.read_text()), json_schema())


def test_the_published_schema_is_current_and_strict():
    schema = json.loads((CONFIGS / "rtbss.schema.json").read_text())
    assert schema == json.loads(rtbss("check", "--schema").stdout), "run: rtbss check --schema"
    for wrong in (
        {},
        {"device": "a", "file": "b"},
        {"device": "a", "rate": 1},
        {"device": "a", "samplerate": 1},
    ):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"input": wrong}, schema)


def test_every_key_is_documented():
    page, schema = (ROOT / "docs" / "settings.md").read_text(), Settings.model_json_schema()
    keys = {key for section in (schema, *schema["$defs"].values()) for key in section["properties"]}
    assert not keys - set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", page))))


def test_check_opens_no_device_and_lists_all_mistakes(tmp_path):
    (tmp_path / "sounddevice.py").write_text("raise SystemExit('a device was opened')")
    env = os.environ | {"PYTHONPATH": str(tmp_path), "HOME": str(tmp_path)}
    good = rtbss("check", CONFIGS / "stereo-interface.yaml", env=env)
    assert good.returncode == 0 and "device 'USB Audio', channels 0,1" in good.stdout
    assert not (tmp_path / ".local").exists()
    (tmp_path / "bad.yaml").write_text("input: {device: a, samplerate: 1}\nouptuts: []\n")
    bad = rtbss("check", "bad.yaml", cwd=tmp_path)
    assert bad.returncode == 78
    assert bad.stderr.splitlines() == [
        "bad.yaml:1: input.samplerate: '1' is too small: use 8000 or more",
        "bad.yaml:2: ouptuts: unknown key: did you mean 'outputs'?",
    ]


def test_no_hardware(tmp_path):
    (folder := tmp_path / "configs").mkdir()
    shutil.copy(CONFIGS / "two-talkers.flac", folder)
    with Daemon(folder, example("no-hardware")) as daemon:
        wait_until(lambda: daemon.reaches("running")["frames"] > 16000)
        assert daemon.finish(signal.SIGTERM) == 0
    assert joined(tmp_path.glob("out/daemon/*.wav")).any(axis=0).tolist() == [True, True]
    assert (tmp_path / "out/daemon/state.npz").exists()


def test_stereo_interface(plugged, pulse, tmp_path):
    plugged("stereo-interface", 2)
    pulse.record("spk", tmp_path / "ears.f32")
    wait_until(lambda: pulse.recorded("spk", tmp_path / "ears.f32").any(axis=0).all())


def test_respeaker(plugged):
    microphones = plugged("respeaker", 6).status()["microphones"]
    assert [(each["channel"], each["position_mm"][:2]) for each in microphones][::3] == [
        (1, [-32, 0]),
        (4, [0, 32]),
    ]


def test_meeting_recorder(plugged, tmp_path):
    daemon = plugged("meeting-recorder", 8)
    wait_until(lambda: max(daemon.status()["source_db"]) > -60)
    assert daemon.finish(signal.SIGTERM) == 0
    files = sorted(tmp_path.glob("recordings/meeting-*Z-?.flac"))
    assert len(files) == 4 and joined(files).any()
    assert len(list(tmp_path.glob("recordings/meeting-*Z.rttm"))) == 1


def test_virtual_microphone(plugged, pulse):
    text = (CONFIGS / "virtual-microphone.yaml").read_text()
    for command in re.findall(r"#\s+(pactl .*)", text):
        subprocess.run(command.split(), env=pulse.env, check=True)
    daemon = plugged("virtual-microphone", 2, stdout=subprocess.PIPE)
    player = subprocess.Popen(
        re.search(r"\| (pacat .*)", text)[1].split(), env=pulse.env, stdin=daemon.stdout
    )
    listen = ["parec", "-d", "rtbss", "--channels=1", "--format=s16le", "--latency-msec=20"]
    with player, subprocess.Popen(listen, env=pulse.env, stdout=subprocess.PIPE) as program:
        try:
            wait_until(lambda: np.frombuffer(program.stdout.read(3200), "<i2").std() > 100)
        finally:
            player.kill()
            program.kill()
