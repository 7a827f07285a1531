"""Finds whether a table writes its decimals with a point or a comma."""

import numpy as np

from modeswarm_edge.parsing.numbers import find_decimal, is_number, joined_texts, proves_point
from modeswarm_edge.parsing.schema import Syntax
from modeswarm_edge.parsing.table import Table


def decimal_of(table: Table, syntax: Syntax) -> str | None:
    if syntax.format in ("line protocol", "SHDR", "name:value"):  # commas part their fields
        return "."
    columns = [cells for cells in table.columns.values() if cells.dtype == object]
    if syntax.delimiter and len(columns) < len(table.columns):  # some were read as numbers already
        return "."
    has_no_comma = not any("," in joined_texts(cells) for cells in columns)
    some = (cell for cells in columns for cell in cells[:: max(1, len(cells) // 20)])
    is_proof = proves_point if syntax.delimiter != "," else lambda cell: "." in str(cell) and is_number(cell)
    if has_no_comma and any(map(is_proof, some)):
        return "."  # nothing can speak against it, so one cell is enough
    return find_decimal((cells for cells in columns if _has_mark(cells)), syntax.delimiter)


def _has_mark(cells: np.ndarray) -> bool:
    return "." in (texts := joined_texts(cells)) or "," in texts


def doubts_of_point(table: Table, syntax: Syntax) -> tuple[str, ...]:
    """Return a doubt where each point may group thousands, in a file whose semicolons speak of a decimal comma."""
    cells = (cell for column in table.columns.values() for cell in column.tolist())
    if syntax.delimiter != ";" or any(isinstance(cell, float) or proves_point(cell) for cell in cells):
        return ()
    return ('each point is read as a decimal one, but has three digits after it; for thousands, give --decimal ","',)
