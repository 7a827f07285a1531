"""Finds the fields that say until when each row lasts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.parsing import names
from modeswarm_edge.parsing.column import Column
from modeswarm_edge.parsing.find_time import dated_format, spelling_of
from modeswarm_edge.parsing.moments import DAY
from modeswarm_edge.parsing.schema import TimeField
from modeswarm_edge.parsing.states import is_switch_word
from modeswarm_edge.parsing.table import Table
from modeswarm_edge.parsing.times import read_lengths

_MOSTLY = 0.9
_OFTEN = 0.3  # of the rows end just where the next begins, if the name says nothing
_FEWEST_RUNS = 5
_SHORTEST_RUN = 120.0  # seconds; a time that lags by less may be that of the row's arrival


def find_end(
    table: Table,
    time: TimeField,
    times: np.ndarray,
    columns: Sequence[Column],
    decimal: str | None,
    settings: config.Source,
) -> tuple[str, ...]:
    """Return the fields of the end, spelt as the time is, or the field of the duration. `times` are the starts."""
    others = [column for column in columns if column.name not in time.fields and len(column.cells)]
    spelt = {column.name: spelling_of(column) for column in others}
    dates, clocks = ([name for name in spelt if spelt[name] == kind] for kind in ("date", "clock"))
    candidates: list[tuple[str, ...]] = [(column.name,) for column in others if names.is_duration(column.name)]
    if time.format == "date":
        candidates += [(date, clock) for date in dates[:2] for clock in clocks[:2]]
        candidates += [(name,) for name in spelt if spelt[name]][:4]
    elif time.format in ("unix", "spreadsheet"):
        candidates += [(each.name,) for each in others if each.is_numeric and dated_format(each, True) == time.format]
    intervals = np.abs(np.diff(times))
    may_list_runs = time.is_dated and settings.on_change is None and _is_irregular(intervals)
    has_extremes = any("max" in each.name.lower() for each in others)  # so min is a minimum
    of_runs = [(each.name,) for each in others if each.is_numeric and names.has_time_unit(each.name)]
    for fields in candidates + (of_runs if may_list_runs and not has_extremes else []):
        lengths = read_lengths(table, replace(time, end_fields=fields), times, decimal)
        if np.mean(lengths > 0) < _MOSTLY:
            continue
        meets_next = (np.abs(lengths[:-1] - intervals) <= 1) | (np.abs(lengths[1:] - intervals) <= 1)
        is_named = names.is_end(fields[-1]) or (names.is_duration(fields[-1]) and spelt[fields[-1]] == "clock")
        is_long = np.nanmedian(lengths) > 2
        if is_named or (fields in candidates and is_long and meets_next.sum() > _OFTEN * len(lengths)):
            return fields
        is_dropped = fields[-1].casefold() in map(str.casefold, settings.drop)
        shows_rest = any(_shows_rest(each) for each in others if each.name not in fields)
        if may_list_runs and not (is_dropped or shows_rest) and _are_runs(lengths, times):
            return fields
    return ()


def ends_with_day(table: Table, time: TimeField, times: np.ndarray, decimal: str | None) -> bool:
    """Tell whether each row lasts through the day that its end names, as a bill does."""
    if not time.end_fields or (times % DAY > 0).any() or len(times) < 2:
        return False
    ends = times + read_lengths(table, time, times, decimal)
    return bool(np.isin(ends + DAY, times).sum() > np.isin(ends, times).sum())


def _is_irregular(intervals: np.ndarray) -> bool:
    is_usual = np.abs(intervals - np.median(intervals)) <= 0.1 * intervals if len(intervals) else np.empty(0, bool)
    return len(intervals) >= _FEWEST_RUNS and bool(is_usual.mean() < 0.5)


def _shows_rest(column: Column) -> bool:
    """Tell whether many of its rows are off, as in a log that reports on change. A list of runs has none."""
    if not column.is_numeric:
        return len(column.texts) > 1 and all(map(is_switch_word, column.texts))
    return bool(np.mean(np.abs(column.values) < 0.2 * np.abs(column.values).max()) >= _OFTEN)


def _are_runs(lengths: np.ndarray, times: np.ndarray) -> bool:
    """Tell whether the lengths differ, are no mere delay, and end before the next row begins."""
    earlier = np.where(np.diff(times) > 0, lengths[:-1], lengths[1:])
    fit_between = np.mean(earlier <= np.abs(np.diff(times)) + 60) >= _MOSTLY
    return bool(fit_between and np.nanmedian(lengths) >= _SHORTEST_RUN and np.nanmax(lengths) > np.nanmin(lengths))
