"""A real engine and server around a separator whose right answer is known."""

import http.client
import json
from contextlib import contextmanager

import browser
import numpy as np
import soundfile

from rtbss import Separator, Talker
from rtbss.audio.reading import FileInput
from rtbss.engine import Engine
from rtbss.settings import parse
from rtbss.web import Server

RATE = 16_000
TONES_HZ, TONE = (200, 1500), 0.2
MIXING = np.array([[1, 1], [1, -1], [0.5, 0.2]], np.float32)


class Unmix(Separator):
    """Undoes MIXING, a few frames late."""

    default_sources = 2
    starts = 0

    def prepare(self):
        self.starts += 1
        self.latency = 37
        self._held = np.zeros((self.latency, self.sources), np.float32)

    def separate(self, block):
        talkers = (block[:, :2] @ MIXING[:2] / 2)[:, : self.sources]
        out, self._held = np.split(np.concatenate([self._held, talkers]), [len(block)])
        return out


class People(Unmix):
    """Finds whoever the test puts in `talkers`."""

    finds_talkers = True
    talkers = ()

    def prepare(self):
        super().prepare()
        self.talkers = ()

    def seat(self, outputs, directions=None):
        """A talker for each of `outputs`, who speaks if they have one."""
        places = enumerate(zip(outputs, directions or [None] * len(outputs), strict=True))
        self.talkers = tuple(Talker(k, output, output is not None, at) for k, (output, at) in places)


def tones(hertz=TONES_HZ):
    return TONE * np.cos(2 * np.pi * np.outer(np.arange(RATE), hertz) / RATE).astype(np.float32)


def noises(seconds=3):
    return np.random.default_rng(0).uniform(-0.3, 0.3, (seconds * RATE, 2)).astype(np.float32)


class Rig:
    def __init__(self, folder, sources=None, loop=True, control=None, **sections):
        self.sources = noises() if sources is None else sources
        self.mix, self.path = self.sources @ MIXING.T, folder / "mix.wav"
        soundfile.write(self.path, self.mix, RATE, "FLOAT")
        self.token_file = folder / "token"
        control = {"port": 0, "token_file": self.token_file} | (control or {})
        self.settings = parse({"input": {"file": self.path}, "control": control, **sections})
        self.engine = self.new_engine(loop)
        self.server = None

    def new_engine(self, loop=True, sources=2):
        engine = Engine(FileInput(self.path, realtime=True, loop=loop), Unmix(3, RATE, sources))
        engine.people.retag(lambda tags: tags.configured(self.settings.talkers))
        return engine

    @contextmanager
    def serving(self, **hooks):
        with Server(self.engine, self.settings, **hooks) as self.server:
            self.token = self.token_file.read_text(encoding="utf-8-sig").strip()
            yield self

    @contextmanager
    def running(self, **hooks):
        with self.engine, self.serving(**hooks):
            self.engine.start()
            yield self

    def open(self, path, body=None, headers=None, token=True):
        """The reply, with its body still to be read."""
        headers = ({"Authorization": f"Bearer {self.token}"} if token else {}) | (headers or {})
        connection = http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=60)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, data, {"Connection": "close"} | headers)
        return connection.getresponse()

    def ask(self, path, body=None, **options):
        with self.open(path, body, **options) as reply:
            return reply.status, json.load(reply)

    def status(self):
        return self.ask("/api/status")[1]

    def hear(self, who, frames, channels=1):
        with self.open(f"/audio/{who}.pcm?format=f32") as reply:
            return np.frombuffer(reply.read(4 * channels * frames), "<f4").reshape(-1, channels)


def misfit(heard, played):
    """The largest difference from the stretch of the looped `played` that `heard` starts in."""
    played = np.resize(played, (len(played) + len(heard), played.shape[1]))
    starts = np.lib.stride_tricks.sliding_window_view(played[: -len(heard), 0], 8)
    start = np.abs(starts - heard[:8, 0]).sum(1).argmin()
    return np.abs(heard - played[start : start + len(heard)]).max()


def listen(page, name):
    return page.get_by_role("button", name=f"Listen to {name}")


def sounding(page):
    """Each tone's amplitude in the next 50 ms, as a share of its own."""
    return np.round(
        np.abs(np.fft.rfft(browser.hear(page, 800))[[hertz // 20 for hertz in TONES_HZ]]) / 400 / TONE, 2
    )
