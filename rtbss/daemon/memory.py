"""What passes from one separator to the next, and from one run to the next: the learning, and the tags."""

import logging
import threading
from dataclasses import replace
from pathlib import Path

from rtbss.daemon import saved_state
from rtbss.daemon.mutes import MuteFile
from rtbss.daemon.saved_state import Learned, Setup
from rtbss.engine import Engine, Tags
from rtbss.errors import RtbssError
from rtbss.separators.base import Separator
from rtbss.separators.registry import find
from rtbss.settings import Settings

log = logging.getLogger(__name__)


class Memory:
    """Any thread may use it."""

    def __init__(self, config: Path) -> None:
        self._mutes = MuteFile(config)
        self.tags = self._mutes.read()
        """Those of the last engine or, before the first, of a run that ended with someone muted."""
        self._learned: Learned | None = None
        self._frozen = False
        self._lock = threading.RLock()

    def take(self, engine: Engine, settings: Settings, timeout: float | None = None) -> None:
        """Note what the engine has learned, unless it has failed or runs a method that the page chose."""

        def snapshot() -> None:
            separator, self._frozen = engine.separator, engine.separator.frozen
            if type(separator) is find(settings.separator.method) and not engine.error:
                self._learned = Learned(_setup(settings, separator), separator.state(), engine.people.tags)

        engine.call(snapshot).result(timeout)

    def give(self, separator: Separator, settings: Settings) -> Tags | None:
        """Start a separator from what its forerunner learned or, at first, from the saved state.

        Gives the tags that went with that, or None if it starts from nothing.
        """
        setup, learned = _setup(settings, separator), self._learned
        if learned is None and settings.state:
            return saved_state.restore(settings.state.file, setup, separator)
        if learned and separator.finds_talkers:  # people are the same on any number of outputs
            setup = replace(setup, sources=learned.setup.sources)
        if not (learned and learned.setup == setup and learned.arrays):
            return None
        try:
            separator.restore(learned.arrays)
        except RtbssError as error:
            log.info("learning afresh: %s", error)
            separator.reset()
            return None
        separator.frozen = self._frozen
        return learned.tags

    def resume(self, engine: Engine, settings: Settings) -> None:
        """Give a new engine the learning and, as far as it knows the same people, the tags."""
        restored, tags = self.give(engine.separator, settings), self.tags
        if tags and not (restored and restored.key == tags.key):
            tags = tags.forgotten("the separator started afresh")
        engine.people.begin(engine.separator, 0.0)
        engine.people.retag(lambda fresh: (tags or restored or fresh).configured(settings.talkers))

    def write_mutes(self, engine: Engine) -> bool:
        with self._lock:
            self.tags = engine.people.tags
            return self._mutes.write(self.tags)

    def write_state(self, settings: Settings) -> bool:
        with self._lock:
            if not (settings.state and self._learned):
                return False
            try:
                saved_state.save(settings.state.file, self._learned)
            except OSError as error:
                log.warning("cannot save the state to %s: %s", settings.state.file, error.strerror)
                return False
            return True


def _setup(settings: Settings, separator: Separator) -> Setup:
    channels = list(separator.channel_numbers)
    return Setup(settings.separator.method, separator.samplerate, channels, separator.sources)
