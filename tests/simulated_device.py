"""A device with no driver and no clock: the test calls its real callback, on its real ring."""

import ctypes
from functools import cache

from rtbss.audio.header import LATENCY
from rtbss.audio.host.callback import assemble
from rtbss.audio.link import Stream
from rtbss.audio.ring import Ring, callback_code


@cache
def _machine_code(kind):
    code, symbol = callback_code(kind)
    machine, pointer, register = assemble(code), ctypes.c_void_p, ctypes.c_size_t
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer, register, pointer, register, pointer)
    return machine, prototype(machine.get_function_address(symbol))


def callback_for(kind, ring):
    """The machine code as a host runs it."""
    function = _machine_code(kind)[1]

    def call(block, flags=0, stray_bits=0):
        samples, memory = block.ctypes.data, ring.header.ctypes.data
        assert function(samples, samples, len(block) | stray_bits, None, flags, memory) == 0
        return block

    return call


class SimulatedLink:
    """Stands in for `Link`, with `device` behind it."""

    def __init__(self, device, kind, plan):
        self.name, self._found = device.name, (device, layout := plan(device))
        size = Ring.size(round(layout.ring_s * layout.samplerate), len(layout.columns))
        self.stream = Stream(Ring(bytearray(size), layout.columns, layout.width), layout.samplerate)
        if kind == "output":
            self.stream.ring.header[LATENCY] = layout.latency * layout.samplerate
        self.callback = callback_for(kind, self.stream.ring)

    def find(self):
        return self._found

    def start(self, wait=False):
        pass
