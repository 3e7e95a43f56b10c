"""Rooms with the embedded synthetic voices in them, and scores that owe nothing to the code under test."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pyroomacoustics
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.signal import lfilter, oaconvolve, resample_poly

import rtbss
from rtbss.lab.acoustics import Walls, heard
from rtbss.lab.people import MANNERS, Place, poses
from rtbss.lab.simulate import circle, line
from rtbss.lab.voices import voices

RATE = 16_000
LEVEL = 0.05
ARRAYS = {"pair": line(2, 0.12), "square": circle(4, 0.04)}
seeds = pytest.mark.parametrize("seed", range(3))


class Stage(NamedTuple):
    """The seed picks the room, the seats and the voices.

    pyroomacoustics, which the networks were not trained on, renders whatever is still.
    """

    seed: int
    manner: str = "still"
    array: str = "square"

    def seat(self, number):
        """The first three lie on one side, as a pair of microphones needs."""
        random = np.random.default_rng([self.seed, number])
        return Place((30, 150, 90, 230, 310)[number] + random.uniform(-8, 8), random.uniform(0.9, 1.4))

    def voice(self, person, seconds):
        return np.resize(np.roll(_voice(person + self.seed), -7 * self.seed * RATE), round(seconds * RATE))

    def image(self, sound, place, microphones=None):
        """How the microphones hear `sound`: at LEVEL while it lasts, where it is loudest."""
        random = np.random.default_rng(self.seed)
        size, rt60 = random.uniform((5, 4.6, 2.5), (7, 5.5, 3)), random.uniform(0.25, 0.35)
        centre = size * (0.46, 0.48, 0.3)
        spots = centre + np.pad(ARRAYS[self.array] if microphones is None else microphones, ((0, 0), (0, 1)))
        random = np.random.default_rng([self.seed, round(place.azimuth) % 360])
        mouth = poses(place, MANNERS[self.manner], centre, len(sound) / RATE, random)
        if len(mouth.mouth) > 1:
            image = heard(sound, RATE, Walls(size, rt60), mouth, spots)
        else:
            responses = _responses(tuple(size), rt60, tuple(mouth.mouth[0]), tuple(map(tuple, spots)))
            image = oaconvolve(np.float32(sound)[None], responses, axes=1).T[: len(sound)]
        return image * np.float32(LEVEL / np.sqrt(energy(image).max() / np.count_nonzero(sound)))

    def talkers(self, count, seconds):
        """The images of people who all talk at once."""
        return [self.image(self.voice(k, seconds), self.seat(k)) for k in range(count)]

    def meeting(self, script, places=None, microphones=None):
        """The images of people whose turns are (start, end, person)."""
        seconds, count = max(end for _, end, _ in script) + 1, len({who for *_, who in script})
        return [
            self.image(
                during(self.voice(k, seconds), *[turn[:2] for turn in script if turn[2] == k]),
                places[k] if places else self.seat(k),
                microphones,
            )
            for k in range(count)
        ]

    def fan(self, seconds):
        """Mostly from one corner, and partly from elsewhere."""
        white = np.random.default_rng(self.seed).standard_normal((2, round(seconds * RATE)))
        near, far = lfilter([1], [1, -0.9], white)
        return 0.9 * self.image(near, self.seat(3)) + 0.4 * self.image(far, self.seat(4))

    def music(self, seconds):
        """Plucked chords over a bass line, from a loudspeaker."""
        random, time = np.random.default_rng(self.seed), np.arange(RATE) / RATE
        semitones, partials = np.c_[[-24, -19, -12, -5, 0, 3, 7, 10, 12]], np.arange(1, 9)[:, None, None]
        notes = (np.sin(2 * np.pi * 220 * 2 ** (semitones / 12) * partials * time) / partials).sum(0)
        sound = np.zeros(round((seconds + 1) * RATE))
        for start in range(0, round(seconds * RATE), RATE // 3):
            chord = random.choice(notes, 3, replace=False).sum(0)
            sound[start : start + RATE] += chord * np.exp(-4 * time) * (1 - time)
        return self.image(sound[: round(seconds * RATE)], self.seat(3))

    def door(self, seconds, *times):
        """Slams, 10 dB above a voice."""
        random, sound = np.random.default_rng(self.seed), np.zeros(round(seconds * RATE))
        for time in times:
            sound[span(time)][:3200] = random.standard_normal(3200) * np.geomspace(1, 0.01, 3200)
        return 3 * self.image(lfilter([1], [1, -0.8], sound).round(6), self.seat(3))


@cache
def _voice(number):
    """Past the third, a voice returns higher or lower."""
    again, which = divmod(number, 3)
    return resample_poly(voices()[:, which], (20, 18, 22, 17, 23, 19)[again % 6], 20)


@cache
def _responses(size, rt60, mouth, microphones):
    absorption, order = pyroomacoustics.inverse_sabine(rt60, size)
    walls = pyroomacoustics.Material(absorption)
    room = pyroomacoustics.ShoeBox(size, RATE, materials=walls, max_order=order // 2)  # the first 30 dB
    room.add_microphone_array(np.transpose(microphones))
    room.add_source(mouth)
    room.compute_rir()
    taps = min(len(response) for (response,) in room.rir)
    return np.float32([response[:taps] for (response,) in room.rir])


def span(start, end=None):
    return slice(round(start * RATE), None if end is None else round(end * RATE))


def during(sound, *spans):
    gate = np.zeros(len(sound), np.float32)
    for start, end in spans:
        time = np.arange(len(gate[span(start, end)])) / RATE
        gate[span(start, end)] = np.minimum(1, np.minimum(time, end - start - time) / 0.02)
    return sound * gate


def mixed(images):
    """The sum, with the microphones' own noise 45 dB below a talker."""
    hiss = np.random.default_rng(0).standard_normal(images[0].shape, np.float32)
    return np.float32(sum(images) + LEVEL * 10 ** (-45 / 20) * hiss)


