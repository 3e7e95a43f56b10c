"""Scenes as folders with mix.wav and truth.wav: generated when first needed, or the user's own."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import soundfile

from rtbss.lab.evaluate import improvement
from rtbss.lab.scene import MIX, TRUTH, Scene, render
from rtbss.lab.simulate import Room, by_matrix, circle, in_room
from rtbss.lab.voices import SAMPLERATE, SECONDS, voices

_ABOUT = "scene.json"
_SETTLED_S, _OPENING_S, _LONGEST_SCORED_S = 10, 2, 120


@dataclass(frozen=True)
class Folder:
    path: Path
    microphones: int
    sources: int
    samplerate: int
    seconds: float
    references: int = 0
    """The mix's last channels, as many as "references" in the folder's scene.json."""

    @classmethod
    def at(cls, path):
        mix, truth = soundfile.info(path / MIX), soundfile.info(path / TRUTH)
        references = about(path).get("references", 0)
        return cls(path, mix.channels - references, truth.channels, mix.samplerate, mix.duration, references)

    def scores(self, result):
        """Mean SI-SDR improvement once settled, and from 2 s on. A peer's best outputs count.

        Settled means the span "main" in the folder's scene.json, or else the last 10 s.
        """
        spans = about(self.path).get("spans", {})
        settled = self._score(result, *spans.get("main", (max(0, self.seconds - _SETTLED_S), self.seconds)))
        return settled, self._score(result, _OPENING_S, self.seconds)

    def _score(self, result, start_s, stop_s):
        if stop_s - start_s > _LONGEST_SCORED_S:
            return np.nan
        span = {"start": round(start_s * self.samplerate), "stop": round(stop_s * self.samplerate)}
        paths = (self.path / TRUTH, result, self.path / MIX)
        truth, talkers, mix = (soundfile.read(path, always_2d=True, **span)[0] for path in paths)
        sounding = truth.std(0) > 0.01 * truth.std()
        return improvement(truth[:, sounding], talkers, mix).mean() if sounding.any() else np.nan


def about(path):
    return json.loads((path / _ABOUT).read_text()) if (path / _ABOUT).exists() else {}


def _table(people):
    return [(40 + 340 * k / max(people, 3), 1.3 - 0.15 * (k % 3)) for k in range(people)]


def _in_turns(dry, samplerate):
    """In each round everyone has 3 s, in a new order, and every other turn runs a second into the next."""
    seconds, people = len(dry) // samplerate, dry.shape[1]
    random, speaking = np.random.default_rng(0), np.zeros((seconds + 1, people), np.float32)
    order = np.ravel([random.permutation(people) for _ in range(seconds)])
    for turn, start in enumerate(range(0, seconds, 3)):
        speaking[start : start + 3 + turn % 2, order[turn]] = 1
    return dry * speaking[np.arange(len(dry)) // samplerate]


class Maker:
    """Writes scenes into a scratch folder, each once."""

    def __init__(self, scratch):
        self.scratch = scratch

    def scene(self, microphones=4, sources=2, samplerate=16000, seconds=SECONDS, in_a_room=True):
        name = f"{'room' if in_a_room else 'matrix'}-{microphones}x{sources}-{samplerate // 1000}k"
        path = self.scratch / name
        if not path.exists():
            dry = voices(sources, samplerate)
            if in_a_room:
                room = Room(circle(microphones, 0.03 + 0.002 * microphones), size=(6.2, 4.8, 2.9))
                scene = in_room(dry, samplerate, room)
            else:
                spill = np.random.default_rng(0).uniform(-0.7, 0.7, (microphones, sources))
                spill[0] = 0.7  # the first microphone hears everyone
                scene = by_matrix(
                    dry, samplerate, spill + np.eye(microphones, sources) * np.sqrt(sources) / 2
                )
            scene.save(path)
        return Folder.at(path) if seconds == SECONDS else self.excerpt(Folder.at(path), 0, seconds)

    def meeting(self, microphones, people, seconds, take_turns=True):
        """People round a table, who sway."""
        path = self.scratch / f"{'meeting' if take_turns else 'seated'}-{microphones}x{people}"
        if not path.exists():
            dry = voices(people, seconds=seconds)
            dry = _in_turns(dry, SAMPLERATE) if take_turns else dry
            in_room(dry, SAMPLERATE, Room(circle(microphones, 0.045)), _table(people), motion="calm").save(
                path
            )
        return Folder.at(path)

    def with_echo(self, microphones, people=1, samplerate=SAMPLERATE):
        """A loudspeaker beside the array is 15 dB louder than the people, 60 ms late and overdriven.

        More than two take turns.
        """
        path = self.scratch / f"echo-{microphones}x{people}"
        near, far = np.hsplit(voices(people + 1, samplerate), [people])
        near, far = _in_turns(near, samplerate) if people > 2 else near, 0.7 * far / abs(far).max()
        played = np.roll(np.tanh(far), samplerate * 60 // 1000)
        room = Room(circle(max(microphones, 2), 0.04))
        responses = room.responses([*_table(people), (250, 0.1)], samplerate)[:, :microphones]
        responses = responses / np.linalg.norm(responses[:, 0], axis=0)
        played *= 5.6 * near.sum(1).std() / played.std()
        scene = render(np.c_[near, played], responses, samplerate, snr_db=55)
        Scene(np.c_[scene.mix, far], scene.truth[:, :people], samplerate).save(path, force=True)
        (path / _ABOUT).write_text(json.dumps({"references": 1}))
        return Folder.at(path)

    def excerpt(self, folder, start_s, seconds, gain=1, names=(MIX, TRUTH)):
        """A part of a scene, which loops if it is too short."""
        path = self.scratch / f"{folder.path.name}@{start_s}+{seconds}s{'' if gain else '-silent'}"
        if not path.exists():
            path.mkdir()
            for name in names:
                audio, rate = soundfile.read(folder.path / name, dtype="float32", always_2d=True)
                audio, frames = gain * audio[start_s * rate :], seconds * rate
                with soundfile.SoundFile(path / name, "w", rate, audio.shape[1], "FLOAT") as file:
                    for at in range(0, frames, len(audio)):
                        file.write(audio[: frames - at])
        return replace(folder, path=path, seconds=seconds)
