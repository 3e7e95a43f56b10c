"""Audio for programs, as plain PCM or WAV."""

import asyncio
import io
import socket
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

import numpy as np
import soxr
from aiohttp import web

from rtbss import limits
from rtbss.audio import pcm
from rtbss.audio.wav import WavWriter
from rtbss.errors import RtbssError, suggest
from rtbss.web.feed import Listener
from rtbss.web.remote import Remote

STUCK_S = 30
"""A client that takes nothing for this long loses its place."""
_STREAM_BACKLOG_S = 10  # a recogniser may stop reading while it thinks
_STREAM_GATHER_S = 0.04
_SOCKET_BUFFER = 1 << 16  # left alone, the system would hoard many seconds of audio for a slow client
_LOOK_UP_S = 0.1
_ENDLESS = b"\xff\xff\xff\xff"


class Streams:
    def __init__(self, remote: Remote, max_listeners: int) -> None:
        self._remote, self._max_listeners = remote, max_listeners

    async def audio(self, request: web.Request) -> web.StreamResponse:
        """Ends when the sample rate or the number of talkers changes, which a stream cannot announce."""
        engine = self._remote.engine
        if not engine:
            raise web.HTTPServiceUnavailable(text=f"there is no audio yet ({self._remote.state}): try again")
        samplerate, sources = engine.samplerate, engine.sources
        lanes = _lanes(request.match_info["who"], sources)
        format, is_wav = _format(request), request.match_info["kind"] == "wav"
        rate = _samplerate(request, samplerate)
        resampler = soxr.ResampleStream(samplerate, rate, len(lanes)) if rate != samplerate else None
        response = web.StreamResponse(
            headers={
                "Content-Type": "audio/wav" if is_wav else "application/octet-stream",
                "X-Audio-Format": f"{format}le; rate={rate}; channels={len(lanes)}",
            }
        )
        with self.listening(request, _STREAM_BACKLOG_S) as listener:
            await response.prepare(request)
            if is_wav:
                await response.write(_wav_header(rate, len(lanes), format))
            last = False
            while not last:
                ended = self._remote.state == "ended"
                with suppress(TimeoutError):
                    await asyncio.wait_for(listener.ready.wait(), _LOOK_UP_S)
                await asyncio.sleep(_STREAM_GATHER_S)
                packets = listener.take()
                fitting = [p for p in packets if (p.samplerate, len(p.lanes)) == (samplerate, 1 + sources)]
                last = ended or listener.ended or len(fitting) < len(packets)
                if resampler:
                    audio = [np.empty((0, len(lanes)), np.float32), *(p.lanes[lanes].T for p in fitting)]
                    data = pcm.encode(resampler.resample_chunk(np.concatenate(audio), last), format)
                else:
                    data = b"".join(p.interleaved(lanes, format) for p in fitting)
                await promptly(response.write(data))
        return response

    @contextmanager
    def listening(self, request: web.Request, backlog_s: float) -> Iterator[Listener]:
        feed, transport = self._remote.feed, request.transport
        if len(feed.listeners) >= self._max_listeners or not transport:
            raise web.HTTPServiceUnavailable(
                text=f"{self._max_listeners} are listening already: close one, or raise control.max_clients"
            )
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER)
        listener = Listener(backlog_s)
        feed.join(listener)
        try:
            yield listener
        except* TimeoutError, ConnectionError:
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
    if unknown := set(request.query) - {"format", "samplerate", "token"}:
        raise RtbssError(f"a stream takes no '{unknown.pop()[:50]}': only format, samplerate and token")
    format = request.query.get("format", "s16")[:50]
    if format not in pcm.SUBTYPES:
        raise RtbssError(f"unknown format '{format}': {suggest(format, pcm.SUBTYPES)}")
    return format


def _samplerate(request: web.Request, default: int) -> int:
    text = request.query.get("samplerate", str(default))[:50]
    if not (text.isdecimal() and limits.MIN_SAMPLERATE <= int(text) <= limits.MAX_SAMPLERATE):
        raise RtbssError(f"samplerate '{text}': give {limits.MIN_SAMPLERATE} to {limits.MAX_SAMPLERATE} Hz")
    return int(text)


def _wav_header(samplerate: int, channels: int, format: str) -> bytes:
    empty = io.BytesIO()
    WavWriter(cast(io.FileIO, empty), samplerate, channels, format)
    return b"RIFF" + _ENDLESS + empty.getvalue()[8:-4] + _ENDLESS
