"""The daemon's life. One thread does the slow work of starting, reloading and saving.

The main thread only watches signals and health, so that it can stop in time whatever the other is doing.
"""

import ctypes
import logging
import platform
import signal
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from rtbss.daemon import systemd
from rtbss.daemon.exits import OUT_OF_MEMORY, Exit, Failure, failing_as
from rtbss.daemon.hosting import Hosting
from rtbss.daemon.logs import Log
from rtbss.daemon.pipeline import Pipeline
from rtbss.engine import Engine, State, favour_audio
from rtbss.errors import RtbssError
from rtbss.settings import Settings, load

_TICK_S = 0.1
_STOP_S = 2.3
_PRUNE_EVERY_S = 60

log = logging.getLogger(__name__)


def serve(config: Path, signals: SimpleQueue[int]) -> Exit:
    """Run until told to stop, or until the input ends. Threads that are stuck may be left behind."""
    with Log() as journal:
        try:
            with failing_as(Exit.CONFIG):
                settings = load(config)
            journal.configure(settings.log)
            Daemon(config, settings, journal).run(signals)
        except Failure as failure:
            for line in str(failure).splitlines():
                log.error("%s", line)
            return failure.code
        except MemoryError:
            log.error("%s", OUT_OF_MEMORY)
            return Exit.FAULT
        except Exception:
            log.exception("rtbss has failed; please report this")
            return Exit.FAULT
    return Exit.OK


class Daemon:
    def __init__(self, config: Path, settings: Settings, journal: Log) -> None:
        self._config, self._journal = config, journal
        self._pipeline = pipeline = Pipeline(config, settings, lambda: self._hosting.detach())
        self._hosting: Hosting = Hosting(
            reload=self.reload,
            state=self.state,
            waiting_for=lambda: pipeline.absence,
            remember=pipeline.remember,
        )
        self._proven: Settings | None = None  # the last that an engine ran with
        self._reloads: SimpleQueue[Future[str]] = SimpleQueue()
        self._outcome: Future[None] = Future()
        self._announced: State | None = None
        self._is_ready = self._is_stopping = False
        self._saved_at = self._pruned_at = time.monotonic()

    def state(self) -> State:
        if self._is_stopping:
            return State.STOPPING
        if engine := self._pipeline.engine:
            return State.STOPPING if engine.state is State.STOPPED else engine.state
        return State.WAITING if self._pipeline.absence else State.STARTING

    def reload(self) -> str:
        """Read the config again. Says what changed, or raises RtbssError and changes nothing."""
        self._reloads.put(request := Future[str]())
        return request.result()

    def run(self, signals: SimpleQueue[int]) -> None:
        watchdog = systemd.Watchdog()
        self._announce()
        threading.Thread(target=self._work, name="rtbss-daemon", daemon=True).start()
        while not self._outcome.done():
            with suppress(Empty):
                if signals.get(timeout=_TICK_S) in (signal.SIGTERM, signal.SIGINT):
                    break
                self._reloads.put(Future())
            self._announce()
            engine = self._pipeline.engine
            watchdog.feed(engine.heartbeat if engine else time.monotonic())
        self._stop()
        if self._outcome.done():
            self._outcome.result()

    def _announce(self) -> None:
        if (state := self.state()) is not self._announced:
            self._announced = state
            log.info("state: %s", state)
            systemd.notify(STATUS=state)
        if not self._is_ready and state in (State.RUNNING, State.WAITING):
            self._is_ready = True
            systemd.notify(READY=1)

    def _stop(self) -> None:
        self._is_stopping = True
        systemd.notify(STOPPING=1)
        self._announce()
        deadline = time.monotonic() + _STOP_S
        closers = [
            threading.Thread(target=each, daemon=True) for each in (self._pipeline.close, self._hosting.stop)
        ]
        for closer in closers:
            closer.start()
        for closer in closers:
            closer.join(max(0, deadline - time.monotonic()))

    def _work(self) -> None:
        try:
            self._hosting.start(None, self._pipeline.settings)
            while not self._is_stopping:
                if not (engine := self._pipeline.engine):
                    self._connect()
                elif self._has_ended(engine):
                    break
                else:
                    self._tend()
                with suppress(Empty):
                    self._answer(self._reloads.get(timeout=_TICK_S))
            self._outcome.set_result(None)
        except Exception as error:
            if not self._is_stopping:
                self._outcome.set_exception(error)

    def _connect(self) -> None:
        try:
            self._pipeline.connect(lambda: self._reloads.empty() and not self._is_stopping)
        except Failure as failure:
            if self._proven in (None, self._pipeline.settings):
                raise
            log.error("%s (going back to the settings before the reload)", failure)
            self._pipeline.settings = self._proven
        if engine := self._pipeline.engine:
            if self._proven is None:
                favour_audio(engine.input.realtime)
            self._proven = self._pipeline.settings
            self._hosting.follow(engine, self._pipeline.settings)

    def _has_ended(self, engine: Engine) -> bool:
        with failing_as(Exit.INPUT):
            ended = engine.wait(0)
        outputs = engine.status().outputs
        if outputs and all(output.error for output in outputs) and not self._pipeline.settings.control:
            raise Failure(Exit.OUTPUT, "every output has failed, so there is nothing left to do")
        if ended and not self._is_stopping:
            if broken := [output.name for output in outputs if output.error or output.dropped_frames]:
                raise Failure(Exit.OUTPUT, f"the input has ended, and not all of it reached {broken[0]}")
            log.info("the input has ended")
        return ended

    def _tend(self) -> None:
        now, saving = time.monotonic(), self._pipeline.settings.state
        if saving and now - self._saved_at >= saving.save_every_seconds:
            self._saved_at = now
            self._pipeline.save()
        if now - self._pruned_at >= _PRUNE_EVERY_S:
            self._pruned_at = now
            self._pipeline.prune()

    def _answer(self, request: Future[str]) -> None:
        systemd.notify(RELOADING=1, MONOTONIC_USEC=time.monotonic_ns() // 1000)
        try:
            summary = self._apply(load(self._config))
            log.info("%s", summary)
            request.set_result(summary)
        except Exception as error:
            expected = isinstance(error, RtbssError)
            for line in str(error).splitlines():
                log.error("%s", line)
            log.error("not reloaded: the former settings stay", exc_info=not expected)
            request.set_exception(error if expected else RtbssError(f"not reloaded: {error!r}"))
        self._hosting.follow(self._pipeline.engine, self._pipeline.settings)
        _release_memory()
        systemd.notify(READY=1)

    def _apply(self, settings: Settings) -> str:
        former = self._pipeline.settings
        with self._hosting.moving_to(settings):
            self._pipeline.update(settings)
        self._journal.configure(settings.log)
        if self._pipeline.engine:
            self._proven = settings
        changed = [name for name, section in settings if section != getattr(former, name)]
        return f"reloaded: {', '.join(changed) or 'nothing'} changed"


def _release_memory() -> None:
    """glibc would keep what a replaced separator held, which is some 80 MB."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
