"""Runs every kernel once, so that none is compiled or loaded while audio flows."""

import numpy as np

from rtbss.separators.base import Separator


def rehearse(room: Separator) -> None:
    """Two noises that come in syllables, one after the other, from either side of a pair of microphones."""
    time = np.arange(3 * room.samplerate) / room.samplerate
    noise = np.random.default_rng(0).standard_normal(len(time)) * (np.sin(4 * np.pi * time) ** 8 + 1e-3)
    late = np.where(time < 1.5, np.roll(noise, 3), np.roll(noise, -3))
    room.process(0.1 * np.c_[noise, late, np.zeros((len(time), room.references))])
