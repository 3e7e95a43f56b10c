"""Runs the learner on a thread, so that audio never has to wait for it."""

import logging
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from rtbss.separators.room.learner.learner import Learner, Lesson, Person
from rtbss.separators.room.learner.memory import Hop

log = logging.getLogger(__name__)

_BACKLOG_S = 8  # a learner that is later than this misses some audio


class Background:
    """What is handed over at one hop is answered at the next, which makes a replay equal to a live run."""

    def __init__(self, new_learner: Callable[[], Learner]) -> None:
        self._new_learner, self.learner = new_learner, new_learner()
        self.lesson = self.learner.lesson
        """The latest, which never changes once it is made."""
        self.late = self.restarts = 0
        self._backlog: deque[tuple[Hop, list[Person]]] = deque(
            maxlen=self.learner.memory.grid.hops(_BACKLOG_S)
        )
        self._thread = ThreadPoolExecutor(1, "rtbss-learner")
        self._coming: Future[Lesson] | None = None

    def hand_over(self, hop: Hop | None, people: list[Person], channels: list[int], patient: bool) -> None:
        if hop:
            self._backlog.append((hop, people))
        if self._coming and not (patient or self._coming.done()):
            self.late += 1
            return
        self.lesson = self.wait()
        self._coming = self._thread.submit(self._learn, list(self._backlog), people, channels)
        self._backlog.clear()

    def imagine(self, people: list[Person], ids: list[int], factors: np.ndarray) -> None:
        """Start from saved covariances. If that fails, all is as it was."""
        learner = self._new_learner()
        learner.imagine(people, ids, factors)
        self.learner, self.lesson = learner, learner.lesson

    def wait(self) -> Lesson:
        """For the lesson that is in the making."""
        return self._coming.result() if self._coming else self.learner.lesson

    def close(self) -> None:
        self._thread.shutdown()

    def __getstate__(self) -> dict[str, Any]:
        self.wait()
        return vars(self) | {"_thread": None, "_coming": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _thread=ThreadPoolExecutor(1, "rtbss-learner"))

    def _learn(
        self, hops: list[tuple[Hop, list[Person]]], people: list[Person], channels: list[int]
    ) -> Lesson:
        try:
            for hop, present in hops:
                self.learner.hear(hop, present)
            self.learner.update(people, channels)
        except Exception as error:  # the filters are intact, so the audio can go on
            self.restarts += 1
            if self.restarts.bit_count() == 1:  # ever more rarely, if it goes on failing
                log.error("the learner failed (%r), and begins again behind the present filters", error)
            failed, self.learner = self.learner, self._new_learner()
            self.learner.memory.keep_channels(failed.memory.channels)  # or a known fault would seem new
            self.learner.lesson = failed.lesson._replace(spatial=None)
        return self.learner.lesson
