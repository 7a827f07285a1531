"""Finds the fields that give each row's time, and how they spell it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.config import DateOrder, TimeFormat
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing import names
from modeswarm_edge.parsing.column import Column
from modeswarm_edge.parsing.day_clock import DayClock, find_day_clock
from modeswarm_edge.parsing.moments import DAY_OF_YEAR, MODEM_STAMP, NUMERIC_DATE, read_moment
from modeswarm_edge.parsing.months import has_months
from modeswarm_edge.parsing.schema import TimeField
from modeswarm_edge.parsing.table import texts_of
from modeswarm_edge.parsing.times import ZEROS, unix_seconds

UNIX_YEARS = (6e8, 4.2e9)  # seconds: 1989 to 2103
SPREADSHEET_YEARS = (32_000, 73_000)  # days: 1987 to 2099
_CELLS_TRIED = 20
_NEAR = 3  # columns around a date, among which its time of day is looked for
_PART_NAMES = (
    "years?|yyyy|yy|yr",
    "months?|mm|mo|mon",
    "days?|dd",
    "hours?|hh|hr",
    "minutes?|min|mi|mn",
    "seconds?|sec|ss",
)
_PART_RANGES = ((1970, 2100), (1, 12), (1, 31), (0, 24), (0, 59), (0, 60))


class FoundTime(NamedTuple):
    time: TimeField | None
    doubts: tuple[str, ...] = ()


def find_time(columns: dict[str, Column], pinned: Sequence[str] | None, settings: config.Source) -> FoundTime:
    """Find the time's fields and format. `pinned` are those that the user named, and an empty list means no time."""
    if pinned is None:
        picked = {name.casefold() for name in settings.channels}
        time = _search([column for column in columns.values() if column.name.casefold() not in picked], forced=False)
    elif pinned and settings.time_format:
        time = TimeField(tuple(pinned), settings.time_format)
    else:
        time = _search([columns[name] for name in pinned], forced=True)
        if pinned and not time:
            example = " ".join(texts_of(columns[name].cells[:1])[0] for name in pinned)
            raise Refusal(
                f'"{example}" in {", ".join(pinned)} is not a time that can be read; pick another with --time'
            )
    if not time:
        return FoundTime(None)
    zone_in_name = re.search(
        r"\b(?:GMT|UTC)(?: ?[+-]\d\d?(?::?\d\d)?)?", " ".join(time.fields).replace("_", " ").upper()
    )
    zone = settings.timezone or (zone_in_name[0] if zone_in_name else None)
    time = replace(time, format=settings.time_format or time.format, timezone=zone)
    if time.format != "date":
        return FoundTime(time)
    first = ",".join(text for name in time.fields for text in texts_of(columns[name].cells[:1]))
    is_from_modem = "," in first and MODEM_STAMP.fullmatch(first)
    given = settings.date_order or ("year-first" if is_from_modem else None)
    order, doubts = _find_date_order(columns[time.fields[0]], given)
    clock = _day_clock(*(columns[name] for name in time.fields)) if len(time.fields) == 2 else None
    return FoundTime(replace(time, date_order=order, day_clock=clock), doubts)


def _day_clock(date: Column, column: Column) -> DayClock | None:
    if spelling_of(column) or _has_hours(column):  # those are read as text
        return None
    return find_day_clock(date.all_cells, column.all_cells, names.is_time(column.name) or names.is_hour(column.name))


def _clocks_beside(name: str, columns: list[Column]) -> list[Column]:
    """Return the columns near the date of this name that give the time of day as a number, the nearest first."""
    date = next(each for each in columns if each.name == name)
    others = sorted(set(columns) - {date}, key=lambda each: abs(each.place - date.place - 0.25))
    return [each for each in others[:_NEAR] if _day_clock(date, each)]


def _has_hours(column: Column) -> bool:
    return column.is_numeric and names.is_hour(column.name) and bool(np.isin(column.values, range(26)).all())


