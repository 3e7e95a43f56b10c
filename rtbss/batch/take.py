"""The files of one take as one recording, even when several recorders made them."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile, gettempdir

import numpy as np

from rtbss import limits
from rtbss.audio.base import check_reference_file, choose_channels, choose_microphones
from rtbss.audio.pipes import rereadable
from rtbss.audio.reading import name_files
from rtbss.audio.track import BLOCK_FRAMES, SideBySide, Track, resampled, silence
from rtbss.audio.writing import explained
from rtbss.batch.placing import Place, place_microphones, place_reference
from rtbss.batch.sketch import Sketch

log = logging.getLogger(__name__)

_UNIMPORTANT_S = 1  # of one recorder's sound beyond the ends of the first's


class Take:
    """Channels are numbered on through the files. The timeline and rate are the first microphone file's."""

    def __init__(
        self,
        closing: ExitStack,
        paths: Sequence[Path],
        channels: Sequence[int] | None = None,
        references: Sequence[int] | None = None,
        reference_file: Path | None = None,
    ) -> None:
        """`references` are channels of `reference_file` if there is one, and otherwise of the input."""
        self.name = name_files(paths)
        tracks = [closing.enter_context(rereadable(path)) for path in paths]
        origins = [(track, column) for track in tracks for column in range(track.channels)]
        self.chosen, inside = choose_microphones(
            self.name, len(origins), channels, None if reference_file else references
        )
        self._columns = [origins[number] for number in (*self.chosen, *inside)]
        if reference_file:
            played = closing.enter_context(rereadable(reference_file))
            picked = choose_channels(played.name, played.channels, references)
            check_reference_file(reference_file, len(picked))
            self._columns += [(played, k) for k in picked]
            tracks.append(played)
        self.channels, self.references = len(self.chosen), len(self._columns) - len(self.chosen)
        self._microphones = [track for track in tracks if self._picks(track, self.channels)]
        self.tracks = [track for track in tracks if self._picks(track)]
        """Those that are in use."""
        self.samplerate, self.frames = self._microphones[0].samplerate, self._microphones[0].frames
        limits.check_samplerate(self.samplerate)
        self._places = dict.fromkeys(self.tracks, Place())

    def align(self) -> list[str]:
        """Find where each file lies, and say what was found. Files on one clock are left as they are."""
        if len(self.tracks) == 1:
            return []
        with ExitStack() as closing, explained(Path(gettempdir())):
            sketches = {track: self._sketch(track, closing) for track in self.tracks}
            places, notes = place_microphones([sketches[track] for track in self._microphones])
            self._places = dict(zip(self._microphones, places, strict=True))
            first = sketches[self._microphones[0]]
            for track in self.tracks:
                if track not in self._places:
                    self._places[track], more = place_reference(first, sketches[track])
                    notes += more
        ends = []
        for track, place in zip(self._microphones, places, strict=True):
            end_s = place.start_s + sketches[track].seconds / place.speed
            if place == Place() or end_s > first.seconds + _UNIMPORTANT_S:
                ends.append(round(end_s * self.samplerate))
            if place.start_s < -_UNIMPORTANT_S:
                log.warning(
                    f"the first {-place.start_s:.1f} s of {track.name} come before {first.name} starts, "
                    "and are left out: to keep them, name that file first"
                )
        self.frames = max(ends)
        return notes

    def starts(self) -> list[int]:
        """For each microphone, the frame at which its recorder was switched on."""
        places = (self._places[track] for track, _ in self._columns[: self.channels])
        return [round(place.start_s * self.samplerate) for place in places]

    def blocks(self) -> Iterator[np.ndarray]:
        """The microphones and then the references, from the start."""
        origins = [(track, column) for track in self.tracks for column in range(track.channels)]
        picks = [origins.index(column) for column in self._columns]
        reader = SideBySide([self._placed(t) for t in self.tracks], [t.channels for t in self.tracks])
        left = self.frames if self.tracks[1:] else None  # a lone file's header may be wrong
        while len(block := reader.take(BLOCK_FRAMES if left is None else min(left, BLOCK_FRAMES))):
            left = left and left - len(block)
            yield block if picks == list(range(len(origins))) else block.take(picks, axis=1)

    def _picks(self, track: Track, columns: int | None = None) -> list[int]:
        return [column for origin, column in self._columns[:columns] if origin is track]

    def _sketch(self, track: Track, closing: ExitStack) -> Sketch:
        picks = self._picks(track, self.channels) or self._picks(track)
        store = closing.enter_context(TemporaryFile())  # noqa: SIM115
        return Sketch(track.name, (block[:, picks] for block in track.blocks()), track.samplerate, store)

    def _placed(self, track: Track) -> Iterator[np.ndarray]:
        place = self._places[track]
        late = round(place.start_s * self.samplerate)
        blocks = resampled(track.blocks(), track.channels, track.samplerate * place.speed, self.samplerate)
        early = max(0, -late)
        for block in chain(silence(late, track.channels), blocks):
            yield block[early:]
            early = max(0, early - len(block))
