"""Who holds which output."""

from rtbss.separators.room.talkers.track import State, Track


class Seats:
    """A person keeps their output for as long as there are enough. Then the longest silent gives way."""

    def __init__(self, outputs: int) -> None:
        self.holders: list[Track | None] = [None] * outputs

    @property
    def next(self) -> int | None:
        """The output that a newcomer would get, and which carries their first syllable meanwhile."""
        if None in self.holders:
            return self.holders.index(None)
        silent = [
            (held.heard_at, k) for k, held in enumerate(self.holders) if held and held.state is State.SILENT
        ]
        return min(silent)[1] if silent else None

    def of(self, person: Track) -> int | None:
        return self.holders.index(person) if person in self.holders else None

    def review(self, people: list[Track]) -> None:
        self.holders = [holder if holder in people else None for holder in self.holders]
        for person in people:
            if person.state is State.SPEAKING and person not in self.holders:
                self._seat(person)

    def offer(self, person: Track, output: int | None) -> bool:
        """Seat somebody at one particular output, if it is there and free."""
        if free := output is not None and self.holders[output : output + 1] == [None]:
            self.holders[output or 0] = person
        return free

    def _seat(self, person: Track) -> None:
        (first, *others), output = self.holders, self.next
        if self.offer(person, person.home):
            return
        if first and not others and person.busy < first.busy / 2:
            output = 0  # a lone output is for a command, rather than for the television that it interrupts
        if output is not None:
            self.holders[output] = person
