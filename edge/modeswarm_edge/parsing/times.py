"""Reads times as loggers spell them."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from dateutil import parser as date_parser

from modeswarm_edge.config import DateOrder
from modeswarm_edge.parsing.numbers import numbers_of, quantity
from modeswarm_edge.parsing.schema import TimeField
from modeswarm_edge.parsing.table import Table, texts_of

DAY = 86_400
SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0}
_SPREADSHEET_EPOCH = 25_569  # the day of 1970-01-01
_LATEST = 8e9  # Unix seconds; a time past the year 2200 is a corrupt one
_LONGEST_TIME = 64  # characters

_ISO = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?"
_ISO_WITH_ZONE = re.compile(rf"{_ISO}(Z|[+-]\d\d:?\d\d|)")
_ZEROS = str.maketrans("123456789", "0" * 9)
_DIGITS_ONLY = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:[T _]?(\d\d)(\d\d)(\d\d)?)?(?=Z?$)")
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
_DATE_SHAPE = re.compile(r"\d{1,4}([./-])\d{1,2}\1\d{1,4}\.?|(?=.*[a-zA-Z]{3})\D*\d{1,4}\D+\d{1,4}\D*")


class WallTimes(NamedTuple):
    """Times as a clock on the wall showed them. Both arrays are NaN where there is nothing to say."""

    seconds: np.ndarray  # since 1970 on that clock, or since some start
    utc_offsets: np.ndarray  # where the time names its zone


class Moment(NamedTuple):
    day: float | None  # its start, in seconds since 1970
    clock: float | None  # seconds into the day
    utc_offset: float = np.nan


def read_times(table: Table, time: TimeField, decimal: str | None) -> WallTimes:
    unzoned = np.full(len(table), np.nan)
    columns = [table.column(name) for name in time.fields]
    if time.format in ("date", "clock"):
        times = _read_texts(columns, time)
    elif time.format == "parts":
        times = WallTimes(_from_parts([numbers_of(cells, decimal) for cells in columns]), unzoned)
    elif time.format == "unix":
        times = WallTimes(unix_seconds(numbers_of(columns[0], decimal)), np.zeros(len(table)))
    elif time.format == "spreadsheet":
        times = WallTimes(((numbers_of(columns[0], decimal) - _SPREADSHEET_EPOCH) * DAY).round(3), unzoned)
    else:
        times = WallTimes(numbers_of(columns[0], decimal) * SECONDS_IN[time.format], unzoned)
    earliest = 0 if time.is_dated else -_LATEST
    return times._replace(
        seconds=np.where((times.seconds >= earliest) & (times.seconds < _LATEST), times.seconds, np.nan)
    )


def unix_seconds(values: np.ndarray) -> np.ndarray:
    """Seconds, milliseconds, microseconds or nanoseconds, told apart by their size."""
    return values / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], values)


def _read_texts(columns: list[np.ndarray], time: TimeField) -> WallTimes:
    if len(columns) == 1 and (iso := _read_iso(columns[0].tolist())):
        return iso
    seconds, offsets = [], []
    for parts in zip(*(texts_of(cells).tolist() for cells in columns), strict=True):
        text = " ".join(parts)
        is_dotted_clock = time.format == "clock" and ":" not in text  # 18.00.00
        moment = read_moment(text.replace(".", ":") if is_dotted_clock else text, time.date_order)
        readable = moment and (moment.day is not None) == (time.format == "date")
        seconds.append((moment.day or 0) + (moment.clock or 0) if moment and readable else np.nan)
        offsets.append(moment.utc_offset if moment else np.nan)
    return WallTimes(np.array(seconds, float), np.array(offsets, float))


def _read_iso(cells: list) -> WallTimes | None:
    """The whole column at C speed, if every cell is an ISO time with the same zone."""
    first = _ISO_WITH_ZONE.fullmatch(cells[0]) if cells and isinstance(cells[0], str) else None
    if not first:
        return None
    zone = first[1]
    try:
        text = "\n".join(cells) + "\n"
        # Nearly always each cell has the shape of the first, which is far quicker to test.
        is_alike = text.translate(_ZEROS) == (cells[0].translate(_ZEROS) + "\n") * len(cells)
        is_alike = is_alike and text.count(f"{zone}\n") == len(cells)
        if not is_alike and not re.fullmatch(rf"(?:{_ISO}{re.escape(zone)}\n)*+", text):
            return None
        microseconds = np.array(text.split(f"{zone}\n")[:-1] if zone else cells, "datetime64[us]")
    except (TypeError, ValueError):
        return None
    return WallTimes(microseconds.astype(np.int64) / 1e6, np.full(len(cells), utc_offset(zone)))


def read_moment(text: str, date_order: DateOrder | None = None) -> Moment | None:
    """A date, a time of day, both, or a duration; None for any other text."""
    if len(text) > _LONGEST_TIME:
        return None
    if duration := _DURATION.fullmatch(text.strip()):
        days, hours, minutes, seconds = map(float, duration.groups("0"))
        return Moment(day=None, clock=DAY * days + 3600 * hours + 60 * minutes + seconds)
    text = _DIGITS_ONLY.sub(_with_separators, text.strip()) if text[:8].isdigit() else text.strip()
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


def _with_separators(match: re.Match[str]) -> str:
    date = "-".join(match.group(1, 2, 3))
    return f"{date} {match[4]}:{match[5]}:{match[6] or 0}" if match[4] else date


@lru_cache(maxsize=1024)
def _read_day(text: str, date_order: DateOrder | None) -> float | None:
    if not _DATE_SHAPE.fullmatch(text) or quantity(text):  # dateutil would make a date of nearly anything
        return None
    year_first = date_order == "year-first" or text[:4].isdigit()
    day_first = date_order != "month-first" and not year_first
    try:
        date = date_parser.parse(text, dayfirst=day_first, yearfirst=year_first, ignoretz=True)
    except (ValueError, ArithmeticError):
        return None
    return datetime(date.year, date.month, date.day, tzinfo=UTC).timestamp()


def utc_offset(zone: str) -> float:
    """In seconds; NaN for no zone, and for an abbreviation such as CST, which several zones share."""
    if zone.upper() in ("Z", "UTC", "GMT"):
        return 0.0
    if not (match := re.fullmatch(r"(?:[A-Z]{3,5})?\s?([+-])(\d\d?)(?::?(\d\d))?", zone, re.I)):
        return np.nan
    return (-1 if match[1] == "-" else 1) * (3600.0 * int(match[2]) + 60 * int(match[3] or 0))


def _from_parts(parts: list[np.ndarray]) -> np.ndarray:
    """Year, month and day, and perhaps hour, minute and second."""
    year, month, day, *clock = parts
    months = (np.where(year < 100, year + 2000, year) - 1970) * 12 + month - 1
    valid = (months >= 0) & (months < 3000) & (month >= 1) & (month <= 12)
    first_days = np.where(valid, months, 0).astype(int).astype("datetime64[M]").astype("datetime64[D]").astype(int)
    seconds = sum(part * size for part, size in zip(clock, (3600, 60, 1), strict=False))
    return np.where(valid, (first_days + day - 1) * DAY + seconds, np.nan)
