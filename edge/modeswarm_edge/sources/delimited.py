"""Lines of delimited cells: finds the delimiter, the decimal mark and the header."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.sources.channels import counts_rows, is_bookkeeping
from modeswarm_edge.sources.keyed import Record
from modeswarm_edge.sources.lines import LONGEST_LINE
from modeswarm_edge.sources.numbers import UNIT, find_decimal, is_gap, number

_DELIMITERS = ("\t", ";", ",", "|", None)  # None: any run of spaces
_UNITS = re.compile(rf"[\[(].*[\])]|{UNIT}|-|", re.I)
_BOOT_TEXT = re.compile(r"0x|[\x00-\x08\ufffd]")
_SUMMARY = re.compile(r'^"?(?:(?:grand |sub)?totals?|sum|average|avg|mean|min|max):?"?(?:[,;|\t]|$)', re.I | re.M)
_TRIED = 100  # lines that decide the delimiter


@dataclass(frozen=True)
class Table:
    delimiter: str | None
    decimal: str
    names: list[str]
    named: bool  # by a header
    start: int  # the first line after the header
    filled: int  # cells up to the last column that holds anything; a shorter line is a fragment
    summed: bool  # a line such as "Total,…" sums the others up, and is no reading

    def parse(self, line: str) -> Record:
        cells = split(line, self.delimiter)
        if len(cells) < self.filled or any(cells[len(self.names) :]):
            raise Refusal("too few fields" if len(cells) < self.filled else "too many fields")
        if self.summed and _SUMMARY.match(cells[0]):
            raise Refusal("sums up other lines")
        return dict(zip(self.names, cells, strict=False))

    def parse_clean(self, lines: list[str], fields: list[str]) -> np.ndarray:
        """Many lines at C speed, read as `parse` would. Raises ValueError unless every one is plain."""
        text = "\n".join(lines)
        if self.decimal != "." or '"' in text or "#" in text or text.isspace() or max(map(len, lines)) > LONGEST_LINE:
            raise ValueError
        if self.summed and self.names[0] not in fields and _SUMMARY.search(text):
            raise ValueError
        kinds = np.dtype([(f"f{c}", "f8" if name in fields else "U1") for c, name in enumerate(self.names)])
        cells = np.loadtxt(lines, kinds, delimiter=self.delimiter, ndmin=1)
        return np.column_stack([cells[f"f{self.names.index(name)}"] for name in fields])


def split(line: str, delimiter: str | None) -> list[str]:
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    cells = next(csv.reader([line.strip(" ")], delimiter=delimiter or " ", skipinitialspace=True))
    return [cell.strip() for cell in cells]


def is_blank(line: str) -> bool:
    return not line.strip(' \t,;|"\x1a')


def _numeric(cell: str) -> bool:
    return number(cell) is not None or number(cell, ",") is not None


def _widest_use(lines: list[str], delimiter: str | None) -> tuple[int, int]:
    """How many characters read as numbers with this delimiter, in lines of the usual width; and that width."""
    score: Counter[int] = Counter()
    for line in lines:
        cells = split(line, delimiter)
        score[len(cells)] += sum(len(cell) for cell in cells if _numeric(cell))
    width, characters = score.most_common(1)[0]
    return characters, width


def _parts_cleanly(lines: list[str], delimiter: str) -> bool:
    """Is it in nearly every line, and does it fit the header, or leave no cell that is a run of numbers?"""
    words = [cell.split() for cell in split(lines[len(lines) // 2], delimiter)]
    runs = any(len(each) > 1 and all(map(_numeric, each)) for each in words)
    top = split(lines[0], delimiter)
    headed = len(top) == len(words) and not any(map(_numeric, " ".join(top).split()))
    everywhere = sum(delimiter in line for line in lines) > 0.8 * len(lines)
    return everywhere and (headed or not runs) and (delimiter != "," or "," in lines[0])  # a comma may be a decimal one


def find_table(lines: list[str], decimal: str | None) -> Table | None:
    data = [line for line in lines if not is_blank(line) and not line.startswith("#")]
    tried = data[:: max(1, len(data) // _TRIED)]
    if not tried:
        return None
    uses = {delimiter: _widest_use(tried, delimiter) for delimiter in _DELIMITERS}
    parting = [d for d, (characters, width) in uses.items() if characters and width > 1]
    if decimal == "," and uses[";"][0] > uses[","][0]:
        parting = [d for d in parting if d != ","]
    if any(d and _parts_cleanly(tried, d) for d in parting):  # then the spaces are within cells, as in a date
        parting = [d for d in parting if d]
    delimiter = max(parting, key=lambda d: uses[d][0], default=";")
    characters, width = uses[delimiter]
    if not characters:
        return None

    rows = [split(line.removeprefix("#"), delimiter) for line in lines]
    usual = [i for i, row in enumerate(rows) if len(row) == width and any(map(_numeric, row)) and lines[i][0] != "#"]
    some = [rows[i] for i in usual[:: max(1, len(usual) // _TRIED)]]
    numeric = [c for c in range(width) if 2 * sum(_numeric(row[c]) or is_gap(row[c]) for row in some) > len(some)]
    header = _find_header(rows, set(usual), numeric, width)
    start = 0 if header is None else header + 1
    while header is not None and start < len(rows) and start not in usual and len(rows[start]) == len(rows[header]):
        if all(map(is_gap, rows[start])) or any(map(_numeric, rows[start])):
            break
        start += 1  # rows of units and the like
    body = [rows[i] for i in usual if i >= start]
    if not body:
        return None
    names = [] if header is None else rows[header]
    halves = len(names) == 1 and delimiter == "," and all(c.lstrip("-").isdigit() for row in body for c in row)
    if halves and width == 2 and not decimal:
        raise Refusal(f'"{",".join(body[0])}" may be one number or two; say which with --decimal "," or "."')
    filled = max(c + 1 for c in range(width) if any(row[c] for row in body))
    decimal = decimal or find_decimal((cell for row in some for cell in row), delimiter)
    summed = not _SUMMARY.match(body[0][0])
    return Table(delimiter, decimal, _name_columns(names, body, filled), header is not None, start, filled, summed)


def _find_header(rows: list[list[str]], usual: set[int], numeric: list[int], width: int) -> int | None:
    """Of the rows of text above the readings, the last one that names the most columns."""
    first = next((i for i in sorted(usual) if {i + 1, i + 2, i + 3} <= usual), max(usual))
    best, most = None, 0
    for i, row in enumerate(rows[:first]):
        names = {cell for cell in row if cell and not _numeric(cell) and cell.lower() != "nan"}
        over_numbers = [row[c] for c in numeric if c < len(row) and row[c]]
        timed = i == 0 and any(map(is_bookkeeping, row[:1]))
        mostly_text = 2 * sum(map(_numeric, over_numbers)) < len(over_numbers) + timed
        if not names or not mostly_text or any(map(_BOOT_TEXT.search, row)) or any(row[width + 1 :]):
            continue
        if i and i - 1 in usual and i - 2 in usual:
            continue  # a message among the readings
        units = best is not None and best == i - 1 and 2 * sum(bool(_UNITS.fullmatch(c)) for c in row) > len(row)
        if len(names) >= max(most, 1) and (len(row) > 1 or width <= 2) and not units:
            best, most = i, len(names)
    return best


def _name_columns(header: list[str], body: list[list[str]], filled: int) -> list[str]:
    width = len(body[0])
    if header and len(header) == filled - 1:  # R and pandas leave out the name of the row numbers
        first, second = ([number(row[c]) for row in body] for c in (0, 1))
        numbered = None in first or counts_rows(first)
        if numbered and (not is_bookkeeping(header[0]) or not any(second)):
            header = ["#", *header]
    names: dict[str, str] = {}
    for c, given in enumerate([*header, *[""] * width][:width]):
        name = given or f"ch{c + 1}"
        while name.casefold() in names:
            name = f"{name}_{c + 1}"
        names[name.casefold()] = name
    return list(names.values())
