"""What cannot wait for a verdict, looked for sample by sample: impossible values, clipping and bursts."""

import math

import numpy as np

from rtbss.algebra.lanes import WIDTH, lanes, largest, maximum, minimum, real
from rtbss.jit import brief_kernel, step

_LARGEST = 1e10  # above any integer format's range, and its square still fits float32
_FULL_SCALE = 32767 / 32768
_ENVELOPE_S, _BRIDGE_S = 0.005, 0.001
_APART = 6.0  # a burst's power over that of the other microphones, beyond their usual lead
_SUDDEN = 60.0  # its first sample's power over the mean of those before
_HARSH = 0.1  # the power of a signal's slope over its own: corrupt samples have 2 to 4, and vowels less
_TINY = 1e-24  # keeps clear of slow denormal numbers
_PRESENT, _HEARD, _LAST, _STEP, _SLOPE, _SIZE, _MEAN, _CALM, _LEFT = range(9)


@brief_kernel
def make_finite(block: np.ndarray, out: np.ndarray) -> None:
    """Copy `block`, with silence for NaN, infinity and absurd values."""
    samples, cleaned = block.reshape(-1), out.reshape(-1)
    for i in range(len(samples)):
        cleaned[i] = _finite(samples[i])


@step
def _finite(sample: np.float32) -> np.float32:
    return sample if abs(sample) < np.float32(_LARGEST) else np.float32(0)


class Screen:
    """A burst is sudden, harsh, loud, and missing from microphones that share all else.

    The limits are squares of the change from one sample to the next.
    """

    def __init__(self, channels: int, samplerate: int, frames: int) -> None:
        self.burst_limits, self.wake_limits = np.full((2, WIDTH), np.inf, np.float32)
        self.weights = np.zeros(channels)
        """What evens out the microphones' gains. 0 for a channel that is no guide to the others."""
        self.lead = 1.0
        """How uneven the microphones are anyway. Behind a head, a hissed word is at one ear only."""
        self.burst_frames = np.zeros(channels, np.int64)
        self.clipped = 0
        self.bursts = np.zeros(frames, np.int32)
        """For each frame of the latest block, if it had any, the channels in a burst, as bits."""
        self._state = np.zeros((9, WIDTH), np.float32)
        self._state[_PRESENT, :channels] = 1
        self._fall, self._bridge = math.exp(-1 / (_ENVELOPE_S * samplerate)), round(_BRIDGE_S * samplerate)

    def apply(self, block: np.ndarray, ignored: int) -> tuple[np.ndarray, int, int]:
        """Make `block` finite in place, up to a frame at which a channel wakes.

        Returns for each of those frames the peak of the channels that are neither in a burst nor among the
        bits of `ignored`; the number of frames with a burst; and the channel that woke, or -1.
        """
        peaks = np.empty(len(block), np.float32)
        frames, struck, woke, clipped = _screen(
            block, ignored, self.burst_limits, self.wake_limits, self.weights, self.lead,
            self._state, self._fall, self._bridge, self.bursts, peaks, self.burst_frames,
        )  # fmt: skip
        self.clipped += clipped
        return peaks if woke < 0 else peaks[:frames], struck, woke


