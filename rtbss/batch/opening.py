"""The opening of a take, until a second microphone is switched on.

One microphone cannot tell where anybody is, and a method would take what it hears for one more person. So
the method hears silence, and the opening is shared out by how the voices sound later (Smaragdis, Shashanka
and Raj, "A sparse non-parametric approach for single channel separation of known sounds", 2009).
"""

from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np
from scipy import fft

from rtbss.audio.base import NamedTurn
from rtbss.audio.track import SideBySide
from rtbss.batch.take import Take
from rtbss.separators.activity import ActivityMeter
from rtbss.separators.health import make_finite
from rtbss.separators.talkers import Turn

_FADE_S = 0.2  # a word that began with a click would mislead the method
_EXAMPLES_S, _FRAME_S, _TOP_HZ = 60, 0.128, 8000
_EXAMPLES, _ITERATIONS = 128, 20
_FAINT = 0.01  # of an output's loud frames' power
_TINY = np.float32(1e-20)


class Opening:
    def __init__(self, take: Take) -> None:
        self._take, self._fade = take, round(_FADE_S * take.samplerate)
        starts = take.starts()
        self._microphone = int(np.argmin(starts))
        alone = 0 if take.references else sorted(starts)[1]  # beside a reference, one microphone will do
        self.frames = alone if alone > self._fade // 4 else 0
        self._turns: list[Turn] = []  # their talkers are outputs

    def hidden(self) -> Iterator[np.ndarray]:
        """The take's blocks for the method."""
        done = 0
        for block in self._take.blocks():
            yield block * self._heard(done, len(block)) if self.frames and done < self._end else block
            done += len(block)

    def given_back(self, outputs: Iterator[np.ndarray], sources: int) -> Iterator[np.ndarray]:
        """The method's outputs, with what was hidden from it."""
        if not self.frames:
            return outputs
        take, separated = self._take, SideBySide([outputs], [sources])
        voices = separated.take(self._end + _EXAMPLES_S * take.samplerate).copy()
        column = (block[:, [self._microphone]] for block in take.blocks())
        heard = np.ascontiguousarray(SideBySide([column], [1]).take(len(voices)))
        make_finite(heard, heard)
        end = min(self._end, len(voices))
        shared = by_voice(heard[:end, 0], voices[end:], heard[end:, 0], take.samplerate)
        voices[:end] += shared * (1 - self._heard(0, end))
        meter = ActivityMeter(sources, take.samplerate)
        self._turns = meter.follow(voices[: self.frames], 0) + meter.conclude(0)
        return chain([voices], separated)

    def with_own(self, turns: list[NamedTurn], outputs: Mapping[int, int | None]) -> list[NamedTurn]:
        """The method's turns after the opening's. One that spans the opening's end stays one turn."""
        holders = {output: talker for talker, output in reversed(list(outputs.items()))}
        for start_s, end_s, k in reversed([turn for turn in self._turns if turn.talker in holders]):
            going_on = [t for t in turns if t.talker == holders[k] and t.start_s < end_s + _FADE_S]
            turns = [turn for turn in turns if turn not in going_on]
            turns.insert(0, NamedTurn(start_s, max([end_s, *(t.end_s for t in going_on)]), holders[k], k))
        return turns

    @property
    def _end(self) -> int:
        return self.frames + self._fade

    def _heard(self, start: int, count: int) -> np.ndarray:
        """The share of each of these frames that the method hears."""
        since = np.arange(count, dtype=np.float32)[:, None] + (start - self.frames)
        return (since / self._fade).clip(0, 1)


def by_voice(sound: np.ndarray, voices: np.ndarray, heard: np.ndarray, samplerate: int) -> np.ndarray:
    """(frames, sources) that add up to `sound`, from later `voices` and their mixture, as it was `heard`."""
    from scipy.ndimage import uniform_filter1d
    from scipy.signal import get_window, istft, stft

    size = 4 * fft.next_fast_len(round(_FRAME_S * samplerate / 4), real=True)
    grid = {"window": get_window("hann", size), "nperseg": size, "noverlap": 3 * size // 4}
    bins = min(size // 2, size * _TOP_HZ // samplerate) + 1
    examples, nearness = _examples(voices, heard, grid["window"], bins)
    known = np.hstack(examples)
    spectra = stft(np.pad(sound, (0, size)), **grid)[2]
    levels, weights = np.abs(spectra[:bins]), np.ones((known.shape[1], spectra.shape[1]), np.float32)
    for _ in range(_ITERATIONS):
        weights *= known.T @ (levels / (known @ weights + _TINY))
    own_weights = np.split(weights, np.cumsum([each.shape[1] for each in examples])[:-1])
    powers = np.array(
        [near * (e @ w) ** 2 for near, e, w in zip(nearness, examples, own_weights, strict=True)]
    )
    # People take turns, so a sound is likelier to be from whoever has most of the second around it.
    around = uniform_filter1d(powers.sum(1, keepdims=True, dtype=float), round(4 / _FRAME_S)).clip(0) + _TINY
    powers *= around / around.sum(0)
    shares = (powers + _TINY) / (powers + _TINY).sum(0)
    above = (0, len(spectra) - bins), (0, 0)
    parts = [
        istft(np.pad(share, above, "mean", stat_length=bins // 4) * spectra, **grid)[1] for share in shares
    ]
    return np.transpose(parts)[: len(sound)]


def _examples(
    voices: np.ndarray, heard: np.ndarray, window: np.ndarray, bins: int
) -> tuple[list[np.ndarray], list[float]]:
    """For each voice, (bins, examples) spectra from where it leads, and its power in the microphone."""
    count = len(voices) // len(window)
    frames = np.c_[voices, heard][: count * len(window)].reshape(count, len(window), 1 + voices.shape[1])
    powers = np.einsum("fts,fts->fs", frames, frames)
    examples, nearness = [], []
    for k in range(voices.shape[1]):
        leads = np.flatnonzero((powers[:, :-1].argmax(1) == k) & (powers[:, k] > 0))
        leads = leads[powers[leads, k] > _FAINT * powers[leads, k].max(initial=0)]
        leads = leads[:: 1 + len(leads) // _EXAMPLES]
        spectra = np.abs(fft.rfft(frames[leads, :, k] * window.astype(np.float32))[:, :bins].T)
        examples.append(spectra / (spectra.sum(0) + _TINY))
        # Somebody with a microphone of their own is faint in this one, and so is seldom whom it hears.
        nearness.append(min(1.0, float(powers[leads, -1].sum() / (powers[leads, k].sum() + _TINY))))
    return examples, nearness
