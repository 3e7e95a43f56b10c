"""Functions that other threads want run between two blocks."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


class Calls:
    """While `thread` is set, they wait for it. Before and after, they run at once, one at a time."""

    def __init__(self) -> None:
        self.thread: threading.Thread | None = None
        self.lock = threading.RLock()
        self._waiting: deque[tuple[Callable[[], Any], Future[Any]]] = deque()

    def submit[Result](self, function: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()
        with self.lock:
            if self.thread in (None, threading.current_thread()):
                _settle(function, future)
            else:
                self._waiting.append((function, future))
        return future

    def serve(self) -> None:
        while self._waiting:
            _settle(*self._waiting.popleft())

    def release(self) -> None:
        """The thread is ending."""
        with self.lock:
            self.thread = None
            self.serve()


def _settle[Result](function: Callable[[], Result], future: Future[Result]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)
