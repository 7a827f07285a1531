"""Hours, days and weeks of the calendar, in a time zone."""

from datetime import datetime, timedelta, tzinfo
from typing import Literal

import numpy as np

from modeswarm_edge.errors import Refusal

Period = Literal["hour", "day", "week"]
SECONDS = {"hour": 3600, "day": 86_400, "week": 7 * 86_400}
MOST_PERIODS = 100_000


def edges_of(start: float, end: float, by: Period | None, zone: tzinfo | None) -> np.ndarray:
    """From `start` to `end`, so the first and the last period may be partial. A week begins on Monday."""
    if not by:
        return np.array([start, end])
    count = int((end - start) // SECONDS[by]) + 3
    if count > MOST_PERIODS:
        raise Refusal(f"that is over {MOST_PERIODS:,} {by}s; ask for a shorter time, or for longer periods")
    first = datetime.fromtimestamp(start, zone).replace(minute=0, second=0, microsecond=0)
    if by == "hour":
        inner = first.timestamp() + 3600.0 * np.arange(count)
    else:  # by the wall clock, as a day may have 23 hours
        first = first.replace(hour=0) - timedelta(days=first.weekday() * (by == "week"))
        inner = np.array([(first + n * timedelta(seconds=SECONDS[by])).timestamp() for n in range(count)])
    return np.r_[start, inner[(inner > start) & (inner < end)], end]


def hours_of_week(times: np.ndarray, zone: tzinfo | None) -> np.ndarray:
    """0 for the first hour of Monday."""
    moments = (datetime.fromtimestamp(time, zone) for time in times.tolist())
    return np.array([24 * moment.weekday() + moment.hour for moment in moments], int)


def midnight_before(time: float) -> float:
    """In this machine's zone; at or before."""
    if time < 2 * SECONDS["day"]:  # some systems have no local time near 1970
        return 0.0
    return datetime.fromtimestamp(time).replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
