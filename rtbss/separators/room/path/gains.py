"""Mixes each output's filtered sound y with its microphone x, band by band: a y + b (x - y).

The network's gains become two short filters at every step.
"""

import numpy as np

from rtbss.algebra.lane_functions import sigmoid
from rtbss.algebra.lanes import WIDTH, lanes, maximum, real, zeros
from rtbss.algebra.vectors import slid
from rtbss.jit import brief_kernel, step
from rtbss.separators.room.grid import Grid
from rtbss.separators.room.path import network
from rtbss.separators.room.path.bands import BANDS, band_filters
from rtbss.separators.room.path.cues import AWAKE, LEAST
from rtbss.separators.room.path.features import FEATURES, GAIN, LEFTOVER, LOUDNESS
from rtbss.separators.room.path.network import BLOCKS, HINDSIGHT, UNITS, VOTES, Weights, infer

LARGEST, ASLEEP = 1.3, -12
"""The largest gain, and the votes of a sleeping output."""
BACK = 2.5
"""How many steps the filters reach into the past."""
_RAMP = np.arange(WIDTH, dtype=np.float32)


class Gains:
    """Delays the sound by `delay` frames, and with `hindsight` by HINDSIGHT steps more."""

    treble = True
    """Whether the filtered sound lacks what is not learned, so that it must come from the microphone."""
    alone = False
    """A lone microphone gives the network little to go by, so it is only rid of what is left of an echo."""

    def __init__(self, grid: Grid, outputs: int, delay: int, strength: float, hindsight: bool) -> None:
        self._step, self.strength, self._position, self._weights = grid.step, strength, 0, network.weights()
        delay, back = delay + hindsight * HINDSIGHT * grid.step, int(BACK * grid.step)
        filters = band_filters(grid, ahead := min(delay, back), back)
        self._filters = zeros((BANDS + 1, WIDTH * ((ahead + back) // WIDTH + 1)))
        self._filters[:, -1 - ahead - back :] = filters[:, ::-1]
        self._last = self._weights.hindsight if hindsight else self._weights.last
        self._votes = zeros((outputs, len(self._last), BANDS))
        self._votes[:] = ASLEEP
        self._taps = zeros((outputs, 2, 2, self._filters.shape[1]))
        """The former and the latest, for y and for x - y."""
        self._taps[:, 1, 0] = self._filters[:BANDS].sum(0) * (1 - strength)
        length = self._filters.shape[1] - 1 + delay - ahead + grid.step
        self._history = np.zeros((outputs, 2, length), np.float32)
        self._state = zeros((outputs, BLOCKS, UNITS, BANDS))
        self._work, self._awake = zeros((6 * UNITS + 1, BANDS)), np.full(outputs, 2)
        """For how many more steps each output has a gain."""

    def process(self, signals: np.ndarray, features: np.ndarray) -> np.ndarray:
        """`signals` start with y and x, and `features` are of the steps that end in them."""
        out = np.zeros((len(signals), len(self._taps)), np.float32)
        settings = (
            self._position,
            self._step,
            float(self.strength),
            self.treble,
            self.alone,
            self._last,
            self._filters,
        )
        state = self._history, self._taps, self._awake, self._votes, self._state, self._work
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
    treble: bool,
    alone: bool,
    last: np.ndarray,
    filters: np.ndarray,
    history: np.ndarray,
    taps: np.ndarray,
    awake: np.ndarray,
    votes: np.ndarray,
    state: np.ndarray,
    work: np.ndarray,
    *layers: np.ndarray,
) -> None:
    outputs, kept, done, steps = len(history), history.shape[2] - period, 0, 0
    value = np.empty(period, np.float32)
    while done < len(signals):
        count = min(period - position, len(signals) - done)
        for k in range(outputs):
            y, rest = history[k, 0, kept + position :], history[k, 1, kept + position :]
            for t in range(count):
                y[t] = signals[np.uintp(done + t), k]
                rest[t] = signals[np.uintp(done + t), outputs + k] - y[t]
            for lane in range(position // WIDTH, -(-(position + count) // WIDTH) if awake[k] else 0):
                sound = _filtered(taps, history, k, 1, WIDTH * lane)
                if 2 * WIDTH * lane < period:
                    former = 1 - (lanes(_RAMP)[0] + WIDTH * lane) * (2 / period)
                    sound += (_filtered(taps, history, k, 0, WIDTH * lane) - sound) * former
                lanes(value)[lane] = sound
            for t in range(count if awake[k] else 0):
                out[np.uintp(done + t), k] = value[np.uintp(position + t)]
        done, position = done + count, (position + count) % period
        if position:
            return
        for k in range(outputs):
            for signal in history[k]:
                for t in range(kept):
                    signal[t] = signal[np.uintp(t + period)]
            seen, rows = features[steps, k], len(last)
            if seen[FEATURES - 1, AWAKE]:
                inputs = seen[: FEATURES - 1], seen[FEATURES - 1], seen[LOUDNESS]
                _count(infer(Weights(*layers), last, *inputs, state[k], work), votes[k])
            else:
                state[k], work[:rows] = 0, ASLEEP * VOTES / rows
                _count(work[:rows], votes[k])
            awake[k] = (
                rows // VOTES + 1 if seen[FEATURES - 1, AWAKE] or strength < 1 else max(0, awake[k] - 1)
            )
            if awake[k]:
                _design(filters, votes[k, rows - VOTES :], seen, strength, treble, alone, work, taps[k])
            else:
                taps[k] = 0
        steps += 1


@step
def _count(new: np.ndarray, votes: np.ndarray) -> None:
    """Add the `new` votes to those on each step, which has grown one step older."""
    for row in range(len(votes) - 1, -1, -1):
        for half in range(2):
            earlier = lanes(votes)[row - VOTES, half] if row >= VOTES else real(0)
            lanes(votes)[row, half] = earlier + lanes(new)[row, half]


@step
def _filtered(taps: np.ndarray, history: np.ndarray, output: int, which: int, start: int) -> np.ndarray:
    sound, count = real(0), taps.shape[3]
    for signal in range(2):
        first, row = (4 * output + 2 * which + signal) * count, 2 * output + signal
        sound += slid(taps, first, count, history, row * history.shape[2] + start)
    return sound


@step
def _design(
    filters: np.ndarray,
    votes: np.ndarray,
    seen: np.ndarray,
    strength: float,
    treble: bool,
    alone: bool,
    gains: np.ndarray,
    taps: np.ndarray,
) -> None:
    for signal in range(2):
        for half in range(2):
            gain, whole = (
                LARGEST * sigmoid(lanes(votes)[signal, half]),
                sigmoid(lanes(votes)[2 + signal, half]),
            )
            gain = maximum(gain + whole * (1 - gain), seen[FEATURES - 1, LEAST])
            if alone:
                gain = (1 - lanes(seen)[LEFTOVER, half] / 2) * (signal == 0)
            lanes(gains)[signal, half] = strength * gain + (1 - strength) * (signal == 0)
    # Where the filter passes nothing, the microphone is let through as far as the highest band is.
    more = treble * (gains[0, -1] - gains[1, -1]) * min(max(seen[GAIN, -1], 0), 1)
    for lane in range(filters.shape[1] // WIDTH):
        a, b = real(0), lanes(filters)[BANDS, lane] * more
        for band in range(BANDS):
            a += lanes(filters)[band, lane] * gains[0, band]
            b += lanes(filters)[band, lane] * gains[1, band]
        for signal, value in enumerate((a, b)):
            lanes(taps)[0, signal, lane], lanes(taps)[1, signal, lane] = lanes(taps)[1, signal, lane], value
