"""The speech and music that the network is trained on: openly licensed recordings that Debian packages.

None of these voices is in any scene that rtbss is scored on. The credits are beside the weights.
"""

import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import butter, lfilter, resample_poly, sosfilt

RATE = 16_000
_GAME, _WORDS = "usr/share/games/fillets-ng", "usr/share/ktuberling/sounds"
_PACKAGES = ["festvox-ru", "fillets-ng-data", "fillets-ng-data-cs", "fillets-ng-data-nl", "ktuberling-data"]
# Each speaker's files, and how often they are cast: fluent speech more often than single words.
_SPEAKERS = {
    "usr/share/festival/voices/russian/*/wav/*.wav": 10,
    **{f"{_GAME}/sound/*/{language}/*-{part}-*.ogg": 7 for language in ("cs", "nl") for part in "mv"},
    **{f"{_GAME}/sound/*/cs/*-{part}-*.ogg": 1 for part in ("hs", "c")},
    **{f"{_WORDS}/{language}/*.*": 1 for language in ("fr", "da", "ru", "lt", "uk", "en", "ca", "de", "wa")},
}
_MUSIC = f"{_GAME}/music/rybky*.ogg"
_LONGEST_S = 900


def fetch(folder: Path) -> None:
    """Unpack the packages into `folder`, without installing them."""
    if not (folder / "usr").exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "download", *_PACKAGES], cwd=folder, check=True)
        for package in folder.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)
    for pattern in (*_SPEAKERS, _MUSIC):
        _recording(folder, pattern)


def voice(folder: Path, frames: int, random: np.random.Generator) -> np.ndarray:
    """Somebody, made a little higher or lower, duller or brighter, and breathier than they are."""
    odds = np.array(list(_SPEAKERS.values()))
    speech = _excerpt(_recording(folder, random.choice(list(_SPEAKERS), p=odds / odds.sum())), frames, random)
    speech = _unit(lfilter([1, random.uniform(-0.5, 0.5)], [1, random.uniform(-0.7, 0.4)], speech))
    breath = _unit(lfilter([1], [1, -0.995], random.standard_normal(frames) * (speech**2 + 0.3) ** 0.25))
    return speech + np.float32(random.choice([0, 0, 0.03, 0.15])) * breath


def music(folder: Path, frames: int, random: np.random.Generator) -> np.ndarray:
    return _unit(_excerpt(_recording(folder, _MUSIC), frames, random))


def _excerpt(recording: np.ndarray, frames: int, random: np.random.Generator) -> np.ndarray:
    piece = recording.take(random.integers(len(recording)) + np.arange(frames * 5 // 4 + 1), mode="wrap")
    return resample_poly(piece, random.integers(17, 25), 20)[:frames]


@cache
def _recording(folder: Path, pattern: str) -> np.ndarray:
    """The files in a row, at one level and without the silence around each."""
    pieces, frames = [], 0
    for file in sorted(folder.glob(pattern)):
        audio, rate = soundfile.read(file, always_2d=True, frames=60 * 44100)
        if rate < RATE or not audio.any():
            continue
        audio = sosfilt(butter(2, 50, "high", fs=RATE, output="sos"), resample_poly(audio[:, 0], RATE, rate))
        loud = np.flatnonzero(abs(audio) > 0.02 * abs(audio).max())
        pieces.append(_unit(audio[max(0, loud[0] - 800) : loud[-1] + 1600]))
        if (frames := frames + len(pieces[-1])) > _LONGEST_S * RATE:
            break
    return np.concatenate(pieces)


def _unit(sound: np.ndarray) -> np.ndarray:
    return (sound / sound.std()).astype(np.float32)
