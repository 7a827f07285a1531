"""Marks the functions that are compiled. They stay plain Python, so importing them needs no numba."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

MARKED: dict[Callable[..., Any], dict[str, Any]] = {}  # each with its options for numba


def compiled(function: F) -> F:
    """Mark a function that a kernel calls. It is written out in its callers."""
    MARKED[function] = {"forceinline": True}
    return function


def seldom(function: F) -> F:
    """Mark a function that few samples need. It is kept apart from its callers, which makes them quicker."""
    MARKED[function] = {}
    return function
