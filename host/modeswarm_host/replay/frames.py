"""Turns tables in memory into recordings. Each is written as Parquet, so that it is read by the rules of a file."""

import sys
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import parquet

from modeswarm_edge.errors import Refusal


def is_table(thing: object) -> bool:
    """Tell whether this is an Arrow table or can become one, as those of pandas and Polars can."""
    return hasattr(thing, "__arrow_c_stream__") or _is_pandas(thing)


def as_table(frame: Any) -> pyarrow.Table:
    return _from_pandas(frame) if _is_pandas(frame) else pyarrow.table(frame)


def write_table(frame: Any, path: Path) -> str | None:
    """Write the table as Parquet, and return the time zone of its times if they name one."""
    try:
        table = as_table(frame)
        parquet.write_table(table, path, compression=None, use_dictionary=False)
    except (pyarrow.ArrowException, ValueError) as error:
        raise Refusal(f"the table cannot be read: {error}") from error
    return next((kind.tz for kind in table.schema.types if pyarrow.types.is_timestamp(kind)), None)


def _is_pandas(thing: object) -> bool:
    return "pandas" in sys.modules and isinstance(thing, sys.modules["pandas"].DataFrame | sys.modules["pandas"].Series)


def _from_pandas(frame: Any) -> pyarrow.Table:
    frame = sys.modules["pandas"].DataFrame(frame).rename(columns=str)
    if frame.index.dtype.kind in "Mm":  # times or durations
        name = str(frame.index.name or "time")
        frame = frame.drop(columns=name, errors="ignore").rename_axis(name).reset_index()
    mixed = frame.columns[frame.dtypes == "object"]  # such as numbers with an "ERR" among them
    return pyarrow.Table.from_pandas(frame.astype(dict.fromkeys(mixed, "string")), preserve_index=False)
