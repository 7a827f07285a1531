"""Finds each field's unit, where a row, a column or a title gives it."""

from collections.abc import Mapping

import numpy as np

from modeswarm_edge.parsing import names
from modeswarm_edge.parsing.column import Column
from modeswarm_edge.parsing.numbers import split_prefix
from modeswarm_edge.parsing.schema import Syntax
from modeswarm_edge.parsing.table import texts_of
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.units import shown_unit, spelt_unit, unit_in_name

_LONGEST_UNIT = 16
_MOST_UNITS = 6  # spellings in one column, such as W, kW and KW


def units_of_columns(syntax: Syntax, columns: Mapping[str, Column]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the unit of each field that has one; and the column that gives it, where it changes from row to row.

    A unit stands in a row of units, or in the column after its field. One that stands anywhere else is that of all.
    """
    units = {name: unit for name, unit in zip(syntax.columns, syntax.units, strict=False) if unit}
    unit_fields: dict[str, str] = {}
    numeric = [name for name, column in columns.items() if column.is_numeric]
    of_units = [name for name, column in columns.items() if gives_units(column)]
    following = dict(zip(columns, list(columns)[1:], strict=False))
    beside = {name: following[name] for name in numeric if following.get(name) in of_units}
    is_plain = not any(shown_unit(Channel(name)) for name in numeric)
    if is_plain and len(of_units) == 1 and (not beside or not syntax.delimiter):
        beside = dict.fromkeys(numeric, of_units[0])
    for name, unit_field in beside.items():
        units[name], changes = unit_in(columns[unit_field].cells)
        unit_fields |= {name: unit_field} if changes else {}
    return units or dict.fromkeys(numeric if is_plain and syntax.unit else (), syntax.unit), unit_fields


def gives_units(column: Column) -> bool:
    """Tell whether the column is named as one of units, or has only a unit of power or energy in each cell."""
    if column.is_numeric or names.is_unit(column.name):
        return not column.is_numeric
    return column.distinct <= _MOST_UNITS and bool(column.texts) and all(map(_unit_of_cell, column.texts))


def has_units(column: Column) -> bool:
    """Tell whether a long table's column has the units of its tags, by its name or by one of power or energy in it."""
    return not column.is_numeric and (
        names.is_unit(column.name) or any(len(t) > 1 and spelt_unit(t) for t in column.texts)
    )


def _unit_of_cell(text: str) -> str:
    """Return the unit of a cell such as "kWh" or "Active Import Interval (kW)". A lone W may be a word or a code."""
    return unit_in_name(text) if len(text) > 1 and (spelt_unit(text) or text.endswith((")", "]"))) else ""


def unit_in(cells: np.ndarray) -> tuple[str, bool]:
    """Return the unit that these cells name, and whether its prefix changes among them."""
    named = (_unit_of_cell(text) or text for text in set(texts_of(cells).tolist()))
    texts = sorted({text for text in named if 0 < len(text) <= _LONGEST_UNIT})
    bases = {split.base if (split := split_prefix(text)) else text for text in texts}
    if len(texts) > 1 and len(bases) == 1:
        return bases.pop(), True
    return texts[0] if len(texts) == 1 else "", False
