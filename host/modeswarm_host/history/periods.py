"""Hours, days, weeks, months and shifts of the calendar, in a time zone."""

from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo
from typing import Literal, NamedTuple

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_host.counting.shifts import weekly_turns

Axis = Literal["dates", "seconds", "rows"]  # what a history's times are
Period = Literal["hour", "day", "week", "month"]
Grouping = Literal[Period, "shift"]
SECONDS = {"hour": 3600, "day": 86_400, "week": 7 * 86_400, "month": 28 * 86_400}  # a month at its shortest
MOST_PERIODS = 100_000


class Periods(NamedTuple):
    edges: np.ndarray
    shifts: Sequence[str | None] = ()  # the name of each period, if they are shifts and the times between those


def periods_of(
    start: float, end: float, by: Grouping | None, zone: tzinfo | None, shifts: Sequence[str] = ()
) -> Periods:
    if by != "shift":
        return Periods(edges_of(start, end, by, zone))
    if not (turns := weekly_turns(shifts)):
        raise Refusal('there are no shifts; name them first, as "Early: Mon-Fri 06:00-14:00"')
    weeks = int((end - start) // SECONDS["week"]) + 3
    if weeks * len(turns) > MOST_PERIODS:
        raise Refusal(f"that is over {MOST_PERIODS:,} shifts; ask for a shorter time")
    first = datetime.fromtimestamp(start, zone).replace(hour=0, minute=0, second=0, microsecond=0)
    mondays = (first + timedelta(weeks=week - 1, days=-first.weekday()) for week in range(weeks))
    spans = np.array(
        [[(monday + timedelta(minutes=at)).timestamp() for at in turn[:2]] for monday in mondays for turn in turns]
    )
    edges = np.unique(np.r_[start, spans[(spans > start) & (spans < end)], end])
    latest = np.searchsorted(spans[:, 0], edges[:-1], "right") - 1
    is_within = (latest >= 0) & (edges[:-1] < spans[latest, 1])
    names = (turns[place % len(turns)].name for place in latest.tolist())
    return Periods(edges, [name if within else None for name, within in zip(names, is_within, strict=True)])


def edges_of(start: float, end: float, by: Period | None, zone: tzinfo | None) -> np.ndarray:
    """Return the edges of the periods from `start` to `end`. The first and the last period may be partial.

    A week begins on Monday.
    """
    if not by:
        return np.array([start, end])
    count = int((end - start) // SECONDS[by]) + 3
    if count > MOST_PERIODS:
        raise Refusal(f"that is over {MOST_PERIODS:,} {by}s; ask for a shorter time, or for longer periods")
    first = datetime.fromtimestamp(start, zone).replace(minute=0, second=0, microsecond=0)
    if by == "hour":
        inner = first.timestamp() + 3600.0 * np.arange(count)
    elif by == "month":
        inner = np.array([months_later(first.replace(day=1, hour=0), n).timestamp() for n in range(count)])
    else:  # by the wall clock, as a day may have 23 hours
        first = first.replace(hour=0) - timedelta(days=first.weekday() * (by == "week"))
        inner = np.array([(first + n * timedelta(seconds=SECONDS[by])).timestamp() for n in range(count)])
    return np.r_[start, inner[(inner > start) & (inner < end)], end]


def months_later(first_of_month: datetime, months: int) -> datetime:
    years, month = divmod(first_of_month.month - 1 + months, 12)
    return first_of_month.replace(year=min(first_of_month.year + years, 9999), month=month + 1)


def start_of_time_before(start: float, end: float, zone: tzinfo | None) -> float:
    """Return the start of the period before this one.

    Whole months follow as many whole months, and whole days as many days. Any other time follows one as long.
    """
    if start < 400 * SECONDS["day"]:
        return 2 * start - end
    first, last = (datetime.fromtimestamp(time, zone) for time in (start, end))
    if first.time() != last.time() or first.time() != datetime.min.time():
        return 2 * start - end
    if first.day == last.day == 1 and end - start < start:
        return months_later(first, 12 * (first.year - last.year) + first.month - last.month).timestamp()
    return (first - (last - first)).timestamp() if end - start < start else 2 * start - end


def hours_of_week(times: np.ndarray, zone: tzinfo | None) -> np.ndarray:
    """Return each time's hour of the week. The first hour of Monday is 0."""
    moments = (datetime.fromtimestamp(time, zone) for time in times.tolist())
    return np.array([24 * moment.weekday() + moment.hour for moment in moments], int)
