"""Every address that the server answers, and which of them need no token."""

from importlib.resources import files

from aiohttp import web
from aiohttp.typedefs import Handler

from rtbss.errors import RtbssError
from rtbss.web.access import HEADERS, Access
from rtbss.web.control import Control
from rtbss.web.events import Events
from rtbss.web.live import Live
from rtbss.web.metrics import Metrics
from rtbss.web.remote import Remote
from rtbss.web.streams import Streams

MAX_BODY_BYTES = 4096
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def build_app(remote: Remote, access: Access, max_listeners: int, trusted: set[object]) -> web.Application:
    """`trusted` holds the connections that are being served with a token."""
    control, streams = Control(remote, max_listeners), Streams(remote, max_listeners)
    live = Live(remote, streams)
    public = [
        *_page_files(),
        web.get("/healthz", control.health),
        web.get("/metrics", Metrics(remote).serve),
    ]
    private = [
        web.get("/api/status", control.status),
        web.get("/api/live", live.serve, allow_head=False),
        web.get("/api/events", Events(remote, streams).serve, allow_head=False),
        web.post("/api/{action}", control.act),
        web.get("/audio/{who}.{kind:wav|pcm}", streams.audio, allow_head=False),
    ]
    public_paths = {route.path for route in public}

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            access.check_site(request)
            if request.raw_path.partition("?")[0] not in public_paths:
                access.check_token(request)
                trusted.add(request.protocol)
            return await handler(request)
        except RtbssError as error:
            return web.json_response({"error": str(error)}, status=400)
        except web.HTTPError as error:
            headers = {name: value for name, value in error.headers.items() if name != "Content-Type"}
            return web.json_response({"error": error.text}, status=error.status, headers=headers)
        finally:
            trusted.discard(request.protocol)

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(HEADERS)

    app = web.Application(middlewares=[guard], client_max_size=MAX_BODY_BYTES)
    app.on_response_prepare.append(add_headers)
    app.cleanup_ctx.append(live.remember)
    app.add_routes(public + private)
    return app


def _page_files() -> list[web.RouteDef]:
    """Read once, so that no request ever names a file."""

    def route(name: str, body: bytes, content_type: str) -> web.RouteDef:
        async def serve(request: web.Request) -> web.Response:
            return web.Response(body=body, content_type=content_type, charset="utf-8")

        return web.get("/" if name == "index.html" else f"/page/{name}", serve)

    return [
        route(file.name, file.read_bytes(), content_type)
        for file in files("rtbss.web").joinpath("page").iterdir()
        if (content_type := _TYPES.get(file.name.rpartition(".")[2]))
    ]
