"""Finds the changes of one device that the weather, its load and its peers do not explain."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.channels import Channel
from modeswarm_host.findings.causes import Peers, Roles
from modeswarm_host.findings.fitting import FEWEST_DAYS, SETTLED_DAYS, Change, Fit, Series
from modeswarm_host.findings.levels import HOUR, RESTING_POWER, RUNNING_TIME, Levels, WholeDays, whole_days
from modeswarm_host.history.sides import RESTING, RUNNING

_MATERIAL = 0.02  # of the channel's level
_MORE_USE = 0.2  # of the running time or the power at rest, from which a change counts
_IN_USE = 0.5  # hours a day; a machine that ran less has only been taken into use
_SAME_TIME = 7  # days within which the changes of several channels are one finding


class Shift(NamedTuple):
    """Describes the change of one channel on one side. The running time and the power at rest have no `place`."""

    channel: Channel
    place: int | None
    side: int
    change: Change
    extra_kwh: float


def find_shifts(device: str, sides: dict[int, Levels], roles: Roles, peers: Peers) -> list[list[Shift]]:
    """Return the channels that moved together, each time the clearest first."""
    whole = whole_days(sides)
    fitters = [_Side(device, sides, side, whole, roles, peers) for side in sides if len(sides[side].days)]
    shifts = [shift for each in fitters for shift in each.shifts()]
    shifts += _of_running_time(device, sides, whole, roles, peers)
    for of_mean in _of_resting_power(device, whole, roles, peers):
        shifts = _with_resting_power(shifts, of_mean)
    together: list[list[Shift]] = []
    for shift in sorted(shifts, key=lambda shift: (shift.place is not None, -shift.change.sigmas)):
        home = next((own for own in together if _coincide(own[0].change, shift.change)), None)
        if home is None:
            together.append([shift])
        elif all(each.channel != shift.channel for each in home):
            home.append(shift._replace(extra_kwh=0.0) if home[0].channel == RUNNING_TIME else shift)  # it has all
    for own in together:
        own += [shift for each in fitters for shift in each.along(own)]
    return together


def _with_resting_power(shifts: list[Shift], of_mean: Shift) -> list[Shift]:
    """Add a step of the mean power at rest. If channels show it already, it only gives them their exact energy."""

    def shows_it(shift: Shift) -> bool:
        return shift.side == RESTING and shift.place is not None and _coincide(shift.change, of_mean.change)

    if not (total := sum(each.extra_kwh for each in shifts if shows_it(each))):
        return [*shifts, of_mean]
    factor = of_mean.extra_kwh / total
    return [each._replace(extra_kwh=factor * each.extra_kwh) if shows_it(each) else each for each in shifts]


def _coincide(one: Change, other: Change) -> bool:
    return one.day - _SAME_TIME <= other.day + other.ramp_days and other.day - _SAME_TIME <= one.day + one.ramp_days


class _Side:
    """Fits each channel of one device, at rest or while running."""

    def __init__(
        self, device: str, sides: dict[int, Levels], side: int, whole: WholeDays, roles: Roles, peers: Peers
    ) -> None:
        self._sides, self._side, self._whole, self._roles = sides, side, whole, roles
        self._levels = sides[side]
        self._of_peers = peers.beside(device, side, self._levels.days)
        self._device, self._peers = device, peers
        self._loads = self._levels.daily[:, :-1].copy()  # as they would be without their own changes
        means = [np.abs(np.nan_to_num(own.daily)).mean(axis=0) for own in sides.values() if len(own.days)]
        self._least = np.fmax(_MATERIAL * np.max(means, axis=0), self._levels.scatter / 2)
        self._fits = self._fitted()

    def shifts(self) -> Iterator[Shift]:
        for place, fit in self._fits.items():
            yield from (self._shift(place, each) for each in fit.changes if not self._is_explained(place, each))

    def along(self, found: list[Shift]) -> Iterator[Shift]:
        """Yield the channels that moved with these, but too little to be found alone."""
        leader, places = found[0], {each.place for each in found}
        for place, fit in self._fits.items() if leader.side == self._side and leader.place is not None else ():
            change = None if place in places else fit.along(leader.change)
            if change and not self._is_explained(place, change):
                yield self._shift(place, change)

    def _fitted(self) -> dict[int, Fit]:
        """Fit the loads first, as they explain the other channels.

        If the power rises at the same flow, the flow also falls at the same power. The load that plainly moved, or
        else the power, is taken for the one that changed. It explains the others without that change.
        """
        days, daily, roles = self._levels.days, self._levels.daily[:, :-1], self._roles
        is_usable = (~np.isnan(daily)).sum(axis=0) >= 3 * FEWEST_DAYS
        is_usable &= (np.fmax.reduce(daily) > np.fmin.reduce(daily)) & ~roles.is_context
        loads, fits = np.flatnonzero(is_usable & roles.is_load & (self._side == RUNNING)).tolist(), dict[int, Fit]()
        outdated = loads
        while loads:
            fits |= {place: self._fit(place) for place in outdated}
            if not (changed := [place for place in loads if fits[place].changes]):
                break
            clearest = {place: max(fits[place].changes, key=lambda each: each.sigmas) for place in changed}
            place = max(changed, key=lambda c: (clearest[c].is_plain, roles.is_electric[c], clearest[c].sigmas))
            self._loads[:, place] -= np.interp(days, days[~np.isnan(daily[:, place])], fits[place].offsets)
            loads.remove(place)
            outdated = [other for other in loads if roles.loads_behind(other)[place]]
        return fits | {place: self._fit(place) for place in np.flatnonzero(is_usable).tolist() if place not in fits}

    def _fit(self, place: int) -> Fit:
        roles, values = self._roles, self._levels.daily[:, place]
        loads = []
        if self._side == RUNNING:
            loads = list(self._loads[:, roles.loads_behind(place)].T)
        elif roles.is_temperature[place] and len(self._whole.days):  # it cools after each run
            loads.append(np.interp(self._levels.days, self._whole.days, self._whole.running_hours))
        series = _series(self._levels.days, values, [*self._seasons(place), *loads], self._least[place])
        return Fit(series._replace(is_load=bool(roles.is_load[place]) and self._side == RUNNING))

    def _seasons(self, place: int) -> list[np.ndarray]:
        """Return what tells the season: the context, the peers, and a temperature's own level at rest."""
        levels, resting = self._levels, self._sides.get(RESTING)
        seasons = [*levels.daily[:, :-1][:, self._roles.is_context].T, self._of_peers[:, place]]
        if self._roles.is_temperature[place] and self._side == RUNNING and resting and len(resting.days):
            seasons.append(np.interp(levels.days, resting.days, resting.daily[:, place]))
        return _usable(seasons, levels.days)

    def _is_explained(self, place: int, change: Change) -> bool:
        """Tell whether the peers did the same, or the weather may have moved a temperature."""
        is_temperature, knows_season = self._roles.is_temperature[place], bool(self._seasons(place))
        if self._side == RUNNING:
            is_season = is_temperature and change.ramp_days and not knows_season
            return bool(is_season) or self._peers.have_too(self._device, self._levels, place, change)
        lasts = not change.is_return and change.until > change.days[-1]
        has_moved = abs(change.actual - change.before) > abs(change.actual - change.expected) / 2
        return bool(is_temperature) and not (knows_season and lasts and has_moved)

    def _shift(self, place: int, change: Change) -> Shift:
        levels = self._levels
        extra = self._roles.kilowatts[place] * change.offsets_on(levels.hours // 24) @ levels.seconds / HOUR
        return Shift(self._roles.channels[place], place, self._side, change, float(extra))


def _of_running_time(
    device: str, sides: dict[int, Levels], whole: WholeDays, roles: Roles, peers: Peers
) -> Iterator[Shift]:
    """Yield the steps of the hours that it runs in a day. Without peers to say otherwise, less work is a holiday."""
    of_peers = peers.whole_days_beside(device, whole.days)[:, 0]
    for change in _steps(whole, whole.running_hours, roles, of_peers) if len(sides) == 2 else ():
        has_peers = not np.isnan(of_peers[whole.days >= change.day][:FEWEST_DAYS]).all()
        hours, is_rise = float(change.offsets.sum()), change.actual > change.expected
        is_settled = change.day >= whole.days[0] + SETTLED_DAYS  # a history may begin in a holiday
        if change.expected >= _IN_USE and (has_peers or (is_rise and hours > 0 and is_settled)):
            kilowatts = (
                _power_of_added_hours(sides[RUNNING], whole, change)
                if hours > 0
                else peers.mean_kilowatts(device, change)
            )
            extra = hours * (kilowatts - sides[RESTING].mean_kilowatts)
            yield Shift(RUNNING_TIME, None, RUNNING if is_rise else RESTING, change, extra)


def _power_of_added_hours(running: Levels, whole: WholeDays, change: Change) -> float:
    """Return the mean kW in those hours of the week in which the machine has run more since the change."""
    earlier, later = whole.days[whole.days < change.day], whole.days[change.course_on(whole.days) != 0]

    def by_hour_of_week(amounts: np.ndarray, days: np.ndarray) -> np.ndarray:
        sums = np.bincount(running.hours % (7 * 24), amounts * np.isin(running.hours // 24, days), 7 * 24)
        return sums / np.bincount(days % 7, minlength=7).clip(1).repeat(24)

    seconds = by_hour_of_week(running.seconds, later)
    added = (seconds - by_hour_of_week(running.seconds, earlier)).clip(0)
    kilowatts = by_hour_of_week(running.seconds * np.nan_to_num(running.hourly[:, -1]), later) / seconds.clip(1e-9)
    return float(added @ kilowatts / max(added.sum(), 1e-9))


def _of_resting_power(device: str, whole: WholeDays, roles: Roles, peers: Peers) -> Iterator[Shift]:
    """Yield the steps that come of resting in another mode, as when a machine is left idling."""
    for change in _steps(whole, whole.resting_kilowatts, roles, peers.whole_days_beside(device, whole.days)[:, 1]):
        extra = change.offsets_on(whole.days) @ (24 - whole.running_hours)
        if abs(extra) >= _MATERIAL * abs(whole.kwh[(whole.days >= change.day) & (whole.days < change.until)].sum()):
            yield Shift(RESTING_POWER, None, RESTING, change, float(extra))


def _steps(whole: WholeDays, values: np.ndarray, roles: Roles, of_peers: np.ndarray) -> list[Change]:
    """Return the steps in how the machine is used. A slow drift of that is the season, or the order book."""
    if (~np.isnan(values)).sum() < 4 * FEWEST_DAYS or not np.nanmax(values) > np.nanmin(values):
        return []
    series = _series(
        whole.days,
        values,
        [*whole.means[:, roles.is_context].T, of_peers],
        least=_MORE_USE * np.nanmean(np.abs(values)),
    )
    return [each for each in Fit(series._replace(is_weekly=True)).changes if not (each.ramp_days or each.is_return)]


def _series(days: np.ndarray, values: np.ndarray, causes: list[np.ndarray], least: float) -> Series:
    is_known = ~np.isnan(values)
    table = np.column_stack([np.ones(len(days)), *_usable(causes, days)])
    return Series(days[is_known], values[is_known], table[is_known], least)


def _usable(columns: list[np.ndarray], days: np.ndarray) -> list[np.ndarray]:
    """Return the causes that vary and are mostly known, with their gaps filled and on one scale."""
    known = [(column, ~np.isnan(column)) for column in columns if np.isnan(column).mean() < 0.3]
    filled = [np.interp(days, days[is_known], column[is_known]) for column, is_known in known]
    return [(column - column.mean()) / column.std() for column in filled if column.std() > 1e-9 * np.abs(column).max()]
