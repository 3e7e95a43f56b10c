"""The held-out figure: `room` on 16 fixed scenes of simulated people. Tune nothing on it, and train nothing.

    python tools/score.py [--voices FILE...] [--groups GROUP...]

The default voices are the three embedded synthetic ones. Others are dry mono speech, a file for each person,
and should be unknown to the training. "stream" is told how many people there are, and "separate" is not.

gain     SI-SDR improvement in dB from 10 s on, as a mean over the people. Each keeps one output throughout.
         The baseline is the first microphone, or their own. Whoever gets no output is left with the first.
worst    The lowest such mean in any 4 s in which two or more people speak.
DER      Diarisation error over the whole scene, with overlaps, and a collar of 0.25 s.
count    The people who were found, and those who were there. For a group, the scenes where they agree.
"""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

import rtbss
from rtbss.lab.diarization import score_turns, turns_of
from rtbss.lab.evaluate import improvement
from rtbss.lab.people import MANNERS
from rtbss.lab.scene import recorded
from rtbss.lab.simulate import Room, circle, line
from rtbss.lab.tracks import dry_sources
from rtbss.lab.voices import SAMPLERATE as RATE
from rtbss.lab.voices import voices
from rtbss.offline import separate_stream
from rtbss.offline.separation import Separation

FROM_S, WINDOW_S, SNR_DB = 10, 4, 35
OFFICE, LOUNGE, HALL = ((4.8, 4.3, 2.6), 0.25), ((6.4, 5.1, 2.7), 0.35), ((8.5, 6.2, 3.1), 0.5)
SQUARE, RING, PAIR, BAR = circle(4, 0.033), circle(6, 0.046), line(2, 0.14), line(4, 0.05)


class Plan(NamedTuple):
    """Without microphones, each person has their own, 35 cm away."""

    microphones: np.ndarray | None
    room: tuple
    motion: str
    seconds: int
    places: list[tuple]
    take_turns: bool = False


PLANS = {
    "seated-square": Plan(SQUARE, LOUNGE, "calm", 30, [(15, 1.2), (140, 1.4)]),
    "seated-pair": Plan(PAIR, OFFICE, "calm", 30, [(45, 1.0), (125, 1.2)]),
    "seated-lively": Plan(BAR, LOUNGE, "lively", 30, [(55, 1.3), (140, 1.1)]),
    "seated-trio": Plan(RING, HALL, "calm", 38, [(70, 1.5), (185, 1.2), (310, 1.4)]),
    "walking-square": Plan(SQUARE, OFFICE, "calm", 38, [(200, 1.1), (-30, 1.4, 100)]),
    "walking-bar": Plan(BAR, LOUNGE, "calm", 38, [(150, 1.2), (25, 1.6, 95)]),
    "walking-both": Plan(RING, HALL, "calm", 38, [(10, 1.5, 110), (290, 1.3, 180)]),
    "meeting-pair": Plan(PAIR, OFFICE, "calm", 62, [(30, 1.1), (95, 1.3), (150, 1.0)], True),
    "meeting-square": Plan(SQUARE, LOUNGE, "calm", 74, [(20, 1.2), (105, 1.5), (210, 1.0), (290, 1.3)], True),
    "meeting-ring": Plan(RING, HALL, "calm", 90, [(72 * k + 9, 1.1 + 0.15 * k) for k in range(5)], True),
    "meeting-lively": Plan(SQUARE, OFFICE, "lively", 50, [(80, 1.0), (230, 1.3)], True),
    "close-two": Plan(None, OFFICE, "calm", 50, [(10, 0.7), (190, 0.7)], True),
    "close-three": Plan(None, LOUNGE, "calm", 62, [(40, 0.9), (150, 0.8), (275, 0.9)], True),
    "still-square": Plan(SQUARE, HALL, "still", 30, [(100, 1.3), (215, 1.5)]),
    "still-pair": Plan(PAIR, LOUNGE, "still", 30, [(35, 1.2), (110, 1.1)]),
    "still-trio": Plan(RING, OFFICE, "still", 30, [(0, 1.2), (115, 1.0), (250, 1.3)]),
}


def group(name):
    return name.partition("-")[0]


def gates(count, frames, random):
    """Everyone speaks once in each round, for 2 to 7 s, and about half of the turns begin early."""
    time, now = np.arange(frames) / RATE, 0.3
    speaking = np.zeros((count, frames))
    while now < time[-1]:
        for person in random.permutation(count):
            end = now + random.uniform(2, 7)
            speaking[person] += np.interp(time, [now, now + 0.02, end - 0.02, end], [0, 1, 1, 0])
            now = end + random.uniform(-1.5, 1)
    return speaking.clip(0, 1)


