"""Saves a source as a CSV file that `modeswarm replay` reads."""

import threading
from collections.abc import Iterator
from pathlib import Path

from modeswarm_edge.csv_text import csv_line, time_texts
from modeswarm_edge.errors import Refusal
from modeswarm_edge.rows.block import Clock
from modeswarm_edge.sources.probing import read_until
from modeswarm_edge.sources.source import Source


def record(source: Source, path: Path, most_bytes: int, seconds: float | None, stop: threading.Event) -> int:
    """Write whole rows until the source ends or a limit is reached; return how many."""
    if path.exists():
        raise Refusal(f"{path} exists; name a new .csv file")
    if path.suffix.lower() == ".gz":
        raise Refusal(f"{path} would not be compressed; name a new .csv file")
    rows = -1  # the first line is the header
    try:
        with path.open("xb") as file:
            for lines in _lines(source, seconds, stop):
                for line in map(str.encode, lines):
                    if file.tell() + len(line) > most_bytes:
                        return max(rows, 0)
                    file.write(line)
                    rows += 1
                file.flush()
    finally:
        if rows <= 0:
            path.unlink(missing_ok=True)
    return max(rows, 0)


def _lines(source: Source, seconds: float | None, stop: threading.Event) -> Iterator[list[str]]:
    """Yield the lines of the file.

    The time comes last, so that each channel keeps the place that it has in the source.
    """
    has_header = False
    for block in read_until(source, seconds, stop):
        block = block.only_usable()
        if not len(block.rows):
            continue
        is_timed = source.clock != Clock.NONE
        if not has_header:
            yield [csv_line([*(channel.name for channel in source.channels), *["time"] * is_timed])]
            has_header = True
        pairs = zip(block.rows.tolist(), time_texts(block.times, source.clock), strict=True)
        yield [",".join([*map(repr, row), *[time] * is_timed]) + "\n" for row, time in pairs]
