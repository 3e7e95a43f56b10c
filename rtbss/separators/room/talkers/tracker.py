"""Follows everyone who is heard. It alone decides how many talk, who is who, and who speaks now."""

from typing import NamedTuple

import numpy as np

from rtbss.algebra.lanes import WIDTH, zeros
from rtbss.separators.room.grid import MOST_BINS, MOST_PEOPLE, REVIEW, Grid
from rtbss.separators.room.talkers import judge, likeness, trials
from rtbss.separators.room.talkers.evidence import CHANCE, TALLIES, apportion, weigh
from rtbss.separators.room.talkers.homes import own_microphone
from rtbss.separators.room.talkers.music import Ripples
from rtbss.separators.room.talkers.onsets import Onsets
from rtbss.separators.room.talkers.signatures import Signatures
from rtbss.separators.room.talkers.track import REVIEW_S, State, Track
from rtbss.separators.room.talkers.trials import OTHER, SAME, Outcome, Trials

ROWS = MOST_PEOPLE + 3
"""The last rows are the candidates'."""
_WORTH_A_LOOK = 45  # recent rising bins that are nobody's
_BASS = slice(4)  # the bands up to 2 kHz
_CANCELLING, _JUST_S = 0.8, 2
_SETTLING = 20  # reviews in which a newcomer's own microphone is looked for at once
_SLOW, _RARE = 8, 64  # reviews from one look at what hardly changes to the next


class Portrait(NamedTuple):
    """Enough to know somebody again."""

    id: int
    home: int | None
    delays: np.ndarray
    learned: np.ndarray
    voice: np.ndarray


