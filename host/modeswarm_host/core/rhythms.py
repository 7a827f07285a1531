"""Gives accepted modes their limits in time, from the stored history."""

import numpy as np

from modeswarm_edge.protocol.questions import is_within
from modeswarm_host.alarms.rhythm import rhythm_of
from modeswarm_host.core.hours import Hours
from modeswarm_host.fleet.group import Group

_MOST_DEVICES = 50
_HISTORY_SECONDS = 90 * 86_400.0


def find_rhythms(group: Group, hours: Hours, now: float) -> bool:
    """Give a rhythm to each accepted mode that has none yet, if its stays show one. Return whether any was found."""
    lacking = [mode for mode in group.registry.current if mode.is_accepted and not mode.rhythm]
    if not lacking or not group.labelling:
        return False
    recordings = (own for own in group.recordings.values() if own.parts and not own.problem)
    if any(not own.judged_by or own.judged_by.edit != group.labelling.edit for own in recordings):
        return False  # their stays are about to change
    knowledge = group.registry.settings.knowledge
    histories = []
    for device in list(group.devices)[:: 1 + len(group.devices) // _MOST_DEVICES]:
        if extent := hours.extent(group.name, device, now):
            end = min(extent[1], max((each for _, each in knowledge.normal_periods), default=extent[1]))
            stays = hours.stays(group, device, end - _HISTORY_SECONDS, end)
            if stays.is_relabelled.any() and group.devices[device].is_reworking(group.judging):
                return False
            ends_are_normal = (
                is_within(times, knowledge.normal_periods, knowledge.exceptions)
                for times in (stays.start, stays.end - 1)
            )
            histories.append(stays.take(np.logical_and(*ends_are_normal)))
    for mode in lacking:
        mode.rhythm = rhythm_of(mode.id, mode.id in group.registry.resting, histories)
    is_any_found = any(mode.rhythm for mode in lacking)
    group.changes.registry |= is_any_found
    return is_any_found
