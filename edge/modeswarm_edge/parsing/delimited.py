"""Splits lines of delimited cells into a table."""

import csv
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.numbers import is_number
from modeswarm_edge.parsing.plain_rows import read_columns
from modeswarm_edge.parsing.schema import Syntax
from modeswarm_edge.parsing.table import (
    LONGEST_LINE,
    Lines,
    PackedLines,
    Record,
    RefusedLine,
    Table,
    concatenate,
    is_blank,
    is_comment,
    table_of,
)
from modeswarm_edge.parsing.tally import SUMS_UP
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.energy import successors
from modeswarm_edge.protocol.units import factor_between

TOTALS = re.compile(r'^"?(?:(?:grand |sub)?totals?|sum|average|avg|mean|min|max):?"?(?:[,;|\t]|$)', re.I | re.M)
_LINES_AHEAD = 100  # that show whether a line's width recurs
_FEWEST_FOR_NUMPY = 32  # lines; fewer are quicker one by one


def split(line: str, delimiter: str | None) -> list[str]:
    if '"' not in line:
        cells = line.split(None if delimiter == " " else delimiter)
        has_no_space = " " not in line and line.isprintable()
        return cells if has_no_space else list(map(str.strip, cells))
    try:
        cells = next(csv.reader([line.strip(" ")], delimiter=delimiter or " ", skipinitialspace=True))
    except csv.Error:  # a line break or a NUL among the cells
        return [line]
    return [cell.strip() for cell in cells]


def name_columns(header: Sequence[str], width: int) -> tuple[str, ...]:
    """Return a name for each column, and no two alike."""
    names: dict[str, str] = {}
    for number, given in enumerate([*header, *[""] * width][:width], 1):
        name = given or f"ch{number}"
        while name.casefold() in names:
            name = f"{name}_{number}"
        names[name.casefold()] = name
    return tuple(names.values())


def repeats_header(cells: Sequence[str], header: Sequence[str]) -> bool:
    """Tell whether this row is the header again, perhaps with columns added, dropped or moved."""
    names = {cell.casefold() for cell in cells if cell}
    shared = names & {name.casefold() for name in header}
    return bool(shared) and 2 * len(shared) >= min(len(names), len(header)) and not any(map(is_number, names - shared))