def make(plan, recordings, seed):
    """The scene, and each person's baseline microphone."""
    random, count, frames = np.random.default_rng([2027, seed]), len(plan.places), plan.seconds * RATE
    microphones, own = plan.microphones, [0] * count
    if microphones is None:
        degrees, metres = np.transpose(plan.places)
        spots = (metres - 0.18) * np.exp(1j * np.radians(degrees))
        microphones, own = np.c_[spots.real, spots.imag], list(range(count))
    room = Room(microphones, *plan.room)
    paths, images = room.paths(RATE), []
    speaking = gates(count, frames, random) if plan.take_turns else np.ones((count, 1))
    cast = np.resize(random.permutation(len(recordings)), count)
    for person, place in enumerate(plan.places):
        voice = recordings[cast[person]]
        # People who must share a voice are far apart in its text.
        dry = np.resize(np.roll(voice, len(voice) * person // count), frames) * speaking[person]
        level = 10 ** (random.uniform(-2, 2) / 20) / voice.std()
        poses = room.talker(place, MANNERS[plan.motion], plan.seconds, random)
        images.append(np.vstack(list(paths.pieces(level * dry, poses))))
    truth = np.column_stack([image[:, k] for image, k in zip(images, own, strict=True)])
    return recorded(sum(images), truth, RATE, SNR_DB, seed), own


def stream(mix, people):
    return Separation(
        lambda: [mix], rtbss.create("room", channels=mix.shape[1], samplerate=RATE, sources=people)
    )


def separate(mix, people):
    return separate_stream(lambda: [mix], mix.shape[1], RATE, sources="auto")


def measure(scene, own, separation):
    """The gain, the worst window, the diarisation error, and how many people were found."""
    outputs, people = np.vstack(list(separation)), len(own)
    outputs = np.hstack([outputs, scene.mix[:, [0] * (people - outputs.shape[1])]])

    def gain(person, output, span):
        truth, heard, bare = scene.truth[span, person], outputs[span, output], scene.mix[span, own[person]]
        return improvement(truth[:, None], heard[:, None], bare[:, None])[0]

    settled = slice(FROM_S * RATE, None)
    table = np.array([[gain(k, j, settled) for j in range(outputs.shape[1])] for k in range(people)])
    paired = linear_sum_assignment(-table)[1]
    windows = [slice(at, at + WINDOW_S * RATE) for at in range(settled.start, len(outputs), WINDOW_S * RATE)]
    powers = np.array([scene.truth[window].var(0) for window in windows])
    worst = min(
        np.mean([gain(k, paired[k], window) for k in np.flatnonzero(speak)])
        for window, speak in zip(windows, powers > 0.1 * powers.max(0), strict=True)
        if speak.sum() > 1
    )
    error = score_turns(turns_of(scene.truth, RATE), separation.turns()).error
    return table[range(people), paired].mean(), worst, error, len(separation.talkers)


def cells(gain, worst, error, count):
    return f"{gain:10.1f}{worst:7.1f}{error:7.1%}{count:>7}"


def main():
    groups = list(dict.fromkeys(map(group, PLANS)))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--voices", nargs="+", type=Path, default=[], metavar="FILE")
    parser.add_argument("--groups", nargs="+", choices=groups, default=groups)
    arguments = parser.parse_args()
    recordings = [dry_sources([path], RATE, None, 3600)[0][:, 0] for path in sorted(arguments.voices)]
    print(f"{len(recordings) or 'Three synthetic'} voices in simulated rooms")
    recordings = recordings or list(voices().T)
    heading = f"{'':16}{'stream':>31}{'separate':>31}\n{'':16}" + 2 * "      gain  worst    DER  count"
    print(heading)
    results = {name: [] for name in arguments.groups}
    for seed, (name, plan) in enumerate(PLANS.items()):
        if group(name) in results:
            scene, own = make(plan, recordings, seed)
            both = [measure(scene, own, way(scene.mix, len(own))) for way in (stream, separate)]
            results[group(name)].append([(*row[:3], row[3] == len(own)) for row in both])
            print(f"{name:16}" + "".join(cells(*row[:3], f"{row[3]}/{len(own)}") for row in both), flush=True)
    print(f"\n{heading}")
    for name, scenes in results.items():
        summaries = (
            cells(gain.mean(), worst.min(), error.mean(), f"{right.sum():.0f}/{len(right)}")
            for gain, worst, error, right in np.transpose(scenes, (1, 2, 0))
        )
        print(f"{name:16}" + "".join(summaries))


if __name__ == "__main__":
    try:
        main()
    except rtbss.RtbssError as error:
        sys.exit(f"error: {error}")
