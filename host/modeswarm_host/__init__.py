"""The host side of modeswarm. Only the names in `__all__` are public."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from modeswarm_host.counting.estimator import PLDC

__all__ = ["PLDC"]


def __getattr__(name: str) -> Any:
    """Import scikit-learn only on demand: it is slow to load, and a gateway install lacks it."""
    if name != "PLDC":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from modeswarm_host.counting.estimator import PLDC

    return PLDC
