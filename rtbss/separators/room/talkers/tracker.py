"""Follows everyone who is heard. It alone decides how many talk, who is who, and who speaks now."""

from typing import NamedTuple

import numpy as np

from rtbss.algebra.lanes import WIDTH, zeros
from rtbss.separators.room.grid import MOST_BINS, MOST_PEOPLE, REVIEW, Grid
from rtbss.separators.room.talkers import judge, likeness
from rtbss.separators.room.talkers.evidence import CHANCE, TALLIES, apportion, weigh
from rtbss.separators.room.talkers.homes import own_microphone
from rtbss.separators.room.talkers.judge import NOBODY, OTHER, SAME, Meanwhile
from rtbss.separators.room.talkers.music import Ripples
from rtbss.separators.room.talkers.onsets import Onsets
from rtbss.separators.room.talkers.signatures import Signatures
from rtbss.separators.room.talkers.track import REVIEW_S, State, Track

ROWS = MOST_PEOPLE + 3
"""The last rows are the candidates'."""
_WORTH_A_LOOK = 60  # recent rising bins that are nobody's
_PATIENCE_S, _LONGEST_TRIAL_S = 0.2, 3
_PROMISE = 15  # a gain that earns a candidate as much patience again
_YOUNG_S = 3  # of speech: until then, a person may turn out to be somebody else
_CERTAIN, _HASTE = 0.97, 0.02  # each review in which a candidate is heard asks for less certainty
_LIKELY, _NOBODY = 0.7, 0.9
_HEARINGS = 3  # before a candidate is judged
_PASSING_S, _FORGOTTEN_S = 0.4, 5  # heard for less and then silent, it was a cough or a door
_BASS = slice(4)  # the bands up to 2 kHz
_TAKEOVER = 1.5  # times a person's own bins: then they have moved to where the young track is
_CANCELLING, _JUST_S = 0.8, 2
_SETTLING = 20  # reviews in which a newcomer's own microphone is looked for at once
_SLOW = 8  # reviews from one look at what hardly changes to the next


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
    crowded = False
    """Whether somebody has had to make way for a thirteenth."""

    def __init__(self, grid: Grid, channels: int) -> None:
        self.people: list[Track] = []
        """Oldest first."""
        self.candidates: list[Track] = []
        self.now = self.next_id = 0
        self.merged: list[tuple[Track, Track]] = []
        """From the latest review: who has turned out to be whom."""
        self.onsets, self.signatures = Onsets(grid.bins, channels), Signatures(ROWS, grid.bins, channels)
        self.tallies, self.bins = zeros((REVIEW, ROWS, len(TALLIES))), zeros((REVIEW, 3, ROWS, grid.bins))
        self._lately = np.zeros(ROWS, bool)
        self.loudness, self._lasting = zeros((2, MOST_PEOPLE, grid.bins))
        """Each person's power in this review."""
        self.microphones, self._channels = channels, list(range(channels))
        self._sample_s, self._cancelling = grid.short / (2 * MOST_BINS * grid.samplerate), False
        self._shares, self._sums = zeros((2, ROWS)), zeros((ROWS, len(TALLIES)))
        self._young: dict[Track, dict[Track, Meanwhile]] = {}
        self._ripples, self._last = Ripples(), 0
        self._index()

    def hear(self, spectra: np.ndarray, first: int) -> None:
        """Take in the steps from the review's `first` on."""
        onsets, signatures, steps = self.onsets, self.signatures, len(spectra)
        if first == 0:
            self.loudness[:] = self._sums[:] = 0
        onsets.hear(spectra, self.learning)
        self._last = steps - 1
        heard = onsets.vectors, onsets.power, onsets.rising, onsets.precision, self.microphones
        known = self._rows, len(self.people), self.learning, signatures.vectors, self._shares
        weigh(
            *heard,
            *known,
            signatures.fresh,
            signatures.voices,
            signatures.unexplained,
            self._sums,
            self.tallies[:steps],
            self.bins,
        )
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
        self.now, self.merged = self.now + 1, []
        tracks, tallies, echo = (
            self.people + self.candidates,
            (self._sums / REVIEW).tolist(),
            self.onsets.echo,
        )
        for track in tracks:
            track.tally(tallies[track.row], echo, self.now)
        if channels != self._channels:
            self.microphones, self._channels = len(channels), channels
            self.onsets.use(channels)
            self._doubt()
            self._refine(tracks)
        if self.learning:
            self._learn(echo)
        self._index()

    def guide(self) -> tuple[np.ndarray, ...]:
        """For the learner's `Hop`: all but its audio, for the latest review."""
        heard = np.zeros((1, MOST_PEOPLE))
        for person in self.people:
            heard[0, person.row] = person.heard_at == self.now
        loudness = np.concatenate([self.loudness, REVIEW * self.onsets.floor[self._last, None]])
        bass, places = self.signatures.vectors[:MOST_PEOPLE, 0], self.signatures.delays[:MOST_PEOPLE]
        return loudness[None], heard, bass[None].copy(), places[None].copy()

    def arrivals(self) -> np.ndarray:
        """(rows, channels) seconds, and NaN for channels that are not used."""
        return self.signatures.delays * np.where(self.onsets.usable, self._sample_s, np.nan)

    def portray(self, person: Track) -> Portrait:
        arrays = self.signatures.delays, self.signatures.learned, self.signatures.voices
        return Portrait(person.id, person.home, *(array[person.row].copy() for array in arrays))

    def welcome(self, portrait: Portrait) -> Track:
        """Take in somebody who is known from before."""
        if len(self.people) == MOST_PEOPLE:
            self._forget(min(self.people, key=lambda person: person.heard_at))
        person = Track.known(self._free_row(), self.now, portrait.id, portrait.home)
        self.signatures.put(person.row, *portrait[2:], self.onsets.precision)
        self.people.append(person)
        self.next_id = max(self.next_id, person.id + 1)
        self._index()
        return person

    def _learn(self, echo: float) -> None:
        if slow := self.now % _SLOW == 0:
            self.onsets.review()
            for person in self.people:
                if not person.lately(self.now):
                    self.signatures.anchor(person.row)
                elif self.admitting:
                    self._find_home(person)
        self._refine([track for track in self.people + self.candidates if slow or track.share > 0.1])
        last = self._last
        self._ripples.tally(
            self.onsets.power[last], self.onsets.floor[last], self.bins[last, CHANCE], self.people
        )
        if (
            echo > _CANCELLING and not self._cancelling
        ):  # until now, the loudspeaker sounded like anybody else
            self._cancelling = True
            self._doubt()
        for young in self._young:
            if young.heard_at == self.now and young.heard < _SETTLING:
                self._find_home(young)
        for track in list(self._young):
            if track in self._young:
                self._try(track)
        if len(self.candidates) < ROWS - MOST_PEOPLE and self.microphones > 1:
            self._look()

    def features(self, young: Track) -> np.ndarray:
        """A row for each person whom the track may be."""
        signatures, precision, row = self.signatures, self.onsets.precision, young.row
        motions = signatures.motions.take(self._channels, axis=2)
        alone = likeness.inspect(signatures.learned[row], signatures.delays[row], precision)
        own, pairs = judge.describe(young, self.microphones, alone, self.now), []
        for person, meanwhile in self._young[young].items():
            alike = likeness.compare(
                motions, signatures.vectors, signatures.voices, row, person.row, precision
            )
            pairs.append(judge.compare(young, person, meanwhile, alike, self.now))
        return np.array([own + pair for pair in pairs or [judge.ALONE]], np.float32)

    def verdict(self, young: Track) -> np.ndarray:
        return judge.judge(self.features(young))

    def _doubt(self) -> None:
        """Forget whoever has just appeared: it was a loudspeaker, or a microphone that was failing."""
        for track in [track for track in self._young if (self.now - track.born) * REVIEW_S < _JUST_S]:
            self._forget(track)

    def _look(self) -> None:
        if self.signatures.unexplained_bins() > _WORTH_A_LOOK:
            row = min(set(range(MOST_PEOPLE, ROWS)) - {track.row for track in self.candidates})
            self.candidates.append(candidate := Track(row, self.now))
            self.signatures.begin(row, self.onsets.precision)
            self._shares[:, row] = 0
            self._young[candidate] = {person: Meanwhile(self.now - person.heard_at) for person in self.people}

    def _try(self, young: Track) -> None:
        elders, candidate = self._young[young], young.state is State.CANDIDATE
        for person, meanwhile in elders.items():
            meanwhile.tally(young, person, self.now)
        if self._spent(young):
            self._forget(young)
        elif not candidate and young.heard * REVIEW_S > _YOUNG_S:
            del self._young[young]
        elif (
            young.noticed_at == self.now
            and young.heard >= _HEARINGS
            and (candidate or young.noticed % 4 == 0)
        ):
            self._decide(young, self.verdict(young))

    def _decide(self, young: Track, chances: np.ndarray) -> None:
        elders, candidate = self._young[young], young.state is State.CANDIDATE
        sure = max(0.5, _CERTAIN - _HASTE * young.heard) if candidate else _CERTAIN
        same = chances[:, SAME].max() if elders else 0
        if candidate and self.admitting and chances[:, OTHER].min() > sure:
            self._admit(young)
        elif not candidate and chances[:, NOBODY].mean() > _NOBODY:
            self._forget(young)
        elif same > (max(sure, _LIKELY) if self.admitting else 1 - _LIKELY):
            person = list(elders)[chances[:, SAME].argmax()]
            moved = young.bins > _TAKEOVER * elders[person].bins
            if moved or same > _CERTAIN:
                self._merge(young, person, moved)

    def _spent(self, young: Track) -> bool:
        idle_s = (self.now - max(young.noticed_at, young.born)) * REVIEW_S
        if young.state is not State.CANDIDATE:
            return idle_s > _FORGOTTEN_S and young.heard * REVIEW_S < _PASSING_S
        patience_s = _PATIENCE_S * (1 + min(young.gain / _PROMISE, 6))
        return idle_s > patience_s or (self.now - young.born) * REVIEW_S > _LONGEST_TRIAL_S

    def _admit(self, candidate: Track) -> None:
        if len(self.people) == MOST_PEOPLE:
            self._forget(min(self.people, key=lambda person: person.heard_at))
            self.crowded = True
        row = self._free_row()
        self._copy(row, candidate.row)
        self.candidates.remove(candidate)
        candidate.row, candidate.id, self._lasting[row] = row, self.next_id, 0
        candidate.state, candidate.turn_began, candidate.heard_at = (
            State.SPEAKING,
            candidate.born - 1,
            self.now,
        )
        for rival in list(self.candidates):  # it was not tried against this person
            self._forget(rival)
        for person, meanwhile in self._young[candidate].items():
            if person.woke_at > candidate.born - _SLOW and meanwhile.bins < candidate.bins / _TAKEOVER:
                person.unhear()
        self.people.append(candidate)
        self.next_id += 1
        self._find_home(candidate)

    def _merge(self, young: Track, person: Track, moved: bool) -> None:
        if moved:
            self._copy(person.row, young.row)
            if person.state is State.SILENT:
                person.state, person.turn_began = State.SPEAKING, max(young.born - 1, person.heard_at + 2)
            person.heard_at = self.now
        if young.state is not State.CANDIDATE:
            self.merged.append((young, person))
        self._forget(young)

    def _forget(self, track: Track) -> None:
        (self.candidates if track.state is State.CANDIDATE else self.people).remove(track)
        self._young.pop(track, None)
        for elders in self._young.values():
            elders.pop(track, None)

    def _find_home(self, person: Track) -> None:
        direct = self.signatures.powers(person.row, _BASS)
        reverberant = np.einsum("bii->i", self.onsets.coherence[_BASS, :, ::WIDTH])
        person.home = own_microphone(
            direct, reverberant, self.arrivals()[person.row], self._channels, person.home
        )

    def _free_row(self) -> int:
        return min(set(range(MOST_PEOPLE)) - {person.row for person in self.people})

    def _copy(self, row: int, source: int) -> None:
        self.signatures.copy(row, source)
        self._shares[:, row] = self._shares[0, source]

    def _refine(self, tracks: list[Track]) -> None:
        for track in tracks:
            self.signatures.refine(track.row, self.onsets.precision)

    def _index(self) -> None:
        self._rows = np.array([track.row for track in self.people + self.candidates], np.intp)
        self.rows = self._rows[: len(self.people)]
        """The people's."""
        for person in self.people:
            self._lately[person.row] = person.lately(self.now)
