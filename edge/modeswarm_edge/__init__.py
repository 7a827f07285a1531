"""The gateway side of modeswarm. Only the names in `__all__` are public."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from modeswarm_edge.learner.dsos import DSOS

__all__ = ["DSOS"]


def __getattr__(name: str) -> Any:
    """Import NumPy only on demand: it is slow to load, and `--help` does not need it."""
    if name != "DSOS":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from modeswarm_edge.learner.dsos import DSOS

    return DSOS
