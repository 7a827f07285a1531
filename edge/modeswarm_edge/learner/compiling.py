"""How the learner's and the judge's functions are compiled: without numba's runtime, so that none can allocate."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba

F = TypeVar("F", bound=Callable[..., Any])

_njit: Any = numba.njit
_OPTIONS = {"_nrt": False, "error_model": "numpy"}


def compiled(function: F) -> F:
    """A function that only other compiled functions call."""
    return _njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def entry(function: F) -> F:
    """A compiled function that Python calls. It is cached on disk where a folder can be written."""
    # numba looks only at the function's own file to tell whether its cache is current. It names the cache after
    # the function, so a name that depends on its whole folder makes every edit and upgrade compile afresh.
    function.__qualname__ += f"_{_source_digest(Path(function.__code__.co_filename).parent)}"
    try:
        return _njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # there is no folder for the cache
        return _njit(**_OPTIONS)(function)


def _source_digest(folder: Path) -> str:
    sources = (path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]