@brief_kernel
def _screen(
    block: np.ndarray,
    ignored: int,
    burst_limits: np.ndarray,
    wake_limits: np.ndarray,
    weights: np.ndarray,
    lead: float,
    state: np.ndarray,
    fall: float,
    bridge: int,
    bursts: np.ndarray,
    peaks: np.ndarray,
    burst_frames: np.ndarray,
) -> tuple[int, int, int, int]:
    """The lanes are the channels. Only a frame that stands out is looked at channel by channel."""
    frames, channels = block.shape
    samples = np.zeros(block.size + WIDTH, np.float32)  # so that lanes can be read from the last frame too
    given, bits, struck, woke, clipped = block.reshape(-1), 0, 0, -1, 0
    for i in range(len(given)):
        samples[i] = given[i] = _finite(given[i])
    for c in range(channels):
        bits |= int(state[_LEFT, c] > 0) << c
    rows, burst_limit, wake_limit = lanes(state), lanes(burst_limits)[0], lanes(wake_limits)[0]
    present, last, slope, size = rows[_PRESENT, 0], rows[_LAST, 0], rows[_SLOPE, 0], rows[_SIZE, 0]
    _mark(state, ignored | bits, bits)
    heard, mean, pace = rows[_HEARD, 0], rows[_MEAN, 0], rows[_CALM, 0] * ((1 - fall) / 4)
    for t in range(frames):
        now = present * lanes(samples[np.uintp(t * channels) :])[0]
        change, last = (now - last) * (now - last), now
        slope = maximum(maximum(change, _TINY), fall * slope)
        size = maximum(maximum(now * now, _TINY), fall * size)
        if bits or largest(change - minimum(maximum(burst_limit, _SUDDEN * mean), wake_limit)) > 0:
            rows[_STEP, 0], rows[_SLOPE, 0], rows[_SIZE, 0], rows[_MEAN, 0] = change, slope, size, mean
            bits = _inspect(state, burst_limits, weights, lead, bridge)
            _mark(state, ignored | bits, bits)
            heard, pace = rows[_HEARD, 0], rows[_CALM, 0] * ((1 - fall) / 4)
            struck += bits > 0
            for c in range(channels):
                burst_frames[c] += bits >> c & 1
                woke = c if state[_STEP, c] > wake_limits[c] else woke
        mean = (1 - pace) * mean + pace * maximum(minimum(change, burst_limit), _TINY)
        bursts[t], peaks[t] = bits, largest(heard * maximum(now, real(0) - now))
        if woke >= 0:
            frames = t + 1
            break
    rows[_LAST, 0], rows[_SLOPE, 0], rows[_SIZE, 0], rows[_MEAN, 0] = last, slope, size, mean
    for i in range(frames * channels):  # floats beyond full scale are whole
        clipped += (abs(samples[i]) >= np.float32(_FULL_SCALE)) & (abs(samples[i]) <= np.float32(1))
    return frames, struck, woke, clipped


@step
def _mark(state: np.ndarray, unheard: int, bursting: int) -> None:
    for c in range(WIDTH):
        state[_HEARD, c], state[_CALM, c] = 1 - (unheard >> c & 1), 1 - (bursting >> c & 1)


@step
def _inspect(state: np.ndarray, limits: np.ndarray, weights: np.ndarray, lead: float, bridge: int) -> int:
    """The channels that are in a burst at this frame, as bits."""
    bits = 0
    for c in range(len(weights)):
        change, left = state[_STEP, c], state[_LEFT, c]
        if left > 0 or (change > limits[c] and change > _SUDDEN * state[_MEAN, c]):
            harsh = state[_SLOPE, c] > _HARSH * state[_SIZE, c]
            bar = _APART * lead * _typical_other(state[_SLOPE], weights, c)
            if weights[c] * state[_SLOPE, c] <= bar:  # as when a clap has reached them all
                state[_LEFT, c] = 0
            else:
                state[_LEFT, c] = bridge if harsh and weights[c] * change > bar else left - (left > 0)
        bits |= int(state[_LEFT, c] > 0) << c
    return bits


@step
def _typical_other(powers: np.ndarray, weights: np.ndarray, channel: int) -> float:
    """The lower median of the other channels' weighted powers; infinite if there are none."""
    median = np.inf
    for c in range(len(weights)):
        balance = 0
        for other in range(len(weights)):
            if other != channel and weights[other] > 0:
                balance += 1 if weights[other] * powers[other] <= weights[c] * powers[c] else -1
        if c != channel and weights[c] > 0 and balance >= 0:
            median = min(median, weights[c] * powers[c])
    return median
