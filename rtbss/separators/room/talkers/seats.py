"""Who holds which output."""

from rtbss.separators.room.talkers.track import INCESSANT, REVIEW_S, State, Track

_UNPROVEN_S = 1.5  # heard for less, somebody may yet be a reflection
_LEADING = 0.5
_FRESH_S, _ABANDONED_S = 3, 15


class Seats:
    """A person keeps their output for as long as there are enough. Then the longest silent gives way."""

    def __init__(self, outputs: int) -> None:
        self.holders: list[Track | None] = [None] * outputs
        self.wanted: int | None = None
        """The microphone of a candidate who has one: they will get the output of that number."""
        self._displaced: list[Track | None] = [None] * outputs

    @property
    def next(self) -> int | None:
        """The output that a newcomer would get, and which carries their first syllable meanwhile."""
        if self.wanted is not None and self.holders[self.wanted : self.wanted + 1] == [None]:
            return self.wanted
        claims = [
            (0, 0, k) if not held else (1, 0, k) if held.music else (2, held.heard_at, k)
            for k, held in enumerate(self.holders)
            if not held or held.music or held.state is State.SILENT
        ]
        return min(claims)[-1] if claims else None

    def of(self, person: Track) -> int | None:
        return self.holders.index(person) if person in self.holders else None

    def offer(self, person: Track, output: int | None) -> bool:
        """Seat somebody at one particular output, if it is there and free."""
        if free := output is not None and self.holders[output : output + 1] == [None]:
            self.holders[output or 0] = person
        return free

    def review(self, people: list[Track], now: int) -> None:
        self.holders = [holder if holder in people else None for holder in self.holders]
        for person in people:
            waiting = person.state is State.SPEAKING and person not in self.holders
            if (
                waiting
                and not self.offer(person, person.home)
                and (k := self._choice(person, now)) is not None
            ):
                self._displaced = [None if each is person else each for each in self._displaced]
                self._displaced[k], self.holders[k] = self.holders[k], person

    def _choice(self, person: Track, now: int) -> int | None:
        output = self.next
        if output is not None and not (holder := self.holders[output]):
            return output
        if person.music:
            return (
                output
                if output is not None and holder and holder.music and _less_steady(person, holder)
                else None
            )
        if (
            len(self.holders) == 1
            and (only := self.holders[0])
            and only.busy > max(INCESSANT, 2 * person.busy)
        ):
            return 0  # a lone output is for a command, rather than for the television that it interrupts
        for k, (before, held) in enumerate(zip(self._displaced, self.holders, strict=True)):
            if before is person and len(self.holders) > 1 and held and held.heard * REVIEW_S < _UNPROVEN_S:
                return k if person.heard > held.heard else output
        if output is None or not holder or holder.music:
            return output
        if person.share < _LEADING:  # a reflection is heard now and then, but never leads
            return None
        # What goes on and on, like a television, does not slip in whenever a person pauses.
        incessant = person.busy > 1 - INCESSANT and (now - person.turn_began) * REVIEW_S > _FRESH_S
        return None if incessant and (now - holder.heard_at) * REVIEW_S < _ABANDONED_S else output


def _less_steady(track: Track, other: Track) -> bool:
    """A voice that is heard through music may pass for music too, but clearly less so."""
    return track.held / track.rippled < 0.85 * other.held / other.rippled
