"""What rules would change, before they are applied."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.model import FleetModel
from modeswarm_edge.protocol.rules import ModeRule
from modeswarm_host.counting.settings import Rule, TaughtRule
from modeswarm_host.fleet.shapes import pieces_of
from modeswarm_host.runtime.readings import ReadingsFinder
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
    """The time in each mode, now and with these `rules`, of the first `devices`. `sentences` tell the taught ones."""

    rules: Sequence[Rule]
    sentences: list[str]
    changes: list[Change]
    devices: int


def try_rules(finder: ReadingsFinder, group: GroupView, rules: Sequence[Rule], first: Sequence[str] = ()) -> TrialView:
    """The devices in `first` are among those that are tried. Raises Refusal for a rule that cannot be read."""
    assert group.model and group.result
    channels, result = group.model.channels, group.result
    outlines = dict(enumerate(shape.outline for shape in result.counted_shapes))
    names = {NO_MODE: "No mode"} | {label: group.title_of(mode) for label, mode in enumerate(group.counted_ids)}
    names |= {_FIRST_RULE + place: rule.name for place, rule in enumerate(rules)}
    conditions = [rule.condition([channel.name for channel in channels]) for rule in rules]
    ruled = tuple(ModeRule(_FIRST_RULE + place, each) for place, each in enumerate(conditions))
    model = FleetModel(
        channels, result.gains, names, pieces_of(outlines, len(channels)), pieces_of({}, len(channels)), ruled
    )
    present = replace(group.model, baseline=model.baseline, limits=(), services={})
    devices = [each for each in dict.fromkeys([*first, *group.devices]) if each in group.devices][:_MOST_DEVICES]
    before: Counter[str] = Counter()
    after = Counter(dict.fromkeys((rule.name for rule in rules), 0))
    for device in devices:
        for totals, own, name_of in ((before, present, group.title_of), (after, model, names.get)):
            for mode, seconds in finder.seconds_by_mode(device, own).items():
                totals[name_of(mode) or group.title_of(mode)] += round(seconds)
    changes = [Change(name, before[name], after[name]) for name in dict.fromkeys([*after, *before])]
    sentences = [f"{rule.name} is where {rule.when}." for rule in rules if isinstance(rule, TaughtRule)]
    return TrialView(rules, sentences, changes, len(devices))
