"""Reads a group's weekly calendar of named shifts, such as "Night: Mon-Fri 22:00-06:00"."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from modeswarm_edge.errors import Refusal

_DAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_CLOCK = r"(\d\d?)(?:[:.]([0-5]\d))?"
_SHIFT = re.compile(rf"(?P<name>[^:]+):\s*(?P<days>[^\d]*?)\s*{_CLOCK}\s*(?:-|–|to)\s*{_CLOCK}")
MINUTES_A_DAY = 1440
_WEEK = 7 * MINUTES_A_DAY


class Turn(NamedTuple):
    """Holds one shift on one day, in minutes of the wall clock from the start of Monday."""

    start: int
    end: int
    name: str


def weekly_turns(shifts: Sequence[str]) -> list[Turn]:
    """Return the shifts' turns in the order of time.

    Raise Refusal for one that cannot be read, or for two that overlap.
    """
    turns = sorted(turn for text in shifts for turn in _turns_of(text))
    next_week = [turn._replace(start=turn.start + _WEEK) for turn in turns[:1]]
    for one, other in pairwise([*turns, *next_week]):
        if other.start < one.end:
            day = _DAYS[other.start // MINUTES_A_DAY % 7].title()
            raise Refusal(f'the shifts "{one.name}" and "{other.name}" overlap on {day}; an hour counts for one only')
    return turns


def _turns_of(text: str) -> list[Turn]:
    """Read the turns of one shift. A shift that ends at or before its start ends on the next day."""
    refusal = Refusal(f'"{text}" is no shift; write one such as "Early: Mon-Fri 06:00-14:00"')
    if not (match := _SHIFT.fullmatch(text.strip())):
        raise refusal
    hour, minute, end_hour, end_minute = (int(each or 0) for each in match.groups()[2:])
    start, end, days = 60 * hour + minute, 60 * end_hour + end_minute, set[int]()
    for part in re.findall(r"\w+(?:\s*[-–]\s*\w+)?", match["days"].lower().replace("daily", "")) or ["mon-sun"]:
        ends = [[n for n, day in enumerate(_DAYS) if day.startswith(word)] for word in re.findall(r"\w+", part)]
        if any(len(each) != 1 for each in ends):
            raise refusal
        days |= {(ends[0][0] + n) % 7 for n in range((ends[-1][0] - ends[0][0]) % 7 + 1)}
    if start >= MINUTES_A_DAY or end > MINUTES_A_DAY:
        raise refusal
    length, name = (end - start) % MINUTES_A_DAY or MINUTES_A_DAY, match["name"].strip()
    return [Turn(day * MINUTES_A_DAY + start, day * MINUTES_A_DAY + start + length, name) for day in days]
