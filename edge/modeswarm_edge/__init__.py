"""The gateway side of modeswarm. Only the names in `__all__` are public."""

from modeswarm_edge.learner.dsos import DSOS

__all__ = ["DSOS"]
