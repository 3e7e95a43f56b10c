"""Runs the server on a thread of its own, around an engine."""

import asyncio
import ipaddress
import logging
import os
import socket
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, Self

from aiohttp import web
from aiohttp.http import HttpProcessingError

from rtbss.engine import Engine
from rtbss.errors import RtbssError
from rtbss.settings import ControlSettings, Settings
from rtbss.web import token
from rtbss.web.access import Access
from rtbss.web.address import page_link, server_url
from rtbss.web.app import build_app
from rtbss.web.background import in_background
from rtbss.web.remote import Hooks, Remote

log = logging.getLogger(__name__)

MAX_STRANGERS = 64
"""Connections that are idle or have shown no token. Past this, the oldest is closed."""
_GRACE_S = 0.1
_STOP_S = 0.5

# A malformed request is the client's fault, and may hold the token: aiohttp would log it with a traceback.
_http_log = logging.getLogger(f"{__name__}.http")
_http_log.addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
)


class Server:
    """Serves from `start` to `stop`, or as a context manager. The engine may start before or after it."""

    port: int
    url: str
    link: str
    """The page's address with the token in it. Keep it out of logs."""

    def __init__(self, engine: Engine | None, settings: Settings, **hooks: Callable[[], Any] | None) -> None:
        self._engine, self._settings = engine, settings
        self._remote = Remote(settings, Hooks(**hooks))  # type: ignore[arg-type]
        self._stopping: Future[None] = Future()
        self._serving: Future[None] | None = None

    @property
    def listeners(self) -> int:
        return len(self._remote.feed.listeners)

    def start(self) -> None:
        """Returns once it listens. Without a control section, any port will do if the usual one is busy."""
        control = self._settings.control or ControlSettings()
        secret = token.provide(control.token_file or token.default_path())
        try:
            listening = _listen(control.host, control.port)
        except RtbssError:
            if self._settings.control:
                raise
            listening = _listen(control.host, 0)
        address, self.port = listening.getsockname()[:2]
        self.url = server_url(control.host, self.port)
        self.link = page_link(self.url, secret)
        if not ipaddress.ip_address(address).is_loopback:
            log.warning(
                "listening on %s, unencrypted: anyone who watches this network can listen in", address
            )
        self.attach(self._engine, self._settings)
        access = Access(secret, [control.host, *control.allowed_hosts])
        self._serving = in_background(
            lambda: asyncio.run(self._serve(listening, access, control.max_clients))
        )

    def attach(self, engine: Engine | None, settings: Settings) -> None:
        """Follow a reload. Clients stay connected. A change to `control` needs a new server."""
        self._engine, self._settings = engine, settings
        self._remote.attach(engine, settings)

    def stop(self) -> None:
        """Give listeners their last audio, and leave the engine as it was. Never waits long for either."""
        if self._serving and not self._stopping.done():
            self._stopping.set_result(None)
            wait([self._serving], _STOP_S)
            wait([in_background(lambda: self.attach(None, self._settings))], _GRACE_S)

    def __enter__(self) -> Self:
        if not self._serving:
            self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def _serve(self, listening: socket.socket, access: Access, max_listeners: int) -> None:
        trusted: set[object] = set()
        runner = web.AppRunner(
            build_app(self._remote, access, max_listeners, trusted),
            logger=_http_log,
            access_log=None,
            handler_cancellation=True,
            auto_decompress=False,
            shutdown_timeout=_GRACE_S,
        )
        await runner.setup()
        handlers = runner.server
        assert handlers

        loop = asyncio.get_running_loop()

        def make_room() -> None:
            strangers = [each.transport for each in handlers.connections if each not in trusted]
            for transport in filter(None, strangers[: 1 - MAX_STRANGERS]):
                transport.abort()

        def admit() -> web.RequestHandler:
            loop.call_soon(make_room)  # by then, those accepted in the same burst are counted too
            return handlers()

        listener = await loop.create_server(admit, sock=listening)
        pump = asyncio.create_task(self._remote.feed.pump())
        await asyncio.wrap_future(self._stopping)
        listener.close()
        pump.cancel()
        with suppress(asyncio.CancelledError):
            await pump
        leftovers = [each.transport for each in handlers.connections if each.transport]
        await runner.cleanup()
        for transport in leftovers:
            transport.abort()


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # TypeError: a name that cannot be encoded
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number) if number > 0 else "no such address"
        raise RtbssError(
            f"cannot listen on {host} port {port} ({reason}): choose a free port at this machine's address"
        ) from None
