"""Finds a kernel's machine code: the wheel's, if it fits this processor and this source, and otherwise numba's."""

import ctypes
import functools
import hashlib
import inspect
import logging
import os
import sys
import threading
import zlib
from collections.abc import Callable
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

import numpy as np

from modeswarm_edge.errors import Refusal

log = logging.getLogger(__name__)

PACKAGE = Path(__file__).parent.parent
BUILT = PACKAGE / "kernels/built"
# All that is compiled, and all that it takes a constant from. tests/edge/test_kernels.py holds this to the imports.
SOURCES = (
    "kernels/*.py",
    "learner/*.py",
    "archive/kernel.py",
    "judging/kernel.py",
    "judging/layout.py",
    "judging/cutting.py",
    "protocol/constants.py",
)

_WIDER_X86 = {"x86_64_avx512": {"X86_V4", "AVX512_SKX"}, "x86_64_avx2": {"X86_V3", "AVX2"}}  # with NumPy's names
_loading = threading.Lock()


class Kernel:
    """Wraps a function that takes int64 arguments and returns one. Arrays are passed by `blocks.address_of`."""

    def __init__(self, function: Callable[..., int]) -> None:
        self.function = function

    def load(self) -> None:
        """Load the kernel before a stream starts. Where numba must compile it, that can take minutes on a Pi."""
        assert callable(self.run)

    @functools.cached_property
    def run(self) -> Callable[..., int]:
        """Return the compiled function, which releases the interpreter's lock."""
        with _loading:
            library = fitting_library()
            if not library:
                return self._compiled_here()
        built = library[self.function.__name__]
        built.argtypes = [ctypes.c_int64] * len(inspect.signature(self.function).parameters)
        built.restype = ctypes.c_int64
        return built

    def bound(self, *arguments: int) -> Callable[[], int]:
        """Return a call with its arguments converted once, as converting them takes longer than a learner's step."""
        library = fitting_library()
        if not library:
            return functools.partial(self.run, *arguments)
        return functools.partial(library[self.function.__name__], *map(ctypes.c_int64, arguments))

    def _compiled_here(self) -> Callable[..., int]:
        try:
            from modeswarm_edge.kernels.jit import compile_kernel
        except ImportError as error:
            cure = "install the wheel again, or run `pip install numba` to compile them here"
            raise Refusal(f"{BUILT} has no kernels for this processor and this source; {cure}") from error
        return compile_kernel(self.function, cache_key=source_digest())


@functools.cache
def source_digest() -> str:
    sources = (path.read_bytes() for pattern in SOURCES for path in sorted(PACKAGE.glob(pattern)))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]


def library_name(target: str, content: bytes) -> str:
    """Name a library by its source's digest and its own checksum, since loading a damaged one can crash the process."""
    return f"{target}.{source_digest()}.{zlib.crc32(content):08x}.so"


def fitting_targets() -> list[str]:
    """List the targets that run here, the best first.

    Python's own build tells the platform, as a 32-bit Raspberry Pi OS may run on a 64-bit Linux.
    """
    platform = EXTENSION_SUFFIXES[0] if sys.platform == "linux" else ""
    if "aarch64-linux" in platform:
        return ["aarch64"]
    if "arm-linux" in platform and "eabihf" in platform:
        return ["armv6" if os.uname().machine.startswith("armv6") else "armv7"]
    if "x86_64-linux" in platform and sys.maxsize > 2**32:
        listed: Any = np.show_config("dicts").get("SIMD Extensions", {})  # NumPy has asked the processor and the system
        found = {*listed.get("baseline", ()), *listed.get("found", ())}
        return [*(target for target, names in _WIDER_X86.items() if found & names), "x86_64"]
    return []


@functools.cache
def fitting_library() -> ctypes.CDLL | None:
    return next(filter(None, map(open_library, fitting_targets())), None)


def open_library(target: str) -> ctypes.CDLL | None:
    for path in BUILT.glob(f"{target}.{source_digest()}.*.so"):
        try:
            if path.name != library_name(target, path.read_bytes()):
                raise OSError("it is damaged")
            if target.startswith("armv"):
                ctypes.CDLL("libgcc_s.so.1", ctypes.RTLD_GLOBAL)  # which converts 64-bit numbers for it
            return ctypes.CDLL(str(path))
        except OSError as error:
            log.warning("%s cannot be used: %s", path, error)
    return None
