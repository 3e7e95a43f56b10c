"""Who holds which output."""

import numpy as np

from rtbss.separators.room.talkers.track import INCESSANT, REVIEW_S, State, Track

_UNPROVEN_S = 1.5  # heard for less, somebody may yet be a reflection
_LEADING, _SUSPECT = 0.5, 0.3
_FRESH_S, _ABANDONED_S = 3, 15


class Seats:
    """A person keeps their output for as long as there are enough. Then the longest silent gives way."""

    def __init__(self, outputs: int) -> None:
        self.holders: list[Track | None] = [None] * outputs
        self.wanted: int | None = None
        """The microphone of a candidate who has one: they will get the output of that number."""
        self._displaced: list[Track | None] = [None] * outputs
        self._side, self._television = 0, False

    @property
    def places(self) -> list[Track | None]:
        """Whom the audio path filters for. A lone output is the sum of two: its holder and an interrupter."""
        return self.holders if len(self.holders) > 1 else [*self.holders, None][:: 1 - 2 * self._side]

    @property
    def vacant(self) -> int | None:
        """The place that carries a newcomer's first syllable."""
        if len(self.holders) > 1:
            return self.next
        if self.next is None:
            return 1 - self._side if self.yielding else None
        return self._side ^ self._television

    @property
    def yielding(self) -> bool:
        """A lone output is for a command, rather than for the television that it interrupts."""
        first, *others = self.holders
        return not others and first is not None and first.state is State.SPEAKING and first.busy > INCESSANT

    def awaited(self, people: list[Track]) -> list[Track]:
        """Those without an output who would get one if they spoke."""
        busiest = INCESSANT / 2 if self.yielding else INCESSANT
        return [person for person in people if person not in self.holders and person.busy < busiest]

    @property
    def next(self) -> int | None:
        """The output that a newcomer would get."""
        if self.wanted is not None and self.holders[self.wanted : self.wanted + 1] == [None]:
            return self.wanted
        if None in self.holders:
            return self.holders.index(None)
        claims = [
            (not held.music, 0 if held.music else held.heard_at, k)
            for k, held in enumerate(self.holders)
            if held and (held.state is State.SILENT or held.music)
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
        before, aside = self.holders[0], self.vacant == 1 - self._side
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
        self._side ^= aside and self.holders[0] not in (before, None)  # a command stays where it began
        self._television = any(each.busy > INCESSANT and each not in self.holders for each in people)

    def _choice(self, person: Track, now: int) -> int | None:
        output = self.next
        holder = None if output is None else self.holders[output]
        if output is not None and not holder:
            return output
        if person.music:  # a voice that is heard through music may pass for it, but clearly less so
            steadier = holder and holder.music and person.steadiness < 0.85 * holder.steadiness
            return output if steadier else None
        if self.yielding and (only := self.holders[0]) and only.busy > 2 * person.busy:
            return 0
        for k, (before, held) in enumerate(zip(self._displaced, self.holders, strict=True)):
            if before is person and len(self.holders) > 1 and held and held.heard * REVIEW_S < _UNPROVEN_S:
                return k if person.heard > held.heard else output
        if not holder:
            return self._steadiest(person)
        if holder.music:
            return output
        if person.share < _LEADING:  # a reflection is heard now and then, but never leads
            return None
        # What goes on and on, like a television, does not slip in whenever a person pauses.
        incessant = person.busy > 1 - INCESSANT and (now - person.turn_began) * REVIEW_S > _FRESH_S
        return None if incessant and (now - holder.heard_at) * REVIEW_S < _ABANDONED_S else output

    def _steadiest(self, person: Track) -> int | None:
        """When all outputs are in use, less is needed to take one of them for music."""
        bar = max(_SUSPECT, 2 * person.steadiness) if person.heard * REVIEW_S > _UNPROVEN_S else np.inf
        steadiness = [held.steadiness if held and held.busy > INCESSANT else 0 for held in self.holders]
        return int(np.argmax(steadiness)) if max(steadiness) > bar else None
