"""Makes a MicroPython board a modeswarm device. Only the names in `__all__` are public."""

# The learner is compiled first, while the heap is still empty.
from modeswarm_board.dsos import DSOS  # isort: skip
from modeswarm_board.agent import run

__all__ = ["DSOS", "run"]
