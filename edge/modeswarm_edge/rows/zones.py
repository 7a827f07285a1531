"""Turns the times on a wall clock into Unix seconds."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.moments import DAY, utc_offset

_QUARTER_HOUR = 900  # no zone changes its offset within one


def find_zone(name: str | None) -> tzinfo | None:
    """Return the zone of this name. None stands for this machine's zone."""
    if name is None:
        return None
    try:
        offset = utc_offset(name)
        return ZoneInfo(name) if np.isnan(offset) else timezone(timedelta(seconds=offset))
    except (LookupError, ValueError, OSError) as error:
        raise Refusal(f'"{name}" is no time zone; write one such as Europe/Berlin, UTC or +01:00') from error


def as_text(seconds: float, zone: tzinfo | None) -> str:
    return datetime.fromtimestamp(seconds, UTC).astimezone(zone).isoformat(" ", "seconds")


class WallClock:
    """Turns local times into Unix times.

    When daylight saving ends, an hour's times come twice. The second round begins where the clock steps back.
    """

    def __init__(self, zone: tzinfo | None) -> None:
        self._zone = zone
        self._last = np.nan
        self._in_second_round = False

    def to_unix(self, times: np.ndarray, utc_offsets: np.ndarray) -> np.ndarray:
        unix = times - utc_offsets
        unzoned = np.isnan(utc_offsets) & ~np.isnan(times)
        if unzoned.any():
            unix[unzoned] = times[unzoned] - self._offsets(times[unzoned])
        return unix

    def _offsets(self, times: np.ndarray) -> np.ndarray:
        # Most days have one offset, and only the others are looked at quarter by quarter.
        days, day_of = np.unique(times // DAY, return_inverse=True)
        at_start, at_end = (
            np.array([self._offset(day * DAY + shift) for day in days]) for shift in (-3600, DAY + 3600)
        )
        offsets = at_start[day_of]
        for row in np.flatnonzero((at_start != at_end)[day_of]).tolist():
            previous = times[row - 1] if row else self._last
            quarter = times[row] // _QUARTER_HOUR * _QUARTER_HOUR
            first, second = self._offset(quarter, fold=0), self._offset(quarter, fold=1)
            comes_twice = first > second
            self._in_second_round = comes_twice and (self._in_second_round or 0 < previous - times[row] <= 3600)
            offsets[row] = second if self._in_second_round else first
        self._last = times[-1]
        return offsets

    def _offset(self, wall_time: float, fold: int = 0) -> float:
        wall_time = max(wall_time, 2 * DAY)  # some systems have no local time near 1970
        shown = datetime.fromtimestamp(wall_time, UTC).replace(tzinfo=self._zone, fold=fold)
        return wall_time - shown.timestamp()


class DayCounter:
    """Times of day with no date go on counting past midnight."""

    def __init__(self) -> None:
        self._last = np.nan
        self._days = 0

    def to_seconds(self, times: np.ndarray) -> np.ndarray:
        known = np.flatnonzero(~np.isnan(times))
        if not len(known):
            return times
        days = self._days + np.cumsum(np.diff(times[known], prepend=self._last) < -DAY / 2)
        self._last = times[known[-1]]
        self._days = days[-1]
        counted = times.copy()
        counted[known] += days * DAY
        return counted
