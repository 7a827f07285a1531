"""Presents cycles and their programmes, with what was guessed to find them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from modeswarm_edge.protocol.stays import Stays
from modeswarm_host.history.cycles import Cycle, CycleRules, cycle_rules, find_cycles, guessed_from
from modeswarm_host.history.programmes import Programme, with_programmes
from modeswarm_host.views.group import GroupView


@dataclass(frozen=True)
class CyclesView:
    """Lists cycles and programmes.

    Rests up to `pause` seconds are bridged. `resting_mode` is the commonest of the modes that rest.

    Up to `fragment_pause`, a very short run joins the cycle beside it. One that runs for under `blip_seconds`, with
    next to no energy, is no cycle. Each of these two is 0 where the user's own setting stands in for it.

    With `rests_in_gaps`, the machines seem to be logged only while they run, and their gaps are taken for rests.
    """

    cycles: list[Cycle]
    resting_mode: int | None
    pause: float
    fragment_pause: float = 0.0
    blip_seconds: float = 0.0
    rests_in_gaps: bool = False
    programmes: list[Programme] = field(default_factory=list)

    def within(self, start: float, end: float) -> "CyclesView":
        """Keep the cycles that start in this time."""
        cycles = [each for each in self.cycles if start <= each.start < end]
        counted = (replace(own, cycles=sum(each.programme == own.id for each in cycles)) for own in self.programmes)
        return replace(self, cycles=cycles, programmes=[each for each in counted if each.cycles])


def rules_of(group: GroupView, histories: Mapping[str, Stays]) -> CycleRules:
    """Return the rules that decide both the cycles and the starts of these devices."""
    told, asked = group.knowledge, [histories[device] for device in guessed_from(histories)]
    return cycle_rules(asked, group.line, told.cycle_pause, told.cycle_seconds, told.cycle_kwh)


def cycles_view(group: GroupView, histories: Mapping[str, Stays], rules: CycleRules) -> CyclesView:
    """Return the cycles, as yet without their programmes."""
    commonest = max((mode for mode in group.modes if mode.resting), key=lambda mode: mode.share, default=None)
    if not (commonest or rules.rests_in_gaps):
        return CyclesView([], None, 0.0)
    cycles = [each for device, stays in histories.items() for each in find_cycles(device, stays, group.line, rules)]
    return CyclesView(
        cycles, commonest.id if commonest else None, rules.pause, rules.reach, rules.least_seconds, rules.rests_in_gaps
    )


def programmes_view(group: GroupView, histories: Mapping[str, Stays], rules: CycleRules) -> CyclesView:
    view = cycles_view(group, histories, rules)
    cycles, programmes = with_programmes(view.cycles, histories, group.knowledge.programmes)
    return replace(view, cycles=cycles, programmes=programmes)
