"""The HTTP server under changing settings."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rtbss.daemon.exits import Exit, failing_as
from rtbss.engine import Engine
from rtbss.errors import RtbssError
from rtbss.settings import Settings

if TYPE_CHECKING:
    from rtbss.web import Server

_REPLY_S = 0.3

log = logging.getLogger(__name__)


class Hosting:
    def __init__(self, **hooks: Callable[[], Any]) -> None:
        """`hooks` are the server's."""
        self._hooks = hooks
        self._server: Server | None = None
        self._successor: Server | None = None
        self._settings: Settings | None = None

    def start(self, engine: Engine | None, settings: Settings) -> None:
        self._server, self._settings = self._listen(engine, settings), settings

    @contextmanager
    def moving_to(self, settings: Settings) -> Iterator[None]:
        """Take a new port before anything else changes, so that a reload can still be refused."""
        if settings.control and not self._is_current(settings) and settings.control.port != self._port():
            self._successor = self._listen(None, settings)
        try:
            yield
        except BaseException:
            if self._successor:
                self._successor.stop()
            self._successor = None
            raise

    def follow(self, engine: Engine | None, settings: Settings) -> None:
        """Serve this engine with these settings. Listeners stay connected unless `control` changed."""
        assert self._settings
        if not self._is_current(settings):
            time.sleep(_REPLY_S)  # the request for this reload may have come through the old server
            self.stop()
            try:
                self._server, self._successor = self._successor or self._listen(engine, settings), None
            except RtbssError as error:
                log.error("%s (the server keeps its former settings)", error)
                settings = settings.model_copy(update={"control": self._settings.control})
                self.start(engine, settings)
        self._settings = settings
        if self._server:
            self._server.attach(engine, settings)

    def detach(self) -> None:
        """Refuse actions for now: a mute that went to an engine on its way out would be lost."""
        if self._server and self._settings:
            self._server.attach(None, self._settings)

    def stop(self) -> None:
        server, self._server = self._server, None
        if server:
            server.stop()

    def _is_current(self, settings: Settings) -> bool:
        return self._settings is not None and settings.control == self._settings.control

    def _port(self) -> int | None:
        return self._server.port if self._server else None

    def _listen(self, engine: Engine | None, settings: Settings) -> Server | None:
        if not settings.control:
            return None
        from rtbss.web import Server

        with failing_as(Exit.SERVER):
            server = Server(engine, settings, **self._hooks)
            server.start()
        log.info("listening on %s", server.url)
        return server
