"""A ring's callback as machine code, with the memory that it works on."""

import ctypes
import mmap
from ctypes import c_int, c_int64, c_ulong, c_void_p
from pathlib import Path
from typing import Any

from llvmlite import binding

from rtbss.audio.header import HEADER

_PROTOTYPE = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_ulong, c_void_p, c_ulong, c_void_p)


class Callback:
    def __init__(self, ring: str, code: str, symbol: str) -> None:
        with Path(ring).open("r+b") as file:
            self.header = (c_int64 * HEADER).from_buffer(mmap.mmap(file.fileno(), 0))
        self._machine = assemble(code)
        self.address, self.memory = self._machine.get_function_address(symbol), ctypes.addressof(self.header)
        self._function = _PROTOTYPE(self.address)

    def __call__(self, samples: Any, frames: int, flags: int = 0) -> None:
        """As PortAudio would call it."""
        self._function(samples, samples, frames, None, flags, self.memory)


def assemble(code: str) -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(jit=True)
    module = binding.parse_assembly(code)
    # Numba's error paths name its runtime and the interpreter. A callback takes none, so they lead nowhere.
    for value in (*module.functions, *module.global_variables):
        if value.is_declaration and value.name.startswith(("numba_", "NRT_", "Py", "_Py")):
            binding.add_symbol(value.name, binding.address_of_symbol(value.name) or 1)
    machine = binding.create_mcjit_compiler(module, target)
    machine.finalize_object()
    return machine
