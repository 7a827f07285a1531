"""What the user asks of the count, and knows of the machines."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modeswarm_edge.errors import Refusal

Place = dict[str, float]  # a point in physical units, by channel name. It stands for the mode that it lies in.

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_CONDITION = re.compile(r"(.+?)(<=|>=|<|>)([^<>]+)")


@dataclass(frozen=True)
class Rule:
    """The samples for which `when` holds, such as "kW < 5 and rpm < 100", are the mode of this name."""

    name: str
    when: str

    def holds(self, channels: Sequence[str], points: np.ndarray) -> np.ndarray:
        """Raises Refusal if it cannot be read, or names no channel."""
        places = {name.casefold(): place for place, name in enumerate(channels)}
        holds = np.ones(len(points), bool)
        for condition in re.split(r"(?<=\d) +and +", self.when):
            match = _CONDITION.fullmatch(condition)
            try:
                name, comparison, number = match.groups() if match else []
                limit = float(number)
            except ValueError as error:
                raise Refusal(f'"{condition}" is no condition; write one such as "kW < 5"') from error
            if name.strip().casefold() not in places:
                raise Refusal(f'there is no channel "{name.strip()}"; the channels are {", ".join(channels[:40])}')
            holds &= _COMPARISONS[comparison](points[:, places[name.strip().casefold()]], limit)
        return holds


@dataclass(frozen=True)
class Knowledge:
    ignored_channels: tuple[str, ...] = ()
    sizes_differ: bool = False
    rules: tuple[Rule, ...] = ()  # the first that holds wins
    merges: tuple[tuple[Place, ...], ...] = ()
    splits: tuple[Place, ...] = ()


@dataclass(frozen=True)
class CountSettings:
    level: int = 0  # steps finer, or coarser if negative
    modes: int | None = None
    min_share: float | None = None
    knowledge: Knowledge = Knowledge()
