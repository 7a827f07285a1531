"""Finds the fields that say until when each row lasts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from modeswarm_edge.parsing import names
from modeswarm_edge.parsing.column import Column
from modeswarm_edge.parsing.find_time import dated_format, spelling_of
from modeswarm_edge.parsing.schema import TimeField
from modeswarm_edge.parsing.table import Table
from modeswarm_edge.parsing.times import read_lengths

_MOSTLY = 0.9
_OFTEN = 0.3  # of the rows end just where the next begins, if the name says nothing
_FEWEST_RUNS = 5
_SHORTEST_RUN = 120.0  # seconds; a time that lags by less may be that of the row's arrival


def find_end(
    table: Table, time: TimeField, times: np.ndarray, columns: Sequence[Column], decimal: str | None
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
    is_irregular = (
        len(intervals) >= _FEWEST_RUNS and np.mean(np.abs(intervals - np.median(intervals)) <= 0.1 * intervals) < 0.5
    )
    if (
        is_irregular and time.is_dated and not any("max" in each.name.lower() for each in others)
    ):  # min may be a minimum
        candidates += [(each.name,) for each in others if each.is_numeric and names.has_time_unit(each.name)]
    for fields in candidates:
        lengths = read_lengths(table, replace(time, end_fields=fields), times, decimal)
        if np.mean(lengths > 0) < _MOSTLY:
            continue
        meets_next = (np.abs(lengths[:-1] - intervals) <= 1) | (np.abs(lengths[1:] - intervals) <= 1)
        is_named = names.is_end(fields[-1]) or (names.is_duration(fields[-1]) and spelt[fields[-1]] == "clock")
        is_long = np.nanmedian(lengths) > 2
        earlier = np.where(np.diff(times) > 0, lengths[:-1], lengths[1:])
        is_list_of_runs = (
            is_irregular and np.mean(earlier <= intervals + 60) >= _MOSTLY and np.nanmedian(lengths) >= _SHORTEST_RUN
        )
        if is_named or is_list_of_runs or (is_long and meets_next.sum() > _OFTEN * len(lengths)):
            return fields
    return ()
