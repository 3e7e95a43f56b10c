"""Takes requests as JSON lines, and ends with its stream or its parent."""

import json
import os
import queue
import sys
import threading
import time
from contextlib import suppress
from functools import cached_property
from typing import Any

from rtbss.audio import priority
from rtbss.audio.host.callback import Callback
from rtbss.audio.host.portaudio import Missing, PortAudio
from rtbss.audio.host.server import Server
from rtbss.audio.host.server_streams import Playback, Recording

_LINK_LOOKS, _LOOK_EVERY_S = 100, 0.02
_PLAYBACK_BLOCK_S = 128 / 48_000


class Actions:
    stream: Any = None

    @cached_property
    def _portaudio(self) -> PortAudio:
        return PortAudio()

    def served(self) -> list[dict[str, Any]]:
        with suppress(OSError), Server() as server:
            return server.devices()
        return []

    def bare(self) -> list[dict[str, Any]]:
        return self._portaudio.devices()

    def behind(self, index: int, kind: str) -> list[dict[str, Any]] | None:
        """The server's device behind an ALSA name: empty if it will not say, and None if no server is."""
        with self._portaudio.probe(index, kind) as served:
            with suppress(OSError), Server() as server:
                for _ in range(_LINK_LOOKS if served else 1):  # PipeWire links a stream after it opens
                    if (used := (kind, server.device_in_use(kind)))[1] is not None:
                        return [each for each in server.devices() if (each["kind"], each["index"]) == used]
                    time.sleep(_LOOK_EVERY_S)
            return [] if served else None

    def open(
        self, callback: list[str], kind: str, index: int, address: str | None, layout: dict[str, Any]
    ) -> None:
        self._callback = Callback(*callback)
        if address is None:
            self.stream = self._portaudio.open(self._callback, kind, index, **layout)
        else:
            rate, stream = layout["samplerate"], Recording if kind == "input" else Playback
            block = layout["blocksize"] or round(_PLAYBACK_BLOCK_S * rate)
            self.stream = stream(self._callback, address, rate, layout["channels"], block)


def _listen(requests: queue.SimpleQueue[dict[str, Any] | None]) -> None:
    for line in sys.stdin:
        requests.put(json.loads(line))
    requests.put(None)
    time.sleep(0.5)
    os._exit(1)  # the driver is stuck


def main() -> None:
    priority.die_if_spinning()
    priority.favour_threads()
    requests: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # drivers print
    actions = Actions()
    while not actions.stream or actions.stream.active:
        try:
            request = requests.get(timeout=0.05)
        except queue.Empty:
            continue
        if request is None:
            if actions.stream:
                actions.stream.close()
            break
        try:
            answer = {"result": getattr(actions, request.pop("action"))(**request)}
        except Exception as error:
            answer = {
                "error": str(error.args[0] if error.args else error),
                "missing": isinstance(error, Missing),
            }
        answers.write(json.dumps(answer) + "\n")
    os._exit(0)


if __name__ == "__main__":
    main()
