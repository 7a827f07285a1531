"""Compiles a kernel with numba, and without numba's runtime, so that it cannot allocate."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba import types
from numba.extending import register_jitable

from modeswarm_edge.kernels import lowering_blocks  # noqa: F401 (importing it teaches numba)
from modeswarm_edge.kernels.marks import MARKED

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def compile_kernel(function: Callable[..., int], cache_key: str | None) -> Any:
    """Compile a kernel. With a `cache_key`, its code is kept on disk if a folder can be written."""
    while MARKED:
        marked, options = MARKED.popitem()
        register_jitable(no_cpython_wrapper=True, **_OPTIONS, **options)(marked)
    signature = types.int64(*[types.int64] * len(inspect.signature(function).parameters))
    njit: Any = numba.njit
    if cache_key is None:
        return njit(signature, no_cpython_wrapper=True, **_OPTIONS)(function)
    # numba looks only at the function's own file to tell whether its cache is current. It names the cache after
    # the function, so a name that depends on all the kernel's files makes every edit and upgrade compile afresh.
    function.__qualname__ = f"{function.__name__}_{cache_key}"
    with _light_optimising():
        try:
            return njit(signature, cache=True, nogil=True, **_OPTIONS)(function)
        except RuntimeError:  # there is no folder for the cache
            return njit(signature, nogil=True, **_OPTIONS)(function)


@contextmanager
def _light_optimising() -> Iterator[None]:
    """Compile in a fifth of the time. The kernels are vectorised by hand, so they run as fast."""
    config: Any = numba.config
    before = config.OPT, config.LOOP_VECTORIZE
    config.OPT, config.LOOP_VECTORIZE = type(config.OPT)(1), 0
    try:
        yield
    finally:
        config.OPT, config.LOOP_VECTORIZE = before
