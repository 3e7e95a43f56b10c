"""The little that we need of libpulse, which both PulseAudio and PipeWire answer."""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_long, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

NONE = 0xFFFF_FFFF
"""As an index, there is none. As a size, the server chooses."""
FLOAT32 = 5  # little-endian
NO_AUTOSPAWN = 1
CONTEXT_READY, STREAM_READY = 4, 2  # lower states lead there, and higher ones are the end
AUXILIARY = range(12, 44)  # the channel positions aux0 to aux31
AUTO_TIMING_UPDATE, NO_REMAP_CHANNELS, NO_REMIX_CHANNELS, DONT_MOVE = 0x8, 0x10, 0x20, 0x200
ADJUST_LATENCY, EARLY_REQUESTS = 0x2000, 0x4000


def _structure(**fields: Any) -> Any:
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


SampleSpec = _structure(format=c_int, rate=c_uint32, channels=c_uint8)
ChannelMap = _structure(channels=c_uint8, positions=c_int * 32)
BufferAttr = _structure(
    maxlength=c_uint32, tlength=c_uint32, prebuf=c_uint32, minreq=c_uint32, fragsize=c_uint32
)
# Of the rest we declare only the start, since the library owns their memory.
ServerInfo = _structure(skipped=c_char_p * 4, spec=SampleSpec, sink=c_char_p, source=c_char_p)
DeviceInfo = _structure(
    name=c_char_p,
    index=c_uint32,
    description=c_char_p,
    spec=SampleSpec,
    map=ChannelMap,
    module=c_uint32,
    volume=c_uint32 * 33,
    mute=c_int,
    monitored=c_uint32,
    monitored_name=c_char_p,
    latency=c_uint64,
    driver=c_char_p,
    flags=c_int,
    properties=c_void_p,
)
ClientInfo = _structure(index=c_uint32, name=c_char_p, module=c_uint32, driver=c_char_p, properties=c_void_p)
StreamInfo = _structure(index=c_uint32, name=c_char_p, module=c_uint32, client=c_uint32, device=c_uint32)
TimingInfo = _structure(timestamp=c_long * 2, synchronized=c_int, sink_usec=c_uint64)

OnInfo = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)
OnEvent = ctypes.CFUNCTYPE(None)  # a callback may ignore the arguments that it has no use for

_ = c_void_p
_FUNCTIONS: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "mainloop_new": (_,),
    "mainloop_get_api": (_, _),
    "mainloop_iterate": (c_int, _, c_int, _),
    "mainloop_run": (c_int, _, _),
    "mainloop_quit": (None, _, c_int),
    "mainloop_free": (None, _),
    "context_new": (_, _, c_char_p),
    "context_connect": (c_int, _, _, c_int, _),
    "context_disconnect": (None, _),
    "context_unref": (None, _),
    "context_get_state": (c_int, _),
    "context_errno": (c_int, _),
    "context_get_server_info": (_, _, OnInfo, _),
    **{
        f"context_get_{what}_info_list": (_, _, OnInfo, _)
        for what in ("source", "sink", "source_output", "sink_input", "client")
    },
    "operation_get_state": (c_int, _),
    "operation_unref": (None, _),
    "proplist_gets": (c_char_p, _, c_char_p),
    "strerror": (c_char_p, c_int),
    "stream_new": (_, _, c_char_p, POINTER(SampleSpec), POINTER(ChannelMap)),
    "stream_connect_record": (c_int, _, c_char_p, POINTER(BufferAttr), c_int),
    "stream_connect_playback": (c_int, _, c_char_p, POINTER(BufferAttr), c_int, _, _),
    "stream_get_state": (c_int, _),
    "stream_get_device_index": (c_uint32, _),
    "stream_get_buffer_attr": (POINTER(BufferAttr), _),
    "stream_get_timing_info": (POINTER(TimingInfo), _),
    "stream_peek": (c_int, _, POINTER(_), POINTER(c_size_t)),
    "stream_drop": (c_int, _),
    "stream_writable_size": (c_size_t, _),
    "stream_write": (c_int, _, _, c_size_t, _, ctypes.c_int64, c_int),
    **{
        f"stream_set_{event}_callback": (None, _, OnEvent, _)
        for event in ("state", "moved", "read", "write", "underflow", "latency_update")
    },
}


@cache
def load() -> Any:
    """Raises OSError where it is not installed."""
    library = ctypes.CDLL("libpulse.so.0")
    for name, (result, *arguments) in _FUNCTIONS.items():
        function = getattr(library, f"pa_{name}")
        function.restype, function.argtypes = result, arguments
    return library
