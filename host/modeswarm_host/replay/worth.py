"""Tests the baseline of `check` on its good recordings."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.judging.trying import Trial
from modeswarm_edge.protocol.plan import Plan
from modeswarm_edge.protocol.questions import Tally
from modeswarm_edge.rows.block import Clock
from modeswarm_host.alarms.worth import Worth
from modeswarm_host.fleet.group import Group
from modeswarm_host.fleet.worth import EARLIER_SHARE, worth_of
from modeswarm_host.replay.labels import Judged
from modeswarm_host.replay.merging import DeviceBlock
from modeswarm_host.replay.pipeline import learn
from modeswarm_host.replay.samples import samples_of

_MOST_DEVICES = 50
_FEWEST_WINDOWS = 30  # of a device


def worth_of_recordings(
    group: Group, read: Callable[[], Iterable[DeviceBlock]], settings: config.Config, devices: Sequence[Judged]
) -> Worth | None:
    """Test the baseline on good rows that it has not seen. `read` gives the good rows each time that it is called."""
    plan, channels = group.plan(), group.registry.channels
    assert plan
    devices = [each for each in devices if each.samples >= _FEWEST_WINDOWS * settings.learner.window]
    cuts = {each.device: EARLIER_SHARE * each.samples for each in devices[:: 1 + len(devices) // _MOST_DEVICES]}
    try:
        snapshots = learn(_one_side(read(), cuts, is_later=False), settings)
    except Refusal:  # a channel begins late
        return None
    earlier = {device: each.summary for device, each in snapshots.items() if each.channels == channels}

    def judge_later(plans: dict[str, Plan]) -> list[Tally]:
        trials = {device: Trial(own) for device, own in plans.items()}
        for each in samples_of(_one_side(read(), cuts, is_later=True), settings.learner, plan.model):
            if each.device in trials:
                trials[each.device].push(each.samples, channels)
        return [trial.tally for trial in trials.values()]

    is_timed = all(each.clock != Clock.NONE for each in devices)
    return worth_of(plan, group.registry.current, earlier, judge_later, is_timed)


def _one_side(blocks: Iterable[DeviceBlock], cuts: Mapping[str, float], is_later: bool) -> Iterator[DeviceBlock]:
    """Yield each device's rows up to its cut, or those after it. The others become unusable."""
    seen: Counter[str] = Counter()
    for each in (each for each in blocks if each.device in cuts and not each.is_repeat):
        is_past = seen[each.device] + np.cumsum(each.block.usable) > cuts[each.device]
        seen[each.device] += int(each.block.usable.sum())
        yield each._replace(block=each.block._replace(usable=each.block.usable & (is_past == is_later)))
