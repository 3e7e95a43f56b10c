"""Parts whose right behaviour is plain to see, for testing what surrounds them."""

import itertools
import threading

import numpy as np

import rtbss
from rtbss.audio.base import Input, Output


class Delay(rtbss.Separator):
    """A plug-in in plain Python: the first channels, late."""

    class Options(rtbss.Options):
        frames: int = 7
        gain: float = 1

    def prepare(self):
        self.latency = self.options.frames
        self._held = np.zeros((self.latency, self.sources), np.float32)

    def separate(self, block):
        joined = np.vstack([self._held, block[:, : self.sources]])
        self._held = joined[len(block) :]
        return self.options.gain * joined[: len(block)]


class Seats(rtbss.Separator):
    """Finds people without fail, since each has a channel, which is silent unless they speak.

    Ids go by who is heard first. Whoever has been silent longest gives way. Decisions are made every 4 ms.
    """

    default_sources, finds_talkers, underdetermined = 2, True, True

    class Options(rtbss.Options):
        frames: int = 32

    def prepare(self):
        self.latency, self._step = self.options.frames, self.samplerate // 250
        self._held = np.zeros((self.latency, self.channels), np.float32)
        self._seats, self._holders, self._now = [], [None] * self.sources, 0
        self._since, self._last, self._sounded = {}, {}, np.zeros(self.channels, bool)

    @property
    def talkers(self):
        holders = list(self._holders)
        return tuple(
            rtbss.Talker(k, holders.index(k) if k in holders else None, k in self._since, 90.0 * seat)
            for k, seat in enumerate(self._seats)
        )

    def separate(self, block):
        out = np.zeros((len(block), self.sources), np.float32)
        for start, stop in itertools.pairwise(
            sorted({0, len(block), *range(-self._now % self._step, len(block), self._step)})
        ):
            late, self._held = np.split(np.vstack([self._held, block[start:stop]]), [stop - start])
            for output, k in enumerate(self._holders):
                out[start:stop, output] = 0 if k is None else late[:, self._seats[k]]
            self._sounded |= block[start:stop].any(0)
            self._now += stop - start
            if self._now % self._step == 0:
                self._decide()
        return out

    def _decide(self):
        self._seats += [seat for seat in np.flatnonzero(self._sounded).tolist() if seat not in self._seats]
        for k, seat in enumerate(self._seats):
            if self._sounded[seat]:
                self._since.setdefault(k, self._now - self._step)
                self._last[k] = self._now
                if k not in self._holders:
                    self._holders[np.argmin([self._last.get(other, -1) for other in self._holders])] = k
            elif k in self._since:
                self._end(k)
        self._sounded[:] = False

    def _end(self, k):
        self.end_turn(rtbss.Turn(self._since.pop(k) / self.samplerate, self._last[k] / self.samplerate, k))

    def end_open_turns(self):
        for k in list(self._since):
            self._end(k)

    def state(self):
        return {"seats": np.array(self._seats)} if self._seats else {}

    def restore(self, state):
        self._seats = state["seats"].tolist()


def speech(*turns, seconds, channels=3, samplerate=8000):
    """For `Seats`: each (seat, start_s, end_s) is a steady level, of (seat + 1) / 8."""
    audio = np.zeros((round(seconds * samplerate), channels), np.float32)
    for seat, start_s, end_s in turns:
        audio[round(start_s * samplerate) : round(end_s * samplerate), seat] = (seat + 1) / 8
    return audio


class Keeper(Delay):
    """Keeps what it is given, references and all."""

    underdetermined = True

    def process(self, block):
        self.heard = [*getattr(self, "heard", []), np.array(block)]
        return super().process(block)


def install_delay(folder):
    """Make `--method delay` and `seats` work for a process that has `folder` on its PYTHONPATH."""
    package = folder / "delay-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: delay\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[rtbss.separators]\ndelay = stand_ins:Delay\nseats = stand_ins:Seats\n"
    )
    (folder / "stand_ins.py").symlink_to(__file__)
    return {"PYTHONPATH": str(folder)}


class Blocks(Input):
    """Gives its blocks in turn. A function among them is called instead, on the processing thread."""

    name, samplerate = "blocks", 8000

    def __init__(self, blocks, channels=2, realtime=False):
        self._blocks, self.channels, self.realtime = iter(blocks), channels, realtime
        self.chosen = range(channels)

    def read(self):
        block = next(self._blocks, None)
        if callable(block):
            block()
            return self._nothing()
        return block


class Collector(Output):
    """Takes nothing while `flowing` is clear."""

    name = "collector"

    def __init__(self, **attributes):
        self.blocks, self.closed, self.flowing = [], False, threading.Event()
        self.flowing.set()
        vars(self).update(attributes)

    def write(self, block):
        self.flowing.wait()
        self.blocks.append(block)

    def close(self):
        self.closed = True

    @property
    def audio(self):
        return np.concatenate(self.blocks)


def noise(frames, channels=2, seed=0):
    """On the 16-bit grid, so that every format holds it exactly."""
    return (np.random.default_rng(seed).integers(-8000, 8000, (frames, channels)) / 32768).astype(np.float32)