class DelimitedParser:
    """Keeps only the `wanted` columns. Those in `types` come as numbers or stamps, where all their cells are plain."""

    def __init__(
        self, syntax: Syntax, wanted: Collection[str] | None = None, types: Mapping[str, type] | None = None
    ) -> None:
        self._syntax = syntax
        self._wanted = wanted
        self._types = types or {}
        self._numeric = {name: kind for name, kind in self._types.items() if kind is float}
        self._columns = syntax.columns
        self._fewest_cells = syntax.fewest_cells
        self._preamble_lines = syntax.preamble_lines
        self._factors: dict[int, dict[str, float]] = {}  # as a table has them
        self._awaits_units = False
        self.new_columns: set[str] = set()  # that began in mid-file
        self.renamed_columns: dict[str, str] = {}  # the first name of each, by its later one

    def parse(self, lines: Lines) -> Table:
        skipped = min(len(lines.texts), self._preamble_lines)
        self._preamble_lines -= skipped
        texts, start = lines.texts[skipped:], lines.start + skipped
        table = self._parse_halving(texts, start, self._types)
        if not any(factor != 1 for own in self._factors.values() for factor in own.values()):
            self._factors = {}
            return table
        factors, self._factors = self._factors, {-1: self._factors[max(self._factors)]}
        return replace(table, factors=factors)

    def _parse_halving(self, texts: Sequence[str], start: int, types: Mapping[str, type]) -> Table:
        """Parse the lines at once, or else each half by itself, so that an odd line slows only those near it."""
        if not self._numeric or len(texts) < _FEWEST_FOR_NUMPY:
            return self._parse_bare(texts, start) or self._parse_one_by_one(texts, start)
        with suppress(ValueError):
            return self.parse_at_once(texts, start, types)
        if len(texts) <= 1024:
            return self._parse_one_by_one(texts, start)
        half = len(texts) // 2
        first = self._parse_halving(texts[:half], start, self._numeric)
        second = self._parse_halving(texts[half:], start + half, self._numeric)
        refused = [*first.refused, *(line._replace(row=line.row + len(first)) for line in second.refused)]
        whole = concatenate([first, second])
        return Table(whole.columns, whole.lines, refused)

    def parse_at_once(self, texts: Sequence[str], start: int, types: Mapping[str, type]) -> Table:
        """Read as `_parse_one_by_one` would, at C speed. Raise ValueError unless every line is plain."""
        lines = PackedLines.of(texts)
        content, lengths = lines.content, np.diff(lines.starts) - 1
        if len(lines) != len(texts) or lengths.min() == 0 or lengths.max() > LONGEST_LINE or content.isspace():
            raise ValueError
        if b"#" in content or (b"/" in content and b"//" in content) or self._numeric.keys().isdisjoint(self._columns):
            raise ValueError
        has_quotes = b'"' in content
        has_word_first = np.frombuffer(content, "u1")[lines.starts[:-1]].max() >= ord("A")
        may_have_totals = self._syntax.has_totals and self._columns[0] not in self._numeric
        if may_have_totals and (has_word_first or has_quotes) and TOTALS.search(content.decode()):
            raise ValueError
        if (self._syntax.has_header_blocks and has_word_first) or (
            has_quotes and (b' "' in content or b'" ' in content)
        ):
            raise ValueError
        wanted = self._wanted or self._columns
        kinds = [types.get(name, str if name in wanted else None) for name in self._columns]
        cells = read_columns(lines, self._syntax.delimiter or " ", kinds)
        columns = {name: column for name, column in zip(self._columns, cells, strict=True) if name in wanted}
        return Table(columns, np.arange(start, start + len(texts)))

    def _parse_bare(self, texts: Sequence[str], start: int) -> Table | None:
        """Split the lines quickly if each starts with a digit and has just the table's cells. Otherwise return None."""
        delimiter = self._syntax.delimiter or " "
        if delimiter == " " or not texts or not all(text[:1].isdigit() for text in texts):
            return None
        text, width = delimiter.join(texts), len(self._columns)
        is_too_long = len(text) > LONGEST_LINE and max(map(len, texts)) > LONGEST_LINE
        if '"' in text or is_too_long or {line.count(delimiter) + 1 for line in texts} != {width}:
            return None
        cells = np.fromiter(split(text, delimiter), object, width * len(texts)).reshape(-1, width)
        columns = dict(zip(self._columns, cells.T, strict=True))
        absent = np.full(len(texts), None)
        return Table(
            {name: columns.get(name, absent) for name in self._wanted or columns}, np.arange(len(texts)) + start
        )

    def _parse_one_by_one(self, texts: Sequence[str], start: int) -> Table:
        records: list[Record] = []
        numbers: list[int] = []
        refused = []
        for number, text in enumerate(texts, start):
            if is_blank(text) or is_comment(text):
                continue
            try:
                record = self._record(text, texts, number - start, number)
            except Refusal as error:
                refused.append(RefusedLine(len(records), str(error), text))
                record = {}
            if record is not None:
                records.append(record)
                numbers.append(number)
        return table_of(records, numbers, refused, self._wanted)

    def _record(self, text: str, texts: Sequence[str], place: int, line: int) -> Record | None:
        """Return the line's record, or None for a header."""
        if len(text) > LONGEST_LINE:
            raise Refusal(f"longer than {LONGEST_LINE} characters")
        cells = split(text, self._syntax.delimiter)
        if not text[0].isdigit() and self._is_header(cells):
            self._follow_header(cells, line)
            return None
        awaits_units, self._awaits_units = self._awaits_units, False
        if awaits_units and not any(map(is_number, cells)):
            self._follow_units(cells, line)
            return None
        if self._syntax.has_header_blocks and cells[0] and not is_number(cells[0]):
            return None
        if len(cells) < self._fewest_cells:
            raise Refusal("too few fields")
        if any(cells[len(self._columns) :]):
            # Two lines that ran together are wide once, and end in a reading. A remark or an added column comes again.
            widths = [each.count(self._syntax.delimiter or " ") for each in texts[place + 1 : place + _LINES_AHEAD]]
            is_remark = not any(map(is_number, cells[len(self._columns) :])) and is_number(
                cells[len(self._columns) - 1]
            )
            if not self._syntax.has_header or not (
                is_remark or widths.count(text.count(self._syntax.delimiter or " ")) >= 2
            ):
                raise Refusal("too many fields")
            added = name_columns(self._columns, len(cells))[len(self._columns) :]
            self._columns += added * (not is_remark)
            self.new_columns.update(added[:10])
        if self._syntax.has_totals and TOTALS.match(cells[0]):
            raise Refusal(SUMS_UP)
        return dict(zip(self._columns, cells, strict=False))

    def _is_header(self, cells: list[str]) -> bool:
        is_word = len(cells) == 1 < len(self._columns)  # a message such as "Speed", not a table of one column
        return not is_word and repeats_header(cells, self._syntax.columns)

    def _follow_header(self, cells: list[str], line: int) -> None:
        names = name_columns(cells, len(cells))
        if names == self._syntax.columns[1 : len(names) + 1]:  # the same header, which does not name the row numbers
            names = self._syntax.columns
        spelling = {name.casefold(): name for name in self._syntax.columns}
        names = tuple(spelling.get(name.casefold(), name) for name in names)
        gone = [Channel(name) for name in self._syntax.columns if name not in names]
        heirs = successors(gone, [Channel(name) for name in names if name not in self._syntax.columns])
        renamed = {new.name: old.name for new, old in heirs.items()}
        self._columns = tuple(renamed.get(name, name) for name in names)
        self._factors[line] = {old.name: factor_between(new.name, old.name) for new, old in heirs.items()}
        self._awaits_units = bool(self._syntax.units)
        unchanged = self._columns[: self._syntax.fewest_cells] == self._syntax.columns[: self._syntax.fewest_cells]
        self._fewest_cells = self._syntax.fewest_cells if unchanged else len(cells) - (not cells[-1])
        added = {cell for cell in cells if cell and cell.casefold() not in spelling and cell not in renamed}
        if len(self.new_columns) + len(self.renamed_columns) < 100:  # they are only named in a notice
            self.new_columns |= added
            self.renamed_columns |= renamed

    def _follow_units(self, cells: list[str], line: int) -> None:
        firsts = dict(zip(self._syntax.columns, self._syntax.units, strict=False))
        units = zip(self._columns, cells, strict=False)
        self._factors[line] = {name: factor_between(unit, firsts.get(name, "")) for name, unit in units}
