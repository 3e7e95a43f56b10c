"""Scores against true sources, in dB: SI-SDR, and BSS Eval's SDR and SIR."""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import Protocol

import numpy as np
from fast_bss_eval.numpy import square_cosine_metrics
from scipy.optimize import linear_sum_assignment

from rtbss.errors import RtbssError
from rtbss.lab.delay import common_delay

METRICS = ("si_sdr", "sdr", "sir")
SHORTEST_S = 0.5  # any shorter, and BSS Eval's filters could explain noise as a talker
_TAPS = 512
_SEGMENT_S = 60  # bounds memory: a longer span sums the energies of its segments
_EXCERPT = 1 << 19  # frames in which to look for a delay
_SILENT = 1e-3  # of a source's mean power
_TINY = 1e-10  # scores stay within ±100 dB


class Audio(Protocol):
    """(frames, channels): an array, or anything that slices into one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, frames: slice, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Scores:
    """The scores of one span, each (sources, METRICS). A source that is silent there has NaN."""

    start_s: float
    end_s: float
    output: np.ndarray
    microphone: np.ndarray

    @property
    def improvement(self) -> np.ndarray:
        return self.output - self.microphone


@dataclass(frozen=True)
class Evaluation:
    outputs: list[int]
    """The output that carries each true source. It holds for all spans, so a swap shows as a loss."""
    overall: Scores
    over_time: list[Scores]
    delay_s: float
    """How late the result was found to be. The scores are without that delay."""


@dataclass(frozen=True)
class _Part:
    audio: Audio
    start: int
    frames: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.frames, self.audio.shape[1]

    def __getitem__(self, frames: slice, /) -> np.ndarray:
        return self.audio[self.start + frames.start : self.start + frames.stop]


def improvement(truth: np.ndarray, talkers: np.ndarray, mix: np.ndarray) -> np.ndarray:
    """Each true source's SI-SDR on its best output, less its SI-SDR on the first microphone."""
    scores = _ratio(*_energies(truth, np.hstack([talkers, mix[:, :1]]), taps=1)[::2])
    return scores[linear_sum_assignment(-scores[:, :-1])] - scores[:, -1]


def evaluate(
    truth: Audio,
    talkers: Audio,
    mix: Audio,
    samplerate: int,
    start_s: float = 0,
    window_s: float | None = None,
) -> Evaluation:
    """Score `talkers` from `start_s` on, and over time in windows (by default about ten) from the start.

    If all of `talkers` is late or early by up to a second, that is noticed and taken out.
    """
    if delay := _delay(truth, talkers, samplerate):
        late, early = max(delay, 0), max(-delay, 0)
        shared = min(talkers.shape[0] - late, truth.shape[0] - early)
        if truth.shape[0] == mix.shape[0] and abs(talkers.shape[0] - truth.shape[0]) <= abs(delay):
            talkers, truth, mix = (
                _Part(talkers, late, shared),
                _Part(truth, early, shared),
                _Part(mix, early, shared),
            )
    frames, sources = truth.shape
    _check(truth, talkers, mix, samplerate, start_s, window_s)

    def measure(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """(sources, outputs + microphone, METRICS), and each source's power."""
        edges = np.linspace(start, stop, 1 + ceil((stop - start) / (_SEGMENT_S * samplerate)), dtype=int)
        energies, power = np.zeros((2, 3, sources, talkers.shape[1] + 1)), np.zeros(sources)
        for segment in (slice(*edge) for edge in pairwise(edges)):
            wanted, heard = truth[segment], np.hstack([talkers[segment], mix[segment][:, :1]])
            energies += [_energies(wanted, heard, 1), _energies(wanted, heard, _TAPS)]
            power += np.square(wanted, dtype=float).sum(0) / (stop - start)
        (scaled, _, total), (filtered, all_sources, _) = energies
        return np.dstack(
            [_ratio(scaled, total), _ratio(filtered, total), _ratio(filtered, all_sources)]
        ), power

    first = round(start_s * samplerate)
    overall, mean_power = measure(first, frames)
    if not mean_power.all():
        raise RtbssError(f"true source {mean_power.argmin()} is silent, so it has no score: leave it out")
    outputs = linear_sum_assignment(-overall[..., METRICS.index("sdr")][:, :-1])[1]

    def paired(start: int, stop: int, table: np.ndarray, power: np.ndarray) -> Scores:
        table[power < _SILENT * mean_power] = np.nan
        return Scores(start / samplerate, stop / samplerate, table[range(sources), outputs], table[:, -1])

    window = round((window_s or max(1, round(frames / samplerate / 10))) * samplerate)
    edges = [*range(0, frames - round(SHORTEST_S * samplerate) + 1, window), frames]
    over_time = [paired(*span, *measure(*span)) for span in pairwise(edges)]
    return Evaluation(
        outputs.tolist(), paired(first, frames, overall, mean_power), over_time, delay / samplerate
    )


def _delay(truth: Audio, talkers: Audio, samplerate: int) -> int:
    """From the last stretch with sound in it, where a streaming result is at its best."""
    for end in range(min(truth.shape[0], talkers.shape[0]), 0, -_EXCERPT):
        wanted, got = (
            np.nan_to_num(audio[max(0, end - _EXCERPT) : end], posinf=0, neginf=0)
            for audio in (truth, talkers)
        )
        if wanted.any():
            return common_delay(wanted, got, samplerate)
    return 0


def _check(
    truth: Audio, talkers: Audio, mix: Audio, samplerate: int, start_s: float, window_s: float | None
) -> None:
    frames, sources = truth.shape
    if not frames == talkers.shape[0] == mix.shape[0]:
        raise RtbssError(
            f"the result has {talkers.shape[0]} frames, the true sources {frames} and the mixture "
            f"{mix.shape[0]}: they must be aligned and equally long"
        )
    if talkers.shape[1] < sources:
        raise RtbssError(
            f"there are {sources} true sources and only {talkers.shape[1]} outputs: "
            f"separate with --sources {sources}"
        )
    if not 0 <= start_s <= frames / samplerate - SHORTEST_S:
        raise RtbssError(
            f"cannot score {frames / samplerate:g} s of audio from {start_s:g} s on: "
            f"at least {SHORTEST_S} s must remain"
        )
    if window_s is not None and not SHORTEST_S <= window_s < np.inf:
        raise RtbssError(f"cannot score windows of {window_s:g} s: use {SHORTEST_S} s or more")


def _energies(truth: np.ndarray, heard: np.ndarray, taps: int) -> np.ndarray:
    """(3, sources, outputs): the energy that one source explains, that all explain, and that there is."""
    if not (np.isfinite(truth).all() and np.isfinite(heard).all()):
        raise RtbssError("the audio holds NaN or infinite samples, so it has no score: repair it first")
    total = np.square(heard, dtype=float).sum(0)
    # The library takes anything with a norm under 1e-6 for silence, so it gets signals of unit peak.
    wanted, heard = (
        audio.T / np.abs(audio).max(0, initial=1e-30).astype(float)[:, None] for audio in (truth, heard)
    )
    own, every = square_cosine_metrics(wanted, heard, taps, pairwise=True, load_diag=_TINY / 10)
    return np.array(np.broadcast_arrays(own * total, every * total, total))


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """`part` against the rest of `whole`, in dB."""
    share = np.clip(part / np.where(whole > 0, whole, 1), _TINY, 1 - _TINY)
    return 10 * np.log10(share / (1 - share))
