"""Separation of whole recordings: learn first, so that the opening is as clean as the rest."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from rtbss import limits
from rtbss.algebra import copies
from rtbss.errors import RtbssError, suggest
from rtbss.offline.matrix import MATRIX_METHODS, FixedMatrix, Repaired, find_demixing
from rtbss.offline.recording import Recording
from rtbss.offline.separation import Separation
from rtbss.separators import registry
from rtbss.separators.directions import Positions
from rtbss.separators.registry import Method
from rtbss.separators.samples import Read, as_samples

Sources = int | Literal["auto"] | None
"""Without a number: one output for each person if the method can count them, and otherwise its default."""

_BLOCK = 1 << 15


def methods() -> list[str]:
    """The names that `separate` accepts."""
    return sorted({*registry.methods(), *MATRIX_METHODS})


def check(
    method: Method, channels: int, sources: Sources, options: Mapping[str, Any], references: int = 0
) -> int | None:
    """Refuse what cannot work. Returns the number of outputs, or None if the recording will decide it."""
    if isinstance(method, str) and method not in methods():
        raise RtbssError(f"unknown method '{method}': {suggest(method, methods())}")
    matrix = MATRIX_METHODS.get(method) if isinstance(method, str) else None
    separator = FixedMatrix if matrix else registry.find(method)
    (matrix or separator.Options).parse(options)
    wanted = None if sources == "auto" else sources
    count = separator.count_sources(channels, wanted, references)
    return None if wanted is None and separator.finds_talkers else count


def separate(
    mix: ArrayLike,
    samplerate: int,
    method: Method = registry.DEFAULT,
    sources: Sources = None,
    *,
    references: int = 0,
    **options: Any,
) -> np.ndarray:
    """The sources in a (frames, channels) recording: float32 (frames, sources), aligned with it.

    `block-likelihood`, `mutual-information`, `tfd` and `sobi` also turn complex signals into complex64.

    >>> random = np.random.default_rng(0)
    >>> voices = random.standard_normal((8000, 2)) * random.random((20, 2)).repeat(400, axis=0) ** 2
    >>> separate(voices @ [[1, 0.6], [0.5, 1]], 8000, method="block-likelihood").shape
    (8000, 2)
    """
    mix = _checked(mix, samplerate)
    channels = mix.shape[1] - limits.whole(references, "references")
    if np.iscomplexobj(mix):
        check(method, channels, sources, options, references)
        if not isinstance(method, str) or method not in MATRIX_METHODS or references:
            raise RtbssError(
                f"method '{method}' takes real audio: for complex signals, use {', '.join(MATRIX_METHODS)}, "
                "without references"
            )
        demixing = identify(mix, samplerate, method, sources, **options)
        blocks = Recording(_reader(mix), channels, samplerate).blocks()
        return np.vstack(
            [np.empty((0, len(demixing))), *(b @ demixing.T for b in blocks)], dtype=np.complex64
        )
    stream = separate_stream(
        _reader(mix), channels, samplerate, method, sources, references=references, **options
    )
    out, done = np.empty((len(mix), stream.sources), np.float32), 0
    for block in stream:
        out[done : done + len(block)] = block
        done += len(block)
    return out


def separate_stream(
    read: Read,
    channels: int,
    samplerate: int,
    method: Method = registry.DEFAULT,
    sources: Sources = None,
    *,
    references: int = 0,
    positions: Positions | None = None,
    channel_numbers: Sequence[int] | None = None,
    **options: Any,
) -> Separation:
    """`separate` in bounded memory, with turns and talkers. It returns after the method's first pass.

    Each call of `read` gives the recording's blocks afresh: `channels` microphones, then the references.
    """
    limits.check_samplerate(samplerate)
    count = check(method, channels, sources, options, references)
    array: dict[str, Any] = {
        "references": references,
        "positions": positions,
        "channel_numbers": channel_numbers,
    }

    def samples() -> Iterator[np.ndarray]:
        return (as_samples(block, channels + references) for block in read())

    if not references and copies.only_copies(samples()):
        raise RtbssError(f"the channels {copies.ADVICE}")
    if isinstance(method, str) and method in MATRIX_METHODS:
        fixed = FixedMatrix(channels, samplerate, count, **array)
        recording = Recording(Repaired(samples, channels, references, samplerate), channels, samplerate)
        fixed.demixing = find_demixing(recording, MATRIX_METHODS[method].parse(options), fixed.sources)
        return Separation(samples, fixed)
    separator = registry.find(method).for_recording(samples, channels, samplerate, count, **array, **options)
    return Separation(samples, separator)


def identify(
    mix: ArrayLike, samplerate: int, method: str, sources: Sources = None, **options: Any
) -> np.ndarray:
    """The (sources, channels) matrix B, in double precision, for which `separate` gives `mix @ B.T`."""
    if method not in MATRIX_METHODS:
        raise RtbssError(
            f"'{method}' is not a method with one fixed matrix: {suggest(method, MATRIX_METHODS)}"
        )
    mix = _checked(mix, samplerate)
    count = check(method, mix.shape[1], sources, options) or mix.shape[1]
    recording = Recording(_reader(mix), mix.shape[1], samplerate)
    return find_demixing(recording, MATRIX_METHODS[method].parse(options), count)


def _checked(mix: ArrayLike, samplerate: int) -> np.ndarray:
    mix = np.asarray(mix)
    if mix.ndim != 2 or limits.MAX_CHANNELS < mix.shape[1] > len(mix):
        raise RtbssError(f"audio must be shaped (frames, channels), not {mix.shape}")
    if mix.dtype.kind not in "fiuc":
        raise RtbssError(f"audio must be numbers, not {mix.dtype}")
    if (
        not np.iscomplexobj(mix) or not 0 < samplerate < np.inf
    ):  # complex signals are not audio: any rate does
        limits.check_samplerate(samplerate)
    return mix


def _reader(mix: np.ndarray) -> Read:
    return lambda: (mix[start : start + _BLOCK] for start in range(0, len(mix), _BLOCK))
