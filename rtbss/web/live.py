"""The page's WebSocket: the status and the past minute as JSON, and all audio as binary packets."""

import asyncio
import struct
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from aiohttp import web

from rtbss.audio import pcm
from rtbss.web.feed import Listener, Packet
from rtbss.web.history import History
from rtbss.web.remote import Remote
from rtbss.web.streams import Streams, promptly

_BACKLOG_S = 0.25  # a page would rather skip than lag
_STATUS_EVERY_S = 0.2


class Live:
    def __init__(self, remote: Remote, streams: Streams) -> None:
        self._remote, self._streams = remote, streams
        self._history = History()

    async def remember(self, app: web.Application) -> AsyncIterator[None]:
        """Keeps the history for as long as `app` runs, whether or not a page is open."""

        async def watch() -> None:
            while True:
                self._history.note(self._remote.status(), time.monotonic())
                await asyncio.sleep(_STATUS_EVERY_S)

        watching = asyncio.create_task(watch())
        yield
        watching.cancel()

    async def serve(self, request: web.Request) -> web.StreamResponse:
        page = web.WebSocketResponse(compress=False, max_msg_size=1024, timeout=0.1)
        with self._streams.listening(request, _BACKLOG_S) as listener:
            await page.prepare(request)
            async with asyncio.TaskGroup() as tasks:
                sending = tasks.create_task(self._send(page, listener))
                async for _ in page:  # a page says nothing but goodbye
                    pass
                sending.cancel()
        return page

    async def _send(self, page: web.WebSocketResponse, listener: Listener) -> None:
        status_due = 0.0
        while not listener.ended:
            if (now := time.monotonic()) >= status_due:
                status_due = now + _STATUS_EVERY_S
                self._remote.refresh()
                status = self._remote.status() | {"history": self._history.seen_from(now)}
                await promptly(page.send_json(status))
            with suppress(TimeoutError):
                await asyncio.wait_for(listener.ready.wait(), _STATUS_EVERY_S)
            for packet in listener.take():
                await promptly(page.send_bytes(_encode(packet)))
        await page.close()


def _encode(packet: Packet) -> bytes:
    """The start, the number of outputs, who is on each (-1: nobody), then the mixture and each output."""
    ids = {talker.output: talker.id for talker in packet.talkers}
    holders = [ids.get(output, -1) for output in range(len(packet.lanes) - 1)]
    header = struct.pack(f"<di{len(holders)}i", packet.start, len(holders), *holders)
    return header + pcm.encode(packet.lanes, "f32")
