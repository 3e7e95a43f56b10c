"""Devices that no sound server stands before: bare ALSA, JACK, Core Audio and Windows."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from rtbss.audio import priority
from rtbss.audio.header import LATENCY
from rtbss.audio.host.callback import Callback

_ANY_CHANNELS = 32  # ALSA's software devices claim this many or more
_MME_NAME_LENGTH = 31
_PLUG_IN_THREADS = {"threaded-ml", "alsa-pipewire"}


class Missing(Exception):
    """PortAudio is not installed."""


class PortAudio:
    def __init__(self) -> None:
        try:
            import sounddevice
        except (OSError, ImportError) as error:
            raise Missing(error) from None
        self._api, self._fresh = sounddevice, True

    def devices(self) -> list[dict[str, Any]]:
        if not self._fresh:
            self._api._terminate()
            self._api._initialize()
        self._fresh = False
        devices = list(self._api.query_devices())
        return [
            self._describe(device, kind, devices)
            for device in devices
            for kind in ("input", "output")
            if device[f"max_{kind}_channels"]
        ]

    @contextmanager
    def probe(self, index: int, kind: str) -> Iterator[bool]:
        """Hold a device open, but never start it. Gives whether it leads to a sound server."""
        before = _plug_in_threads()
        with closing(self._api._StreamBase(kind, device=index, channels=2, dtype="float32")):
            yield bool(_plug_in_threads() - before)

    def open(self, callback: Callback, kind: str, index: int, samplerate: int, **layout: Any) -> Any:
        code, memory = (self._api._ffi.cast("void*", each) for each in (callback.address, callback.memory))
        if self._api.query_hostapis(self._api.query_devices(index)["hostapi"])["name"] == "Windows WASAPI":
            layout["extra_settings"] = self._api.WasapiSettings(auto_convert=True)  # or it has one rate
        with priority.real_time(priority.DEVICE, inherited=True):
            stream = self._api._StreamBase(
                kind, samplerate, device=index, dtype="float32", callback=code, userdata=memory, **layout
            )
            stream.start()
        callback.header[LATENCY] = round(stream.latency * samplerate)
        return stream

    def _describe(self, device: dict[str, Any], kind: str, devices: list[dict[str, Any]]) -> dict[str, Any]:
        api, name = self._api.query_hostapis(device["hostapi"]), device["name"]
        channels = device[f"max_{kind}_channels"]
        software = api["name"] == "ALSA" and "(hw:" not in name and channels >= _ANY_CHANNELS
        # MME cuts names short, and the other Windows APIs have them whole.
        cut = api["name"] == "MME" and len(name) == _MME_NAME_LENGTH
        whole = {
            other["name"]
            for other in devices
            if cut and other[f"max_{kind}_channels"] and other["name"].startswith(name)
        } - {name}
        return {
            "index": device["index"],
            "name": name,
            "api": api["name"],
            "kind": kind,
            "channels": None if software else channels,
            "samplerate": round(device["default_samplerate"]),
            "default": device["index"] == api[f"default_{kind}_device"],
            "description": whole.pop() if len(whole) == 1 else "",
        }


def _plug_in_threads() -> set[Path]:
    """ALSA does not say which plug-in it opened, but those of the two servers each start a named thread."""
    threads = Path("/proc/self/task").glob("*/comm")
    return {thread for thread in threads if thread.read_text().strip() in _PLUG_IN_THREADS}
