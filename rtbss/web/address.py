"""The addresses that people and clients are given."""

from urllib.parse import quote

_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def server_url(host: str, port: int) -> str:
    """How this machine reaches a server that listens on `host`."""
    host = _EVERYWHERE.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def page_link(url: str, token: str) -> str:
    """A browser never sends what follows the #, so no proxy logs it."""
    return f"{url}/#token={quote(token, safe='')}"


def events_link(url: str, token: str) -> str:
    return f"{url}/api/events?token={quote(token, safe='')}"


def stream_link(url: str, token: str, who: str) -> str:
    return f"{url}/audio/{quote(who, safe='')}.wav?token={quote(token, safe='')}"
