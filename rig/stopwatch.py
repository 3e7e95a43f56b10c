"""Delays and gaps measured from outside, by listening to a virtual microphone and a loudspeaker."""

import threading
import time

import numpy as np
from virtual_audio import RATE

SETTLE_S = 2
GAP_FRAMES = 16


class Timeline:
    """One channel of a stream, and when its frames went by."""

    def __init__(self):
        self._blocks, self._marks, self._frames = [], [], 0

    def add(self, block):
        self._blocks.append(block)
        self._frames += len(block)
        self._marks.append((time.monotonic(), self._frames))

    def follow(self, process, channels, mixed):
        def read():
            rest = b""
            while chunk := process.stdout.read1():
                data = rest + chunk
                rest = data[len(data) - len(data) % (4 * channels) :]
                frames = np.frombuffer(data[: len(data) - len(rest)], np.float32).reshape(-1, channels)
                self.add(frames[:, :mixed].sum(axis=1))

        threading.Thread(target=read, daemon=True).start()
        return self

    def finish(self):
        self.marks, self.samples = np.array(self._marks[:]), np.concatenate(self._blocks[:])

    def position(self, moment):
        """The frame that went by then. We see audio late but never early, so the earliest sight counts."""
        near = self.marks[abs(self.marks[:, 0] - moment) < 0.5]
        return round(np.max(near[:, 1] + (moment - near[:, 0]) * RATE))


def judge(microphone, loudspeaker, began, ended):
    """The delay in ms every 2 s, and the number of gaps in the loudspeaker's audio."""
    microphone.finish()
    loudspeaker.finish()
    delays, span = [], RATE
    for moment in np.arange(began + SETTLE_S, ended - 2, 2):
        said, heard = (line.samples[line.position(moment) :][:span] for line in (microphone, loudspeaker))
        cross = np.fft.rfft(heard, 2 * span) * np.fft.rfft(said, 2 * span).conj()
        cross[span // 8 :] = 0  # 500 ppm smears what is above 3 kHz
        delays.append(1000 * np.fft.irfft(cross / (abs(cross) ** 0.8 + 1e-20))[:span].argmax() / RATE)
    silent = (
        loudspeaker.samples[loudspeaker.position(began + SETTLE_S) : loudspeaker.position(ended - 0.5)] == 0
    )
    edges = np.flatnonzero(np.diff(silent, prepend=False, append=False))
    return np.array(delays), int(np.count_nonzero(edges[1::2] - edges[::2] >= GAP_FRAMES))
