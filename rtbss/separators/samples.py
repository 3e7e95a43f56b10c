"""From the arrays that callers have to the samples that methods take."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from rtbss.errors import RtbssError

Read = Callable[[], Iterable[np.ndarray]]
"""Gives a recording's (frames, channels) blocks afresh at each call."""


def as_samples(block: ArrayLike, channels: int) -> np.ndarray:
    """Float32 (frames, channels). The range of an integer sample format becomes -1 to 1."""
    try:
        frames = np.asarray(block)
    except ValueError:
        raise RtbssError(f"audio must be shaped (frames, {channels}), but its rows differ") from None
    if frames.ndim != 2 or frames.shape[1] != channels:
        raise RtbssError(f"audio must be shaped (frames, {channels}), not {frames.shape}")
    if frames.dtype.kind not in "fiu":
        raise RtbssError(f"audio must be real numbers, not {frames.dtype}")
    if frames.dtype.kind == "f" or frames.itemsize > 4:  # Python's own integers are no sample format
        return frames.astype(np.float32, copy=False)
    scaled = frames.astype(np.float32) / 2 ** (8 * frames.itemsize - 1)
    return scaled - 1 if frames.dtype.kind == "u" else scaled
