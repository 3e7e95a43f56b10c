"""When a second recorder started, and how fast its clock runs, from the sound that it shares with a first.

Probes of two seconds vote for a line through (time, lag), which is good to some milliseconds. The
cross-spectra along that line are then summed over the whole take for every drift in turn. At the right drift
each talker adds up at their own lag, so it does not matter who speaks when.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from rtbss.batch.sketch import RATE, Sketch

MAX_OFFSET_S, MAX_PPM = 60, 300
SHORTEST_S = 2
"""Less cannot be compared."""

_DRIFT = 1.2e-6 * MAX_PPM
_COARSE = 4  # the probes keep this fraction of the band, which drift hardly smears
_PROBE_S, _PROBES_IN_SPAN, _SPANS = 2.0, 15, 6
_AGREEMENT_S = 0.015  # talkers' lags differ by up to twice the distance between the recorders
_BETTER = 1.15  # how much better than none a drift must fit
_FRAME, _FRAMES, _REACH = RATE // 2, 600, 512


@dataclass(frozen=True)
class Match:
    """The first recorder's time t is the second's t + lag_s + drift × (t - at_s)."""

    at_s: float
    lag_s: float
    drift: float
    """Exactly 0 unless the sound clearly shows one."""


def match(first: Sketch, second: Sketch) -> Match | None:
    """None if they share no sound."""
    if min(first.seconds, second.seconds) < SHORTEST_S:
        return None
    line = _vote(*_probe(first, second))
    return _refine(first, second, *line) if line else None


def _probe(first: Sketch, second: Sketch) -> tuple[np.ndarray, np.ndarray]:
    """Times in the first recording, and the lag at which the second is most like it there."""
    seconds = min(first.seconds, second.seconds + MAX_OFFSET_S)
    rate = RATE // _COARSE
    probe = round(rate * min(_PROBE_S, min(seconds, second.seconds) / 10))
    span = min(round(rate * seconds), 2 * _PROBES_IN_SPAN * probe if seconds > 90 else 90 * rate)
    reach = round(rate * min(MAX_OFFSET_S + 1 + _DRIFT * seconds, max(seconds, second.seconds)))
    size = fft.next_fast_len(span + 2 * reach, real=True)
    nearness = 1 - 0.1 * np.abs(np.arange(-reach, reach + 1)) / reach  # among repeats, take the nearest
    times, lags = [], []
    spans = min(_SPANS, -(-round(rate * seconds) // span))
    for start in np.linspace(0, rate * seconds - span, spans).round().astype(int):
        here = first.excerpt(_COARSE * start, _COARSE * span)
        there = fft.rfft(
            _whitened(second.excerpt(_COARSE * (start - reach), _COARSE * (span + 2 * reach))), size
        )
        powers = here[: len(here) - len(here) % (_COARSE * probe)].reshape(-1, _COARSE * probe).var(axis=1)
        here = _whitened(here)
        for at in probe * np.argsort(-powers)[: _PROBES_IN_SPAN * _SPANS // spans]:
            likeness = fft.irfft(there * fft.rfft(here[at : at + probe], size).conj(), size)
            likeness = np.abs(likeness[at : at + 2 * reach + 1]) * nearness  # either may be inverted
            if likeness.max() > 1e-3:
                times.append(start + at + probe / 2)
                lags.append(likeness.argmax() - reach)
    return np.array(times) / rate, np.array(lags) / rate


def _whitened(sound: np.ndarray) -> np.ndarray:
    """The low band at a lower rate, with every frequency as loud as any other at every moment."""
    hop = 256
    padded = np.pad(sound, (hop, hop + -len(sound) % hop))
    window = np.sin(np.pi * np.arange(2 * hop, dtype=np.float32) / (2 * hop))
    spectra = fft.rfft(sliding_window_view(padded, 2 * hop)[::hop] * window)[:, : hop // _COARSE + 1]
    spectra[:, :5] = 0  # offsets, rumble and mains hum
    early, late = np.hsplit(fft.irfft(spectra / (np.abs(spectra) + 1e-12)) * window[::_COARSE], 2)
    return (early[1:] + late[:-1]).ravel()[: len(sound) // _COARSE]


def _vote(times: np.ndarray, lags: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The probes on the best line, if they are more than chance would put there."""
    best = np.zeros(len(times), bool)
    for time, lag in zip(times, lags, strict=True):
        slopes = np.clip((lags - lag) / np.where(times == time, np.inf, times - time), -_DRIFT, _DRIFT)
        agree = np.abs(lags - lag - slopes[:, None] * (times - time)) < _AGREEMENT_S
        best = max(best, agree[agree.sum(axis=1).argmax()], key=np.sum)
    return (times[best], lags[best]) if best.sum() >= 4 + len(times) // 40 else None


