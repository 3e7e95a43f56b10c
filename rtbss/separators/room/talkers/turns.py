"""Turns, from the people's changes of state."""

from collections.abc import Iterator

from rtbss.separators.room.talkers.track import State, Track
from rtbss.separators.room.talkers.tracker import Tracker
from rtbss.separators.talkers import Turn


class Turns:
    def __init__(self, review_s: float) -> None:
        self._review_s = review_s
        self._open: list[Track] = []

    def ended(self, tracker: Tracker) -> Iterator[Turn]:
        """Call it after each review. A track that turns out to be nobody, or somebody else, has no turn."""
        before, self._open = (
            self._open,
            [person for person in tracker.people if person.state is State.SPEAKING],
        )
        return (
            self._turn(person)
            for person in before
            if person.state is State.SILENT and not person.mostly_music
        )

    def conclude(self) -> Iterator[Turn]:
        before, self._open = self._open, []
        return (self._turn(person) for person in before if not person.mostly_music)

    def _turn(self, person: Track) -> Turn:
        start, end = (
            round(self._review_s * review, 3) for review in (person.turn_began, person.heard_at + 1)
        )
        return Turn(max(0, start), end, person.id)
