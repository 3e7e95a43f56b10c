"""Priority for threads that carry audio, where the system has that and allows it."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

DEVICE, PROCESSING = 10, 9
NICE = -10
_LONGEST_SPIN_US = 1_000_000


@contextmanager
def real_time(priority: int, *, inherited: bool) -> Iterator[bool]:
    """For this thread and, if `inherited`, those that it starts meanwhile. Says whether it was granted."""
    before = None
    with suppress(AttributeError, OSError):
        usual = os.sched_getscheduler(0), os.sched_getparam(0)
        # Not SCHED_FIFO: a driver's thread may spin for an equal one, which then needs its turn on the core.
        policy = os.SCHED_RR | (0 if inherited else os.SCHED_RESET_ON_FORK)
        os.sched_setscheduler(0, policy, os.sched_param(priority))
        before = usual
    try:
        yield before is not None
    finally:
        if before:
            with suppress(OSError):
                os.sched_setscheduler(0, *before)


def favour_threads() -> None:
    """Put this process's ordinary threads, present and future, ahead of other programs.

    A real-time thread waits for whoever holds the interpreter lock, and so for whoever holds that one up.
    """
    if sys.platform != "linux":  # elsewhere a thread has no niceness of its own
        return
    nice = os.getpriority(os.PRIO_PROCESS, 0) or NICE  # the user's choice stands

    def favour(thread: int) -> None:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, thread, nice)

    def at_start(*_: object) -> None:  # a real-time thread's children inherit nothing
        sys.setprofile(None)
        favour(0)

    threading.setprofile(at_start)
    for thread in threading.enumerate():
        favour(thread.native_id or 0)


def die_if_spinning() -> None:
    """Have the system kill this process if a real-time thread never sleeps, as that would freeze a core."""
    with suppress(ImportError, AttributeError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_RTTIME, (_LONGEST_SPIN_US, _LONGEST_SPIN_US))
