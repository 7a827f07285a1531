"""Decides which of a source's fields are channels, from their names and their first values."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from modeswarm_edge.sources.numbers import is_gap, number

ABSENT, SELDOM = "has no value", "is seldom sent"
_BOOKKEEPING = re.compile(
    r"((unix|epoch|utc|local|elapsed|log|sample) ?)?(time|date|date ?time|time ?stamp|ts|epoch|unix|utc|millis|micros)"
    r"( (s|ms|us|ns|sec|seconds|min|utc|gmt|local|unix|epoch|elapsed))?"
    r"|uptime( ?sec)?|(seconds )?elapsed|last seen|years?|months?|days?|hours?|minutes?|seconds?|yyyy|yr|doy|weekday"
    r"|#|index|idx|row( (number|no))?|record( (number|no))?|seq(uence)?|unnamed \d+|serial( (number|no))?"
    r"|(.* )?id|linkquality"
)
_DATE_PARTS = {"min", "sec", "mm", "dd", "hh", "ss", "mo", "mon", "hr", "mi", "yy"}
_IF_RISING = re.compile(
    r"(.* )?(t|time|timestamp|zeit|ms|s|sec|n|no|nr|i|count|counter|sample|step|cycle|frame|ticks?|ch\d+)( .*)?"
)
_RECEIVER = {"protocol", "channel", "freq", "freq1", "freq2", "rssi", "snr", "noise"}  # rtl_433's own
_CALENDAR = ((1970, 2100), (1, 12), (1, 31), (0, 23), (0, 59), (0, 60))


def _words(name: str) -> str:
    bare = re.sub(r"[(\[].*", "", name.rpartition(".")[2] or name)
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=I[dD]$)", " ", bare).casefold()))


def is_bookkeeping(name: str) -> bool:
    """Is this the name of a time, a counter or an id?"""
    return bool(_BOOKKEEPING.fullmatch(_words(name)))


def counts_rows(values: Sequence[float | None]) -> bool:
    steps = np.diff([value for value in values if value is not None])
    return len(steps) >= 1 and bool(np.mean(steps == 1) >= 0.9)


def _is_clock(name: str, values: list[float], first: bool) -> bool:
    steps = np.diff(values)
    if len(steps) < 3:
        return False
    rising = np.mean(steps > 0) >= 0.9
    steady = rising and np.mean(np.abs(steps / max(np.median(steps), 1e-30) - 1) < 0.5) >= 0.9
    if steady and len(steps) >= 20 and (min(values) > 1e9 or (first and 36_000 < min(values) < max(values) < 73_000)):
        return True  # Unix time, or a spreadsheet's days of this century, under any name
    if re.fullmatch(r"ch\d+", name):  # no name to go by
        return bool((first and steady) or (min(values) > 1e9 and steps.min() >= 0 and steps.max() > 0))
    if _IF_RISING.fullmatch(_words(name)):
        return bool(steady or (rising and len(steps) >= 20))
    return counts_rows(values) and len(steps) >= (10 if first else 100)


def _calendar(columns: Mapping[str, list[float]]) -> set[str]:
    """Unnamed columns that read as year, month, day and perhaps hour, minute, second."""
    names = [name for name in columns if re.fullmatch(r"ch\d+", name)]
    for at in range(min(2, len(names))):
        run = []
        for name, (low, high) in zip(names[at:], _CALENDAR, strict=False):
            if not all(low <= value <= high and value % 1 == 0 for value in columns[name]):
                break
            run.append(name)
        moments = list(zip(*(columns[name] for name in run), strict=False))
        if len(run) >= 3 and moments == sorted(moments):
            return set(run)
    return set()


def judge(fields: Mapping[str, list[object]], decimal: str) -> dict[str, str]:
    """Why each field is no channel; an empty reason for a channel."""
    columns = {
        name: [v for cell in cells if (v := number(cell, decimal)) is not None] for name, cells in fields.items()
    }
    words = {name: _words(name) for name in fields}
    dated = bool({"year", "yyyy", "yy", "yr", "hour", "hh"} & set(words.values()))
    calendar = _calendar({name: values for name, values in columns.items() if values})
    reasons = {}
    for at, (name, values) in enumerate(columns.items()):
        present = sum(not is_gap(cell) for cell in fields[name])
        if words[name] == "label":
            reasons[name] = "is the label"
        elif is_bookkeeping(name) or name in calendar or (dated and words[name] in _DATE_PARTS):
            reasons[name] = "is a time, a counter or an id"
        elif "model" in fields and "time" in fields and name in _RECEIVER:
            reasons[name] = "describes the receiver"
        elif not present:
            reasons[name] = ABSENT
        elif 2 * len(values) < present:
            reasons[name] = "is text"
        else:
            reasons[name] = "only counts up" if _is_clock(name, values, first=at == 0) else ""
    if all(reasons.values()):  # a lone ramp is still a signal
        return {name: "" if why == "only counts up" else why for name, why in reasons.items()}
    return reasons
