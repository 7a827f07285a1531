"""What rules would change, before they are applied."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from modeswarm_edge.protocol.baseline import Baseline
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.model import FleetModel
from modeswarm_edge.protocol.plan import Plan
from modeswarm_edge.protocol.rules import ModeRule
from modeswarm_host.counting.settings import Rule, TaughtRule
from modeswarm_host.fleet.shapes import pieces_of
from modeswarm_host.readings.finder import AT_ONCE, ReadingsFinder
from modeswarm_host.views.group import GroupView

_MOST_DEVICES = 20
_FIRST_RULE = 1_000_000  # stands for its mode


@dataclass(frozen=True)
class Change:
    name: str
    seconds_before: float
    seconds: float


@dataclass(frozen=True)
class TrialView:
    """The time in each mode, now and with these `rules`, of the first `devices`. `sentences` tell the taught ones.

    `moved_seconds` leave their modes. `relabelled_seconds` have their new modes only by their means, since their
    readings are not at hand.
    """

    rules: Sequence[Rule]
    sentences: list[str]
    changes: list[Change]
    devices: int
    relabelled_seconds: float
    moved_seconds: float


def try_rules(finder: ReadingsFinder, group: GroupView, rules: Sequence[Rule], first: Sequence[str] = ()) -> TrialView:
    """Return how these rules would move the hours.

    The devices in `first` are among those that are tried. Raises Refusal for a rule that cannot be read.
    """
    assert group.model and group.result
    channels, result = group.model.channels, group.result
    names = {label: group.title_of(mode) for label, mode in enumerate(group.counted_ids)}
    names |= {_FIRST_RULE + place: rule.name for place, rule in enumerate(rules)}
    conditions = [rule.condition([channel.name for channel in channels]) for rule in rules]
    ruled = tuple(ModeRule(_FIRST_RULE + place, each) for place, each in enumerate(conditions))
    nothing = pieces_of({}, len(channels))
    model = FleetModel(channels, result.gains, names, result.pieces, nothing, ruled, load=result.load)
    model = replace(model, aliases=group.model.aliases)
    devices = [each for each in dict.fromkeys([*first, *group.devices]) if each in group.devices][:_MOST_DEVICES]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        found = list(pool.map(lambda device: finder.hours(device, Plan(model, Baseline(channels))), devices))
    before: Counter[str] = Counter()
    after = Counter(dict.fromkeys((rule.name for rule in rules), 0))
    for hours in found:
        before.update({group.title_of(mode): round(seconds) for mode, seconds in hours.before.items()})
        for mode, seconds in hours.after.items():
            after[names.get(mode) or group.title_of(NO_MODE)] += round(seconds)
    changes = [Change(name, before[name], after[name]) for name in dict.fromkeys([*after, *before])]
    sentences = [f"{rule.name} is where {rule.when}." for rule in rules if isinstance(rule, TaughtRule)]
    relabelled, moved = round(sum(each.relabelled_seconds for each in found)), (before - after).total()
    return TrialView(rules, sentences, changes, len(devices), relabelled, moved)
