"""What cannot wait for a verdict, looked for sample by sample: impossible values, clipping and bursts."""

import numpy as np

from rtbss.jit import brief_kernel, step

_LARGEST = 1e10  # above any integer format's range, and its square still fits float32
_FULL_SCALE = 32767 / 32768
_ENVELOPE_S, _BRIDGE_S = 0.005, 0.001
_APART = 6.0  # a burst's power over that of the other microphones, beyond their usual lead
_SUDDEN = 60.0  # its first sample's power over the mean of those before
_HARSH = 0.1  # the power of a signal's slope over its own: corrupt samples have 2 to 4, and vowels less
_LAST, _SLOPE, _SIZE, _MEAN, _LEFT = range(5)


@brief_kernel
def make_finite(block: np.ndarray, out: np.ndarray) -> None:
    """Copy `block`, with silence for NaN, infinity and absurd values."""
    samples, cleaned = block.reshape(-1), out.reshape(-1)
    for i in range(len(samples)):
        cleaned[i] = samples[i] if abs(samples[i]) < np.float32(_LARGEST) else np.float32(0)


class Screen:
    """A burst is sudden, harsh, loud, and missing from microphones that share all else.

    The limits are squares of the change from one sample to the next.
    """

    def __init__(self, channels: int, samplerate: int) -> None:
        self.burst_limits, self.wake_limits = np.full(channels, np.inf), np.full(channels, np.inf)
        self.weights = np.zeros(channels)
        """What evens out the microphones' gains. 0 for a channel that is no guide to the others."""
        self.lead = 1.0
        """How uneven the microphones are anyway. Behind a head, a hissed word is at one ear only."""
        self.burst_frames = np.zeros(channels, np.int64)
        self.clipped = 0
        self._state = np.zeros((5, channels))
        self._fall, self._bridge = np.exp(-1 / (_ENVELOPE_S * samplerate)), round(_BRIDGE_S * samplerate)

    def apply(self, block: np.ndarray, ignored: int) -> tuple[np.ndarray, np.ndarray, int]:
        """Make `block` finite in place, up to a frame at which a channel wakes.

        Returns for each of those frames the channels in a burst, as bits, and the peak of the channels that
        are neither in a burst nor among the bits of `ignored`; and the channel that woke, or -1.
        """
        bursts, peaks = np.empty(len(block), np.int32), np.empty(len(block), np.float32)
        limits = self.burst_limits, self.wake_limits, self.weights, self.lead
        frames, woke, clipped = _screen(
            block, ignored, *limits, self._state, self._fall, self._bridge, bursts, peaks, self.burst_frames
        )
        self.clipped += clipped
        return bursts[:frames], peaks[:frames], woke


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
) -> tuple[int, int, int]:
    channels, clipped, woke = len(weights), 0, -1
    slopes = np.empty(channels)
    for t in range(len(block)):
        for c in range(channels):
            sample = np.float64(block[t, c]) if abs(block[t, c]) < np.float32(_LARGEST) else 0.0
            clipped += _FULL_SCALE <= abs(sample) <= 1  # floats beyond full scale are whole
            slopes[c] = (sample - state[_LAST, c]) ** 2
            state[_SLOPE, c] = max(slopes[c], fall * state[_SLOPE, c], 1e-30)
            state[_SIZE, c] = max(sample * sample, fall * state[_SIZE, c], 1e-30)
            block[t, c] = state[_LAST, c] = sample
        bits, peak = 0, np.float32(0)
        for c in range(channels):
            if slopes[c] > max(burst_limits[c], _SUDDEN * state[_MEAN, c]) or state[_LEFT, c] > 0:
                harsh = state[_SLOPE, c] > _HARSH * state[_SIZE, c]
                bar = _APART * lead * _typical_other(state[_SLOPE], weights, c)
                if weights[c] * state[_SLOPE, c] <= bar:  # as when a clap has reached them all
                    state[_LEFT, c] = 0
                else:
                    state[_LEFT, c] = (
                        bridge if harsh and weights[c] * slopes[c] > bar else max(0.0, state[_LEFT, c] - 1)
                    )
            if state[_LEFT, c] > 0:
                bits |= 1 << c
                burst_frames[c] += 1
            else:
                state[_MEAN, c] += (
                    (1 - fall) / 4 * (min(slopes[c], burst_limits[c]) + 1e-30 - state[_MEAN, c])
                )
                peak = peak if ignored >> c & 1 else max(peak, abs(block[t, c]))
            if slopes[c] > wake_limits[c]:
                woke = c
        bursts[t], peaks[t] = bits, peak
        if woke >= 0:
            return t + 1, woke, clipped
    return len(block), woke, clipped


@step
def _typical_other(powers: np.ndarray, weights: np.ndarray, channel: int) -> float:
    """The lower median of the other channels' weighted powers; infinite if there are none."""
    median = np.inf
    for c in range(len(powers)):
        balance = 0
        for other in range(len(powers)):
            if other != channel and weights[other] > 0:
                balance += 1 if weights[other] * powers[other] <= weights[c] * powers[c] else -1
        if c != channel and weights[c] > 0 and balance >= 0:
            median = min(median, weights[c] * powers[c])
    return median
