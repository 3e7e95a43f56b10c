"""The real daemon as a child process, with the handles that a user has on it."""

import json
import os
import signal
import subprocess
import urllib.error
import urllib.request

import numpy as np
import soundfile
import yaml
from helpers import PATIENCE_S, Running, wait_until

SERVER = {"port": 0, "token_file": "token"}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Daemon(Running):
    def __init__(self, folder, config, env=os.environ, **options):
        self.folder, self.config = folder, config
        self.path = folder / "rtbss.yaml"
        self.path.write_text(yaml.safe_dump(config))
        env = {**env, "XDG_STATE_HOME": str(folder / ".state")}
        super().__init__("daemon", self.path, env=env, **{"stdin": subprocess.PIPE} | options)

    def reload(self, **sections):
        """Change the config, send SIGHUP, and give the line with the verdict."""
        self.path.write_text(yaml.safe_dump(self.config | sections))
        earlier = sum("reloaded" in line for line in self.lines)
        self.send_signal(signal.SIGHUP)
        verdict = self.expect("reloaded", earlier + 1)
        if "not reloaded" not in verdict:
            self.config = self.config | sections
        return verdict

    @property
    def url(self):
        self.expect("listening on")
        return [line for line in self.lines if "listening on" in line][-1].split()[-1]

    def open(self, path, body=None):
        """The response, whatever its status. With a body it is a POST."""
        url, data = self.url + path, None if body is None else json.dumps(body).encode()
        token = (self.folder / "token").read_text().strip()
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        try:
            return _DIRECT.open(urllib.request.Request(url, data, headers), timeout=PATIENCE_S)
        except urllib.error.HTTPError as error:
            return error

    def ask(self, path, body=None):
        with self.open(path, body) as response:
            return json.load(response)

    def status(self):
        return self.ask("/api/status")

    def reaches(self, state):
        def there():
            status = self.status()
            return status["state"] == state and (state != "running" or "frames" in status) and status

        return wait_until(there, what=state)

    def feed(self, audio):
        """Send audio to standard input, and wait until it has been processed."""
        frames = self.reaches("running")["frames"] + len(audio)
        self.stdin.write(audio.astype("<f4").tobytes())
        self.stdin.flush()
        wait_until(lambda: self.status()["frames"] == frames, what="the audio to be processed")

    def end_input(self):
        self.stdin.close()
        return self.finish()


def piped(channels, samplerate=16000):
    return {"pipe": "stdin", "format": "f32", "channel_count": channels, "samplerate": samplerate}


def joined(paths):
    """The audio of these files, in the order of their names."""
    return np.concatenate(
        [soundfile.read(path, dtype="float32", always_2d=True)[0] for path in sorted(paths)]
    )
