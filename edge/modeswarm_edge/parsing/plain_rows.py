"""Reads rows that are all well formed at C speed, with pyarrow where it is installed, which is quicker."""

import re
from collections.abc import Sequence
from datetime import datetime
from importlib.util import find_spec
from typing import Any

import numpy as np

from modeswarm_edge.parsing.table import PackedLines, stamps_of

Kind = type | None  # float, datetime, str, or None for a column that is not needed

_HAS_ARROW = bool(find_spec("pyarrow"))
_FEWEST_FOR_ARROW = 2000  # lines; a live source never has so many at once, and is spared its memory
_FEWEST_FOR_THREADS = 2_000_000  # bytes
# Without its seconds, a time and a zone may be an interval, as 08:00-08:15 is.
_ISO_TIME = re.compile(r'"?\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?(Z|[+-]\d\d:?\d\d)?)?"?')


def read_columns(lines: PackedLines, delimiter: str, kinds: Sequence[Kind]) -> list[np.ndarray]:
    """Return the columns, or raise ValueError. Times come as stamps or as text."""
    if _HAS_ARROW and len(lines) >= _FEWEST_FOR_ARROW and delimiter != " " and delimiter.isascii():
        columns = _with_arrow(lines, delimiter, kinds)
    else:
        dtype = np.dtype([("", "f8" if kind is float else "O" if kind else "U1") for kind in kinds])
        cells = np.loadtxt(list(lines), dtype, delimiter=delimiter.strip(" ") or None, quotechar='"', ndmin=1)
        columns = [cells[f"f{place}"] for place in range(len(kinds))]
    if len(columns[0]) != len(lines):
        raise ValueError("a line is blank, or a quote is open")
    return columns


def _with_arrow(lines: PackedLines, delimiter: str, kinds: Sequence[Kind]) -> list[np.ndarray]:
    import pyarrow
    from pyarrow import csv

    first_cells = dict(enumerate(lines[:1][0].split(delimiter)))
    types = {}
    for place, kind in enumerate(kinds):
        if kind is datetime and (time := _ISO_TIME.fullmatch(first_cells.get(place, ""))):
            types[str(place)] = pyarrow.timestamp("us", "UTC" if time[1] else None)
        else:
            types[str(place)] = pyarrow.float64() if kind is float else pyarrow.string()
    table = csv.read_csv(
        pyarrow.BufferReader(lines.content),
        csv.ReadOptions(use_threads=len(lines.content) > _FEWEST_FOR_THREADS, column_names=list(types)),
        csv.ParseOptions(delimiter=delimiter, quote_char=b'"' in lines.content and '"'),
        csv.ConvertOptions(column_types=types, null_values=[], check_utf8=False),
    )

    def cells_of(column: Any) -> np.ndarray:
        if pyarrow.types.is_timestamp(column.type):
            return stamps_of(as_numpy(column, "M8[us]"), 0.0 if column.type.tz else np.nan)
        return as_numpy(column, "f8") if column.type == pyarrow.float64() else np.array(column.to_pylist(), object)

    pairs = zip(table.columns, kinds, strict=True)
    return [cells_of(column) if kind else np.empty(len(column)) for column, kind in pairs]


def as_numpy(column: Any, dtype: str) -> np.ndarray:
    """Return an Arrow column of floats or times as an array. Its own `to_numpy` imports pandas, which is slow."""
    if column.null_count or not len(column):
        return column.to_numpy()
    parts = [np.frombuffer(each.buffers()[1], dtype, len(each), 8 * each.offset) for each in column.chunks if len(each)]
    return np.concatenate(parts) if len(parts) > 1 else parts[0]
