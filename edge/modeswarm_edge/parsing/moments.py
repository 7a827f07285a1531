"""Reads one date or time of day, as loggers and people spell it.

The usual spellings are split into a day and a time, so that each day is read only once. dateutil reads all the others.
"""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from dateutil import parser as date_parser

from modeswarm_edge.config import DateOrder
from modeswarm_edge.parsing.numbers import quantity

DAY = 86_400
_LONGEST_TIME = 100  # characters
_NO_YEAR = datetime(4, 1, 1)

_CLOCK = re.compile(
    r"""(?:^|(?<=[\sT_,:])|(?<=\d{4}-)) (?P<hour>\d{1,2})
    (?: : | \.(?=\d\d\.\d\d$)(?<=\d\s\d\d\.) | \.(?=\d\d(?:\.\d\d)?\s?[AP]\.?M) )
    (?P<minute>\d{1,2})
    (?: [:.](?P<second>\d{1,2}) (?:[.,:](?P<fraction>\d+))? )?
    \s? (?:(?P<half>[AP])\.?M\.?)?
    \s? (?P<zone> Z | (?:[A-Z]{3,5})?\s?[+-]\d\d?(?::?\d\d)? | (?-i:[A-Z]{3,5}) )?
    (?: \[[\w/+-]+\] | (?:(?<=[+-]\d{4})|(?<=[+-]\d\d:\d\d))\s[A-Z]{3,5}$ | \s\([\w ]+\)$ )? (?=\s|$)""",
    re.VERBOSE | re.IGNORECASE,
)
_DURATION = re.compile(r"(?:(\d{1,4}) days?,? )?(\d{1,5}):(\d\d):(\d\d(?:\.\d+)?)")  # as 130:00:00, or 5 days 10:00:00
NUMERIC_DATE = re.compile(r"(?<![\d:./-])(\d{1,2})([./-])(\d{1,2})\2(?:\d{4}|\d\d)(?![\d:])")
DAY_OF_YEAR = re.compile(r"((?:19|20)\d\d)-([0-3]\d\d)")  # ISO's 2026-060
# A GSM modem writes the year first, and its zone in quarters of an hour.
MODEM_STAMP = re.compile(r"(\d\d/[01]\d/[0-3]\d)[, ](\d\d:\d\d:\d\d)([+-][0-5]?\d)")
_DATE_SHAPE = re.compile(r"\d{1,4}([./-])\d{1,2}\1\d{1,4}\.?|(?=.*[a-zA-Z]{3})\D*\d{1,4}\D+\d{1,4}\D*")
_REGISTER = re.compile(r"\d\.\d\.\d|\d+\.\d+\.0")  # of a utility's meter, such as 1.8.0
# What dateutil does not know, and how it knows it
_RESPELLINGS = [
    (re.compile(pattern, re.I), replacement)
    for pattern, replacement in (
        (r"^(?:L?DT#|DATE_AND_TIME#|')|\s*(?:\([^)]*\)|\[[^\]]*\]|Uhr|hrs?|h)$", ""),
        (r"\s+(?:-|–|to|bis)\s+(?=\S*\d+[:./-]\d+[:./-]\d+\W+\d+:\d|\d+:\d\d(?::00)?$)(?<=:\d\d\s.\s).*", ""),
        (r"^((?:19|20)\d\d)(\d\d)(\d\d)(?:[T _-]?(\d\d)(\d\d)?(\d\d)?(\.?\d+)?(?=[Z+-]|$))?", r"\1-\2-\3 \4:\5:\6\7"),
        (r"(?<=:\d\d:\d\d)(?=\d)", "."),
        (r" ::\s?", " "),
        (r":(?=[:Z+-]|$)", ":00"),
        (r"(\d+)\s?[年년]\s?(\d+)\s?[月월]\s?(\d+)\s?[日일]\s?", r"\1-\2-\3 "),
        (r"(\d+)\s?[時时시]\s?(\d+)\s?[分분]\s?(\d+)\s?[秒초]", r"\1:\2:\3"),
        (r"(\d+)\s?[時时시]\s?(\d+)\s?[分분]", r"\1:\2"),
        (r"^(\d{1,4})\. (\d\d?)\. (\d{1,4})\.?", r"\1.\2.\3"),
        (r"(?:上午|오전|午前)\s?(\S+)", r"\1 AM"),
        (r"(?:下午|오후|午後)\s?(\S+)", r"\1 PM"),
        (r"(?<=\d)[ T_-]+(\d\d?)[._-](\d\d)[._-](\d\d(?:\.\d+)?)$", r" \1:\2:\3"),
        (r"\b(\d\d?)h(\d\d)$", r"\1:\2"),
        (r"(\d[./-]\d+[./-]\d+)[ T_]+(\d\d?)[.h_-]?(\d\d)$", r"\1 \2:\3"),
        (r"(\d[./-]\d+[./-]\d+)[ T_]+(\d\d?)$", r"\1 \2:00"),
        (r"(?<=\d)(?:st|nd|rd|th|er)\b|\b(?:de|um|à|at|of|the)\b", " "),
    )
]
_CLOCK_RANGE = re.compile(r"(?<![T\d:])(\d\d?):(\d\d)-(\d\d?):(\d\d)$")
_MONTHS = {
    "Jan": "janv|ene|gen|janu|jann",
    "Feb": "fev|febr|febb",
    "Mar": "marz|mars|mrt|maa|mrz|marc",
    "Apr": "avr|abr",
    "May": "mai|mei|mayo|mag|maj",
    "Jun": "juin|juni|giu|junh",
    "Jul": "juil|juli|lug|julh",
    "Aug": "aou|ago|augu",
    "Sep": "set|sept",
    "Oct": "okt|ott|out|oct",
    "Nov": "nov",
    "Dec": "dez|dic|dec",
}
_FOREIGN_MONTH = re.compile("|".join(rf"\b(?P<{month}>{starts})[a-z]*\.?" for month, starts in _MONTHS.items()), re.I)


