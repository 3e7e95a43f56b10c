"""A mixture whose true sources are known."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rtbss.audio.writing import FileOutput

MIX, TRUTH = "mix.wav", "truth.wav"
_PEAK = 0.7
_FRAMES_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Scene:
    mix: np.ndarray
    """(frames, microphones)"""
    truth: np.ndarray
    """(frames, sources): each source as the first microphone hears it, which is what a separator aims for."""
    samplerate: int

    def save(self, folder: Path, force: bool = False) -> None:
        """Write mix.wav and truth.wav, which is how the other tools expect a scene."""
        tracks = {MIX: self.mix, TRUTH: self.truth}
        outputs = [
            FileOutput(folder / name, self.samplerate, audio.shape[1], force=force)
            for name, audio in tracks.items()
        ]
        for output, audio in zip(outputs, tracks.values(), strict=True):
            with output:
                for start in range(0, len(audio), _FRAMES_AT_ONCE):
                    output.write(audio[start : start + _FRAMES_AT_ONCE])


def render(
    sources: np.ndarray, responses: np.ndarray, samplerate: int, snr_db: float = 40, seed: int = 0
) -> Scene:
    """Play (frames, sources) through (taps, microphones, sources), with microphone hiss `snr_db` below."""
    frames, (taps, microphones, count) = len(sources), responses.shape
    size = 1 << max(12, (4 * taps).bit_length())
    step = size - taps + 1
    transfer = np.fft.rfft(responses.astype(np.float32), size, axis=0)
    mix = np.zeros((frames + size, microphones), np.float32)
    truth = np.zeros((frames + size, count), np.float32)
    for start in range(0, frames, step):
        images = transfer * np.fft.rfft(sources[start : start + step], size, axis=0)[:, None]
        mix[start : start + size] += np.fft.irfft(images.sum(2), axis=0)
        truth[start : start + size] += np.fft.irfft(images[:, 0], axis=0)
    return recorded(mix[:frames], truth[:frames], samplerate, snr_db, seed)


def recorded(mix: np.ndarray, truth: np.ndarray, samplerate: int, snr_db: float, seed: int) -> Scene:
    """Adds the hiss and sets the level, in place."""
    hiss, random = mix[:, 0].std() * 10 ** (-snr_db / 20), np.random.default_rng(seed)
    for start in range(0, len(mix), _FRAMES_AT_ONCE):
        piece = mix[start : start + _FRAMES_AT_ONCE]
        piece += hiss * random.standard_normal(piece.shape, np.float32)
    gain = _PEAK / (max(mix.max(), -mix.min(), truth.max(), -truth.min()) or 1)
    mix *= gain
    truth *= gain
    return Scene(mix, truth, samplerate)
