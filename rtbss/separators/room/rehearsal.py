"""Runs every kernel once, so that none is compiled or loaded while audio flows."""

import numpy as np

from rtbss.separators.room.listener import Listener


def rehearse(room: Listener) -> None:
    """Whether made-up sound passes for people is up to the judge, so they come from a made-up state."""
    random = np.random.default_rng(0)
    room.restore({"taps": np.zeros(0), "factors": random.standard_normal((3, 2, room.channels, 64))})
    time = np.arange(3 * room.samplerate // 4)[:, None] / room.samplerate
    noise = random.standard_normal((len(time), room.channels + room.references))
    room.process(0.1 * noise * np.sin(4 * np.pi * time) ** 2)
    room.tracker.signatures.unexplained["re"] = 1  # enough for a candidate
    room.tracker.review(room.usable)
    room.tracker.features(room.tracker.candidates[0])
