"""Server-sent events, which tell a program when someone appears, starts, stops or changes output."""

import asyncio
import json
import time
from dataclasses import asdict

from aiohttp import web

from rtbss.engine.people import Event, People
from rtbss.web.remote import Remote
from rtbss.web.streams import Streams, promptly

_POLL_S = 0.02
_KEEP_ALIVE_S = 15


class Events:
    def __init__(self, remote: Remote, streams: Streams) -> None:
        self._remote, self._streams = remote, streams

    async def serve(self, request: web.Request) -> web.StreamResponse:
        """It opens with those who are there already, and goes on through reloads."""
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with self._streams.listening(request, backlog_s=0) as listener:
            followed: People | None = None
            count, written_at, last = 0, time.monotonic(), False
            while not last:
                last = listener.ended or self._remote.state == "ended"
                events, count = followed.events_since(count) if followed else ([], 0)
                if (engine := self._remote.engine) and engine.people is not followed:
                    events += followed.farewell() if followed else []
                    followed = engine.people
                    present, count = followed.introduction()
                    events += present
                await response.prepare(request)
                if events or time.monotonic() > written_at + _KEEP_ALIVE_S:
                    await promptly(response.write("".join(map(_encode, events)).encode() or b":\n\n"))
                    written_at = time.monotonic()
                await asyncio.sleep(0 if last else _POLL_S)
        return response


def _encode(event: Event) -> str:
    return f"data: {json.dumps(asdict(event))}\n\n"
