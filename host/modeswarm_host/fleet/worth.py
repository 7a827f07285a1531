"""Tests a baseline: one that is made from the first two thirds of the good time judges the last third."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np

from modeswarm_edge.protocol.baseline import with_own_norms
from modeswarm_edge.protocol.model import Pieces
from modeswarm_edge.protocol.plan import Plan
from modeswarm_edge.protocol.questions import Tally
from modeswarm_edge.protocol.summary import Summary
from modeswarm_host.alarms.parameters import DEFAULTS
from modeswarm_host.alarms.worth import Worth
from modeswarm_host.fleet.accepting import accept_only
from modeswarm_host.fleet.modes import Mode
from modeswarm_host.fleet.outages import context_that_hides_stops

EARLIER_SHARE = 2 / 3
_WEEK = 7 * 86_400
_FEWEST_SAMPLES = 100  # in the last third


def worth_of(
    plan: Plan,
    modes: Iterable[Mode],
    earlier: Mapping[str, Summary],
    judge_later: Callable[[dict[str, Plan]], Iterable[Tally]],
    is_timed: bool = True,
) -> Worth | None:
    """Test the baseline, and widen it where that helps. Return None if the good time is too short for the test.

    `modes` are the accepted ones. `judge_later` judges each device's last third by the plan that it is given.
    """
    copies = [replace(mode) for mode in modes]
    own = [accept_only(mode, earlier, plan.model) for mode in copies] if earlier else []
    fleet = replace(plan.baseline, norms=[norm for mode in copies for norm in mode.norms], rhythms={})
    if not own or not fleet.norms:
        return None
    is_seen = np.isin(plan.model.baseline.mode, [norm.mode for norm in fleet.norms])
    model = replace(
        plan.model, baseline=Pieces(*(figures[is_seen] for figures in plan.model.baseline)), limits=(), services={}
    )

    def tried(widening: float) -> Worth | None:
        plans = {}
        for device in earlier:
            baseline = with_own_norms(fleet, replace(fleet, norms=[n for each in own for n in each.get(device, ())]))
            plans[device] = replace(plan, model=model, baseline=replace(baseline, sensitivity=1 / widening))
        tallies = list(judge_later(plans))
        samples, seconds = sum(each.samples for each in tallies), sum(each.seconds for each in tallies)
        if samples < _FEWEST_SAMPLES:
            return None
        rate = round(sum(each.alarms for each in tallies) * _WEEK / seconds, 2) if is_timed and seconds else None
        return Worth(round(sum(each.alarmed for each in tallies) / samples, 4), rate, widening)

    if not (worth := tried(1.0)):
        return None
    if not worth.passes:
        # Wider ranges miss small faults, so they are only worth it where they end the false alarms.
        wider = (tried(1 + DEFAULTS.widening_step * steps) for steps in (1, 2, 4))
        worth = next((each for each in wider if each and each.passes), worth)
    widened = replace(plan.baseline, sensitivity=1 / worth.widening)
    return replace(worth, hides_stops=context_that_hides_stops(plan.model, widened))
