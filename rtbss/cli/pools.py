"""Where the jobs of `rtbss separate` run: on a thread, in processes, or on a Dask cluster."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from typing import Any

from rtbss.batch.job import Job, Result, is_held, separate_file
from rtbss.cli.console import show_log
from rtbss.errors import RtbssError

log = logging.getLogger(__name__)
Show = Callable[[int, float], None]
"""Takes a job's number, and the share of it that is done."""
Futures = list[Future[Result]]

_CONNECT_S, _FINISH_S = 10, 2
_leaving: Any = threading.Event()  # in a worker process, its parent's


def hold_warnings(quiet: bool) -> None:
    """A job's warnings are shown later, with its result."""
    for handler in logging.getLogger("rtbss").handlers:
        handler.addFilter(lambda record: record.name.startswith("rtbss.cli") or not is_held(record))
        handler.setLevel(logging.WARNING if quiet else logging.INFO)


@contextmanager
def on_this_machine(work: list[Job], jobs: int, show: Show, quiet: bool) -> Iterator[Futures]:
    """Leaving early stops the jobs at their next block."""
    pool: ThreadPoolExecutor | ProcessPoolExecutor
    if in_processes := (workers := min(jobs, len(work))) > 1:
        context = multiprocessing.get_context("spawn")
        leaving = context.Event()
        pool = ProcessPoolExecutor(workers, context, _start_worker, (leaving, quiet))
    else:
        pool, leaving = ThreadPoolExecutor(1), _leaving
    futures: Futures = []
    try:
        futures += (
            pool.submit(_run, job, None if in_processes else partial(show, k)) for k, job in enumerate(work)
        )
        yield futures
    finally:
        leaving.set()
        if wait([future for future in futures if not future.cancel()], _FINISH_S).not_done:
            os._exit(128 + signal.SIGINT)  # a kernel is still compiling or learning; no result has its name
        pool.shutdown()


@contextmanager
def on_cluster(work: list[Job], address: str) -> Iterator[Futures]:
    try:
        from distributed import Client
    except ImportError:
        raise RtbssError('--scheduler needs Dask: run pip install ".[cluster]" in rtbss\'s folder') from None
    try:
        client = Client(address, timeout=_CONNECT_S)
    except (OSError, ValueError) as error:
        raise RtbssError(f"no Dask scheduler answers at {address} ({error}): check the address") from None
    with client:
        if not client.nthreads():
            log.warning("the cluster has no workers yet; waiting for one")
        executor = client.get_executor(pure=False)
        yield [executor.submit(separate_file, job) for job in work]


def _run(job: Job, show: Callable[[float], None] | None) -> Result:
    def progress(share: float) -> None:
        if _leaving.is_set():
            raise CancelledError
        if show:
            show(share)

    return separate_file(job, progress)


def _start_worker(leaving: Any, quiet: bool) -> None:
    global _leaving
    _leaving = leaving
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    show_log()
    hold_warnings(quiet)

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
