"""Finds the columns that part one table into several series: the tags of a long table, or devices."""

import shlex
from collections import Counter

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing import names
from modeswarm_edge.parsing.column import Column
from modeswarm_edge.parsing.find_time import spelling_of
from modeswarm_edge.parsing.schema import LongTable
from modeswarm_edge.parsing.states import is_switch_word
from modeswarm_edge.parsing.table import Table, rows_by_text, texts_of
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.energy import is_export, is_import

_MOST_REGISTERS = 8


class MixedDevices(Refusal):
    pass


def find_long_table(table: Table, columns: dict[str, Column], times: np.ndarray | None) -> LongTable | None:
    """Find the tag and the value of a table with one reading a row, among the `columns` that have no other job."""
    values = [column for column in columns.values() if names.is_value(column.name) and len(column.cells)]
    value = max(values, key=lambda column: (column.is_numeric, column.name.lower().endswith("value")), default=None)
    if not value:
        return _unnamed_long_table(table, columns, times)
    keys = [column for column in columns.values() if column is not value and _is_key(column)]
    # Several values side by side are a wide table, whatever else it holds. Influx and others number their series.
    others = [c for c in columns.values() if c.is_numeric and not c.is_whole and c not in values and c.present.all()]
    if any(not names.may_be_time(column.name) for column in others):
        return None
    for key in sorted(keys, key=lambda column: (names.is_device(column.name), -column.distinct)):
        if names.is_tag(key.name) and (key.distinct > 1 or names.words(key.name) not in ("measurement", "name")):
            return LongTable(tag=key.name, value=value.name)
    for key in keys:
        has_other_meaning = names.is_device(key.name) or names.is_unit(key.name) or key.is_numeric
        if not has_other_meaning and _parts_into_series(table, key, times):
            return LongTable(tag=key.name, value=value.name)
    return None


def _unnamed_long_table(table: Table, columns: dict[str, Column], times: np.ndarray | None) -> LongTable | None:
    """Find the tags of a table without a header: a column of names that take turns, before a column of numbers."""
    if len(columns) != 2 or not all(map(names.is_unnamed, columns)):
        return None
    key, value = columns.values()
    is_long = value.is_numeric and not key.is_numeric and _is_key(key) and _parts_into_series(table, key, times)
    return LongTable(tag=key.name, value=value.name) if is_long and not all(map(is_switch_word, key.texts)) else None


def find_sender(table: Table, columns: dict[str, Column], times: np.ndarray | None) -> dict[str, str]:
    """Return the fields that name the one device of this sample, with their values.

    Refuses a sample of several devices.
    """
    sender = {}
    mixed = []
    for column in filter(_is_key, columns.values()):
        holds_units = names.is_unit(column.name) and not column.is_numeric and times is None
        named_so = names.is_device(column.name) and not holds_units
        may_name = not column.is_numeric or names.is_id(column.name)
        if named_so and column.distinct == 1:
            sender[column.name] = texts_of(column.cells[:1])[0]
        elif named_so or (may_name and _parts_into_series(table, column, times)):
            mixed.append(column.name)
    if mixed:
        raise _mixture(table, mixed)
    return sender


def find_direction(columns: dict[str, Column]) -> str | None:
    """Return the field that labels each of a meter's rows as import or as export, if there is one."""
    for column in columns.values():
        may_be_it = _is_key(column) and not names.is_device(column.name) and 1 < len(column.texts) <= _MOST_REGISTERS
        others = [Channel(label) for label in column.texts if may_be_it and not is_export(Channel(label))]
        if 0 < len(others) < len(column.texts) and all(map(is_import, others)):
            return column.name
    return None


def is_export_row(labels: np.ndarray) -> np.ndarray:
    is_one = np.zeros(len(labels), bool)
    for label, rows in rows_by_text(labels).items():
        is_one[rows] = is_export(Channel(label))
    return is_one


def _is_key(column: Column) -> bool:
    """Tell whether the column holds a label that recurs."""
    is_label = not column.is_numeric or (column.is_whole and column.values.min() >= 0)
    return is_label and len(column.cells) > 1 and (len(column.cells) >= 1.5 * column.distinct or column.name == "model")


def _parts_into_series(table: Table, key: Column, times: np.ndarray | None) -> bool:
    """Tell whether the column's labels belong to several series. Those take turns or share times, as no state does."""
    if key.distinct < 2 or names.is_state(key.name) or not key.present.all() or spelling_of(key):
        return False
    groups = list(rows_by_text(table.column(key.name)).values())
    turns = sum(int((np.diff(rows) > 1).sum()) + 1 for rows in groups)
    is_even = 5 * key.distinct <= len(table) and np.ptp([len(rows) for rows in groups]) <= 2
    if turns >= 0.9 * len(table) and is_even and not names.is_shift(key.name):
        return True
    if times is None:
        return False
    together = _setbacks(times)
    return together >= key.distinct - 1 and 10 * sum(_setbacks(times[rows]) for rows in groups) <= together


def _setbacks(times: np.ndarray) -> int:
    """Return how often time stands still or runs against its usual direction."""
    steps = np.diff(times[~np.isnan(times)])
    return len(steps) - max(int((steps > 0).sum()), int((steps < 0).sum()))


def _mixture(table: Table, fields: list[str]) -> MixedDevices:
    fields = sorted(fields, key=lambda name: not names.is_device(name))[:2]
    senders = Counter(zip(*(texts_of(table.column(name)).tolist() for name in fields), strict=True))
    senders.pop(("",) * len(fields), None)
    choices = []
    for sender, count in senders.most_common(12):
        flags = (f"--where {shlex.quote(f'{name}={text}')}" for name, text in zip(fields, sender, strict=True) if text)
        choices.append(f"\n  {' '.join(flags)}  ({count} of the lines seen)")
    best = max(fields, key=lambda name: len(set(table.column(name).tolist())))
    cure = f"add --device-by {shlex.quote(best)}, or pick one:{''.join(choices)}"
    return MixedDevices(f"{len(senders)} devices are mixed in this source; {cure}")