class Moment(NamedTuple):
    day: float | None  # its start, in seconds since 1970
    clock: float | None  # seconds into the day
    utc_offset: float = np.nan


def read_moment(text: str, date_order: DateOrder | None = None) -> Moment | None:
    """Return a date, a time of day, both, or a duration; None for any other text."""
    if len(text := text.strip()) > _LONGEST_TIME or not re.search(r"\d\D*\d\D*\d", text):
        return None
    if duration := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = map(float, duration.groups("0"))
        return Moment(day=None, clock=DAY * days + 3600 * hours + 60 * minutes + seconds)
    if date_order in (None, "year-first") and (stamp := MODEM_STAMP.fullmatch(text)):
        moment = _read_usual(f"20{stamp[1]} {stamp[2]}", "year-first")
        return moment and moment._replace(utc_offset=900.0 * int(stamp[3]))
    if moment := _read_usual(_without_end(text), date_order):
        return moment
    for pattern, replacement in _RESPELLINGS:
        text = pattern.sub(replacement, text).strip()
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    text = _FOREIGN_MONTH.sub(lambda match: match.lastgroup or "", plain)
    return _read_usual(text, date_order) or _read_unusual(text, date_order)


def _without_end(text: str) -> str:
    """Cut the end off an interval such as "08:00-08:15", where it would be taken for a zone's offset."""
    if not (match := _CLOCK_RANGE.search(text)):
        return text
    hour, minute, end_hour, end_minute = map(int, match.groups())
    return text[: match.end(2)] if 0 < (60 * (end_hour - hour) + end_minute - minute) % 1440 <= 60 else text


def _read_usual(text: str, date_order: DateOrder | None) -> Moment | None:
    if not (clock := _CLOCK.search(text)):
        day = _read_day(text, date_order)
        return None if day is None else Moment(day, clock=None)
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] in "pP")
    seconds = 3600 * hour + 60 * int(clock["minute"]) + float(f"{clock['second'] or 0}.{clock['fraction'] or 0}")
    rest = f"{text[: clock.start()].rstrip('T_,:- ')} {text[clock.end() :]}".strip()
    day = _read_day(rest, date_order) if rest else None
    return None if rest and day is None else Moment(day, seconds, utc_offset(clock["zone"] or ""))


def _read_unusual(text: str, date_order: DateOrder | None) -> Moment | None:
    if not re.search(r"\d:\d\d|\d\s?[AP]M", text, re.I) or not re.search(r"\d{4}", text):
        return None
    with suppress(ValueError, ArithmeticError):
        time = _parsed(text, date_order)
        zone = re.search(r"(?:GMT|UTC|Z)?\s?(?<=[\sCT\d])[+-]\d\d:?\d\d(?!\S)|\b(?:GMT|UTC)\b|Z$", text)
        day = datetime(time.year, time.month, time.day, tzinfo=UTC).timestamp()
        return Moment(day, time.replace(tzinfo=UTC).timestamp() - day, utc_offset(zone[0].strip() if zone else ""))
    return None


@lru_cache(maxsize=1024)
def _read_day(text: str, date_order: DateOrder | None) -> float | None:
    if ordinal := DAY_OF_YEAR.fullmatch(text):
        year, day = map(int, ordinal.groups())
        start, end = (datetime(each, 1, 1, tzinfo=UTC).timestamp() for each in (year, year + 1))
        return start + (day - 1) * DAY if 0 < day * DAY <= end - start else None
    if (
        not _DATE_SHAPE.fullmatch(text) or quantity(text) or _REGISTER.fullmatch(text)
    ):  # dateutil would make a date of nearly anything
        return None
    with suppress(ValueError, ArithmeticError):
        date = _parsed(text, date_order)
        return datetime(date.year, date.month, date.day, tzinfo=UTC).timestamp()
    return None


def _parsed(text: str, date_order: DateOrder | None) -> datetime:
    """Parse the text with dateutil. Raise ValueError if it has no year, since dateutil would take today's."""
    year_first = date_order == "year-first" or text[:4].isdigit()
    day_first = date_order != "month-first" and not year_first
    time = date_parser.parse(text, default=_NO_YEAR, dayfirst=day_first, yearfirst=year_first, ignoretz=True)
    if time.year == _NO_YEAR.year:
        raise ValueError(text)
    return time


def utc_offset(zone: str) -> float:
    """Return the offset in seconds, or NaN for no zone and for an abbreviation that several zones share."""
    if zone.upper() in ("Z", "UTC", "GMT"):
        return 0.0
    if not (match := re.fullmatch(r"(?:[A-Z]{3,5})?\s?([+-])(\d\d?)(?::?(\d\d))?", zone, re.I)):
        return np.nan
    return (-1 if match[1] == "-" else 1) * (3600.0 * int(match[2]) + 60 * int(match[3] or 0))
