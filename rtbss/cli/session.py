"""Running an engine in the foreground: the view, Ctrl-C and the closing summary."""

import logging
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import typer

from rtbss.cli import console, summary, views
from rtbss.engine import Engine, favour_audio
from rtbss.errors import RtbssError
from rtbss.settings import Settings
from rtbss.settings.build import build_engine

if TYPE_CHECKING:
    from rtbss.web import Server

log = logging.getLogger(__name__)

_REFRESH_S = 0.1
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def run(engine: Engine, settings: Settings, *, web: bool = False, quiet: bool = False) -> None:
    """Run until the input ends, Ctrl-C, or no output is left. Exits non-zero if a result is incomplete."""
    if quiet:
        logging.getLogger("rtbss").setLevel(logging.WARNING)
    session = _Session(engine, settings, quiet)
    with engine, ExitStack() as stack:
        server = stack.enter_context(session.serving()) if web else None
        stack.enter_context(session.hearing_signals())
        favour_audio(engine.input.realtime)
        code = session.serve(server) if server and session.is_recording else session.play(web)
    if code:
        raise typer.Exit(code)


class _Session:
    def __init__(self, engine: Engine, settings: Settings, quiet: bool) -> None:
        self._engine, self._settings, self._quiet = engine, settings, quiet
        self.is_recording = bool(settings.input.file) and not settings.input.loop
        self._can_replay = self.is_recording and all(map(os.path.isfile, settings.input.file or ()))
        self._state: str | None = "ready" if self.is_recording and not settings.outputs else None
        self._signals: list[int] = []

    def serving(self) -> Server:
        from rtbss.web import Server

        replay = self._ask_again if self._can_replay else None
        server = Server(self._engine, self._settings, state=lambda: self._state, replay=replay)
        server.start()
        typer.echo(f"Open {server.link}", err=True)
        return server

    def serve(self, server: Server) -> int:
        """A recording that is only for the page waits for it, and the page stays readable afterwards."""
        if self._state:
            log.info("the recording starts when the page opens")
        while self._state and not (server.listeners or self._signals):
            time.sleep(_REFRESH_S / 5)
        if self._signals:
            return 0
        self._state = None
        code = self.play(web=True)
        while not self._signals:
            self._state = "ended"
            time.sleep(3 * _REFRESH_S)  # streams end, and pages stay
            if self._settings.outputs and not server.listeners:
                break
            log.info("the recording has ended, and the page stays up until Ctrl-C")
            while self._state == "ended" and not self._signals:
                time.sleep(_REFRESH_S)
            if not self._signals:
                self._play_again(server)
        return code

    def play(self, web: bool) -> int:
        """The exit code of one run."""
        engine, settings, began = self._engine, self._settings, time.monotonic()
        with engine, ExitStack() as stack:
            engine.start()
            show = stack.enter_context(views.choose(engine, settings, self._quiet))
            flush_log = stack.enter_context(console.deferred_log())
            while not (engine.wait(_REFRESH_S) or self._signals):
                status = engine.status()
                flush_log()
                show(status)
                if status.outputs and not web and all(output.error for output in status.outputs):
                    break
            stopped = engine.stop()
        status, cut_short = engine.status(), bool(self._signals) and self.is_recording and not web
        summary.show(engine, settings, status, time.monotonic() - began, cut_short)
        code = 128 + self._signals[0] if cut_short else 0
        if any(output.error for output in status.outputs):
            code = 1
        if not stopped:  # still compiling: the interpreter cannot shut down beneath that
            sys.stderr.flush()
            os._exit(code)
        return code

    @contextmanager
    def hearing_signals(self) -> Iterator[None]:
        """Gathers the signals that ask for a stop. While a device is being opened, they interrupt that."""

        def note(number: int, _: Any) -> None:
            self._signals.append(number)
            if self._engine.state == "starting" and not self._state and len(self._signals) == 1:
                raise KeyboardInterrupt

        # nohup asks for a hang-up to be ignored.
        heeded = [n for n in _STOP_SIGNALS if n in (signal.SIGINT, signal.SIGTERM) or not signal.getsignal(n)]
        before = {number: signal.signal(number, note) for number in heeded}
        try:
            yield
        finally:
            if not self._signals:  # a second Ctrl-C must not cut in
                for number, handler in before.items():
                    signal.signal(number, handler)

    def _ask_again(self) -> None:
        if self._state != "ended":
            raise RtbssError("the recording has not ended: wait until it has")
        self._state = "starting"

    def _play_again(self, server: Server) -> None:
        """For the page and the loudspeakers only: the files are written already."""
        plays = tuple(output for output in self._settings.outputs if output.device)
        settings, former = self._settings.model_copy(update={"outputs": plays}), self._engine
        engine = build_engine(settings, duration=former.duration)
        server.attach(None, settings)
        engine.people.retag(lambda _: former.people.tags.forgotten("the recording started again"))
        server.attach(engine, settings)
        self._engine, self._settings, self._state = engine, settings, None
        self.play(web=True)
