"""Reads a column of months without days, as a table of monthly consumption has."""

import re

import numpy as np

from modeswarm_edge.parsing.column import Column
from modeswarm_edge.parsing.moments import read_moment
from modeswarm_edge.parsing.table import texts_of

_MONTH_FIRST = re.compile(r"([^\W\d_]{3,10}|\d\d?(?=[-/]\d{4}))\.?[-/ ']*((?:19|20)?\d\d)")
_YEAR_FIRST = re.compile(r"((?:19|20)\d\d)[-/ M]+(\d\d?|[^\W\d_]{3,10})")
_FEWEST_MONTHS = 3


def months_of(cells: np.ndarray) -> np.ndarray:
    """Return each cell's month, or NaT."""
    texts = texts_of(cells).tolist()
    months = {text: month_of(text) for text in set(texts)}
    return np.array([months[text] for text in texts], "M8[M]")


def start_seconds(months: np.ndarray) -> np.ndarray:
    return (months - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def has_months(column: Column) -> bool:
    """Tell whether the cells are months that follow each other. Alone, Jan-24 may as well be a day."""
    if column.is_numeric:
        return False
    months = months_of(column.cells[:200])
    steps = np.abs(np.diff(months[~np.isnat(months)]).astype(int))
    steps = steps[steps > 0]
    return len(steps) >= _FEWEST_MONTHS - 1 and np.mean(~np.isnat(months)) > 0.6 and bool(np.mean(steps == 1) > 0.6)


def month_of(text: str) -> np.datetime64:
    if match := _YEAR_FIRST.fullmatch(text):
        year, month = match.groups()
    elif match := _MONTH_FIRST.fullmatch(text):
        month, year = match[1], f"20{match[2]}"[-4:]
    else:
        return np.datetime64("NaT", "M")
    moment = read_moment(f"{year}-{month}-01" if month.isdigit() else f"1 {month} {year}")
    return np.datetime64(int(moment.day), "s").astype("M8[M]") if moment and moment.day else np.datetime64("NaT", "M")
