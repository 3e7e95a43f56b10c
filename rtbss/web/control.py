"""The control API: the status, the health check, and actions with small JSON bodies."""

import asyncio
import logging
import time
from typing import Annotated, Any

import pydantic
from aiohttp import web
from pydantic import Field, StringConstraints

from rtbss.errors import RtbssError, suggest
from rtbss.limits import MAX_CHANNELS
from rtbss.web.background import in_background
from rtbss.web.remote import Remote

log = logging.getLogger(__name__)

_STALLED_S = 5

Talker = Annotated[int, Field(ge=0)]


class _Body(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", strict=True, defer_build=True)


class _Mute(_Body):
    talkers: Annotated[list[Talker], Field(min_length=1, max_length=MAX_CHANNELS)] | None = None
    muted: bool = True


class _Freeze(_Body):
    frozen: bool = True


class _Method(_Body):
    method: Annotated[str, Field(max_length=255)]


class _Name(_Body):
    talker: Talker
    name: Annotated[str, StringConstraints(strip_whitespace=True, max_length=255)]

    @pydantic.field_validator("name")
    @classmethod
    def _is_one_line(cls, name: str) -> str:
        if any(character < " " or "\x7f" <= character < "\xa0" for character in name):
            raise ValueError("a name is one line, without tabs")
        return name


_ACTIONS: dict[str, tuple[type[_Body], Any]] = {
    "mute": (_Mute, Remote.mute),
    "freeze": (_Freeze, Remote.freeze),
    "reset": (_Body, Remote.reset),
    "method": (_Method, Remote.switch),
    "name": (_Name, Remote.name),
    "reload": (_Body, Remote.reload),
    "replay": (_Body, Remote.replay),
}
_AT_ONCE = {"mute", "name"}  # a mute must not queue behind a method that is compiling


class Control:
    def __init__(self, remote: Remote, max_listeners: int) -> None:
        self._remote, self._max_listeners = remote, max_listeners
        self._turn = asyncio.Lock()

    async def status(self, request: web.Request) -> web.Response:
        await asyncio.wrap_future(self._remote.refresh())
        listeners = {"listeners": len(self._remote.feed.listeners), "max_listeners": self._max_listeners}
        return web.json_response(self._remote.status() | listeners)

    async def health(self, request: web.Request) -> web.Response:
        engine, state = self._remote.engine, self._remote.state
        problem = None
        if state != "running" or not engine:
            problem = state
        elif time.monotonic() > engine.heartbeat + _STALLED_S:
            problem = "processing has stalled"
        elif not all(output.connected for output in engine.status().outputs):
            problem = "an output is down"
        return web.json_response({"state": state, "problem": problem}, status=503 if problem else 200)

    async def act(self, request: web.Request) -> web.Response:
        name = request.match_info["action"]
        if name not in _ACTIONS:
            raise web.HTTPNotFound(text=f"there is no such action: {suggest(name[:50], _ACTIONS)}")
        body, action = _ACTIONS[name]
        arguments = _parse(body, await request.read())
        if name in _AT_ONCE:
            result = action(self._remote, **arguments)
        else:
            await self._turn.acquire()
            work = asyncio.wrap_future(in_background(lambda: action(self._remote, **arguments)))
            work.add_done_callback(lambda _: self._turn.release())  # the work outlasts a client that leaves
            result = await asyncio.shield(work)
        if name != "reload":  # the daemon logs its own
            log.info("%s", result)
        await asyncio.shield(asyncio.wrap_future(in_background(self._remote.hooks.remember)))
        return web.json_response({"result": result})


def _parse(body: type[_Body], data: bytes) -> dict[str, Any]:
    try:
        return body.model_validate_json(data or b"{}").model_dump()
    except pydantic.ValidationError as error:
        mistake = error.errors()[0]
        if mistake["type"] == "value_error":
            raise RtbssError(str(mistake["ctx"]["error"])) from None
        where = ".".join(map(str, mistake["loc"])) or "the body"
        takes = f"a JSON object with {' and '.join(body.model_fields)}" if body.model_fields else "no body"
        raise RtbssError(f"{where}: {mistake['msg']}; send {takes}") from None
