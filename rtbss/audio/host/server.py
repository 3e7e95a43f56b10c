"""A connection to PulseAudio or PipeWire, and what it says of its devices.

We talk to it ourselves because ALSA's plug-ins hide the card: they let the server mix and reorder its
channels, and move the stream to another card after an unplug.
"""

import os
from collections.abc import Callable
from typing import Any, Self

from rtbss.audio.host import SERVER, libpulse

_WORDS = {"input": ("source", "source_output"), "output": ("sink", "sink_input")}


class Server:
    """Raises OSError where there is none."""

    def __init__(self) -> None:
        self.api = api = libpulse.load()
        self.loop = api.pa_mainloop_new()
        self.context = api.pa_context_new(api.pa_mainloop_get_api(self.loop), b"rtbss")
        api.pa_context_connect(self.context, None, libpulse.NO_AUTOSPAWN, None)
        try:
            self.reach(libpulse.CONTEXT_READY, lambda: api.pa_context_get_state(self.context))
        except OSError:
            self.__exit__()
            raise

    def devices(self) -> list[dict[str, Any]]:
        [defaults] = self._ask("server_info", libpulse.ServerInfo, lambda info: (info.source, info.sink))
        sources = self._list("input", lambda info: self._describe(info, "input", defaults[0]))
        sinks = self._list("output", lambda info: self._describe(info, "output", defaults[1]))
        physical = {f"{sink['name']}.monitor" for sink in sinks if sink["physical"]}
        for source in sources:
            source["physical"] |= source["name"] in physical
        return sources + sinks

    def find(self, kind: str, name: str) -> tuple[int, Any]:
        """A device's index, and its own channel map."""
        found = self._list(
            kind, lambda info: (_text(info.name), info.index, libpulse.ChannelMap.from_buffer_copy(info.map))
        )
        for each, index, positions in found:
            if each == name:
                return index, positions
        raise LookupError("it is not there")

    def device_in_use(self, kind: str) -> int | None:
        """The index of the device that carries this process's newest stream, whoever opened it."""
        clients = self._ask(
            "client_info_list",
            libpulse.ClientInfo,
            lambda info: (info.index, self._property(info, "application.process.id")),
        )
        ours = {client for client, process in clients if process == str(os.getpid())}
        streams = self._ask(
            f"{_WORDS[kind][1]}_info_list",
            libpulse.StreamInfo,
            lambda info: (info.index, info.client, info.device),
        )
        devices = [device for _, client, device in sorted(streams) if client in ours]
        return devices[-1] if devices and devices[-1] != libpulse.NONE else None

    def reach(self, ready: int, state: Callable[[], int]) -> None:
        while state() < ready and self.api.pa_mainloop_iterate(self.loop, True, None) >= 0:
            pass
        if state() != ready:
            raise self.error()

    def error(self) -> OSError:
        return OSError(_text(self.api.pa_strerror(self.api.pa_context_errno(self.context))))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.api.pa_context_disconnect(self.context)
        self.api.pa_context_unref(self.context)
        self.api.pa_mainloop_free(self.loop)

    def _describe(self, info: Any, kind: str, default: bytes | None) -> dict[str, Any]:
        monitor = kind == "input" and info.monitored != libpulse.NONE
        card, pcm, number, device = (
            self._property(info, f"alsa.{key}") for key in ("card_name", "name", "card", "device")
        )
        return {
            "index": info.index,
            "name": _text(info.name),
            "api": SERVER,
            "kind": kind,
            "channels": info.spec.channels,
            "samplerate": info.spec.rate,
            "default": info.name == default,
            "address": _text(info.name),
            "description": _text(info.description),
            # As PortAudio names the card, so that one name does with a server and without.
            "card": "" if monitor else f"{card}: {pcm or '-'} (hw:{number},{device})" if number else card,
            "monitor": monitor,
            "physical": bool(self._property(info, "device.api")),
        }

    def _property(self, info: Any, key: str) -> str:
        return _text(self.api.pa_proplist_gets(info.properties, key.encode()))

    def _list(self, kind: str, read: Callable[[Any], Any]) -> list[Any]:
        return self._ask(f"{_WORDS[kind][0]}_info_list", libpulse.DeviceInfo, read)

    def _ask(self, what: str, structure: Any, read: Callable[[Any], Any]) -> list[Any]:
        """`read` copies what it wants out of each answer, whose memory is gone afterwards."""
        answers = []

        @libpulse.OnInfo
        def hear(_: int, info: int | None) -> None:
            if info:
                answers.append(read(structure.from_address(info)))

        if not (operation := getattr(self.api, f"pa_context_get_{what}")(self.context, hear, None)):
            raise self.error()
        self.reach(1, lambda: self.api.pa_operation_get_state(operation))
        self.api.pa_operation_unref(operation)
        return answers


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")
