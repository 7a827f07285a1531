"""Finds a mode's limits in time, from its past stays."""

from collections.abc import Sequence

import numpy as np

from modeswarm_edge.protocol.baseline import Rhythm
from modeswarm_edge.protocol.stays import Stays
from modeswarm_host.alarms.parameters import DEFAULTS, Parameters

_FEWEST_STARTS = 20  # of one device, before its longest stay says what is too long
_NIGHT = 6 * 3600.0
_CYCLES = 4  # in a row, whose mean is taken


def rhythm_of(mode: int, rests: bool, histories: Sequence[Stays], parameters: Parameters = DEFAULTS) -> Rhythm | None:
    """Return the limits of a mode from the devices' stays, or None while there are too few.

    A long rest is a fault only in a machine that cycles by itself, as a fridge does. One that has stood for a night
    is switched by people, and may stand for a holiday too.
    """
    owns = [stays.take((stays.mode == mode) & ~stays.is_estimate) for stays in histories]
    if max((own.starts.sum() for own in owns), default=0) < _FEWEST_STARTS:
        return None
    longest = max(own.longest.max(initial=0) for own in owns)
    usual = sum(own.seconds.sum() for own in owns) / sum(own.starts.sum() for own in owns)
    if longest > parameters.irregular * usual or (rests and longest > _NIGHT):
        longest = 0.0
    quickest = min(map(_quickest_cycle, owns))
    return Rhythm(float(longest * parameters.stay_factor), float(quickest / parameters.stay_factor))


def _quickest_cycle(own: Stays) -> float:
    """Return the shortest time from start to start that the mode kept up for several cycles.

    Within a sum, the starts are taken as evenly spaced.
    """
    started = own.take(own.starts > 0)
    is_sum = started.starts > 1
    of_sums = (started.end - started.start)[is_sum] / started.starts[is_sum]
    times = np.sort(started.start)
    of_single = (times[_CYCLES:] - times[:-_CYCLES]) / _CYCLES
    # Sums hide bursts, so they count for less.
    return float(min(of_sums.min(initial=np.inf) / _CYCLES, of_single.min(initial=np.inf)))
