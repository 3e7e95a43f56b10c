"""Our end of a device's host process. This process never loads PortAudio or libpulse."""

import json
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

from rtbss.audio.base import DeviceUnavailable
from rtbss.audio.devices import Device, choose, defaults, is_settled, refuse_loudspeaker
from rtbss.errors import RtbssError

_ANSWER_S = 15
_POLITE_S = 0.3
# Listing opens every card for a moment, which would make it look busy to another host.
_one_at_a_time = threading.Lock()


class Host:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "rtbss.audio.host"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # Ctrl-C is for us
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def devices(self) -> list[Device]:
        """Those of the sound server, and then PortAudio's, which is not needed where there is a server."""
        served = self._list("served")
        try:
            return served + self._list("bare")
        except DeviceUnavailable:
            raise
        except RtbssError:
            if not served:
                raise
        return served

    def devices_like(self, device: Device) -> list[Device]:
        return self._list("served" if device.address else "bare")

    def find(self, wanted: str, kind: str) -> tuple[Device, list[Device]]:
        """The device that is wanted, and those that it was chosen from."""
        # PortAudio's listing opens every card and wakes the server, each of which hides it from the other.
        devices = self._list("served")
        if not is_settled(devices, wanted, kind):
            devices = self.devices()
        device = self.resolve(choose(devices, wanted, kind))
        if device.address in (default.address for default in defaults(devices, kind)):
            refuse_loudspeaker(device, wanted)  # ALSA's `pulse` and `pipewire` lead to the default
        return device, devices

    def resolve(self, device: Device) -> Device:
        """An ALSA name that leads to a sound server stands for the server's device that it leads to now."""
        behind = None if device.channels else self.ask("behind", index=device.index, kind=device.kind)
        if behind is None:
            return device
        if not behind:
            raise DeviceUnavailable(
                f"the sound server does not say which card is behind '{device.name}': plug one in and "
                "install libpulse0 and, for PipeWire, pipewire-pulse; or name the card from `rtbss devices`"
            )
        return replace(Device(**behind[0]), name=device.name, default=device.default)

    def ask(self, action: str, **arguments: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        deadline = threading.Timer(_ANSWER_S, self._process.kill)
        deadline.daemon = True
        turn = _one_at_a_time.acquire(timeout=0.5)
        try:
            deadline.start()
            self._process.stdin.write(json.dumps({"action": action, **arguments}) + "\n")
            self._process.stdin.flush()
            answer = json.loads(self._process.stdout.readline())
        except OSError, ValueError:
            self._process.kill()
            self._process.wait()
            raise DeviceUnavailable("the sound system does not answer: restart its server") from None
        finally:
            deadline.cancel()
            if turn:
                _one_at_a_time.release()
        if answer.get("missing"):
            raise RtbssError(
                f"live audio needs PortAudio ({answer['error']}): install libportaudio2 with apt, "
                "or portaudio with dnf, pacman or brew"
            )
        if "error" in answer:
            raise DeviceUnavailable(answer["error"])
        return answer["result"]

    def close(self) -> None:
        """Also ends an `ask` that another thread is stuck in."""
        assert self._process.stdin and self._process.stdout
        with suppress(OSError):
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_POLITE_S)
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _list(self, action: str) -> list[Device]:
        return [Device(**device) for device in self.ask(action)]
