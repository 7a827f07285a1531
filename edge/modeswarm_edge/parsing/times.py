"""Reads whole columns of times."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from modeswarm_edge.parsing import names
from modeswarm_edge.parsing.moments import DAY, Moment, read_moment, utc_offset
from modeswarm_edge.parsing.months import months_of, start_seconds
from modeswarm_edge.parsing.numbers import numbers_of
from modeswarm_edge.parsing.schema import TimeField
from modeswarm_edge.parsing.table import STAMP, Table, texts_of

SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0}
_SPREADSHEET_EPOCH = 25_569  # the day of 1970-01-01
_LATEST = 8e9  # Unix seconds; a time past the year 2200 is a corrupt one

_MOST_BLANK_LINES = 10

_ISO = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?"
_ISO_WITH_ZONE = re.compile(rf"{_ISO}(Z|[+-]\d\d:?\d\d|)")
ZEROS = str.maketrans("123456789", "0" * 9)
_ISO_DAY = re.compile(r"^(\d{4})-(\d\d)-(\d\d)")


class WallTimes(NamedTuple):
    """Holds times as a clock on the wall showed them. Both arrays have NaN for what is not known."""

    seconds: np.ndarray  # since 1970 on that clock, or since some start
    utc_offsets: np.ndarray  # where the time names its zone


def read_times(table: Table, time: TimeField, decimal: str | None, date_before: str = "") -> WallTimes:
    """Return the rows' times. `date_before` is the latest date above the table, where a date stands only once."""
    unzoned = np.full(len(table), np.nan)
    stamps = table.columns.get(time.fields[0], unzoned)
    is_read = stamps.dtype == STAMP and time.is_one_stamp
    columns = [] if is_read else [table.column(name) for name in time.fields]
    if time.format == "date" and len(columns) > 1:
        columns[0] = _carried_down(columns[0], texts_of(columns[1]) != "", table.lines, date_before)
    if is_read:
        times = WallTimes(stamps["wall"].view(np.int64) / 1e6, stamps["utc_offset"].copy())
    elif time.day_clock:
        days = _read_texts(columns[:1], time)
        times = days._replace(seconds=days.seconds + time.day_clock.seconds(columns[1]))
    elif time.format in ("date", "clock"):
        times = _read_texts(columns, time)
    elif time.format == "month":
        times = WallTimes(start_seconds(months_of(columns[0])), unzoned)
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


def read_lengths(table: Table, time: TimeField, starts: np.ndarray, decimal: str | None) -> np.ndarray:
    """Return the seconds for which each row says that it lasts, or NaN. `starts` are on the wall clock."""
    if time.format == "month":
        return start_seconds(months_of(table.column(time.fields[0])) + np.timedelta64(1, "M")) - starts
    last = time.end_fields[-1]
    is_duration = names.is_duration(last) or (names.has_time_unit(last) and not names.is_end(last))
    if time.format != "date" and not is_duration:
        lengths = read_times(table, replace(time, fields=time.end_fields), decimal).seconds - starts
        return np.where(lengths >= 0, lengths, np.nan)
    texts = map(" ".join, zip(*(texts_of(table.column(name)).tolist() for name in time.end_fields), strict=True))
    moments = [read_moment(text, time.date_order) or Moment(None, None) for text in texts]
    days, clocks = np.array([moment[:2] for moment in moments], float).reshape(-1, 2).T
    if is_duration:
        seconds = numbers_of(table.column(last), decimal) * SECONDS_IN[names.elapsed_unit(last)]
        lengths = np.where(np.isnan(clocks), seconds, clocks)
    else:
        lengths = np.where(np.isnan(days), (clocks - starts) % DAY, days + np.nan_to_num(clocks) - starts)
        lengths += DAY * time.ends_with_day
    return np.where(lengths >= 0, lengths, np.nan)


def unix_seconds(values: np.ndarray) -> np.ndarray:
    """Convert Unix times to seconds. Their size tells whether they are in s, ms, µs or ns."""
    return values / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], values)


def _carried_down(cells: np.ndarray, has_clock: np.ndarray, lines: np.ndarray, before: str) -> np.ndarray:
    """Give a time of day without a date the date above it. That is not known where a sample has skipped lines."""
    dates = np.append(before, texts_of(cells))
    is_given = (dates[1:] != "") | (np.diff(lines, prepend=lines[:1]) > _MOST_BLANK_LINES)
    return np.where(has_clock, dates[np.maximum.accumulate(np.arange(1, len(dates)) * is_given)], dates[1:])


def _read_texts(columns: list[np.ndarray], time: TimeField) -> WallTimes:
    if len(columns) == 1 and not time.is_swapped and (iso := _read_iso(columns[0].tolist())):
        return iso
    seconds, offsets = [], []
    for parts in zip(*(texts_of(cells).tolist() for cells in columns), strict=True):
        text = _ISO_DAY.sub(r"\1-\3-\2", " ".join(parts)) if time.is_swapped else " ".join(parts)
        is_dotted_clock = time.format == "clock" and ":" not in text  # 18.00.00
        moment = read_moment(text.replace(".", ":") if is_dotted_clock else text, time.date_order)
        readable = moment and (moment.day is not None) == (time.format == "date")
        seconds.append((moment.day or 0) + (moment.clock or 0) if moment and readable else np.nan)
        offsets.append(moment.utc_offset if moment else np.nan)
    return WallTimes(np.array(seconds, float), np.array(offsets, float))


def _read_iso(cells: list) -> WallTimes | None:
    """Return the whole column at C speed, if every cell is an ISO time with the same zone."""
    first = _ISO_WITH_ZONE.fullmatch(cells[0]) if cells and isinstance(cells[0], str) else None
    if not first:
        return None
    zone = first[1]
    try:
        text = "\n".join(cells) + "\n"
        # Nearly always each cell has the shape of the first, which is far quicker to test.
        is_alike = text.translate(ZEROS) == (cells[0].translate(ZEROS) + "\n") * len(cells)
        is_alike = is_alike and text.count(f"{zone}\n") == len(cells)
        if not is_alike and not re.fullmatch(rf"(?:{_ISO}{re.escape(zone)}\n)*+", text):
            return None
        microseconds = np.array(text.split(f"{zone}\n")[:-1] if zone else cells, "datetime64[us]")
    except (TypeError, ValueError):
        return None
    return WallTimes(microseconds.astype(np.int64) / 1e6, np.full(len(cells), utc_offset(zone)))


def _from_parts(parts: list[np.ndarray]) -> np.ndarray:
    """Return the seconds since 1970 for columns of year, month and day, and perhaps hour, minute and second."""
    year, month, day, *clock = parts
    months = (np.where(year < 100, year + 2000, year) - 1970) * 12 + month - 1
    valid = (months >= 0) & (months < 3000) & (month >= 1) & (month <= 12)
    first_days = np.where(valid, months, 0).astype(int).astype("datetime64[M]").astype("datetime64[D]").astype(int)
    seconds = sum(part * size for part, size in zip(clock, (3600, 60, 1), strict=False))
    return np.where(valid, (first_days + day - 1) * DAY + seconds, np.nan)
