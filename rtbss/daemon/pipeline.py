"""The engine under changing settings. Only what changed is replaced."""

import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from rtbss.audio.base import DeviceUnavailable, Input, Output
from rtbss.daemon import saved_state
from rtbss.daemon.exits import Exit, failing_as
from rtbss.daemon.memory import Memory
from rtbss.daemon.recorder import Recorder, TurnRecorder
from rtbss.daemon.retention import Ledger
from rtbss.engine import Engine
from rtbss.errors import RtbssError
from rtbss.settings import OutputSettings, Settings, build
from rtbss.settings.inputs import open_input, preset_of

_STOP_S = 2.0

log = logging.getLogger(__name__)

Outputs = list[tuple[tuple[OutputSettings, build.Feed], Output]]
"""Each with all that it was made from."""


class Pipeline:
    """One thread drives it. Another may `remember` or `close` at any moment."""

    def __init__(self, config: Path, settings: Settings, on_retire: Callable[[], None]) -> None:
        """`on_retire` is called before an engine is given up for another."""
        self.settings, self._on_retire = settings, on_retire
        self.absence: str | None = None
        """Why the input's device is not there, until it first appears."""
        self.engine: Engine | None = None
        """None until the input is there."""
        self._memory = Memory(config)
        self._outputs: Outputs = []
        self._ledgers: dict[Path, Ledger] = {}
        self._closed = False
        self._lock = threading.RLock()

    def connect(self, has_patience: Callable[[], bool]) -> None:
        """Start the engine, unless patience runs out while the device is absent."""

        def wait(reason: str) -> bool:
            if reason != self.absence:
                log.warning("%s (waiting for it)", reason)
            self.absence = reason
            return has_patience()

        with failing_as(Exit.INPUT), suppress(DeviceUnavailable):
            source = open_input(self.settings, wait)
            self.absence = None
            self._start(build.assemble(self.settings, source, self._make))

    def update(self, settings: Settings) -> None:
        """Go over to `settings`, or raise and keep the old ones."""
        if not (engine := self.engine):
            self.settings = settings
        elif _input_recipe(settings) != _input_recipe(self.settings):
            self._replace_input(settings)
        else:
            self._change(engine, settings)
            engine.people.retag(lambda tags: tags.configured(settings.talkers))
            self._memory.write_mutes(engine)

    def remember(self) -> None:
        """Put the mutes on disk, and the state that tells the muted from the others."""
        if engine := self.engine:
            noted = self._memory.write_mutes(engine)
            if not (self.save() or noted) and engine.people.tags.any_muted:
                raise RtbssError("that is done, but a restart would undo the mutes: the log says why")

    def save(self) -> bool:
        """Write what was learned to the state file, if there is one."""
        if self.settings.state and (engine := self.engine):
            self._memory.take(engine, self.settings)
        return self._memory.write_state(self.settings)

    def prune(self) -> None:
        for _, output in self._outputs:
            if isinstance(output, Recorder):
                output.prune()

    def close(self) -> None:
        with self._lock:
            self._closed, error = True, self.engine and self.engine.error
            self._stop()
        if not error or isinstance(error, RtbssError):
            self._memory.write_state(self.settings)
        elif (state := self.settings.state) and state.file.exists():  # or every restart might fail alike
            saved_state.set_aside(state.file, "the separator has failed")

    def _start(self, engine: Engine) -> None:
        settings = self.settings
        self._memory.resume(engine, settings)
        outputs = list(zip(_plan(settings, engine.input, engine.sources), engine.outputs, strict=True))
        with self._lock, failing_as(Exit.OUTPUT):
            if self._closed:
                engine.stop()
                return
            engine.start()
            self.engine, self._outputs = engine, outputs
        log.info(
            "separating into %d outputs with %s from %s: channels %s at %d Hz, references: %d",
            *(engine.sources, settings.separator.method, engine.input.name),
            *(",".join(map(str, engine.input.chosen)), engine.samplerate, engine.separator.references),
        )

    def _stop(self) -> None:
        with self._lock:
            if engine := self.engine:
                with suppress(TimeoutError):
                    self._memory.take(engine, self.settings, timeout=0.5)
                self.engine, self._outputs = None, []
                self._memory.write_mutes(engine)
                engine.stop(_STOP_S)

    def _change(self, engine: Engine, settings: Settings) -> None:
        source, separator, same_people = engine.input, None, False
        with ExitStack() as undo:
            if build.separator_recipe(settings, source) != build.separator_recipe(self.settings, source):
                separator = undo.enter_context(build.create_separator(settings, source))
                self._memory.take(engine, self.settings)
                restored = self._memory.give(separator, settings)
                same_people = bool(restored and restored.key == engine.people.tags.key)
            spare, outputs, added = list(self._outputs), [], []
            for plan in _plan(settings, source, (separator or engine.separator).sources):
                if same := next((entry for entry in spare if entry[0] == plan), None):
                    spare.remove(same)
                else:
                    added.append(build.route(*plan, source, self._make))
                outputs.append(same or (plan, added[-1].output))
            removed = [output for _, output in spare]
            engine.change(add=added, remove=removed, separator=separator, same_people=same_people)
            undo.pop_all()
        self.settings, self._outputs = settings, outputs

    def _replace_input(self, settings: Settings) -> None:
        """The new input is tried while the old one runs. If it is absent or busy, `connect` waits for it."""
        if settings.input.pipe and self.settings.input.pipe:
            raise RtbssError("standard input cannot change its form while it flows: restart the daemon")
        engine = None
        with suppress(DeviceUnavailable):
            engine = build.assemble(settings, open_input(settings, lambda _: False), self._make)
        self._on_retire()
        self._stop()
        previous, self.settings = self.settings, settings
        try:
            if engine:
                self._start(engine)
        except RtbssError:
            self.settings = previous
            raise

    def _make(self, wanted: OutputSettings, feed: build.Feed, source: Input) -> Output:
        with failing_as(Exit.OUTPUT):
            if not (path := wanted.path) or wanted.report:
                return build.make_output(wanted, feed, source, wait=True)
            ledger = self._ledgers.setdefault(path, Ledger(path)) if wanted.rotate else None
            return (TurnRecorder if wanted.activity else Recorder)(
                wanted, feed.samplerate, feed.columns, ledger
            )


def _plan(settings: Settings, source: Input, sources: int) -> list[tuple[OutputSettings, build.Feed]]:
    """The feed holds the talkers, however they were spelled."""
    return [
        (wanted.model_copy(update={"talkers": None}), build.feed_for(wanted, settings, source, sources))
        for wanted in settings.outputs
    ]


def _input_recipe(settings: Settings) -> tuple[object, ...]:
    """A preset chooses the channels of a file or a pipe."""
    return settings.input, None if settings.input.device else preset_of(settings)
