"""Keeps muted people out of the audio, whichever output they are on."""

from collections.abc import Collection, Sequence

import numpy as np

from rtbss.engine.paired import Pair
from rtbss.engine.tags import Tags
from rtbss.separators.base import Separator
from rtbss.separators.talkers import Talker

_FADE_S = 0.005
_LINGER_S = 0.25  # an output rings on with whoever has just left it


class Gate:
    """While anyone is muted, so are the microphones, and every output that no unmuted person holds."""

    def __init__(self, samplerate: int) -> None:
        self._samplerate, self._mutes = samplerate, (False, frozenset[int]())
        self._outputs, self._microphones = _Fader(samplerate), _Fader(samplerate)
        self._barred: dict[tuple[int, int], int] = {}  # by output and muted person: for how many more frames

    def apply(self, pair: Pair, talkers: Sequence[Talker], tags: Tags, separator: Separator) -> Pair:
        """`talkers` are as the separator left them, its latency after the end of this audio."""
        outputs, microphones = pair
        shut = self._shut(outputs, talkers, tags, separator) if tags.any_muted else ()
        if not len(outputs):
            return pair
        # A mute fades, so as not to click. A muted person who comes to an output gets not a sample out.
        is_request = (tags.everyone_muted, tags.exceptions) != self._mutes and not tags.silenced
        self._mutes = tags.everyone_muted, tags.exceptions
        return (
            self._outputs.apply(outputs, shut, abrupt=not is_request),
            self._microphones.apply(microphones, range(microphones.shape[1] * tags.any_muted), abrupt=False),
        )

    def _shut(
        self, outputs: np.ndarray, talkers: Sequence[Talker], tags: Tags, separator: Separator
    ) -> set[int]:
        every, linger = range(outputs.shape[1]), separator.latency + round(_LINGER_S * self._samplerate)
        barred = {key: left for key, left in self._barred.items() if left > 0 and tags.is_muted(key[1])}
        for talker in (talker for talker in talkers if tags.is_muted(talker.id)):
            # Someone who speaks without an output of their own may be on any.
            held = [talker.output] if talker.output is not None else every if talker.speaking else ()
            barred |= {(output, talker.id): linger + len(outputs) for output in held}
        self._barred = {key: left - len(outputs) for key, left in barred.items()}
        # The output of someone who only listens carries nothing but what is left of whoever speaks.
        overheard = separator.finds_talkers and any(t.speaking and tags.is_muted(t.id) for t in talkers)
        allowed = {t.output for t in talkers if not tags.is_muted(t.id) and (t.speaking or not overheard)}
        return set(every) - allowed | {output for output, _ in barred}


class _Fader:
    """Fades the columns of a stream in and out. A column that is new starts where it should be."""

    def __init__(self, samplerate: int) -> None:
        self._step = 1 / (_FADE_S * samplerate)
        self._gains: list[float] = []
        self._target: list[float] = []

    def apply(self, block: np.ndarray, shut: Collection[int], abrupt: bool) -> np.ndarray:
        target = [float(column not in shut) for column in range(block.shape[1])]
        start = self._gains[: len(target)] + target[len(self._gains) :]
        for column in shut if abrupt else ():
            if column < len(self._target) and self._target[column]:
                start[column] = 0.0
        self._target = target
        if start == target:
            self._gains = target
            return block * np.array(target, np.float32) if shut else block
        reach = self._step * np.arange(1, len(block) + 1)[:, None]
        gains = np.clip(target, start - reach, start + reach)
        self._gains = gains[-1].tolist()
        return block * gains.astype(np.float32)
