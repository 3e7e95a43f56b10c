"""Mixes each output's filtered sound y with its microphone x, band by band: a y + b (x - y).

The network's gains become two short symmetric filters at every step.
"""

import numpy as np

from rtbss.algebra.lanes import WIDTH, lanes, real, zeros
from rtbss.jit import brief_kernel, step
from rtbss.separators.room.grid import Grid
from rtbss.separators.room.path import network
from rtbss.separators.room.path.bands import BANDS, band_filters
from rtbss.separators.room.path.cues import AWAKE
from rtbss.separators.room.path.features import FEATURES, LOUDNESS
from rtbss.separators.room.path.network import BLOCKS, UNITS, Weights, infer

HINDSIGHT = 5
"""How many steps old the sound is that the network's second pair of gains is for."""


class Gains:
    """Delays the sound by `delay` frames, and with `hindsight` by HINDSIGHT steps more."""

    def __init__(self, grid: Grid, outputs: int, delay: int, strength: float, hindsight: bool) -> None:
        self._step, self.strength, self._hindsight, self._position = grid.step, float(strength), hindsight, 0
        self._filters = zeros((BANDS, WIDTH * (2 * delay // WIDTH + 1)))
        self._filters[:, -2 * delay - 1 :] = band_filters(grid.samplerate, delay)
        self._taps = zeros((outputs, 2, 2, self._filters.shape[1]))
        """The former and the latest, for y and for x - y."""
        self._taps[:, 1, 0] = self._filters.sum(0) * (1 - strength)
        length = self._filters.shape[1] - 1 + (1 + hindsight * HINDSIGHT) * grid.step
        self._history, self._state = (
            np.zeros((outputs, 2, length), np.float32),
            zeros((outputs, BLOCKS, UNITS, BANDS)),
        )
        self._work, self._awake = zeros((6 * UNITS + 1, BANDS)), np.ones((outputs, 2), bool)
        self._weights = network.weights()

    def process(self, signals: np.ndarray, features: np.ndarray) -> np.ndarray:
        """`signals` start with y and x, and `features` are of the steps that end in them."""
        out = np.zeros((len(signals), len(self._taps)), np.float32)
        settings = self._position, self._step, self.strength, 2 * self._hindsight, self._filters
        state = self._history, self._taps, self._awake, self._state, self._work
        _process(signals, features, out, *settings, *state, *self._weights)
        self._position = (self._position + len(signals)) % self._step
        return out


@brief_kernel
def _process(
    signals: np.ndarray,
    features: np.ndarray,
    out: np.ndarray,
    position: int,
    period: int,
    strength: float,
    pair: int,
    filters: np.ndarray,
    history: np.ndarray,
    taps: np.ndarray,
    awake: np.ndarray,
    state: np.ndarray,
    work: np.ndarray,
    *layers: np.ndarray,
) -> None:
    outputs, kept, done, steps = len(history), history.shape[2] - period, 0, 0
    while done < len(signals):
        count = min(period - position, len(signals) - done)
        for k in range(outputs):
            y, rest = history[k, 0, kept + position :], history[k, 1, kept + position :]
            for t in range(count):
                y[t] = signals[np.uintp(done + t), k]
                rest[t] = signals[np.uintp(done + t), outputs + k] - y[t]
            for t in range(position, position + count if awake[k, 0] or awake[k, 1] else 0):
                value = _filtered(taps[k, 1], history[k], t)
                if 2 * t < period:
                    value += (_filtered(taps[k, 0], history[k], t) - value) * np.float32(1 - 2 * t / period)
                out[done + t - position, k] = value
        done, position = done + count, (position + count) % period
        if position:
            return
        for k in range(outputs):
            for signal in history[k]:
                for t in range(kept):
                    signal[t] = signal[np.uintp(t + period)]
            seen, gains = features[steps, k], work[:2]
            if seen[FEATURES - 1, AWAKE]:
                gains = infer(
                    Weights(*layers), seen[: FEATURES - 1], seen[FEATURES - 1], seen[LOUDNESS], state[k], work
                )[pair:]
            else:
                state[k] = gains[:] = 0
            awake[k, 0], awake[k, 1] = awake[k, 1], seen[FEATURES - 1, AWAKE] or strength < 1
            _design(filters, gains, strength, taps[k])
        steps += 1


@step
def _filtered(taps: np.ndarray, history: np.ndarray, start: int) -> np.float32:
    value = np.float32(0)
    for i in range(taps.shape[1]):
        at = np.uintp(start + i)  # unsigned, or it would not vectorise
        value += taps[0, i] * history[0, at] + taps[1, i] * history[1, at]
    return value


@step
def _design(filters: np.ndarray, gains: np.ndarray, strength: float, taps: np.ndarray) -> None:
    for lane in range(filters.shape[1] // WIDTH):
        a = b = real(0)
        for band in range(BANDS):
            a += lanes(filters)[band, lane] * (1 - strength + strength * gains[0, band])
            b += lanes(filters)[band, lane] * (strength * gains[1, band])
        for signal, value in enumerate((a, b)):
            lanes(taps)[0, signal, lane], lanes(taps)[1, signal, lane] = lanes(taps)[1, signal, lane], value
