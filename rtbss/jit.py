"""How kernels are compiled."""

import gc
import hashlib
import logging
import re
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.extending import register_jitable

log = logging.getLogger(__name__)

# Everything that lets loops vectorise, without the promise that numbers are finite.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
_COMMON = {"cache": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_ROOT = Path(__file__).parent.parent
_IMPORT = re.compile(r"^\s*from (rtbss[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_PROGRESS_S = 4
_kernels: list[Any] = []


def kernel[Function: Callable](function: Function) -> Function:
    """Compile `function`; it runs without the interpreter lock."""
    return _compiled(function, nogil=True)


def brief_kernel[Function: Callable](function: Function) -> Function:
    """For microseconds of work per block: winning the lock back would take longer than the work."""
    return _compiled(function, nogil=False)


def step[Function: Callable](function: Function) -> Function:
    """A part of other kernels, never called from Python, which makes it quicker to compile."""
    return register_jitable(fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True)(function)


def _compiled[Function: Callable](function: Function, nogil: bool) -> Function:
    compiled = numba.njit(nogil=nogil, fastmath=_FAST_MATH, **_COMMON)(function)
    # Numba watches only the kernel's own file, though steps and constants of others are compiled into it.
    compiled._cache._cache_file._source_stamp = _fingerprint(Path(function.__code__.co_filename))
    _kernels.append(compiled)
    return compiled


@cache
def _fingerprint(file: Path) -> bytes:
    """Changes with `file`, and with every source of ours that it imports, however indirectly."""
    found, unread = {file}, [file]
    while unread:
        new = _imports(unread.pop()) - found
        found |= new
        unread += new
    return hashlib.sha256(b"".join(each.read_bytes() for each in sorted(found))).digest()


@cache
def _imports(file: Path) -> set[Path]:
    places = [
        _ROOT.joinpath(*module.split("."), name)
        for module, names in _IMPORT.findall(file.read_text("utf-8"))
        for name in ["", *re.findall(r"\w+", names)]
    ]
    files = (each for place in places for each in (place.with_suffix(".py"), place / "__init__.py"))
    return {each for each in files if each.exists()} - {_ROOT / "rtbss" / "__init__.py"}  # it only re-exports


class _Watcher(event.Listener):
    """Explains the wait while our kernels are not in the cache, and shows that it is getting on."""

    def __init__(self) -> None:
        self._told_s: float | None = None
        self._kernel: Any = None
        self._collecting = False

    def on_start(self, compilation: Any) -> None:
        if self._kernel or compilation.data["dispatcher"] not in _kernels:
            return
        # The compiler makes so many objects that looking through them for garbage would add a sixth.
        self._kernel, self._collecting = compilation.data["dispatcher"], gc.isenabled()
        gc.disable()
        if self._told_s is None:
            self._told_s = time.monotonic()
            log.info("compiling kernels for this machine; this happens once, and takes about half a minute")
        elif time.monotonic() > self._told_s + _PROGRESS_S:
            self._told_s, ready = time.monotonic(), sum(bool(each.overloads) for each in _kernels)
            log.info(f"compiling: {ready} of at most {len(_kernels)} kernels are ready")

    def on_end(self, compilation: Any) -> None:
        if compilation.data["dispatcher"] is self._kernel:
            self._kernel = None
            if self._collecting:
                gc.enable()


event.register("numba:compile", _Watcher())
