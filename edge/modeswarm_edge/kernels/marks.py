"""Marks the functions that are compiled. They stay plain Python, so importing them needs no numba."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

MARKED: dict[Callable[..., Any], dict[str, Any]] = {}  # each with its options for numba


def compiled(function: F) -> F:
    """A function that a kernel calls."""
    MARKED[function] = {"forceinline": True}
    return function


def seldom(function: F) -> F:
    """One that few samples need. It is kept apart from its callers, which makes them smaller and quicker."""
    MARKED[function] = {}
    return function


def expanded(function: F) -> F:
    """One that is written out in its caller before the types are known, as a compiled one cannot return an array."""
    MARKED[function] = {"inline": "always"}
    return function
