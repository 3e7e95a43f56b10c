"""The processing thread: its start, its loop, its end, and changes to it meanwhile. See flow.py next."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from typing import Self

import numpy as np

from rtbss.algebra import copies
from rtbss.audio import priority
from rtbss.audio.base import READ_WAIT_S, Input, Output
from rtbss.engine.calls import Calls
from rtbss.engine.flow import Flow
from rtbss.engine.paired import check_fit
from rtbss.engine.ports import FINISH_S, Port, finish
from rtbss.engine.routes import Route, check_routes
from rtbss.engine.status import State, Status
from rtbss.errors import RtbssError
from rtbss.separators.base import Separator


class Engine:
    """Owns its input, separator and outputs, and closes them. Any thread may call any method.

    Outputs receive audio that is aligned with the input and as long as it.
    """

    def __init__(self, input: Input, separator: Separator, *, duration: float | None = None) -> None:
        if duration is not None and not 0 < duration < math.inf:
            raise RtbssError(f"the duration is {duration:g}: give a number of seconds above 0")
        self.input, self.samplerate, self.channels = input, input.samplerate, input.channels
        self.error: Exception | None = None
        """What ended the run, if it failed."""
        self.duration = duration
        self._limit = sys.maxsize if duration is None else round(duration * self.samplerate)
        self.heartbeat = time.monotonic()
        """When the processing thread last went round. It beats without a device too."""
        check_fit(separator, input)
        self._flow = Flow(input, separator)
        self.people = self._flow.people
        self._state = State.STARTING
        self._has_priority: bool | None = None
        self._deadline = math.inf
        self._calls = Calls()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run, name="rtbss-engine", daemon=True)

    @property
    def separator(self) -> Separator:
        """Read its attributes freely; call its methods only through `call`."""
        return self._flow.separator

    @property
    def sources(self) -> int:
        return self.separator.sources

    @property
    def outputs(self) -> tuple[Output, ...]:
        return tuple(port.output for port in self._flow.ports)

    @property
    def state(self) -> State:
        return State.WAITING if self._state is State.RUNNING and not self.input.connected else self._state

    def start(self) -> None:
        """Open the input and the outputs, and process on a thread. If that fails, everything is closed."""
        try:
            with self._calls.lock:
                # Loudspeakers are ready before audio comes, and no file is touched until all devices work.
                for port in (port for port in self._flow.ports if not port.output.paths):
                    port.open()
                self.input.start()
                while unopened := [port for port in self._flow.ports if not port.is_open]:
                    unopened[0].open()
                self._state, self._calls.thread = State.RUNNING, self._thread
                self._thread.start()
        except BaseException:
            self.stop()
            raise

    def wait(self, timeout: float | None = None) -> bool:
        """Whether the run has ended. Raises what ended it, if it failed."""
        if self._done.wait(timeout) and self.error:
            raise self.error
        return self._done.is_set()

    def run(self) -> Status:
        """Process until the input ends or `stop` is called. Ctrl-C leaves valid files."""
        with self:
            self.start()
            self.wait()
        return self.status()

    def stop(self, timeout: float = 2.0) -> bool:
        """End the run and finish the files. Says whether that was done in time."""
        self._deadline = min(self._deadline, time.monotonic() + min(FINISH_S, 0.75 * timeout))
        if self._thread.ident is None and self._state is not State.STOPPED:
            self._close()
        return self._done.wait(timeout)

    def call[Result](self, function: Callable[[], Result]) -> Future[Result]:
        """Run `function` between two blocks, also while the device is away. Audio waits for it."""
        return self._calls.submit(function)

    def add(
        self, output: Output, talkers: Sequence[int] | None = None, microphones: Sequence[int] = ()
    ) -> None:
        self.change(add=[Route(output, talkers, microphones)])

    def remove(self, output: Output) -> None:
        self.change(remove=[output])

    def change(
        self,
        *,
        add: Iterable[Route] = (),
        remove: Iterable[Output] = (),
        separator: Separator | None = None,
        same_people: bool = False,
    ) -> None:
        """Make all these changes between the same two blocks, or raise and make none.

        What is removed or replaced is closed. The opening and closing happen on the caller's thread.
        `same_people` says that the new separator was restored from the old one.
        """
        gone, old = list(remove), self.separator
        removed = [port for port in self._flow.ports if port.output in gone]
        sources = (separator or old).sources
        added = [Port(route, sources, self.samplerate) for route in add]

        def apply() -> None:
            if self._state in (State.STOPPING, State.STOPPED) and (added or separator):
                raise RtbssError("the engine has stopped")
            if separator:
                self._flow.begin(separator, None if same_people else "the separator was replaced")
            for port in added:
                port.origin_s = self._flow.emitted_s
            self._flow.ports = (*(port for port in self._flow.ports if port not in removed), *added)

        try:
            check_fit(separator or old, self.input)
            kept = [port.route for port in self._flow.ports if port not in removed]
            check_routes([port.route for port in added], kept, self.input, sources)
            with self._calls.lock:  # `start` holds it, and opens whatever came before
                if not (is_running := self._calls.thread):
                    apply()
            if is_running:
                for port in added:
                    port.open()
                self.call(apply).result()
        except BaseException:
            finish(added)
            raise
        finish(removed)
        if separator:
            old.close()

    def switch(self, separator: Separator) -> None:
        self.change(separator=separator)

    def reset(self) -> None:
        """Forget what was learned, and learn again even if frozen."""
        self.call(lambda: self._flow.begin(self.separator, "the separator was reset")).result()

    def freeze(self, frozen: bool = True) -> None:
        """Stop or resume learning."""
        self.call(lambda: setattr(self.separator, "frozen", frozen)).result()

    def advice(self) -> str | None:
        """One line, when the input does not suit the method."""
        return f"the channels {copies.ADVICE}" if self.separator.copies else self.separator.advice()

    def status(self) -> Status:
        return self._flow.status(self.state, self._has_priority)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _run(self) -> None:
        try:
            asking = priority.real_time(priority.PROCESSING, inherited=False)
            with asking if self.input.realtime else nullcontext() as self._has_priority:
                self._loop()
            self._state = State.STOPPING
            self._flow.flush()
        except Exception as error:
            self.error = error
        finally:
            self._close()

    def _loop(self) -> None:
        while self._deadline == math.inf and self._flow.frames < self._limit:
            self.heartbeat = time.monotonic()
            self._calls.serve()
            if full := self.input.can_wait and next((port for port in self._flow.ports if port.full), None):
                full.has_room.wait(READ_WAIT_S)
                full.has_room.clear()
            elif (block := self._read()) is None:
                break
            elif len(block):
                self._flow.process(block[: self._limit - self._flow.frames])

    def _read(self) -> np.ndarray | None:
        try:
            return self.input.read()
        except RtbssError as error:  # the outputs still get all that came
            self.error = error
            return None

    def _close(self) -> None:
        self._state = State.STOPPING
        try:
            if not self.input.can_wait:
                self._deadline = min(self._deadline, time.monotonic() + FINISH_S)
            self.input.close()
            self.people.end()
            self._calls.release()
            finish(self._flow.ports, lambda: self._deadline)
            self.separator.close()
        finally:
            self._state = State.STOPPED
            self._done.set()
