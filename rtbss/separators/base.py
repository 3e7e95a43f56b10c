"""The contract that every on-line separator keeps, and the guards written once around them all."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from rtbss import limits
from rtbss.errors import RtbssError
from rtbss.separators import echo
from rtbss.separators.activity import ActivityMeter
from rtbss.separators.directions import Compass, Positions
from rtbss.separators.intake import Intake
from rtbss.separators.limiter import Limiter
from rtbss.separators.options import Options
from rtbss.separators.samples import Read, as_samples
from rtbss.separators.talkers import Talker, Turn

_MOST_TURNS = 10_000  # kept for a caller who never asks
_REHEARSAL_S, _MOST_REHEARSALS = 30, 8


class Separator(ABC):
    """Blocks of microphone frames in, as many frames of sources out, `latency` frames later.

    A method fills in `prepare` and `separate`, and may override the hooks below them.
    One thread at a time may call a separator's methods. Any may read its attributes.
    """

    Options: ClassVar[type[Options]] = Options
    default_sources: ClassVar[int | None] = None
    """None means as many as there are channels."""
    max_sources: ClassVar[int] = limits.MAX_CHANNELS
    underdetermined: ClassVar[bool] = False
    """Whether there may be more outputs than microphones, and a lone microphone beside a reference."""
    finds_talkers: bool = False
    """Whether the method itself tells who speaks: it overrides `talkers` and `end_open_turns`, calls
    `end_turn`, and counts the people in `for_recording`. Otherwise the outputs' levels decide."""
    removes_dc: ClassVar[bool] = False
    """Whether `separate` gets the microphones without their DC offsets. With references it always does."""

    latency = 0
    """All look-ahead and buffering, in frames."""
    frozen = False
    """While true, audio flows and nothing is learned."""
    late_updates = 0
    """How often, with `realtime`, audio went on without waiting for the learner."""
    learner_restarts = 0
    """How often the learner failed and began again, while audio went on."""
    warns = True
    """Whether faulty channels are logged. A first pass over a recording leaves that to the second."""

    # For `separate` to read, about the block in hand.
    echo: np.ndarray | None = None
    """The loudspeakers' sound that was taken out of it, in its shape. None without references."""
    flushing = False
    """Whether it is the silence with which `flush` pushes the last frames out."""

    def __init__(
        self,
        channels: int,
        samplerate: int,
        sources: int | None = None,
        *,
        realtime: bool = False,
        references: int = 0,
        positions: Positions | None = None,
        channel_numbers: Sequence[int] | None = None,
        **options: Any,
    ) -> None:
        limits.check_samplerate(samplerate)
        self.sources = self.count_sources(channels, sources, references)
        self.channels, self.references, self.samplerate = int(channels), int(references), int(samplerate)
        self.options: Any = self.Options.parse(options)
        if positions is not None and len(positions) != channels:
            raise RtbssError(
                f"there are {len(positions)} positions for {channels} microphones: give one each"
            )
        self.positions, self.compass = positions, None if positions is None else Compass(positions)
        self.channel_numbers = range(channels) if channel_numbers is None else channel_numbers
        """What messages call the channels, when they were picked from a larger input."""
        self.realtime = self._closed = False
        self.reset()
        if realtime:
            self._rehearse()
            if references:
                echo.rehearse()
            self.realtime = True
            self.reset()

    @classmethod
    def count_sources(cls, channels: int, sources: int | str | None, references: int = 0) -> int:
        """How many outputs a stream will have; refuses a count that cannot work."""
        channels, references = limits.whole(channels, "channels"), limits.whole(references, "references")
        limits.check_references(references)
        if not (cls.underdetermined and channels == 1 and references):
            limits.check_channels(channels)
        if sources is None:
            return min(cls.default_sources or channels, channels)
        if sources == "auto":
            raise RtbssError(
                "a stream's outputs are fixed before anyone speaks, so 'auto' is for recordings: "
                "give a number of sources, or use `separate`"
            )
        count = limits.whole(sources, "sources")
        if not 1 <= count <= cls.max_sources:
            raise RtbssError(f"cannot separate {count} sources: ask for 1 to {cls.max_sources}")
        if count > channels and not cls.underdetermined:
            raise RtbssError(
                f"cannot separate {count} sources from {channels} channels: "
                f"ask for at most {channels}, or add microphones"
            )
        return count

    # What a program calls

    def process(self, block: ArrayLike) -> np.ndarray:
        """Separate any number of frames. The result does not depend on how the stream is cut into blocks."""
        if self._closed:
            raise RtbssError("the separator is closed: create a new one")
        frames = as_samples(block, self.channels + self.references)
        out, done = np.empty((len(frames), self.sources), np.float32), 0
        if canceller := self._intake.canceller:
            canceller.frozen = self.frozen or self.flushing
        for piece, peaks, taken_out in self._intake.pieces(frames, self._names):
            self.echo = taken_out
            talkers = self.separate(piece)
            if np.shape(talkers) != (len(piece), self.sources):
                raise RtbssError(
                    f"{type(self).__name__}.separate gave the shape {np.shape(talkers)}, "
                    f"and must give (frames, sources), here {len(piece), self.sources}"
                )
            (part := out[done : done + len(piece)])[:] = talkers
            self._limiter.apply(part, peaks)
            done += len(piece)
        if not self.finds_talkers:
            for turn in self._activity.follow(out, self.latency):
                self.end_turn(turn)
        self._frames += 0 if self.flushing else len(frames)
        return out

    def flush(self) -> np.ndarray:
        """End the stream: give the last `latency` frames, and end the open turns."""
        self.flushing = True
        try:
            out = self.process(np.zeros((self.latency, self.channels + self.references), np.float32))
            self.end_open_turns()
            self._intake.monitor.conclude(self._names)
        finally:
            self.flushing = False
        self._frames += self.latency
        return out

    def turns(self) -> list[Turn]:
        """The turns that have ended since the last call. Their clock starts again at `reset`."""
        return [self._turns.popleft() for _ in range(len(self._turns))]

    def reset(self) -> None:
        """Forget everything heard and learned, and learn again even if frozen."""
        self._intake = Intake(
            self.channels, self.references, self.samplerate, dc=self.removes_dc, array=bool(self.compass)
        )
        self._activity = ActivityMeter(self.sources, self.samplerate)
        self._turns: deque[Turn] = deque(maxlen=_MOST_TURNS)
        self._frames, self._top_s, self.frozen = 0, 0.0, False
        self.prepare()
        self._limiter = Limiter(self.sources, self.samplerate, self.latency)

    def close(self) -> None:
        """A method that starts a thread extends this, to stop it."""
        self._closed = True

    @property
    def talkers(self) -> tuple[Talker, ...]:
        """Everyone heard so far. Unless the method finds talkers, there is one for each output."""
        return tuple(Talker(k, k, speaking) for k, speaking in enumerate(self._activity.active.tolist()))

    @property
    def active(self) -> np.ndarray:
        """For each output, whether its talker is speaking now."""
        speaking = {talker.output for talker in self.talkers if talker.speaking}
        return np.array([output in speaking for output in range(self.sources)])

    @property
    def faults(self) -> dict[int, str]:
        """The channels that are failing now, each with the reason."""
        return self._intake.monitor.faults

    @property
    def usable(self) -> list[int]:
        """The channels to listen to; never none. It changes only between two calls of `separate`."""
        return self._intake.monitor.usable

    @property
    def copies(self) -> bool:
        """Whether the microphones have so far been copies of one signal, so that nothing can be separated."""
        return self._intake.monitor.copies.all

    @property
    def clipped(self) -> int:
        """How many of the microphones' samples have been at full scale."""
        return self._intake.monitor.clipped

    @property
    def echo_removed_db(self) -> float | None:
        """How much quieter cancelling the references has lately made the microphones."""
        canceller = self._intake.canceller
        return canceller.removed_db if canceller else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # What a method fills in, or calls

    @abstractmethod
    def prepare(self) -> None:
        """Allocate fresh state and set `latency`. Called at the start and by `reset`."""

    @abstractmethod
    def separate(self, block: np.ndarray) -> np.ndarray:
        """(frames, sources) from finite, contiguous float32 (frames, channels): 1 frame to 256 ms of them."""

    def end_turn(self, turn: Turn) -> None:
        """Report a turn, timed from the first frame since `prepare`. It is cut to the input's length."""
        last_s = self._frames / self.samplerate if self.flushing else np.inf
        start_s, end_s = max(turn.start_s, self._top_s), min(turn.end_s, last_s)
        if end_s > start_s:
            self._turns.append(Turn(start_s - self._top_s, end_s - self._top_s, turn.talker))

    def end_open_turns(self) -> None:
        """Called by `flush`, after the last frame."""
        for turn in self._activity.conclude(self.latency):
            self.end_turn(turn)

    @classmethod
    def for_recording(
        cls, read: Read, channels: int, samplerate: int, sources: int | None, **arguments: Any
    ) -> Separator:
        """A separator that is ready to `process` the recording from its top, and then to `flush`.

        `arguments` are the constructor's. By default it has learned from the opening, several times if short.
        """
        separator = cls(channels, samplerate, sources, **arguments)
        left, separator.warns = _REHEARSAL_S * separator.samplerate, False
        for block in chain.from_iterable(read() for _ in range(_MOST_REHEARSALS)):
            left -= len(separator.process(block[:left]))
            if not left:
                break
        separator.flush()
        separator._turns.clear()
        separator._intake.monitor.rewind()
        separator._top_s, separator.warns = separator._frames / separator.samplerate, True
        return separator

    def state(self) -> dict[str, np.ndarray]:
        """What was learned, as arrays that hold no audio. Empty when there is nothing to keep."""
        return {}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:  # noqa: B027
        """Start from an earlier `state()`, before any audio. Raises RtbssError when it does not fit."""

    def advice(self) -> str | None:
        """One line for the summary, when the input does not suit the method. Any thread may call it."""
        return None

    @property
    def _names(self) -> Sequence[int] | None:
        return self.channel_numbers if self.warns else None

    def _rehearse(self) -> None:
        """Run every kernel once, so that none is compiled or loaded while audio flows."""
        random = np.random.default_rng(0)
        frames = 7 * self.samplerate
        swell = np.sin(np.outer(np.arange(frames) / self.samplerate, 2 + np.arange(self.channels))) ** 4
        mixing = 1 + np.eye(self.channels, self.channels + self.references)
        self.process(swell * random.standard_normal(swell.shape) @ mixing)
