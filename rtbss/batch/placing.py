"""Where each file of one take lies on the first file's timeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from rtbss.batch import alignment
from rtbss.batch.alignment import Match
from rtbss.batch.sketch import Sketch
from rtbss.errors import RtbssError

# The lag that sound alone can explain. Files of one recorder are equally long, and get the benefit of doubt.
_TRAVEL_S, _TRAVEL_IF_EQUAL_S = 0.005, 0.025
_LONGEST_ECHO_S, _ECHO_S = 0.5, 0.05  # what the canceller finds by itself, and what we leave it otherwise
_ENOUGH_TALK_S = 20


@dataclass(frozen=True)
class Place:
    start_s: float = 0.0
    speed: float = 1.0
    """Its seconds in one of the timeline's."""

    def then(self, match: Match, lead_s: float = 0) -> Place:
        """The place of a file that has this `match` with the one that is here."""
        start_s = match.at_s - (match.at_s + match.lag_s) / (1 + match.drift) - lead_s
        return Place(self.start_s + start_s / self.speed, self.speed * (1 + match.drift))


def place_microphones(sketches: Sequence[Sketch]) -> tuple[list[Place], list[str]]:
    """Each file's place, and what the user should know of them. Files on one clock get the very same."""

    @cache
    def match(one: int, other: int) -> Match | None:
        return alignment.match(sketches[one], sketches[other])

    places, clocks, notes = {0: Place()}, [0], []
    while waiting := [index for index in range(len(sketches)) if index not in places]:
        # A file may share sound only with one that comes later.
        index = next((i for i in waiting if any(match(clock, i) for clock in clocks)), waiting[0])
        sketch = sketches[index]
        heard = [(clock, found) for clock in clocks if (found := match(clock, index))]
        if same := [clock for clock, found in heard if _one_clock(found, sketches[clock], sketch)]:
            places[index] = places[same[0]]
            continue
        if heard:
            places[index] = places[heard[0][0]].then(heard[0][1])
            notes.append(_describe(sketch.name, places[index], sketches[0].name))
        else:
            _check_isolated(sketch, [sketches[clock] for clock in clocks if places[clock] == Place()])
            places[index] = Place()
            notes.append(f"{sketch.name} shares no sound with {sketches[0].name}: taken to start with it")
        clocks.append(index)
    return [places[index] for index in range(len(sketches))], notes


def place_reference(first: Sketch, reference: Sketch) -> tuple[Place, list[str]]:
    """It must come before its echo. One that the microphones do not hear is harmless where it is."""
    match = alignment.match(first, reference)
    if not match or (not match.drift and 0 <= -match.lag_s <= _LONGEST_ECHO_S):
        return Place(), []
    return Place().then(match, _ECHO_S), [_describe(reference.name, Place().then(match), first.name)]


def _one_clock(match: Match, one: Sketch, other: Sketch) -> bool:
    equal = (one.frames, one.samplerate) == (other.frames, other.samplerate)
    return not match.drift and abs(match.lag_s) < (_TRAVEL_IF_EQUAL_S if equal else _TRAVEL_S)


def _check_isolated(track: Sketch, others: Sequence[Sketch]) -> None:
    """Without shared sound, it belongs only as a dead microphone or as one person's track of a call."""
    if min(track.seconds, others[0].seconds) < alignment.SHORTEST_S:
        return
    for other in others:
        length = min(len(track.sounding), len(other.sounding))
        mine, theirs = track.sounding[:length], other.sounding[:length]
        by_chance = mine.mean() * theirs.mean()
        take_turns = np.mean(mine & theirs) <= by_chance / 2
        if abs(track.seconds - other.seconds) <= 1:
            telling = other is not others[0] or mine.any() or theirs.any() or track.silent or other.silent
        else:
            telling = by_chance * min(track.seconds, other.seconds) >= _ENOUGH_TALK_S
        if not (take_turns and telling):
            raise RtbssError(
                f"{track.name} shares no sound with {other.name}, so they are not one take, or started over "
                f"{alignment.MAX_OFFSET_S} s apart: for many recordings, name a folder, as in -o out/; "
                "tracks that do start together can be merged into one file, as by sox -M"
            )


def _describe(name: str, place: Place, first: str) -> str:
    ppm = 1e6 * (place.speed - 1)
    when = f"{abs(place.start_s):.3f} s {'before' if place.start_s < 0 else 'after'}"
    clock = (
        f"its clock runs {abs(ppm):.1f} ppm {'fast' if ppm > 0 else 'slow'}" if ppm else "it does not drift"
    )
    return f"aligned {name}: it starts {when} {first}, and {clock}"
