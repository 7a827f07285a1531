"""What the user asks of the count, and knows of the machines."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from modeswarm_edge.errors import Refusal

Place = dict[str, float]  # a point in physical units, by channel name. It stands for the mode that it lies in.

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_CONDITION = re.compile(r"(.+?)(<=|>=|<|>)([^<>]+)")


def _place_of(name: str, channels: Sequence[str]) -> int:
    for place, channel in enumerate(channels):
        if channel.casefold() == name.casefold():
            return place
    raise Refusal(f'there is no channel "{name}"; the channels are {", ".join(channels[:40])}')


@dataclass(frozen=True)
class Rule:
    """The samples for which `when` holds, such as "kW < 5 and rpm < 100", are the mode of this name."""

    name: str
    when: str

    def holds(self, channels: Sequence[str], points: np.ndarray) -> np.ndarray:
        """Raises Refusal if it cannot be read, or names no channel."""
        holds = np.ones(len(points), bool)
        for condition in re.split(r"(?<=\d) +and +", self.when):
            match = _CONDITION.fullmatch(condition)
            try:
                name, comparison, number = match.groups() if match else []
                limit = float(number)
            except ValueError as error:
                raise Refusal(f'"{condition}" is no condition; write one such as "kW < 5"') from error
            holds &= _COMPARISONS[comparison](points[:, _place_of(name.strip(), channels)], limit)
        return holds


@dataclass(frozen=True)
class Knowledge:
    ignored_channels: tuple[str, ...] = ()
    sizes_differ: bool = False
    rules: tuple[Rule, ...] = ()  # the first that holds wins
    merges: tuple[tuple[Place, ...], ...] = ()
    splits: tuple[Place, ...] = ()
    context_channels: tuple[str, ...] = ()  # such as the weather: they explain others, but make no mode and no alarm
    sensitivity: float = 1.0  # of the alarms; the bands are divided by it

    def check(self, channels: Sequence[str]) -> None:
        """Raises Refusal if it names a channel that is not among these, or has a rule that cannot be read."""
        places = [*self.splits, *(place for merge in self.merges for place in merge)]
        for name in (*self.ignored_channels, *self.context_channels, *(name for place in places for name in place)):
            _place_of(name, channels)
        for rule in self.rules:
            rule.holds(channels, np.empty((0, len(channels))))


@dataclass(frozen=True)
class CountSettings:
    level: int = 0  # steps finer, or coarser if negative
    modes: int | None = None
    min_share: float | None = None
    knowledge: Knowledge = Knowledge()

    def with_rule_renamed(self, old: str, new: str) -> "CountSettings":
        rules = tuple(replace(rule, name=new) if rule.name == old else rule for rule in self.knowledge.rules)
        return replace(self, knowledge=replace(self.knowledge, rules=rules))


UNSTEERED = CountSettings()
