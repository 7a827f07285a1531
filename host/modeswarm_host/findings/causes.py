"""Gathers what may explain a channel's level on a day: the weather, the machine's load, and what its peers did."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.channels import Channel
from modeswarm_host.counting.loads import is_electric, is_temperature, is_weather_channel, named_loads
from modeswarm_host.findings.fitting import FEWEST_DAYS, Change
from modeswarm_host.findings.levels import Levels, median, whole_days
from modeswarm_host.history.sides import RESTING, RUNNING

FEWEST_PEERS = 2
_FOLLOWS = 0.95  # the correlation of a channel at rest with itself while running, from which it may be the weather
_MOST_PEERS = 50

Fleet = dict[str, dict[int, Levels]]  # by device and side


class Roles(NamedTuple):
    """Says which channels have each role, with a flag for each channel."""

    channels: Sequence[Channel]
    is_context: np.ndarray
    is_load: np.ndarray
    is_temperature: np.ndarray
    is_electric: np.ndarray  # a power or a current; these all tell the same
    kilowatts: np.ndarray  # that one unit of each adds to the power

    def loads_behind(self, place: int) -> np.ndarray:
        """Flag the loads that may explain this channel while the machine runs."""
        return self.is_load & (np.arange(len(self.is_load)) != place) & ~(self.is_electric & self.is_electric[place])


def roles_of(channels: Sequence[Channel], context: Collection[str], power: np.ndarray | None, fleet: Fleet) -> Roles:
    """Give the channels their roles.

    Context is what the user has named, what sounds like the weather, and what no machine's running moves.
    """
    keys = {name.casefold() for name in context}
    is_context = np.array([each.key in keys or is_weather_channel(each) for each in channels])
    untouched = [_is_untouched(sides)[:-1] for sides in list(fleet.values())[:_MOST_PEERS] if len(sides) == 2]
    is_context |= np.mean(untouched, axis=0) > 0.5 if untouched else False
    kilowatts = np.zeros(len(channels)) if power is None else power
    is_power = kilowatts != 0
    is_load = np.any([is_power, *(kind[-1] != 0 for kind in named_loads(channels, ~is_context))], axis=0)
    temperatures, electric = (np.array(list(map(is_one, channels))) for is_one in (is_temperature, is_electric))
    return Roles(channels, is_context & ~is_power, is_load, temperatures, electric | is_power, kilowatts)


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
    """Holds how far the fleet's machines lay from their own usual levels on each day."""

    def __init__(self, fleet: Fleet, roles: Roles) -> None:
        some = dict(list(fleet.items())[:: 1 + len(fleet) // _MOST_PEERS])
        width = next(own.daily.shape[1] for sides in fleet.values() for own in sides.values())
        self._of_sides = {
            side: _Offsets(
                {name: (own[side].days, own[side].daily) for name, own in some.items() if side in own}, width
            )
            for side in (RESTING, RUNNING)
        }
        self._roles, self._running = roles, {name: own[RUNNING] for name, own in some.items() if RUNNING in own}
        wholes = {name: whole_days(sides) for name, sides in some.items()}
        uses = {name: (own.days, np.c_[own.running_hours, own.resting_kilowatts]) for name, own in wholes.items()}
        self._of_whole_days = _Offsets(uses, width=2)

    def beside(self, device: str, side: int, days: np.ndarray) -> np.ndarray:
        """Return the others' median offset in each column of the daily levels."""
        return self._of_sides[side].beside(device, days)

    def have_too(self, device: str, levels: Levels, place: int, change: Change) -> bool:
        """Tell whether most peers show half of this change of a running machine, each beside its own loads."""
        sizes = [self._share_of(own, place, change) for name, own in self._running.items() if name != device]
        usual = median(np.array([np.nan, *sizes]), 0, fewest=FEWEST_PEERS)
        return bool(usual / (self._share_of(levels, place, change) or np.nan) > 0.5)

    def mean_kilowatts(self, device: str, change: Change) -> float:
        """Return the power at which the others ran in the time of this change."""
        others = (own.within(change.day, change.until) for name, own in self._running.items() if name != device)
        return float(np.median([own.mean_kilowatts for own in others if len(own.hours)] or [0.0]))

    def _share_of(self, levels: Levels, place: int, change: Change) -> float:
        """Return the factor of the change's course that fits one machine's channel best; NaN if it cannot tell."""
        daily, roles = levels.daily[:, :-1], self._roles
        causes = daily[:, (roles.loads_behind(place) | roles.is_context) & ~np.isnan(daily).all(axis=0)]
        rows = ~np.isnan(daily[:, place] + causes.sum(axis=1))
        course = change.course_on(levels.days[rows])
        if min((course == 0).sum(), (course != 0).sum()) < FEWEST_DAYS:
            return np.nan
        return float(np.linalg.lstsq(np.c_[course, np.ones(len(course)), causes[rows]], daily[rows, place])[0][0])

    def whole_days_beside(self, device: str, days: np.ndarray) -> np.ndarray:
        """Return the others' median offset in the running time, and in the power at rest."""
        return self._of_whole_days.beside(device, days)


class _Offsets:
    def __init__(self, owns: dict[str, tuple[np.ndarray, np.ndarray]], width: int) -> None:
        self._devices = [device for device, (days, _) in owns.items() if len(days)]
        self._days = np.unique(np.concatenate([[np.inf], *(days for days, _ in owns.values())]))
        self._table = np.full((max(1, len(self._devices)), len(self._days), width), np.nan)
        for table, (days, values) in zip(self._table, map(owns.__getitem__, self._devices), strict=False):
            table[np.searchsorted(self._days, days)] = values - median(values, 0)
        self._of_all = median(self._table, axis=0, fewest=FEWEST_PEERS)

    def beside(self, device: str, days: np.ndarray) -> np.ndarray:
        rows = np.searchsorted(self._days, days)
        rows[self._days[rows] != days] = -1  # the last day is no device's
        if len(self._devices) > 10 or device not in self._devices:  # one of many hardly moves the median
            return self._of_all[rows]
        others = np.where(np.equal(self._devices, device)[:, None, None], np.nan, self._table[:, rows])
        return median(others, axis=0, fewest=FEWEST_PEERS)
