"""The past minute, so that a page which opens late has missed nothing."""

import time
from dataclasses import dataclass
from typing import Any

SPAN_S = 60


@dataclass
class _Stretch:
    talker: int | None
    """None stands for audio flowing, whoever spoke."""
    start: float
    end: float
    generation: int
    """In another generation, the same id may be someone else."""


class History:
    """When audio flowed, and who spoke. It keeps the minute before the latest audio, however old that is."""

    def __init__(self) -> None:
        self._run = time.time()
        self._generation = 0
        self._stretches: list[_Stretch] = []
        self._open: dict[int | None, _Stretch] = {}

    def note(self, status: dict[str, Any], now: float) -> None:
        """The status holds until the next note."""
        for stretch in self._open.values():
            stretch.end = now
        if status["state"] != "running" or "generation" not in status:  # a reload may have taken the engine
            self._open = {}
            return
        if status["generation"] != self._generation:
            self._generation = status["generation"]
            self._open = {who: stretch for who, stretch in self._open.items() if who is None}
        self._stretches = [stretch for stretch in self._stretches if stretch.end > now - SPAN_S]
        going = [None, *(talker["id"] for talker in status["talkers"] if talker["active"])]
        begun = {who: _Stretch(who, now, now, self._generation) for who in going if who not in self._open}
        self._stretches += begun.values()
        self._open = {who: self._open.get(who) or begun[who] for who in going}

    def seen_from(self, now: float) -> dict[str, Any]:
        """Plain data, with times in seconds from `now`. `run` tells one server's history from the next's."""
        stretches = [
            {
                "talker": each.talker,
                "start": round(each.start - now, 2),
                "end": 0 if self._open.get(each.talker) is each else round(each.end - now, 2),
                "former": each.talker is not None and each.generation != self._generation,
            }
            for each in self._stretches
        ]
        return {"run": self._run, "stretches": stretches}