def _refine(first: Sketch, second: Sketch, times: np.ndarray, lags: np.ndarray) -> Match:
    lag = float(lags.mean())
    sloping = np.ptp(lags) > 2 * _AGREEMENT_S  # less may be the talkers' doing
    slope = float(np.clip(np.polyfit(times, lags, 1)[0], -_DRIFT, _DRIFT)) if sloping else 0.0
    begin, end = max(0, -lag), min(first.seconds, second.seconds - lag)
    count = int(np.clip((end - begin) * RATE // (_FRAME // 2), 2, _FRAMES))
    step = max(1, round(((end - begin) * RATE - _FRAME) / (count - 1)))
    starts = round(begin * RATE) + step * np.arange(count)
    middle = (starts.mean() + _FRAME / 2) / RATE
    lag += slope * (middle - times.mean())
    since = starts - starts.mean()

    radians = 2 * np.pi * fft.rfftfreq(2 * _REACH)
    shifts = lag * RATE + slope * since
    spectra = np.array([_cross(first, second, int(starts[k]), round(shifts[k])) for k in range(count)])
    spectra *= np.exp(1j * np.outer(shifts - shifts.round(), radians))

    # A drift turns each frequency at its own steady pace, so one transform along time serves every drift.
    size = fft.next_fast_len(8 * count)
    powers = np.array([np.abs(fft.fft(column, size)) ** 2 for column in spectra.T], np.float32)
    grid = np.arange(size)

    def fit(drifts: np.ndarray) -> np.ndarray:
        paces = -np.outer(radians, drifts - slope) * step * size / (2 * np.pi)
        return np.sum([np.interp(paces[k], grid, powers[k], period=size) for k in range(len(paces))], axis=0)

    slip = 1 / (step * count)  # the drift that moves the end of the take by one sample
    drifts = np.arange(max(-_DRIFT, slope - _REACH * slip), min(_DRIFT, slope + _REACH * slip), slip / 4)
    drifts = drifts[fit(drifts).argmax()] + slip * np.linspace(-0.25, 0.25, 51)
    fits = fit(drifts)
    drift = float(drifts[fits.argmax()])
    if abs(slope) < 2 * _REACH * slip:  # otherwise one clock is out of the question
        steady = spectra * np.exp(-1j * np.outer(slope * since, radians))
        if fits.max() < _BETTER * fit(np.zeros(1))[0] or _in_steps(steady, drift * step * radians):
            drift = 0

    spectra *= np.exp(1j * np.outer((drift - slope) * since, radians))
    return Match(middle, lag + _between_talkers(spectra) / RATE, drift)


def _in_steps(spectra: np.ndarray, pace: np.ndarray) -> bool:
    """Whether the lag mostly holds still: people who speak in order round a table look like a drift."""
    apart = max(1, len(spectra) // 24)
    changes = spectra[apart:] * spectra[:-apart].conj()
    still, drifting = changes.sum(axis=1).real, (changes @ np.exp(1j * apart * pace)).real
    weights = np.maximum(still, drifting).clip(0)
    return weights[still > drifting].sum() > 0.6 * weights.sum()


def _cross(first: Sketch, second: Sketch, start: int, shift: int) -> np.ndarray:
    """The phases of one frame's cross-spectrum, with only the lags within _REACH."""
    window = np.sin(np.pi * np.arange(_FRAME, dtype=np.float32) / _FRAME)
    here, there = first.excerpt(start, _FRAME), second.excerpt(start + shift, _FRAME)
    product = fft.rfft((there - there.mean()) * window) * fft.rfft((here - here.mean()) * window).conj()
    likeness = fft.irfft(product / (np.abs(product) + 1e-20))
    return fft.rfft(np.concatenate([likeness[:_REACH], likeness[-_REACH:]]))


def _between_talkers(spectra: np.ndarray) -> float:
    """The lag midway between the outermost talkers', which is where one clock would have put zero."""
    likeness = np.abs(fft.fftshift(fft.irfft(spectra), axes=1))
    heights = likeness.max(axis=1)
    lags = likeness[heights >= np.percentile(heights, 95) / 2].argmax(axis=1) - _REACH
    near = lags[np.abs(lags - np.percentile(lags, 50, method="nearest")) < 2 * _AGREEMENT_S * RATE]
    return float(np.percentile(near, [5, 95], method="nearest").mean())
