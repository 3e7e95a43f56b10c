"""A ring of frames for one producer and one consumer, which may be in different processes.

Neither side ever waits for the other. Positions count frames from the start and never wrap, so a side
that was late finds out by exactly how much. One side is a PortAudio callback: machine code that copies
and counts, and never enters the interpreter. The callbacks are in this file because Numba's cache
would not notice a change to the ring in another.
"""

from functools import cache
from typing import Any

import numba
import numpy as np
from numba import carray, extending, types

from rtbss.audio.header import (
    CAPACITY,
    COLUMNS,
    DEVICE_WIDTH,
    DUE,
    GAPS,
    HEADER,
    INPUT_OVERFLOW,
    MISSED,
    OUTPUT_UNDERFLOW,
    OVERFLOWS,
    PERIOD,
    READ,
    STARVED,
    WIDTH,
    WRITTEN,
)
from rtbss.jit import brief_kernel

_CONTINUE = 0
# PortAudio's `unsigned long` has 32 bits on Windows. Where it has 64, the lower half is all that it uses.
_ULONG, _POINTER = types.uint32, types.voidptr
_SIGNATURE = types.intc(_POINTER, _POINTER, _ULONG, _POINTER, _ULONG, _POINTER)
intrinsic: Any = extending.intrinsic  # its annotations count the typing context as an argument


class Ring:
    """`columns[i]` is the place of channel i in a frame of the device, which has `device_width`."""

    def __init__(self, memory: Any, columns: list[int], device_width: int) -> None:
        self.header = np.frombuffer(memory, np.int64, HEADER)
        self._samples = np.frombuffer(memory, np.float32, offset=self.header.nbytes)
        self.width, self.capacity = len(columns), len(self._samples) // len(columns)
        self.header[CAPACITY : DEVICE_WIDTH + 1] = self.capacity, self.width, device_width
        self.header[COLUMNS : COLUMNS + self.width] = columns
        self._in_order = np.arange(self.width, dtype=np.int64)

    @staticmethod
    def size(capacity: int, width: int) -> int:
        """The bytes of zeroed memory that a ring needs."""
        return 8 * HEADER + 4 * capacity * width

    def __getitem__(self, counter: int) -> int:
        return self.header.item(counter)

    @property
    def fill(self) -> int:
        """Frames written and not yet read. Negative when a consumer that keeps time has run ahead."""
        return self[WRITTEN] - self[READ]

    @property
    def lead(self) -> int:
        """Frames written and not yet due. More than `fill` when the consumer takes them early."""
        return self[WRITTEN] - (self[DUE] or self[READ])

    def put(self, block: np.ndarray) -> None:
        put(self.header, self._samples, block, self._in_order)

    def pad(self, frames: int) -> None:
        """Append silence."""
        _pad(self.header, self._samples, frames)

    def take(self, frames: int) -> tuple[np.ndarray, int]:
        """The next frames, and how many of them are silence, being overwritten or not yet written."""
        block = np.zeros((frames, self.width), np.float32)
        return block, take(self.header, self._samples, block, self._in_order)


@intrinsic
def _acquire(typing: Any, header: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.load_atomic(builder.gep(data, [arguments[1]]), "acquire", 8)

    return types.int64(header, types.intp), generate


@intrinsic
def _release(typing: Any, header: Any, place: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        builder.store_atomic(arguments[2], builder.gep(data, [arguments[1]]), "release", 8)
        return context.get_dummy_value()

    return types.void(header, types.intp, types.int64), generate


@intrinsic
def _order_loads(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.fence("acquire")
        return context.get_dummy_value()

    return types.void(), generate


@brief_kernel
def put(header: np.ndarray, samples: np.ndarray, block: np.ndarray, columns: np.ndarray) -> None:
    """Append `block`, over the oldest frames."""
    written, capacity, width = header[WRITTEN], header[CAPACITY], header[WIDTH]
    slot, unpublished = written % capacity, 0
    for frame in range(len(block)):
        for channel in range(width):
            samples[slot * width + channel] = block[frame, columns[channel]]
        slot, unpublished = slot + 1 if slot + 1 < capacity else 0, unpublished + 1
        if unpublished == capacity // 4 or frame == len(block) - 1:  # `take` keeps this far clear of us
            _release(header, WRITTEN, written + frame + 1)
            unpublished = 0


@brief_kernel
def take(header: np.ndarray, samples: np.ndarray, block: np.ndarray, columns: np.ndarray) -> int:
    """Move on by all of `block`, which holds zeros. Fills in what is there, and counts the rest."""
    read, capacity, width = header[READ], header[CAPACITY], header[WIDTH]
    present = max(0, min(len(block), _acquire(header, WRITTEN) - read))
    slot = read % capacity
    for frame in range(present):
        for channel in range(width):
            block[frame, columns[channel]] = samples[slot * width + channel]
        slot = slot + 1 if slot + 1 < capacity else 0
    _order_loads()
    spoiled = max(0, min(present, _acquire(header, WRITTEN) - read - (capacity - capacity // 4)))
    for frame in range(spoiled):
        for channel in range(width):
            block[frame, columns[channel]] = 0
    _release(header, READ, read + len(block))
    return len(block) - present + spoiled


@brief_kernel
def _pad(header: np.ndarray, samples: np.ndarray, frames: int) -> None:
    end, width = header[WRITTEN] + frames, header[WIDTH]
    for sample in range(max(header[WRITTEN], _acquire(header, READ)) * width, end * width):
        samples[sample % (header[CAPACITY] * width)] = 0
    _release(header, WRITTEN, end)


def _capture(source: Any, _: Any, frames: Any, times: Any, flags: Any, memory: Any) -> int:
    header = carray(memory, HEADER, np.int64)
    samples = carray(memory, 2 * HEADER + header[CAPACITY] * header[WIDTH], np.float32)[2 * HEADER :]
    if flags & INPUT_OVERFLOW:
        header[OVERFLOWS] += 1
    block = carray(source, (types.intp(frames), header[DEVICE_WIDTH]), np.float32)
    put(header, samples, block, header[COLUMNS:])
    return _CONTINUE


def _play(_: Any, target: Any, frames: Any, times: Any, flags: Any, memory: Any) -> int:
    header = carray(memory, HEADER, np.int64)
    samples = carray(memory, 2 * HEADER + header[CAPACITY] * header[WIDTH], np.float32)[2 * HEADER :]
    block = carray(target, (types.intp(frames), header[DEVICE_WIDTH]), np.float32)
    block[:] = 0
    # A gap is counted when audio goes on after it, so that the wait for the first frame and the end are none.
    begun, header[PERIOD] = header[WRITTEN] > 0, len(block)
    missed = take(header, samples, block, header[COLUMNS:])
    if not begun:
        return _CONTINUE
    if missed == len(block):
        header[STARVED] += missed
        return _CONTINUE
    header[GAPS] += header[STARVED] > 0 or (flags & OUTPUT_UNDERFLOW) > 0
    header[MISSED] += header[STARVED]
    header[STARVED] = missed
    return _CONTINUE


@cache
def callback_code(kind: str) -> tuple[str, str]:
    """The callback for "input" or "output" as LLVM text, and its symbol. A host runs it without Numba."""
    callback: Any = numba.cfunc(_SIGNATURE, cache=True, error_model="numpy")(
        _capture if kind == "input" else _play
    )
    # `inspect_llvm` is empty when the code came from the cache.
    return str(callback._library._get_module_for_linking()), callback.native_name
