"""A new track is on trial: it may turn out to be nobody, or somebody who was known before."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from rtbss.separators.room.talkers.track import REVIEW_S, State, Track

NOBODY, SAME, OTHER = range(3)
"""What a young track may be to an older one."""
_PATIENCE_S, _LONGEST_CANDIDACY_S = 0.2, 3
_PROMISE = 15  # a gain that earns a candidate as much patience again
_YOUNG_S = 8  # of speech
_PASSING_S, _FORGOTTEN_S = 0.4, 5  # heard for less and then silent, it was a cough or a door
_HEARINGS, _HEARD_AGAIN = 3, 4  # before a candidate is judged; and from one look at a person to the next
_EVEN, _LIKELY, _SURE, _CERTAIN = 0.5, 0.7, 0.87, 0.97  # admitting can be undone, and moving somebody cannot
_HASTE = 0.025  # each review in which a candidate is heard asks for less certainty
_LINGERING = 20  # such reviews: to stay in doubt any longer would lose more speech than a mistake
_TAKEOVER = 1.2  # times a person's own bins: then they have moved to where the young track is
_KEPT = 0.97
_NEAR, _FAR = 0.5, 0.9  # radians
_LEADS, _YIELDS = 0.4, 0.15


class Outcome(Enum):
    ADMITTED = "is a new person"
    DROPPED = "is nobody"
    ECHO = "is a reflection of somebody"
    MOVED = "is where somebody has gone"


@dataclass
class Rivalry:
    """How a young track and an older one have lately shared the sound."""

    silent_before: int
    angle: float = 0
    """Between them, when last compared. People with different own microphones are opposite."""
    mine: float = 0
    theirs: float = 0
    """Their bins."""
    my_lead: float = 0
    their_lead: float = 0
    """Reviews that each had nearly to itself."""
    my_square: float = 0
    their_square: float = 0
    product: float = 0
    """Of their bins, step by step. One mouth fills both tracks at once, while two take turns."""
    heard: int = 0
    changes: int = 0
    """Of the lead. The young track has it after an odd number."""

    @property
    def overtaken(self) -> bool:
        return self.mine > _TAKEOVER * self.theirs

    def tally(self, young: Track, older: Track, products: np.ndarray, now: int) -> None:
        y, o, kept = young.row, older.row, _KEPT ** min(1, 3 * (young.part + older.part))
        self.mine, self.theirs = kept * self.mine + young.kept, kept * self.theirs + older.kept
        self.my_lead, self.their_lead = (
            kept * self.my_lead + young.part**4,
            kept * self.their_lead + older.part**4,
        )
        self.my_square += products.item(y, y)
        self.their_square += products.item(o, o)
        self.product += products.item(y, o)
        self.heard += older.heard_at == now
        leader, other = (young, older) if self.changes % 2 else (older, young)
        self.changes += other.part > _LEADS and leader.part < _YIELDS


class Trials(dict[Track, dict[Track, Rivalry]]):
    """Each young track's rivalries with those who were there before it."""

    def open(self, candidate: Track, people: list[Track], now: int) -> None:
        self[candidate] = {person: Rivalry(now - person.heard_at) for person in people}

    def strike(self, track: Track) -> None:
        self.pop(track, None)
        for elders in self.values():
            elders.pop(track, None)

    def follow(self, products: np.ndarray, now: int) -> None:
        """Take in a review. Whoever has spoken for long enough is beyond doubt."""
        for young, elders in list(self.items()):
            if young.heard * REVIEW_S > _YOUNG_S:
                del self[young]
                continue
            for older, rivalry in elders.items():
                if young.part + older.part > 0.05:
                    rivalry.tally(young, older, products, now)

    def decide(
        self, young: Track, chances: np.ndarray, admitting: bool, expected: bool
    ) -> tuple[Outcome | None, Track | None]:
        """From the judge's `chances` against each elder: what the track is, if that is clear, and whose."""
        elders, candidate = self[young], young.state is State.CANDIDATE
        haste, least = _HASTE * young.heard, _LIKELY if elders and young.heard < _LINGERING else _EVEN
        least = _SURE if any(each.angle < _NEAR for each in elders.values()) else least
        asked = max(least, (_SURE if expected else _CERTAIN) - haste)
        if candidate and admitting and chances[:, OTHER].min() > asked:
            return Outcome.ADMITTED, None
        if not candidate and chances[:, NOBODY].mean() > _SURE:
            return Outcome.DROPPED, None
        if not elders:
            return None, None
        person, same = list(elders)[chances[:, SAME].argmax()], chances[:, SAME].max()
        if same > _needed(elders[person].angle, candidate, admitting, haste):
            if elders[person].overtaken:
                return Outcome.MOVED, person
            if same > _CERTAIN or not candidate:
                return Outcome.ECHO, person
        return None, None


def _needed(angle: float, candidate: bool, admitting: bool, haste: float) -> float:
    """To take a track for somebody known. A step is likelier than a close neighbour; a leap is not."""
    if angle < _NEAR or (candidate and not admitting):
        return 1 - _LIKELY
    return max(_EVEN if angle < _FAR else _SURE, _CERTAIN - haste) if candidate else _LIKELY


def lapsed(young: Track, now: int) -> bool:
    idle_s = (now - max(young.noticed_at, young.born)) * REVIEW_S
    if young.state is not State.CANDIDATE:
        return idle_s > _FORGOTTEN_S and young.heard * REVIEW_S < _PASSING_S
    patience_s = _PATIENCE_S * (1 + min(young.gain / _PROMISE, 6))
    return idle_s > patience_s or (now - young.born) * REVIEW_S > _LONGEST_CANDIDACY_S


def due(young: Track, now: int) -> bool:
    """Whether there is something new to judge it by."""
    again = young.state is State.CANDIDATE or young.noticed % _HEARD_AGAIN == 0
    return young.noticed_at == now and young.heard >= _HEARINGS and again
