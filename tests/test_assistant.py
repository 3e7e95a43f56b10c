"""docs/assistant.md, as written, on virtual cards: a user speaks while the device does, 15 dB louder."""

import re
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
import yaml
from helpers import PATIENCE_S, spawn
from running_daemon import SERVER, Daemon
from virtual_audio import RATE

from rtbss.lab.demo import PLACES, ROOM
from rtbss.lab.voices import SAMPLERATE, resample, voices

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/assistant.md").read_text()
USERS = set("fix flat tire first turn bicycle over take off wheel".split())  # noqa: SIM905
DEVICES = set("garden beehives behind apple trees spring bees grass yellow pollen flowers".split())  # noqa: SIM905
PIPE = subprocess.PIPE


def scene(path, layout):
    """Channels 0 to 3 of the scene are microphones, 4 is what the device plays, and 5 is silent."""
    _, user, device = voices(3, seconds=10).T
    user = np.pad(user[: 5 * SAMPLERATE], (4 * SAMPLERATE, SAMPLERATE))
    responses = ROOM.responses(PLACES[:2], SAMPLERATE)
    microphones = [
        np.convolve(user, responses[:, k, 0]) + 10 ** (15 / 20) * np.convolve(device, responses[:, k, 1])
        for k in range(4)
    ]
    heard = np.column_stack(microphones)[: len(user)]
    heard += 1e-3 * heard.std() * np.random.default_rng(0).standard_normal(heard.shape)
    audio = np.column_stack([0.7 * heard / abs(heard).max(), device, 0 * device])[:, layout]
    soundfile.write(path, resample(audio, SAMPLERATE, RATE), RATE, "FLOAT")
    return path


def drained(command):
    """All that it writes. On a busy machine the recogniser itself could fall behind, and lose audio."""
    return ThreadPoolExecutor(1).submit(command.stdout.read)


def check_words(audio, log):
    listen = [sys.executable, "-c", re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]]
    words = set(subprocess.check_output(listen, input=audio.result(PATIENCE_S)).decode().split())
    assert len(words & USERS) >= 5 and not words & DEVICES, f"{words}\n{log}"


def test_the_config_on_an_array_with_a_loopback(pulse, tmp_path):
    config = yaml.safe_load((ROOT / "configs/speech-recogniser.yaml").read_text()) | {"control": SERVER}
    pulse.plug("micx", 6)
    pulse.alias(config["input"]["device"], "micx")
    sound = scene(tmp_path / "room.wav", [5, 0, 1, 2, 3, 4])
    with Daemon(tmp_path, config, pulse.env | {"HOME": str(tmp_path)}, stdout=PIPE) as daemon:
        audio = drained(daemon)
        daemon.reaches("running")
        pulse.play("micx", sound).wait()
        assert daemon.status()["echo_removed_db"] > 10
        assert daemon.finish(signal.SIGTERM) == 0
        check_words(audio, daemon.log)


def test_the_command_with_the_loudspeakers_monitor(pulse, tmp_path):
    """One card is both, to keep the echo in time: it plays on channels 0 and 1, and hears on 2 to 5."""
    pulse.plug("micx", 6)
    subprocess.run(["pactl", "set-default-sink", "micx"], env=pulse.env, check=True)
    sound = scene(tmp_path / "room.wav", [4, 5, 0, 1, 2, 3])
    flags = shlex.split(re.search(r"rtbss (live .*) \| python listen.py", PAGE)[1].replace("--quiet", ""))
    with spawn(*flags, "--input", "micx.monitor", "--channels", "2-5", env=pulse.env, stdout=PIPE) as live:
        audio = drained(live)
        live.expect("listening to")
        pulse.play("micx", sound).wait()
        assert live.finish(signal.SIGINT) == 0
        check_words(audio, live.log)
