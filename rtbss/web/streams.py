"""Audio for programs, as plain PCM or WAV."""

import asyncio
import io
import socket
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import Any, cast

from aiohttp import web

from rtbss.audio import pcm
from rtbss.audio.wav import WavWriter
from rtbss.errors import RtbssError, suggest
from rtbss.web.desk import Desk
from rtbss.web.feed import Listener

STUCK_S = 30
"""A client that takes nothing for this long loses its place."""
_STREAM_BACKLOG_S = 10  # a recogniser may stop reading while it thinks
_STREAM_GATHER_S = 0.04
_SOCKET_BUFFER = 1 << 16  # left alone, the system would hoard many seconds of audio for a slow client
_ENDLESS = b"\xff\xff\xff\xff"


class Streams:
    def __init__(self, desk: Desk, max_listeners: int) -> None:
        self._desk, self._max_listeners = desk, max_listeners

    async def audio(self, request: web.Request) -> web.StreamResponse:
        """Ends when the sample rate or the number of talkers changes, which a stream cannot announce."""
        engine = self._desk.engine
        if not engine:
            raise web.HTTPServiceUnavailable(text=f"there is no audio yet ({self._desk.state}): try again")
        samplerate, sources = engine.samplerate, engine.sources
        lanes = _lanes(request.match_info["who"], sources)
        format, is_wav = _format(request), request.match_info["kind"] == "wav"
        response = web.StreamResponse(
            headers={
                "Content-Type": "audio/wav" if is_wav else "application/octet-stream",
                "X-Audio-Format": f"{format}le; rate={samplerate}; channels={len(lanes)}",
            }
        )
        with self.listening(request, _STREAM_BACKLOG_S) as listener:
            await response.prepare(request)
            if is_wav:
                await response.write(_wav_header(samplerate, len(lanes), format))
            last = False
            while not last:
                await listener.ready.wait()
                await asyncio.sleep(_STREAM_GATHER_S)
                packets = listener.take()
                fitting = [p for p in packets if (p.samplerate, len(p.lanes)) == (samplerate, 1 + sources)]
                last = listener.ended or len(fitting) < len(packets)
                await promptly(response.write(b"".join(p.interleaved(lanes, format) for p in fitting)))
        return response

    @contextmanager
    def listening(self, request: web.Request, backlog_s: float) -> Iterator[Listener]:
        feed, transport = self._desk.feed, request.transport
        if len(feed.listeners) >= self._max_listeners or not transport:
            raise web.HTTPServiceUnavailable(
                text=f"{self._max_listeners} are listening already: close one, or raise control.max_clients"
            )
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER)
        listener = Listener(backlog_s)
        feed.join(listener)
        try:
            yield listener
        except* (TimeoutError, ConnectionError):
            transport.abort()
        finally:
            feed.leave(listener)


async def promptly(sending: Awaitable[Any]) -> None:
    async with asyncio.timeout(STUCK_S):
        await sending


def _lanes(who: str, sources: int) -> range:
    choices = {str(talker): range(1 + talker, 2 + talker) for talker in range(sources)}
    choices |= {"all": range(1, 1 + sources), "mixture": range(1)}
    if who not in choices:
        raise web.HTTPNotFound(text=f"there is no such stream: choose from {', '.join(choices)}")
    return choices[who]


def _format(request: web.Request) -> str:
    if unknown := set(request.query) - {"format", "token"}:
        raise RtbssError(f"a stream takes no '{unknown.pop()[:50]}': only format and token")
    format = request.query.get("format", "s16")[:50]
    if format not in pcm.SUBTYPES:
        raise RtbssError(f"unknown format '{format}': {suggest(format, pcm.SUBTYPES)}")
    return format


def _wav_header(samplerate: int, channels: int, format: str) -> bytes:
    empty = io.BytesIO()
    WavWriter(cast(io.FileIO, empty), samplerate, channels, format)
    return b"RIFF" + _ENDLESS + empty.getvalue()[8:-4] + _ENDLESS
