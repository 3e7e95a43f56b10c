"""Sound from a mouth that moves and turns in a shoebox room, by the image method.

The direct sound and the first reflections follow the mouth exactly. The many later ones are bundled by the
way in which they leave the mouth, and each bundle is one fixed response whose delay and level follow it.
"""

from collections.abc import Iterator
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
_IMAGES_AT_ONCE, _FRAMES_AT_ONCE = 1 << 15, 1 << 20  # these bound the memory


class Walls(NamedTuple):
    size: np.ndarray
    rt60: float

    @property
    def reach(self) -> float:
        """How far sound is followed, in metres."""
        return SPEED * self.rt60 * _FOLLOWED_DB / 60

    @property
    def echoes(self) -> float:
        """About how many images lie within reach. Time and memory grow with it."""
        return float(np.prod(np.maximum(1, (4 * np.pi / 3) ** (1 / 3) * self.reach / self.size)))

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
    return np.vstack(list(Paths(samplerate, walls, microphones, aims).pieces(sound, poses)))


class Paths:
    """Every way by which sound reaches the microphones."""

    def __init__(
        self, samplerate: int, walls: Walls, microphones: np.ndarray, aims: np.ndarray | None = None
    ) -> None:
        self._samplerate, self._microphones = samplerate, microphones
        self._aims = np.zeros_like(microphones) if aims is None else aims
        self._signs, self._offsets, self._gains, self._order = walls.images()
        longest = (walls.reach + np.linalg.norm(walls.size)) * samplerate / SPEED
        self._taps = fft.next_fast_len(int(longest) + 256, real=True)

    def response(self, pose: Poses, images: np.ndarray | None = None) -> np.ndarray:
        """(microphones, taps) from a single pose, by way of `images` or of all."""
        fine = np.zeros((len(self._microphones), _FINE * self._taps))
        for some in _batches(np.arange(len(self._order)) if images is None else images):
            delays, levels = self._arrivals(some, pose)
            whole, part = np.divmod(_FINE * delays[0], 1)
            places = (whole.astype(int) + fine.shape[1] * np.arange(len(fine))).ravel()
            for later, share in enumerate([1 - part, part]):
                np.add.at(fine.reshape(-1), places + later, (levels[0] * share).ravel())
        return fft.irfft(fft.rfft(fine.astype(np.float32)), self._taps)[:, :-128]

    def pieces(self, sound: np.ndarray, poses: Poses) -> Iterator[np.ndarray]:
        """What the microphones hear, as consecutive (frames, microphones)."""
        rate, still, middle = self._samplerate, len(poses.mouth) == 1, poses.mouth.mean(0)
        responses = [self.response(poses)] if still else self._bundled(middle)
        # In whole seconds, at which samples and poses coincide. The margin covers echoes and moving delays.
        step, margin = _FRAMES_AT_ONCE // rate, self._taps // rate + 2
        for start in range(0, -(-len(sound) // rate), step):
            first, last = max(0, start - margin), start + step + 1
            piece = sound[first * rate : last * rate].astype(np.float32)
            if still:
                out = _convolved(piece, responses[0])
            else:
                now = slice(first * POSES_PER_S, last * POSES_PER_S + 1)
                out = self._moving(piece, Poses(poses.mouth[now], poses.facing[now]), middle, responses)
            yield out[(start - first) * rate :][: step * rate]

    def _bundled(self, middle: np.ndarray) -> list[np.ndarray]:
        """Each bundle's response."""
        late, pose = np.flatnonzero(self._order > _EXACT_ORDER), Poses(middle[None], np.zeros((1, 3)))
        if not len(late):
            return []
        ways = _spread(_BUNDLES).T
        nearest = np.hstack([(self._leaving(some, pose)[0] @ ways).argmax(1) for some in _batches(late)])
        return [self.response(pose, late[nearest == bundle]) for bundle in range(_BUNDLES)]

    def _moving(
        self, sound: np.ndarray, poses: Poses, middle: np.ndarray, responses: list[np.ndarray]
    ) -> np.ndarray:
        fine, stride = resample_poly(sound, _FINE, 1), self._samplerate / POSES_PER_S
        out = _follow(fine, *self._arrivals(np.flatnonzero(self._order <= _EXACT_ORDER), poses), stride).T
        bundles = _spread(_BUNDLES)
        sooner = ((poses.mouth - middle) @ bundles.T * self._samplerate / SPEED)[:, None]
        moved = _follow(fine, -sooner, _voiced(bundles, poses)[:, None], stride)
        for bundle, response in enumerate(responses):
            out += _convolved(moved[bundle], response)
        return out

    def _arrivals(self, images: np.ndarray, poses: Poses) -> tuple[np.ndarray, np.ndarray]:
        """Delays in samples and levels, (poses, images, microphones)."""
        ways = self._mirrored(images, poses)[..., None, :] - self._microphones
        lengths = _lengths(ways)
        gains = self._gains[images] * _voiced(self._leaving(images, poses), poses)
        levels = gains[..., None] * (1 + np.einsum("...mi,mi->...m", ways, self._aims) / lengths) / lengths
        return lengths * self._samplerate / SPEED, levels

    def _leaving(self, images: np.ndarray, poses: Poses) -> np.ndarray:
        """The directions in which sound sets out for the first microphone, (poses, images, 3)."""
        ways = self._microphones[0] - self._mirrored(images, poses)
        return self._signs[images] * ways / _lengths(ways)[..., None]

    def _mirrored(self, images: np.ndarray, poses: Poses) -> np.ndarray:
        return self._signs[images] * poses.mouth[:, None] + self._offsets[images]


def _batches(images: np.ndarray) -> list[np.ndarray]:
    return [images[start : start + _IMAGES_AT_ONCE] for start in range(0, len(images), _IMAGES_AT_ONCE)]


def _lengths(ways: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", ways, ways)) + 1e-3


def _voiced(leaving: np.ndarray, poses: Poses) -> np.ndarray:
    return 1 + _FORWARD * ((leaving * poses.facing[:, None]).sum(2) - poses.facing.any())


def _spread(count: int) -> np.ndarray:
    """Unit vectors that cover the sphere evenly."""
    height, turn = 1 - (2 * np.arange(count) + 1) / count, np.pi * (3 - 5**0.5) * np.arange(count)
    return np.c_[np.sqrt(1 - height**2) * np.cos(turn), np.sqrt(1 - height**2) * np.sin(turn), height]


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
