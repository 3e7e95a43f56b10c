"""The people whom the separator hears, with their tags, their turns and the events that programs follow."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from rtbss.audio.base import NamedTurn
from rtbss.engine.levels import SILENCE_DB
from rtbss.engine.status import TalkerStatus
from rtbss.engine.tags import Tags
from rtbss.engine.unmuted import Unmuted
from rtbss.errors import RtbssError
from rtbss.separators.base import Separator
from rtbss.separators.talkers import Talker

log = logging.getLogger(__name__)

_KEPT_EVENTS = 4096

Kind = Literal["appeared", "started", "stopped", "moved", "forgotten"]


@dataclass(frozen=True)
class Event:
    event: Kind
    """`moved` is to another output, or to none."""
    time_s: float
    talker: int
    name: str
    output: int | None
    direction: int | None


class People:
    """The processing thread calls `begin` and `observe`. Any thread may do the rest."""

    def __init__(self, separator: Separator) -> None:
        self.tags = Tags()
        self.talkers: Sequence[Talker] = ()
        self.speaking_s: dict[int, float] = {}
        """In each person's turns that have ended."""
        self.event_count = 0
        self._events: deque[Event] = deque(maxlen=_KEPT_EVENTS)
        self._speaking: set[int] = set()
        self._last_outputs: dict[int, int] = {}
        self._unmuted: dict[int, Unmuted] = {}
        self._lock = threading.RLock()
        self.begin(separator, 0.0)

    def name_of(self, talker: int) -> str:
        return self.tags.names.get(talker) or f"Talker {talker}"

    def name(self, talker: int, name: str) -> None:
        with self._lock:
            self._check([talker])
            self.retag(lambda tags: tags.naming(talker, name))

    def mute(self, talkers: Sequence[int] | None = None, muted: bool = True) -> None:
        """Silence these people, or everyone, in every output. While anyone is, so are the microphones."""
        with self._lock:
            self._check(talkers or ())
            tags = self.tags.muting(talkers, muted)
            states = {tags.is_muted(talker.id) for talker in self.talkers}
            if talkers and len(states) == 1 and not self._separator.finds_talkers:  # nobody else can come
                tags = tags.muting(None, muted)
            self.tags = tags

    def retag(self, change: Callable[[Tags], Tags]) -> None:
        with self._lock:
            before = self.tags
            tags = change(before)
            self.tags = tags = tags.without(set(tags.exceptions) - {talker.id for talker in self.talkers})
        if tags.silenced and not before.silenced:
            log.warning("%s", tags.silenced)

    def status(self, source_db: Sequence[float]) -> tuple[TalkerStatus, ...]:
        tags, compass = self.tags, self._separator.compass
        levels = dict[int | None, float](enumerate(source_db))
        return tuple(
            TalkerStatus(
                id=talker.id,
                name=self.name_of(talker.id),
                output=talker.output,
                active=talker.speaking and not tags.is_muted(talker.id),
                muted=tags.is_muted(talker.id),
                level_db=levels.get(talker.output, SILENCE_DB),
                direction=_degrees(talker.direction),
                mirror_direction=_degrees(compass.mirrored(talker.direction) if compass else None),
                speaking_s=self.speaking_s.get(talker.id, 0.0),
            )
            for talker in self.talkers
        )

    def events_since(self, count: int) -> tuple[list[Event], int]:
        """Those after the first `count`, as far as they are kept; and the count now."""
        with self._lock:
            new = min(self.event_count - count, len(self._events))
            return [self._events[index] for index in range(-new, 0)], self.event_count

    def introduction(self) -> tuple[list[Event], int]:
        """The events that bring a newcomer up to date, and the count now."""
        with self._lock:
            present = [self._event("appeared", talker) for talker in self.talkers]
            speaking = [self._event("started", each) for each in self.talkers if each.id in self._speaking]
            return present + speaking, self.event_count

    def farewell(self) -> list[Event]:
        """For those who go on to follow another engine."""
        return [self._event("forgotten", talker) for talker in self.talkers]

    def begin(self, separator: Separator, time_s: float, forgetting: str | None = None) -> None:
        """Follow a separator whose clock starts now. `forgetting` says why its ids mean other people."""
        with self._lock:
            self._now_s = time_s
            if forgetting and self.talkers:
                self.retag(lambda tags: tags.forgotten(forgetting))
                self._update(())
            self._separator, self._origin_s = separator, time_s
            self._update(separator.talkers)

    def observe(self, time_s: float) -> list[NamedTurn]:
        """Catch up with the separator. Gives the turns that have ended, without what was muted of them."""
        if self.tags is not self._seen_tags:
            with self._lock:
                self._update(self.talkers)
        turns, tags, self._now_s = [], self.tags, time_s
        for start_s, end_s, talker in self._separator.turns():
            who = talker, self._last_outputs.get(talker), tags.names.get(talker), tags.generation
            unmuted = self._unmuted.get(talker) or Unmuted(tags.is_muted(talker))
            for start, end in unmuted.parts(self._origin_s + start_s, self._origin_s + end_s):
                self.speaking_s[talker] = self.speaking_s.get(talker, 0) + end - start
                turns.append(NamedTurn(start, end, *who))
        if (talkers := self._separator.talkers) != self.talkers:
            with self._lock:
                self._update(talkers)
        return turns

    def end(self) -> None:
        """Nobody speaks once the audio has ended."""
        with self._lock:
            self._update([Talker(each.id, each.output, False, each.direction) for each in self.talkers])

    def _update(self, talkers: Sequence[Talker]) -> None:
        before = {talker.id: talker for talker in self.talkers}
        self.talkers = talkers
        for talker in talkers:
            earlier, muted = before.pop(talker.id, None), self.tags.is_muted(talker.id)
            self._unmuted.setdefault(talker.id, Unmuted(muted)).note(muted, self._now_s)
            if talker.output is not None:
                self._last_outputs[talker.id] = talker.output
            if not earlier or earlier.output != talker.output:
                self._tell("moved" if earlier else "appeared", talker)
            self._tell_speech(talker, talker.speaking and not muted)
        for talker in before.values():
            self._tell_speech(talker, False)
            self._tell("forgotten", talker)
            del self._unmuted[talker.id]
            self._last_outputs.pop(talker.id, None)
            self.speaking_s.pop(talker.id, None)
        if before:
            self.retag(lambda tags: tags.without(set(before)))
        self._seen_tags = self.tags

    def _tell_speech(self, talker: Talker, speaking: bool) -> None:
        if speaking != (talker.id in self._speaking):
            self._speaking ^= {talker.id}
            self._tell("started" if speaking else "stopped", talker)

    def _tell(self, kind: Kind, talker: Talker) -> None:
        self._events.append(self._event(kind, talker))
        self.event_count += 1

    def _event(self, kind: Kind, talker: Talker) -> Event:
        who = talker.id, self.name_of(talker.id), talker.output, _degrees(talker.direction)
        return Event(kind, round(self._now_s, 3), *who)

    def _check(self, talkers: Iterable[int]) -> None:
        known = sorted(talker.id for talker in self.talkers)
        if unknown := [talker for talker in talkers if talker not in known]:
            remedy = f"choose from {', '.join(map(str, known))}" if known else "nobody has been heard yet"
            raise RtbssError(f"there is no talker {unknown[0]}: {remedy}")


def _degrees(direction: float | None) -> int | None:
    return None if direction is None else round(direction) % 360
