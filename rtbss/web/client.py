"""A client of the control API. It uses no proxy and follows no redirect, so the token goes to one place."""

import http.client
import json
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from rtbss.errors import RtbssError
from rtbss.web import token

_TIMEOUT_S = 90  # a method may have to be compiled first


class Client:
    def __init__(self, url: str, token_file: Path | None = None) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self.token = token.read(token_file or token.default_path())

    def status(self) -> dict[str, Any]:
        return self._ask("GET", "status", None)

    def act(self, action: str, **arguments: Any) -> str:
        """One line on what was done."""
        return self._ask("POST", action, json.dumps(arguments))["result"]

    def _ask(self, verb: str, action: str, body: str | None) -> dict[str, Any]:
        try:
            address = urlsplit(self.url)
            kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
            with closing(kind(address.netloc, timeout=_TIMEOUT_S)) as connection:
                path = f"{address.path.rstrip('/')}/api/{action}"
                connection.request(verb, path, body, {"Authorization": f"Bearer {self.token}"})
                reply = connection.getresponse()
                answer = json.load(reply)
                refusal = answer["error"] if reply.status != 200 else None
        except OSError as error:
            raise RtbssError(
                f"no answer from {self.url} ({error.strerror or error}): "
                "start rtbss with a control section or --web, or say where it is with --config or --url"
            ) from None
        except ValueError, KeyError, TypeError, http.client.HTTPException:
            raise RtbssError(f"{self.url} is not an rtbss server: give --url http://HOST:PORT") from None
        if refusal:
            raise RtbssError(refusal)
        return answer