def spelling_of(column: Column) -> str | None:
    """Return "date", "clock" or "both" for what its cells give, or None if they are no times."""
    if column.is_numeric and not (names.is_time(column.name) or (column.is_whole and column.values.min() > 1e11)):
        return None
    cells = texts_of(column.cells[:: max(1, len(column.cells) // _CELLS_TRIED)]).tolist()
    if names.words(column.name) in ("time", "zeit") and all(re.fullmatch(r"\d\d\.\d\d\.\d\d", cell) for cell in cells):
        return "clock"  # under another name, 18.01.02 would be a date
    if all(map(DAY_OF_YEAR.fullmatch, cells)) and not (names.is_time(column.name) or names.may_be_time(column.name)):
        return None  # 2026-060 may as well be the number of an order
    moments = [moment for cell in cells if (moment := read_moment(cell))]
    if not moments or len(moments) < 0.6 * len(cells):
        return None
    has_date = any(moment.day is not None for moment in moments)
    has_clock = any(moment.clock is not None for moment in moments)
    return "both" if has_date and has_clock else "date" if has_date else "clock"


def _search(columns: list[Column], forced: bool) -> TimeField | None:
    """Return the best time among the columns. One with a date comes first, and then the one that changes most."""
    columns = [column for column in columns if len(column.cells)]
    spelt: dict[str, str] = {}
    spellings = {column: spelling for column in columns if (spelling := spelling_of(column))}
    for column in sorted(spellings, key=_rank):
        spelt.setdefault(spellings[column], column.name)
    if "both" in spelt:
        return TimeField((spelt["both"],), "date")
    columns.sort(key=_rank)
    if "date" in spelt and "clock" in spelt:
        clock = next(column for column in columns if column.name == spelt["clock"])
        dates = (column for column in columns if spellings.get(column) == "date")
        date = min(dates, key=lambda column: abs(column.place + 0.5 - clock.place))  # the one beside it
        return TimeField((date.name, clock.name), "date")
    numeric = [column for column in columns if column.is_numeric and column.name != spelt.get("date")]
    numeric.sort(key=lambda column: (not names.is_time(column.name), names.is_end(column.name), -column.distinct))
    for column in numeric:
        if format_name := dated_format(column, forced):
            return TimeField((column.name,), format_name)
    if parts := calendar_parts(sorted(numeric, key=lambda column: column.place)):
        return TimeField(parts, "parts")
    if "date" in spelt and (clocks := [*filter(_has_hours, numeric)] or _clocks_beside(spelt["date"], columns)):
        return TimeField((spelt["date"], clocks[0].name), "date")
    if "clock" in spelt:
        return TimeField((spelt["clock"],), "clock")
    for column in numeric:
        if forced or is_elapsed(column):
            return TimeField((column.name,), names.elapsed_unit(column.name))
    if "date" in spelt:
        return TimeField((spelt["date"],), "date")
    return next((TimeField((column.name,), "month") for column in columns if has_months(column)), None)


def _rank(column: Column) -> float:
    return -column.distinct * (0.5 if names.is_end(column.name) or names.is_duration(column.name) else 1)


def dated_format(column: Column, forced: bool = False) -> TimeFormat | None:
    named = forced or names.is_time(column.name)
    hinted = named or names.may_be_time(column.name) or names.words(column.name) in ("start", "from", "begin")
    if column.values.max() <= SPREADSHEET_YEARS[0]:
        return None
    steady = column.is_steady and len(column.values) > (3 if names.is_unnamed(column.name) else 20)
    seconds = np.median(unix_seconds(column.values))
    if UNIX_YEARS[0] < seconds < UNIX_YEARS[1] and (hinted or steady) and not names.is_total(column.name):
        return "unix"
    low, high = column.values.min(), column.values.max()
    in_days = SPREADSHEET_YEARS[0] < low <= high < SPREADSHEET_YEARS[1] and names.elapsed_unit(column.name) == "s"
    named_date = re.search("date|datum|stamp", names.words(column.name))
    within_days = not column.is_whole and np.median(np.abs(np.diff(column.values)) if high > low else 0) < 0.05
    if in_days and not re.search(r"\b(s|sec\w*)\b", column.name.lower()):
        return "spreadsheet" if named_date or ((named or (steady and column.place == 0)) and within_days) else None
    return None


def is_elapsed(column: Column) -> bool:
    """Tell whether the column is the time since some start. A capital T is a temperature, however steadily it rises."""
    if names.is_time(column.name):
        return column.is_ordered
    unit_only = names.words(column.name) in ("t", "ts", "s", "ms", "sec", "secs")
    has_unit = re.fullmatch(r"(t|time) \w{1,7}", names.words(column.name))
    is_temperature = re.match(r"T(?![iI])", column.name) and not re.search(r"[(\[_ ]m?s\b", column.name)
    return bool(unit_only or has_unit) and not is_temperature and column.is_rising


def calendar_parts(columns: list[Column]) -> tuple[str, ...]:
    """Return the columns of year, month, day and so on. They are known by their names, or by standing first."""
    named: list[str] = []
    for pattern in _PART_NAMES:
        if not (found := [column.name for column in columns if re.fullmatch(pattern, names.words(column.name))]):
            break
        named.append(found[0])
    if len(named) >= 3:
        return tuple(named)
    unnamed = [column for column in columns if names.is_unnamed(column.name)]
    for start in (0, 1):
        run = []
        for column, (low, high) in zip(unnamed[start:], _PART_RANGES, strict=False):
            if not (column.is_whole and low <= column.values.min() and column.values.max() <= high):
                break
            run.append(column)
        moments = list(zip(*(column.values.tolist() for column in run), strict=False))
        if len(run) >= 3 and moments == sorted(moments):
            return tuple(column.name for column in run)
    return ()


def _find_date_order(column: Column, given: DateOrder | None) -> tuple[DateOrder | None, tuple[str, ...]]:
    texts = texts_of(column.cells).tolist()
    shapes = set("\n".join(texts).translate(ZEROS).split("\n"))  # there are few of them
    if given == "year-first" or not any(map(NUMERIC_DATE.search, shapes)):
        return given, ()
    dates = {match[0]: match for text in set(texts) if (match := NUMERIC_DATE.search(text))}
    proofs: dict[DateOrder, list[str]] = {
        "day-first": [text for text, match in dates.items() if int(match[1]) > 12],
        "month-first": [text for text, match in dates.items() if int(match[3]) > 12],
    }
    proven = [order for order, found in proofs.items() if found]
    if given and proven and given not in proven:
        raise Refusal(f'the date "{proofs[proven[0]][0]}" is not {given}; check --date-order')
    if given or proven:
        mixed = ("the dates are partly day-first and partly month-first",) if len(proven) > 1 else ()
        return given or max(proofs, key=lambda order: len(proofs[order])), mixed
    if all(match[2] == "." or int(match[1]) == int(match[3]) for match in dates.values()):
        return "day-first", ()  # no country writes the month first with dots

    def span(order: DateOrder) -> float:
        days = [moment.day or 0 for text in dates if (moment := read_moment(text, order))]
        return max(days, default=0) - min(days, default=0)

    # Days that follow each other in one order lie a month apart in the other.
    twelve_hour_clock = any(re.search(r"[ap]m\b", text, re.I) for text in texts[:_CELLS_TRIED])
    order = min(reversed(proofs) if twelve_hour_clock else proofs, key=span)
    if span("day-first") != span("month-first") and len(texts) > 2 * len(dates):
        return order, ()
    return order, (
        f'"{min(dates)}" could be day-first or month-first, and is read as {order}; --date-order says which',
    )
