"""Work that would hold up the server's thread."""

import threading
from collections.abc import Callable
from concurrent.futures import Future


def in_background[Result](work: Callable[[], Result]) -> Future[Result]:
    """Unlike an executor's, this thread never delays the end of the process, even while it compiles."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="rtbss-web-work", daemon=True).start()
    return future
