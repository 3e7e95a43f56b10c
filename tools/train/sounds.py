"""The speech and music that the networks are trained on, all openly licensed.

None of these voices is in any scene that rtbss is scored on. The credits are beside the weights.
"""

import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.signal import butter, lfilter, resample_poly, sosfilt

RATE = 16_000
_CORPUS = "speechocean762"
_PACKAGES = ["festvox-ru", "fillets-ng-data"]
_FLUENT = ["usr/share/festival/voices/russian/*/wav/*.wav"]
_MUSIC = "usr/share/games/fillets-ng/music/rybky*.ogg"
_GROWN, _LONGEST_S = 16, 900


def fetch(folder: Path) -> None:
    """Clone the corpus into `folder`, and unpack the Debian packages there without installing them."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / _CORPUS).exists():
        source = f"https://github.com/jimbozhang/{_CORPUS}"
        subprocess.run(["git", "clone", "--depth=1", source], cwd=folder, check=True)
    if not (folder / "usr").exists():
        subprocess.run(["apt-get", "download", *_PACKAGES], cwd=folder, check=True)
        for package in folder.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)


def voice(folder: Path, frames: int, random: np.random.Generator) -> np.ndarray:
    """Somebody who pauses, made a little higher or lower, duller or brighter, and breathier than they are."""
    groups = _speakers(folder)
    sentences = _sentences(folder, random.choice(groups[random.choice(len(groups), p=[0.79, 0.06, 0.15])]))
    pause, pieces = random.uniform(0.03, 0.5) * RATE, []
    while sum(map(len, pieces)) < 1.5 * frames:
        pieces += [sentences[random.integers(len(sentences))], np.zeros(int(random.exponential(pause)))]
    speech = _excerpt(np.concatenate(pieces), frames, random)
    power = maximum_filter1d(uniform_filter1d(speech**2, 160), 160)
    speech *= uniform_filter1d(power / (power + 10 ** random.uniform(-4, -1.7)), 160)  # as in a drier room
    speech = _unit(lfilter([1, random.uniform(-0.7, 0.4)], [1, random.uniform(-0.6, 0.4)], speech))
    breath = _unit(lfilter([1], [1, -0.995], random.standard_normal(frames) * (speech**2 + 0.3) ** 0.25))
    return speech + np.float32(random.choice([0.002, 0.01, 0.03, 0.15])) * breath


def music(folder: Path, frames: int, random: np.random.Generator) -> np.ndarray:
    """Often with a heavy bass."""
    tune = _unit(_excerpt(np.concatenate(_sentences(folder, _MUSIC)), frames, random))
    bass = _unit(sosfilt(butter(4, random.uniform(70, 150), fs=RATE, output="sos"), tune))
    return _unit(tune + random.choice([0, 1, 3]) * bass)


def _excerpt(recording: np.ndarray, frames: int, random: np.random.Generator) -> np.ndarray:
    piece = recording.take(random.integers(len(recording)) + np.arange(frames * 5 // 4 + 1), mode="wrap")
    return resample_poly(piece, random.integers(17, 25), 20)[:frames]


@cache
def _speakers(folder: Path) -> tuple[list[str], ...]:
    """The files of each adult and each child who is learning English, and of a fluent reader."""
    ages = np.vstack([np.loadtxt(file, int) for file in sorted((folder / _CORPUS).glob("*/spk2age"))])
    files = np.array([f"{_CORPUS}/WAVE/SPEAKER{speaker:04}/*" for speaker in ages[:, 0]])
    return list(files[ages[:, 1] >= _GROWN]), list(files[ages[:, 1] < _GROWN]), _FLUENT


@cache
def _sentences(folder: Path, pattern: str) -> list[np.ndarray]:
    """The files, at one level and without the silence around each."""
    pieces, frames = [], 0
    for file in sorted(folder.glob(pattern)):
        audio, rate = soundfile.read(file, always_2d=True, frames=60 * 44100)
        if rate < RATE or not audio.any():
            continue
        audio = sosfilt(butter(2, 50, "high", fs=RATE, output="sos"), resample_poly(audio[:, 0], RATE, rate))
        loud = np.flatnonzero(abs(audio) > 0.05 * abs(audio).max())
        pieces.append(_unit(audio[max(0, loud[0] - 800) : loud[-1] + 1600]))
        if (frames := frames + len(pieces[-1])) > _LONGEST_S * RATE:
            break
    return pieces


def _unit(sound: np.ndarray) -> np.ndarray:
    return (sound / sound.std()).astype(np.float32)
