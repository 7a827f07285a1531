"""Fits steps and slow drifts to one series of daily levels, beside the causes that may explain it."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

FEWEST_DAYS = 7  # before a change, and after it
SETTLED_DAYS = 28  # for which the first level must have lasted, to be the normal one
_RAMP_DAYS = 15, 30, 60, 120
_MOST_CHANGES = 4  # of one series
_WORTH_A_TRY = 1.25  # times by which a change must lessen the unexplained variance, for another to be looked for
_RAMP_GAIN = 1.2  # the same, by which a drift must fit better than a step
_STEP_SIGMAS = 4.0  # of the unexplained scatter from day to day
_RAMP_SIGMAS = 7.0  # a wandering signal looks more like a drift than like a step
_ALONG = 0.4  # of those is enough where another series has told the date
_PROPORTIONAL = 0.15  # of its level by which the causes move a load, from which its changes are shares of it


class Series(NamedTuple):
    """Holds a level for each of some days. A change counts from the size `least`."""

    days: np.ndarray
    values: np.ndarray
    causes: np.ndarray  # (days, causes); the first is a constant
    least: float
    is_load: bool = False  # a fault then adds a share of it, and no fixed amount
    is_weekly: bool = False  # each weekday has a level of its own


class Change(NamedTuple):
    """Describes one change of a series. `ramp_days` is 0 for a step.

    `expected` is what the level would now be without it, and `before` is what the level was.
    """

    day: int
    ramp_days: int
    until: int  # the day of the next change, or the one after the last
    before: float
    expected: float
    actual: float
    sigmas: float
    is_return: bool  # to the normal level
    days: np.ndarray  # of the series
    course: np.ndarray  # what the change adds on each of those days; 0 outside its time
    offsets: np.ndarray  # the same, counted from the normal level
    is_plain: bool  # it stands out in the series as it is, with no cause taken out

    def course_on(self, days: np.ndarray) -> np.ndarray:
        return self.course[self._rows_of(days)]

    def offsets_on(self, days: np.ndarray) -> np.ndarray:
        return self.offsets[self._rows_of(days)]

    def _rows_of(self, days: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.days, days).clip(max=len(self.days) - 1)


class _Shapes:
    """Holds every step and every drift that these days can show, each rising from 0 to 1."""

    def __init__(self, days: np.ndarray) -> None:
        inner = days[FEWEST_DAYS : len(days) - FEWEST_DAYS + 1]
        ramps = [(day, length) for length in _RAMP_DAYS for day in inner[:: length // 7] if day + length / 2 < days[-1]]
        self.starts, self.lengths = np.array([*((day, 0) for day in inner), *ramps]).T
        self.columns = ((days[:, None] - self.starts + 1.0) / np.maximum(self.lengths, 1)).clip(0, 1)
        self._squares = np.einsum("ds,ds->s", self.columns, self.columns)

    def best(self, causes: np.ndarray, chosen: list[int], values: np.ndarray) -> tuple[int, float]:
        """Return the shape that explains most beside the causes and the chosen ones, and by which factor."""
        basis = np.linalg.qr(np.c_[causes, self.columns[:, chosen]])[0]
        rest = values - basis @ (basis.T @ values)
        products = np.c_[rest, basis].T @ self.columns
        free = self._squares - (products[1:] ** 2).sum(axis=0)
        left = rest @ rest - products[0] ** 2 / np.maximum(free, 1e-9) * (free > 0.5)
        left = (left.clip(0) + 1e-12 * (values @ values) + 1e-300) * np.where(self.lengths > 0, _RAMP_GAIN, 1)
        for other in chosen:
            left[np.abs(self.starts - self.starts[other]) < FEWEST_DAYS] = np.inf
        best = int(left.argmin())
        return best, float(rest @ rest / left[best])


@lru_cache(maxsize=2)
def _shapes_of(days: tuple[int, ...]) -> _Shapes:
    return _Shapes(np.array(days))


class Fit:
    """Finds the changes of one series. `offsets` is what they all add on each day."""

    def __init__(self, series: Series) -> None:
        self._series = series
        days, causes = series.days, series.causes[:, : max(1, len(series.days) // 8)]
        self._scale = _scale_of(series.values, causes) if series.is_load else np.ones(len(days))
        self._values, self._causes = series.values / self._scale, causes / self._scale[:, None]
        shapes = _shapes_of(tuple(days.tolist()))
        chosen, sizes, sigma = self._standing_out(shapes, self._candidates(shapes))
        parts = shapes.columns[:, chosen] * sizes
        self.offsets = parts.sum(axis=1) * self._scale
        self.changes = list(self._changes(shapes.starts[chosen], shapes.lengths[chosen], parts, sigma))

    def along(self, leader: Change) -> Change | None:
        """Return the change that takes the same course as that of another series, if it shows."""
        days, course = self._series.days, leader.course_on(self._series.days)
        if min((course != 0).sum(), (course == 0).sum()) < FEWEST_DAYS:
            return None
        course = course / course[course != 0][-FEWEST_DAYS:].mean()
        values = self._values - self.offsets / self._scale
        [size], sigma = self._solved(values, course[:, None], np.array([leader.day, leader.until]))
        if abs(size) < max(_ALONG * (_RAMP_SIGMAS if leader.ramp_days else _STEP_SIGMAS) * sigma, self._series.least):
            return None
        added = size * course * self._scale
        return self._change(leader.day, leader.ramp_days, min(leader.until, days[-1] + 1), added, added, size / sigma)

    def _candidates(self, shapes: _Shapes) -> list[int]:
        """Add changes while they explain much, and place each again beside the others."""
        values, chosen = self._values, list[int]()
        if self._series.is_weekly:
            values = _without_means(values, self._series.days % 7)
        while len(chosen) < _MOST_CHANGES:
            best, gain = shapes.best(self._causes, chosen, values)
            if gain < (_WORTH_A_TRY if chosen else 1.1):
                break
            chosen.append(best)
            for _ in chosen if len(chosen) > 1 else ():
                chosen.append(shapes.best(self._causes, chosen[1:], values)[0])
                del chosen[0]
        return sorted(chosen, key=lambda shape: shapes.starts[shape])

    def _standing_out(self, shapes: _Shapes, chosen: list[int]) -> tuple[list[int], np.ndarray, float]:
        """Drop the changes that do not stand out. Return the others, their sizes, and the scatter that is left."""
        while chosen:
            sizes, sigma = self._solved(self._values, shapes.columns[:, chosen], shapes.starts[chosen])
            needed = np.where(shapes.lengths[chosen] > 0, _RAMP_SIGMAS, _STEP_SIGMAS) * sigma
            merits = np.abs(sizes * shapes.columns[-1, chosen]) / np.maximum(needed, self._series.least)
            if merits.min() >= 1:
                return chosen, sizes, sigma
            del chosen[int(merits.argmin())]
        return [], np.empty(0), 1.0

    def _solved(self, values: np.ndarray, shapes: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the size of each shape, and the scatter that is left."""
        days, design = self._series.days, np.c_[shapes, self._causes]
        fit = np.linalg.lstsq(design, values)[0]
        rest, freedom = values - design @ fit, len(days) - design.shape[1]
        if self._series.is_weekly:
            weekdays = 7 * np.searchsorted(starts, days, "right") + days % 7
            pattern = _without_means(rest, weekdays // 7) - _without_means(rest, weekdays)
            fit = np.linalg.lstsq(design, values - pattern)[0]
            rest, freedom = values - pattern - design @ fit, freedom - len(np.unique(weekdays))
        scatter = np.sqrt(rest @ rest / freedom) if freedom > 0 else np.inf
        return fit[: shapes.shape[1]], max(scatter, self._series.least / 50)

    def _changes(self, starts: np.ndarray, lengths: np.ndarray, parts: np.ndarray, sigma: float) -> Iterator[Change]:
        """Yield the changes that the shapes make up. A drift that bends takes several shapes."""
        if not len(starts):
            return
        days, ends, sizes = self._series.days, np.maximum.accumulate(starts + lengths), parts[-1]
        drifts_on = (sizes[1:] * sizes[:-1] > 0) & (lengths[1:] + lengths[:-1] > 0)
        goes_on = (starts[1:] < ends[:-1]) | (drifts_on & (starts[1:] < ends[:-1] + 4 * FEWEST_DAYS))
        firsts = np.flatnonzero(np.r_[True, ~goes_on]).tolist()
        for first, stop in zip(firsts, [*firsts[1:], len(starts)], strict=True):
            until = starts[stop] if stop < len(starts) else days[-1] + 1
            normal = firsts[1] if first and starts[0] < days[0] + SETTLED_DAYS else 0  # the first shape that leaves it
            size, total = sizes[first:stop].sum(), sizes[normal:stop].sum()
            is_return = abs(total) < abs(size) / 3
            added, offsets = (
                parts[:, first:stop].sum(axis=1) * self._scale,
                parts[:, normal:stop].sum(axis=1) * self._scale * (not is_return),
            )
            if abs(size) >= max(_STEP_SIGMAS * sigma, self._series.least):
                change = self._change(
                    starts[first], ends[stop - 1] - starts[first], until, added, offsets, size / sigma
                )
                yield change._replace(is_return=bool(is_return))

    def _change(
        self, day: int, ramp_days: int, until: int, added: np.ndarray, offsets: np.ndarray, sigmas: float
    ) -> Change:
        days, values = self._series.days, self._series.values
        is_own = (days >= day) & (days < until)
        later = np.flatnonzero(is_own)[slice(-FEWEST_DAYS, None) if ramp_days else slice(4 * FEWEST_DAYS)]
        usual = np.mean if self._series.is_weekly else np.median
        before, actual = float(usual(values[days < day][-4 * FEWEST_DAYS :])), float(usual(values[later]))
        size = float(added[later].mean())
        is_plain = bool((actual - before) * np.sign(size) > _STEP_SIGMAS * values[days < day].std())
        return Change(
            day=int(day),
            ramp_days=int(ramp_days),
            until=int(until),
            before=before,
            expected=actual - size,
            actual=actual,
            sigmas=abs(float(sigmas)),
            is_return=False,
            days=days,
            course=added * is_own,
            offsets=offsets * is_own,
            is_plain=is_plain,
        )


def _scale_of(values: np.ndarray, causes: np.ndarray) -> np.ndarray:
    """Return each day's expected level as a share of the mean, or ones if the causes hardly move it."""
    scale = causes @ np.linalg.lstsq(causes, values)[0] / (values.mean() or 1)
    return scale.clip(0.2) if values.min() > 0 and scale.std() > _PROPORTIONAL else np.ones(len(values))


def _without_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return values - (np.bincount(groups, values) / np.bincount(groups).clip(1))[groups]
