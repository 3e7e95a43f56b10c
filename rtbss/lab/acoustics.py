"""Sound from a mouth that moves and turns in a shoebox room, by the image method.

The direct sound and the first reflections follow the mouth exactly. The many later ones are bundled by the
way in which they leave the mouth, and each bundle is one fixed response whose delay and level follow it.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.signal import oaconvolve, resample_poly

from rtbss.jit import kernel

SPEED = 343.0
POSES_PER_S = 50
_FINE = 4  # arrivals are placed on a grid this much finer than the samples
_EXACT_ORDER = 2
_BUNDLES = 12
_FOLLOWED_DB = 45  # of the echoes' decay
_FORWARD = 0.3  # a voice is 8 dB fainter behind the head


class Walls(NamedTuple):
    size: np.ndarray
    rt60: float

    @property
    def reach(self) -> float:
        """How far sound is followed, in metres."""
        return SPEED * self.rt60 * _FOLLOWED_DB / 60

    def images(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each image's mirror signs, offset, gain and order. The first is the source itself."""
        counts = np.ceil(self.reach / self.size).astype(int)
        index = np.stack(np.meshgrid(*[np.arange(-n, n + 1) for n in counts]), -1).reshape(-1, 3)
        index = index[np.linalg.norm(index * self.size, axis=1) <= self.reach]
        index = index[np.argsort(abs(index).sum(1), kind="stable")]
        order = abs(index).sum(1)
        # Sound that runs along a shoebox's walls outlasts Eyring's law, so they absorb more than it says.
        nepers = 0.1 * self.size.prod() / (2 * self.size @ np.roll(self.size, 1)) / max(self.rt60, 1e-3)
        scattered = np.where(
            order > _EXACT_ORDER + 1, np.random.default_rng(0).choice([-1, 1], len(order)), 1
        )
        return (
            1 - 2 * (index % 2),
            (index + index % 2) * self.size,
            scattered * np.exp(-nepers * order),
            order,
        )


class Poses(NamedTuple):
    """A mouth over time, POSES_PER_S times a second. A single pose keeps still."""

    mouth: np.ndarray
    """(poses, 3)"""
    facing: np.ndarray
    """(poses, 3) unit vectors, or zeros for a source that is equally loud all round."""


def heard(
    sound: np.ndarray,
    samplerate: int,
    walls: Walls,
    poses: Poses,
    microphones: np.ndarray,
    aims: np.ndarray | None = None,
) -> np.ndarray:
    """`sound` at each of (microphones, 3). Their gain is 1 plus their aim along the way to the source."""
    sound, aims = sound.astype(np.float32), np.zeros_like(microphones) if aims is None else aims
    signs, offsets, gains, order = walls.images()
    middle = poses.mouth.mean(0)

    def arrivals(images: np.ndarray, mouth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Delays in samples and levels, (..., images, microphones), and the way in which each leaves."""
        ways = (signs[images] * mouth[..., None, :] + offsets[images])[..., None, :] - microphones
        lengths = np.sqrt(np.einsum("...i,...i", ways, ways)) + 1e-3
        levels = gains[images, None] * (1 + np.einsum("...mi,mi->...m", ways, aims) / lengths) / lengths
        return lengths * samplerate / SPEED, levels, -signs[images] * ways[..., 0, :] / lengths[..., :1]

    def voiced(leaving: np.ndarray) -> np.ndarray:
        return 1 + _FORWARD * ((leaving * poses.facing[:, None]).sum(2) - poses.facing.any())

    if len(poses.mouth) == 1:
        delays, levels, leaving = arrivals(order >= 0, middle)
        return _convolved(sound, _response(delays, levels * voiced(leaving).T))
    fine, stride = resample_poly(sound, _FINE, 1), samplerate / POSES_PER_S
    delays, levels, leaving = arrivals(order <= _EXACT_ORDER, poses.mouth)
    out = _follow(fine, delays, levels * voiced(leaving)[..., None], stride).T
    delays, levels, leaving = arrivals(order > _EXACT_ORDER, middle)
    bundles = _spread(_BUNDLES)
    nearest = (leaving @ bundles.T).argmax(1)
    sooner = ((poses.mouth - middle) @ bundles.T * samplerate / SPEED)[:, None]
    moved = _follow(fine, -sooner, voiced(bundles)[:, None], stride)
    for bundle in np.unique(nearest):
        out += _convolved(moved[bundle], _response(delays[nearest == bundle], levels[nearest == bundle]))
    return out


def _spread(count: int) -> np.ndarray:
    """Unit vectors that cover the sphere evenly."""
    height, turn = 1 - (2 * np.arange(count) + 1) / count, np.pi * (3 - 5**0.5) * np.arange(count)
    return np.c_[np.sqrt(1 - height**2) * np.cos(turn), np.sqrt(1 - height**2) * np.sin(turn), height]


def _response(delays: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """(microphones, taps) from (arrivals, microphones)."""
    taps = fft.next_fast_len(int(delays.max()) + 256, real=True)
    whole, part = np.divmod(_FINE * delays, 1)
    places = (whole.astype(int) + _FINE * taps * np.arange(delays.shape[1])).ravel()
    fine = sum(
        np.bincount(places + later, (levels * share).ravel(), _FINE * taps * delays.shape[1])
        for later, share in enumerate([1 - part, part])
    )
    return fft.irfft(fft.rfft(np.float32(fine).reshape(delays.shape[1], -1)), taps)[:, :-128]


def _convolved(sound: np.ndarray, response: np.ndarray) -> np.ndarray:
    return oaconvolve(sound[None], response, axes=1)[:, : len(sound)].T


@kernel
def _follow(fine: np.ndarray, delays: np.ndarray, levels: np.ndarray, stride: float) -> np.ndarray:
    """(outputs, frames): the sum of copies whose delays and levels, (poses, copies, outputs), glide."""
    poses, copies, outputs = delays.shape
    out = np.zeros((outputs, len(fine) // _FINE), np.float32)
    for pose in range(poses - 1):
        start, end = int(pose * stride), int((pose + 1) * stride)
        for copy in range(copies):
            for k in range(outputs):
                place, level = _FINE * (start - delays[pose, copy, k]), levels[pose, copy, k]
                pace = (_FINE * (end - delays[pose + 1, copy, k]) - place) / (end - start)
                swell = (levels[pose + 1, copy, k] - level) / (end - start)
                for t in range(start, min(end, out.shape[1])):
                    if 0 <= place < len(fine) - 1:
                        i = np.uintp(place)
                        out[k, t] += level * (fine[i] + (place - i) * (fine[i + np.uintp(1)] - fine[i]))
                    place, level = place + pace, level + swell
    return out
