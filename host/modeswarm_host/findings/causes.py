"""Gathers what may explain a channel's level on a day: the weather, the machine's load, and what its peers did."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.channels import Channel
from modeswarm_host.counting.loads import is_temperature, is_weather_channel, named_loads
from modeswarm_host.findings.levels import Levels, median
from modeswarm_host.history.sides import RESTING, RUNNING

FEWEST_PEERS = 2
_FOLLOWS = 0.95  # the correlation of a channel at rest with itself while running, from which it may be the weather
_MOST_PEERS = 50

Fleet = dict[str, dict[int, Levels]]  # by device and side


class Roles(NamedTuple):
    """Says which channels have each role, with a flag for each channel."""

    is_context: np.ndarray
    is_load: np.ndarray
    is_temperature: np.ndarray
    is_power: np.ndarray


def roles_of(channels: Sequence[Channel], context: Collection[str], power: np.ndarray | None, fleet: Fleet) -> Roles:
    """Give the channels their roles.

    Context is what the user has named, what sounds like the weather, and what no machine's running moves.
    """
    keys = {name.casefold() for name in context}
    is_context = np.array([each.key in keys or is_weather_channel(each) for each in channels])
    untouched = [_is_untouched(sides)[:-1] for sides in list(fleet.values())[:_MOST_PEERS] if len(sides) == 2]
    is_context |= np.mean(untouched, axis=0) > 0.5 if untouched else False
    is_power = np.zeros(len(channels), bool) if power is None else power != 0
    is_load = np.any([is_power, *(kind[-1] != 0 for kind in named_loads(channels, ~is_context))], axis=0)
    return Roles(is_context & ~is_power, is_load, np.array(list(map(is_temperature, channels))), is_power)


def _is_untouched(sides: dict[int, Levels]) -> np.ndarray:
    """Tell whether each channel reads alike just before a start and just after it, and yet moves slowly."""
    rest, run = sides[RESTING], sides[RUNNING]
    _, of_rest, of_run = np.intersect1d(rest.hours + 2, run.hours, return_indices=True)
    _, one, other = np.intersect1d(rest.days, run.days, return_indices=True)
    if min(len(of_rest), len(one)) < 10:
        return np.zeros(run.daily.shape[1], bool)
    spread = np.nan_to_num(run.daily).std(axis=0)
    jump = median(np.abs(run.hourly[of_run] - rest.hourly[of_rest]), axis=0)
    apart = np.nan_to_num(run.daily[other] - rest.daily[one])
    return (
        (jump < 0.3 * spread)
        & (apart.std(axis=0) < np.sqrt(1 - _FOLLOWS**2) * spread)
        & (np.abs(apart.mean(axis=0)) < spread / 2)
    )


class Peers:
    """Holds the fleet's median on each day, for one side."""

    def __init__(self, fleet: Fleet, side: int) -> None:
        owns = {device: sides[side] for device, sides in fleet.items() if side in sides and len(sides[side].days)}
        self._devices = list(owns)[:: 1 + len(owns) // _MOST_PEERS]
        self._days = np.unique(np.concatenate([[], *(own.days for own in owns.values())]))
        width = next((own.daily.shape[1] for own in owns.values()), 0)
        self._table = np.full((len(self._devices), len(self._days), width), np.nan)
        for table, device in zip(self._table, self._devices, strict=True):
            table[np.searchsorted(self._days, owns[device].days)] = owns[device].daily - median(owns[device].daily, 0)
        self._of_all = median(self._table, axis=0, fewest=FEWEST_PEERS) if owns else self._table

    def beside(self, device: str, days: np.ndarray) -> np.ndarray:
        """Return how far the others lay from their own usual levels on these days."""
        rows = np.searchsorted(self._days, days)
        if len(self._devices) > 10:  # one device hardly moves the median
            return self._of_all[rows]
        others = np.where(np.equal(self._devices, device)[:, None, None], np.nan, self._table[:, rows])
        return median(others, axis=0, fewest=FEWEST_PEERS)