class Tracker:
    """Call `hear` with each step's spectra, and `review` after every REVIEW steps."""

    learning = True
    admitting = True
    """False when everybody is known in advance."""
    expected = MOST_PEOPLE
    """So many people are admitted sooner than any more."""
    crowded = False
    """Whether somebody has had to make way for a thirteenth."""

    def __init__(self, grid: Grid, channels: int) -> None:
        self.people: list[Track] = []
        """Oldest first."""
        self.candidates: list[Track] = []
        self.now = self.next_id = 0
        self.mistaken: list[Track] = []
        """From the latest review: those who have turned out to be nobody, or somebody else."""
        self.onsets, self.signatures = Onsets(grid.bins, channels), Signatures(ROWS, grid.bins, channels)
        self.tallies, self.bins = zeros((REVIEW, ROWS, len(TALLIES))), zeros((REVIEW, 3, ROWS, grid.bins))
        self._lately = np.zeros(ROWS, bool)
        self.loudness, self._lasting = zeros((2, MOST_PEOPLE, grid.bins))
        """Each person's power in this review."""
        self.microphones, self._channels = channels, list(range(channels))
        self._sample_s, self._cancelling = grid.short / (2 * MOST_BINS * grid.samplerate), False
        self._shares, self._sums = zeros((2, ROWS)), zeros((ROWS, len(TALLIES)))
        self.trials, self._together = Trials(), zeros((ROWS, ROWS))
        self._ripples, self._last = Ripples(), 0
        self._index()

    def hear(self, spectra: np.ndarray, first: int) -> None:
        """Take in the steps from the review's `first` on."""
        onsets, signatures, steps = self.onsets, self.signatures, len(spectra)
        if first == 0:
            self.loudness[:] = self._sums[:] = self._together[:] = 0
        onsets.hear(spectra, self.learning)
        self._last = steps - 1
        sound = (
            onsets.vectors,
            onsets.power,
            onsets.rising,
            onsets.echoing,
            onsets.precision,
            self.microphones,
        )
        known = self._rows, len(self.people), self.learning, signatures.vectors, self._shares
        seen = signatures.fresh, signatures.voices, signatures.unexplained
        weigh(*sound, *known, *seen, self._sums, self._together, self.tallies[:steps], self.bins)
        apportion(
            onsets.power[:steps],
            onsets.rising,
            self.rows,
            self._lately,
            self._lasting,
            self.bins,
            self.loudness,
        )

    def review(self, channels: list[int]) -> None:
        """`channels` are the usable ones."""
        self.now, self.mistaken = self.now + 1, []
        tracks = self.people + self.candidates
        for track in tracks:
            track.tally(self._sums[track.row].tolist(), self.now)
        if channels != self._channels:
            self.microphones, self._channels = len(channels), channels
            self.onsets.use(channels)
            self._doubt()
            self._refine(tracks)
        if self.learning:
            self._learn()
        self._index()

    def guide(self, loudness: np.ndarray, heard: np.ndarray) -> None:
        """Fill in the latest review's part of the learner's `Hop`."""
        loudness[:-1], loudness[-1] = self.loudness, REVIEW * self.onsets.floor[self._last]
        for person in self.people:
            heard[person.row] = person.heard_at == self.now

    def arrivals(self) -> np.ndarray:
        """(rows, channels) seconds, and NaN for channels that are not used."""
        return self.signatures.delays * np.where(self.onsets.usable, self._sample_s, np.nan)

    def portray(self, person: Track) -> Portrait:
        arrays = self.signatures.delays, self.signatures.learned, self.signatures.voices
        return Portrait(person.id, person.home, *(array[person.row].copy() for array in arrays))

    def welcome(self, portrait: Portrait) -> Track:
        """Take in somebody who is known from before."""
        person = Track.known(self._free_row(), self.now, portrait.id, portrait.home)
        self.signatures.put(person.row, *portrait[2:], self.onsets.precision)
        self.people.append(person)
        self.next_id = max(self.next_id, person.id + 1)
        self._index()
        return person

    def _learn(self) -> None:
        if slow := self.now % _SLOW == 0:
            self.onsets.review()
            for person in self.people:
                if not person.lately(self.now):
                    self.signatures.anchor(person.row)
                elif person.heard < _SETTLING * 2 or self.now % _RARE == 0:
                    self.signatures.realign(person.row)
                    if self.admitting:
                        self._find_home(person)
        for person in self.people:
            if not person.in_earnest(self.now):
                self.signatures.discard(person.row)
        self._refine([track for track in self.people + self.candidates if slow or track.share > 0.1])
        last = self._last
        self._ripples.tally(
            self.onsets.power[last], self.onsets.floor[last], self.bins[last, CHANCE], self.people
        )
        if not self._cancelling and self.onsets.echo > _CANCELLING:  # till now, it passed for a person
            self._cancelling = True
            self._doubt()
        for young in self.trials:
            if young.heard_at == self.now and young.heard < _SETTLING:
                self._find_home(young)
        self.trials.follow(self._together, self.now)
        for track in list(self.trials):
            if track in self.trials:
                self._try(track)
        if len(self.candidates) < ROWS - MOST_PEOPLE and self.microphones > 1:
            self._look()

    def features(self, young: Track) -> np.ndarray:
        """A row for each person whom the track may be."""
        signatures, precision, row = self.signatures, self.onsets.precision, young.row
        motions = signatures.motions.take(self._channels, axis=2)
        alone = likeness.inspect(signatures.learned[row], signatures.delays[row], precision)
        own, pairs = judge.describe(young, self.microphones, alone, self.now), []
        for person, rivalry in self.trials[young].items():
            alike = likeness.compare(
                motions, signatures.vectors, signatures.voices, row, person.row, precision
            )
            rivalry.angle = alike[likeness.ANGLE] if young.home == person.home else np.pi
            pairs.append(judge.compare(young, person, rivalry, alike, self.now))
        return np.array([own + pair for pair in pairs or [judge.ALONE]], np.float32)

    def verdict(self, young: Track) -> np.ndarray:
        return judge.judge(self.features(young))

    def _doubt(self) -> None:
        """Forget whoever has just appeared: it was a loudspeaker, or a microphone that was failing."""
        for track in [track for track in self.trials if (self.now - track.born) * REVIEW_S < _JUST_S]:
            self._forget(track)

    def _look(self) -> None:
        if self.signatures.unexplained_bins() > _WORTH_A_LOOK:
            row = min(set(range(MOST_PEOPLE, ROWS)) - {track.row for track in self.candidates})
            self.candidates.append(candidate := Track(row, self.now))
            self.signatures.begin(row, self.onsets.coherence, self.onsets.precision)
            self._shares[:, row] = 0
            self.trials.open(candidate, self.people, self.now)

    def _try(self, young: Track) -> None:
        if trials.lapsed(young, self.now):
            self._forget(young)
        elif trials.due(young, self.now):
            expected = len(self.people) - (young in self.people) < self.expected
            chances = self.verdict(young)
            young.familiar = bool(self.trials[young]) and chances[:, SAME].max() > chances[:, OTHER].min()
            outcome, person = self.trials.decide(young, chances, self.admitting, expected)
            if person:
                self.merge(young, person, outcome is Outcome.MOVED)
            elif outcome is Outcome.ADMITTED:
                self._admit(young)
            elif outcome:
                self._forget(young)

    def _admit(self, candidate: Track) -> None:
        row = self._free_row()
        self.signatures.copy(row, candidate.row)
        self._shares[:, row] = self._shares[0, candidate.row]
        self.candidates.remove(candidate)
        candidate.row, candidate.id, self._lasting[row] = row, self.next_id, 0
        candidate.state, candidate.turn_began, candidate.heard_at = (
            State.SPEAKING,
            candidate.born - 1,
            self.now,
        )
        for rival in list(self.candidates):  # it was not tried against this person
            self._forget(rival)
        for person, rivalry in self.trials[candidate].items():
            if person.woke_at > candidate.born - _SLOW and rivalry.overtaken:
                person.unhear()
        self.people.append(candidate)
        self.next_id += 1
        self._find_home(candidate)

    def merge(self, young: Track, person: Track, moved: bool) -> None:
        if moved:
            self.signatures.leap(person.row, young.row)
            self._shares[:, person.row] = self._shares[0, young.row]
            if person.state is State.SILENT:
                person.state, person.turn_began = State.SPEAKING, max(young.born - 1, person.heard_at + 2)
            person.heard_at = self.now
        self._forget(young)

    def _forget(self, track: Track) -> None:
        self.mistaken.append(track)
        self._remove(track)

    def _remove(self, track: Track) -> None:
        (self.candidates if track.state is State.CANDIDATE else self.people).remove(track)
        self.trials.strike(track)

    def _find_home(self, person: Track) -> None:
        direct = self.signatures.powers(person.row, _BASS)
        reverberant = np.einsum("bii->i", self.onsets.coherence[_BASS, :, ::WIDTH])
        person.home = own_microphone(
            direct, reverberant, self.arrivals()[person.row], self._channels, person.home
        )

    def _free_row(self) -> int:
        """For a thirteenth, that of whoever has been silent longest."""
        if len(self.people) == MOST_PEOPLE:
            self.crowded = True
            self._remove(min(self.people, key=lambda person: max(person.heard_at, person.born)))
        return min(set(range(MOST_PEOPLE)) - {person.row for person in self.people})

    def _refine(self, tracks: list[Track]) -> None:
        for track in tracks:
            self.signatures.refine(track.row, self.onsets.precision)

    def _index(self) -> None:
        self._rows = np.array([track.row for track in self.people + self.candidates], np.intp)
        self.rows = self._rows[: len(self.people)]
        """The people's."""
        for person in self.people:
            self._lately[person.row] = person.lately(self.now)
