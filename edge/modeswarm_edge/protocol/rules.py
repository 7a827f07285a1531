"""The user's rules and limits, as a model holds them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.conditions import Condition

MOST_RULES = 100  # and as many limits


class ModeRule(NamedTuple):
    """A condition with a mode. As a rule, a sample for which the condition holds is in this mode.

    As a limit, such a sample raises an alarm if it is in this mode; or in any, for NO_MODE.
    """

    mode: int
    condition: Condition


def ruled_modes(rules: Sequence[ModeRule], points: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """Return the mode of the first rule that holds for each point. A point has no past for `until` and `for`."""
    modes = otherwise.copy()
    for rule in reversed(rules):
        modes[rule.condition.begins.on(points)] = rule.mode
    return modes
