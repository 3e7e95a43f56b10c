"""Sound files as the input: one file, or one mono file for each microphone."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from rtbss.algebra import copies
from rtbss.audio.base import READ_WAIT_S, Input, choose_channels
from rtbss.audio.track import BLOCK_FRAMES, SideBySide, Track, check_whole, open_track
from rtbss.errors import RtbssError

log = logging.getLogger(__name__)

_PACED_BLOCK_S = 0.005


class FileInput(Input):
    """Read at full speed or, with `realtime`, at the recording's own pace.

    A file that ends early is read as far as it goes, and then raises in place of ending.
    """

    def __init__(
        self,
        paths: Path | str | Sequence[Path | str],
        channels: Sequence[int] | None = None,
        *,
        block_frames: int | None = None,
        realtime: bool = False,
        loop: bool = False,
        copy: Path | None = None,
    ) -> None:
        """`copy` is a file that holds what came from the only path, a pipe."""
        self.paths = tuple(map(Path, [paths] if isinstance(paths, Path | str) else paths))
        self.name = name_files(self.paths)
        self.closing = ExitStack()
        self._tracks = [open_track(copy or path, str(path)) for path in self.paths]
        _check_together(self._tracks)
        available = sum(track.channels for track in self._tracks)
        self.chosen = choose_channels(self.name, available, channels)
        self._picks = self.chosen != list(range(available))
        self.samplerate, self.channels = self._tracks[0].samplerate, len(self.chosen)
        lengths = [track.frames for track in self._tracks if track.frames is not None]
        self.frames = None if loop or not lengths else max(lengths)
        self.realtime, self._loop = realtime, loop
        self._block = block_frames or (
            math.ceil(_PACED_BLOCK_S * self.samplerate) if realtime else BLOCK_FRAMES
        )
        self._began, self._given = math.nan, 0
        self.rewind()

    def read(self) -> np.ndarray | None:
        frames = self._due() if self.realtime else self._block
        if not frames:
            return self._nothing()
        block = self._reader.take(frames)
        if self._loop and not len(block):
            self.rewind()
            block = self._reader.take(frames)
        if not len(block):
            check_whole(self._tracks)
            return None
        self._given += len(block)
        return self._picked(block)

    def blocks(self) -> Iterator[np.ndarray]:
        """The whole recording from its start, once and at full speed."""
        yield from map(self._picked, self._from_the_start())
        check_whole(self._tracks)

    def rewind(self) -> None:
        self._reader = self._from_the_start()

    def refuse_copies(self) -> None:
        if self.channels > 1 and copies.only_copies(map(self._picked, self._from_the_start())):
            raise RtbssError(f"the channels of {self.name} {copies.ADVICE}")

    def close(self) -> None:
        self.rewind()  # which lets go of the open files
        self.closing.close()

    def _from_the_start(self) -> SideBySide:
        return SideBySide(
            [track.blocks() for track in self._tracks], [track.channels for track in self._tracks]
        )

    def _picked(self, block: np.ndarray) -> np.ndarray:
        return block.take(self.chosen, axis=1) if self._picks else block

    def _due(self) -> int:
        """Wait for the next block's time, and say how many frames the clock has passed."""
        if math.isnan(self._began):
            self._began = time.monotonic()
        early = self._began + (self._given + self._block) / self.samplerate - time.monotonic()
        time.sleep(min(max(early, 0), READ_WAIT_S))
        due = int((time.monotonic() - self._began) * self.samplerate) - self._given
        return 0 if early > READ_WAIT_S else min(max(due, self._block), max(self._block, BLOCK_FRAMES))


def name_files(paths: Sequence[Path]) -> str:
    return str(paths[0]) + (f" and {len(paths) - 1} more" if paths[1:] else "")


def _check_together(tracks: list[Track]) -> None:
    first, remedy = tracks[0], "`rtbss separate` can join the files of several recorders"
    for track in tracks if len(tracks) > 1 else ():
        if track.channels != 1:
            raise RtbssError(
                f"{track.name} has {track.channels} channels: "
                f"give one file, or one mono file per microphone; {remedy}"
            )
        if track.samplerate != first.samplerate:
            raise RtbssError(
                f"{track.name} is at {track.samplerate} Hz and {first.name} at {first.samplerate} Hz: "
                f"the microphones must be recorded together, at one rate; {remedy}"
            )
    if len({track.frames for track in tracks}) > 1:
        log.warning("the files differ in length; taking them to start together, and padding with silence")
