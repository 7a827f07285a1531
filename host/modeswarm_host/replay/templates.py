"""Spares a fleet's many like files the detection of their schema, which takes far longer than reading a short one."""

from pathlib import Path
from typing import NamedTuple

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.find_time import SPREADSHEET_YEARS, UNIX_YEARS
from modeswarm_edge.parsing.schema import Schema, TimeField
from modeswarm_edge.parsing.table import LONGEST_LINE
from modeswarm_edge.parsing.times import SECONDS_IN
from modeswarm_edge.sources.source import Source, SourceMemory
from modeswarm_edge.sources.text_file import open_bytes


class Template(NamedTuple):
    """It is tried on each file with the same header, and stands only if every line then reads cleanly."""

    header: bytes
    schema: Schema

    def may_fit(self, path: Path) -> bool:
        try:
            return _header_of(path) == self.header
        except Refusal:
            return False


def template_from(path: Path, settings: config.Source, memory: SourceMemory) -> Template | None:
    """Only of a table that leaves nothing to guess: a header, perhaps a time, and channels of plain numbers."""
    try:
        source = Source(str(path), settings, memory)
        source.prepare()
    except Refusal:  # it is reported when the file is read
        return None
    schema = source.schema
    assert schema
    time_fields = schema.time.fields if schema.time else ()
    is_plain = (
        not source.transport.kind
        and (schema.syntax.has_header, schema.syntax.preamble_lines, schema.decimal) == (True, 1, ".")
        and len(schema.numeric_fields) + len(time_fields) == len(schema.syntax.columns)
        and not (schema.time and schema.time.date_order)
        and not (schema.newest_first or schema.needs_sorting or schema.doubts)
        and not any(each.cell_unit for each in schema.channels)
    )
    return Template(_header_of(path), schema) if is_plain else None


def has_fitted(source: Source) -> bool:
    """Once it has been read by a template."""
    faults = source.refused_lines or source.tally.unreadable.counts
    tracks = source.tracks.values()
    is_whole = all(
        track.figures.counts.min() == track.lines_read and not track.stopwatch.steps_back for track in tracks
    )
    time = source.schema and source.schema.time
    return not faults and is_whole and all(not time or _is_of_its_kind(track.last_time, time) for track in tracks)


def _is_of_its_kind(seconds: float, time: TimeField) -> bool:
    """One header can stand over dates in one file, and over seconds from 0 in the next."""
    if time.is_dated:
        return UNIX_YEARS[0] < seconds < UNIX_YEARS[1]
    return time.format == "clock" or seconds / SECONDS_IN[time.format] < SPREADSHEET_YEARS[0]


def _header_of(path: Path) -> bytes:
    with open_bytes(path) as file:
        return file.readline(LONGEST_LINE)
