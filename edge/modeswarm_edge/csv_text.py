"""Names and times as cells of the CSV files that modeswarm writes."""

import csv
import io
from collections.abc import Iterable

import numpy as np

from modeswarm_edge.rows.block import Clock


def spreadsheet_text(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return "'" + text if is_formula else text


def csv_line(cells: Iterable[object], ending: str = "\n") -> str:
    line = io.StringIO()
    csv.writer(line).writerow(spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in cells)
    return line.getvalue().removesuffix("\r\n") + ending


def time_texts(times: np.ndarray, clock: Clock) -> list[str]:
    """Return ISO times in UTC, or seconds where the source has no dates. A row with no time gets an empty text."""
    known = ~np.isnan(times)
    if clock.is_unix:
        microseconds = (np.where(known, times, 0) * 1e6).round().astype(np.int64)
        unit = "us" if (microseconds % 1_000_000).any() else "s"
        texts = np.datetime_as_string(microseconds.astype("datetime64[us]"), unit=unit, timezone="UTC").tolist()  # type: ignore[call-overload]
    else:
        texts = list(map(repr, times.round(9).tolist()))
    return texts if known.all() else [text if is_known else "" for text, is_known in zip(texts, known, strict=True)]
