"""Reads rows that are all well formed at C speed, with pyarrow where it is installed, which is quicker."""

from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np

Kind = type[float] | type[str] | None

_HAS_ARROW = bool(find_spec("pyarrow"))
_FEWEST_FOR_ARROW = 2000  # lines; a live source never has so many at once, and is spared its memory


def read_columns(lines: list[str], text: str, delimiter: str, kinds: Sequence[Kind]) -> list[np.ndarray]:
    """`text` is the lines joined. A kind is float, str, or None for a column that is not needed. Raises ValueError."""
    if _HAS_ARROW and len(lines) >= _FEWEST_FOR_ARROW and delimiter != " " and delimiter.isascii():
        columns = _with_arrow(text, delimiter, kinds)
    else:
        dtype = np.dtype([("", {float: "f8", str: "O", None: "U1"}[kind]) for kind in kinds])
        cells = np.loadtxt(lines, dtype, delimiter=delimiter.strip(" ") or None, quotechar='"', ndmin=1)
        columns = [cells[f"f{place}"] for place in range(len(kinds))]
    if len(columns[0]) != len(lines):
        raise ValueError("a line is blank, or a quote is open")
    return columns


def _with_arrow(text: str, delimiter: str, kinds: Sequence[Kind]) -> list[np.ndarray]:
    import pyarrow
    from pyarrow import csv

    types = {str(place): pyarrow.float64() if kind is float else pyarrow.string() for place, kind in enumerate(kinds)}
    table = csv.read_csv(
        pyarrow.BufferReader(text.encode()),
        csv.ReadOptions(use_threads=False, column_names=list(types)),
        csv.ParseOptions(delimiter=delimiter),
        csv.ConvertOptions(column_types=types, null_values=[]),
    )
    # `to_numpy` would import pandas, where that is installed, which takes longer than reading most files.
    convert = {
        float: lambda column: np.from_dlpack(column.combine_chunks()),
        str: lambda column: np.array(column.to_pylist(), object),
        None: lambda column: np.empty(len(column)),
    }
    return [convert[kind](column) for column, kind in zip(table.columns, kinds, strict=True)]
