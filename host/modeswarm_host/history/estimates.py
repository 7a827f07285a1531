"""The hours of a device that keeps no journal, from how its prototypes' weights grew between two snapshots."""

import numpy as np

from modeswarm_edge.judging.judge import assign
from modeswarm_edge.protocol.channels import places_of, renamed
from modeswarm_edge.protocol.journal import Day, StayV1, days_of_version_1
from modeswarm_edge.protocol.model import FleetModel
from modeswarm_edge.protocol.snapshot import Snapshot

_LONGEST_SILENCE = 2 * 3600.0  # seconds; a running device sends a snapshot every hour


def estimate_days(
    before: Snapshot, after: Snapshot, model: FleetModel, edit: int, start: float, end: float
) -> list[Day]:
    places = places_of(model.channels, renamed(after.channels, model.aliases))
    is_one_run = before.stamp[:2] == after.stamp[:2] and before.channels == after.channels
    if not places or not is_one_run or not 0 < end - start <= _LONGEST_SILENCE or after.samples <= before.samples:
        return []
    old, new = before.summary, after.summary
    old_modes, new_modes = (assign(summary.prototypes[:, places], model) for summary in (old, new))
    gains = {
        mode: gain
        for mode in np.unique(new_modes).tolist()
        if (gain := float(new.weights[new_modes == mode].sum() - old.weights[old_modes == mode].sum())) >= 1
    }
    stays = []
    for mode, gain in gains.items():
        means = np.average(new.prototypes[new_modes == mode][:, places], axis=0, weights=new.weights[new_modes == mode])
        seconds = (end - start) * gain / sum(gains.values())
        stays.append(StayV1(start, end, mode, seconds, starts=0, longest=0.0, means=means.tolist(), fingerprint=edit))
    return days_of_version_1(stays, model.channels, is_estimate=True)
