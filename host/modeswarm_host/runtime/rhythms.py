"""Gives accepted modes their limits in time, from the stored history."""

import numpy as np

from modeswarm_host.alarms.rhythm import rhythm_of
from modeswarm_host.fleet.group import Group
from modeswarm_host.history.periods import is_within
from modeswarm_host.runtime.hours import Hours

_MOST_DEVICES = 50
_HISTORY_SECONDS = 90 * 86_400.0


def find_rhythms(group: Group, hours: Hours) -> bool:
    """For the accepted modes that have none yet. Returns whether any was found."""
    if any(own.judged_by is None and not own.problem for own in group.recordings.values() if own.parts):
        return False  # their stays are about to change
    lacking = [mode for mode in group.registry.current if mode.is_accepted and not mode.rhythm]
    knowledge = group.registry.settings.knowledge
    histories = []
    for device in list(group.devices)[:: 1 + len(group.devices) // _MOST_DEVICES] if lacking else ():
        if extent := hours.extent(group, device):
            _, end = extent
            end = min(end, max((each for _, each in knowledge.normal_periods), default=end))
            stays = hours.stays(group, device, end - _HISTORY_SECONDS, end)
            ends_are_normal = (
                is_within(times, knowledge.normal_periods, knowledge.exceptions)
                for times in (stays.start, stays.end - 1)
            )
            histories.append(stays.take(np.logical_and(*ends_are_normal)))
    for mode in lacking:
        mode.rhythm = rhythm_of(mode.id, histories)
    is_any_found = any(mode.rhythm for mode in lacking)
    group.changes.registry |= is_any_found
    return is_any_found