def create(channels=4, sources=2, samplerate=RATE, **options):
    return rtbss.create("room", channels=channels, samplerate=samplerate, sources=sources, **options)


def through(room, mix):
    """The rest of a stream, moved back by the latency."""
    with room:
        return np.vstack([room.process(mix), room.flush()])[room.latency :]


def streamed(mix, sources=2, **options):
    return through(create(mix.shape[1], sources, **options), mix)


@cache
def duet(stage):
    """Two people's images, their mixture, and its live outputs. Many tests share them: change none."""
    images = stage.talkers(2, 12)
    return images, mixed(images), streamed(mixed(images))


def decibels(power, reference):
    return 10 * np.log10((power + 1e-60) / (reference + 1e-60))


def energy(audio):
    return np.einsum("t...,t...->...", audio, audio, dtype=float)


def si_sdr(images, outputs, when, microphone=0):
    """(talkers, outputs), against each talker as `microphone` hears them. Silence scores -60 dB."""
    truth = np.stack([image[when, microphone] for image in images]).astype(float)
    share = (truth @ outputs[when]) ** 2 / (np.outer(energy(truth.T), energy(outputs[when])) + 1e-200)
    return decibels(share + 1e-6, abs(1 - share))


def order(images, outputs, when, microphone=0):
    """The output that carries each talker at that time."""
    return linear_sum_assignment(-si_sdr(images, outputs, when, microphone))[1]


def gains(images, outputs, when, microphone=0):
    """Each talker's SI-SDR on the output of their own number, less that on the undisturbed microphone."""
    bare = sum(image[:, [microphone]] for image in images)
    return si_sdr(images, outputs, when, microphone).diagonal() - si_sdr(images, bare, when, microphone)[:, 0]


def gain(images, outputs, when, microphone=0):
    """The mean of `gains`, in the best order."""
    return gains(images, outputs[:, order(images, outputs, when, microphone)], when, microphone).mean()
