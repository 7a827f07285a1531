"""Holds the host side of modeswarm. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from modeswarm_host.counting.estimator import PLDC
    from modeswarm_host.replay.analysis import analyse

__all__ = ["PLDC", "analyse"]
_MODULES = {"PLDC": "counting.estimator", "analyse": "replay.analysis"}


def __getattr__(name: str) -> Any:
    """Import each only on demand: its libraries are slow to load, and a gateway install lacks them."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
