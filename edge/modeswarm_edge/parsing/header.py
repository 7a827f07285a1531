"""Finds the delimiter and the header of a delimited table, below whatever titles and boot text come first."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing import names
from modeswarm_edge.parsing.delimited import TOTALS, name_columns, repeats_header, split
from modeswarm_edge.parsing.moments import read_moment
from modeswarm_edge.parsing.months import month_of
from modeswarm_edge.parsing.numbers import UNIT, is_gap, is_number
from modeswarm_edge.parsing.schema import Syntax
from modeswarm_edge.parsing.states import is_switch_word, switch_pair
from modeswarm_edge.parsing.table import is_blank, is_comment
from modeswarm_edge.protocol.units import spelt_unit

_DELIMITERS = ("\t", ";", ",", "|", " ")
_UNIT_CELL = re.compile(rf"[\[(].*[\])]|{UNIT}|-|", re.I)
_NUMBER_AND_UNIT = re.compile(rf"[-+]?[\d.]+ (?:{UNIT})", re.I)
_UNIT_OF_ALL = re.compile(
    rf"\b(?:units?(?: of measure\w*)?|uom|einheit|(?:values|data|werte) (?:are )?in)[^\w\n]+({UNIT})(?!\w)", re.I
)
_UNIT_LABEL = re.compile("unit|einheit|unidad|eenheid|enhet", re.I)
_BOOT_TEXT = re.compile(r"0x|[\x00-\x08\ufffd]")
_LINES_TRIED = 100
_RUN = 4  # readings in a row, which no preamble has

Row = list[str]


def find_table(lines: list[str], settings: config.Source) -> Syntax | None:
    """Return how the table is written, or None if the lines hold no table of readings."""
    comments = {i for i, line in enumerate(lines) if is_comment(line)}
    tried = _spread([line for i, line in enumerate(lines) if i not in comments and not is_blank(line)])
    if not tried:
        return None
    delimiter = settings.delimiter or _find_delimiter(tried, settings.decimal)
    rows = [split(line.lstrip("#/") if i in comments else line, delimiter) for i, line in enumerate(lines)]
    rows = _before_second_header(rows)
    _, width = _commonest_width(_spread([row for i, row in enumerate(rows) if i not in comments]))
    width = _width_before_widening(rows) or width
    readings = [i for i, row in enumerate(rows) if len(row) == width and _has_value(row) and i not in comments]
    if not readings:
        return None
    if len(readings) > 1 and _only_names_switches(rows[readings[0]], [rows[i] for i in readings[1:]]):
        del readings[0]

    header = _find_header(rows, readings, comments)
    start = 0 if header is None else _after_units(rows, header)
    body = [rows[i] for i in readings if i >= start]
    if not body:
        return None
    header_cells = [] if header is None else rows[header]
    if len(header_cells) == 1 and delimiter == "," and width == 2 and not settings.decimal:
        _refuse_halved_numbers(body)
    filled = max(place + 1 for place in range(width) if any(row[place] for row in body))
    if len(header_cells) == filled - 1 and header_cells and _lacks_row_numbers(header_cells, body):
        header_cells = ["#", *header_cells]
    return Syntax(
        format="delimited",
        delimiter=delimiter,
        columns=name_columns(header_cells, max(width, len(header_cells))),
        has_header=header is not None,
        preamble_lines=start,
        units=_units(rows[header + 1 : start]) if header is not None else (),
        unit=_unit_in_titles(lines[: header or 0], rows[: header or 0]),
        fewest_cells=min(filled, max((place + 1 for place, cell in enumerate(header_cells) if cell), default=filled)),
        has_totals=not TOTALS.match(body[0][0]),
    )


def _spread(items: list) -> list:
    return items[:: max(1, len(items) // _LINES_TRIED)]


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_switch_word(cell)


def _has_value(row: Row) -> bool:
    return (bool(row) and is_number(row[-1])) or any(map(_is_value, row))  # the first cell is usually the time


def _has_clock_time(cell: str) -> bool:
    return cell[:1].isdigit() and ":" in cell


def _has_date(row: Row) -> bool:
    has_month = any(not np.isnat(month_of(cell)) for cell in row[:1])
    return has_month or any((moment := read_moment(cell)) and moment.day is not None for cell in row[:3])


def _only_names_switches(row: Row, below: list[Row]) -> bool:
    """Tell whether words such as "No" or "running" are columns' names, since no such switch stands below them."""
    if any(is_number(cell) or _has_clock_time(cell) for cell in row):
        return False
    pairs = {place: pair for place, cell in enumerate(row) if (pair := switch_pair(cell))}
    return not any(switch_pair(other[place]) == pair for place, pair in pairs.items() for other in below)


def _commonest_width(rows: Sequence[Row]) -> tuple[int, int]:
    """Return how many characters read as values in the rows of the width that has the most; and that width."""
    characters: Counter[int] = Counter({0: 0})
    for row in rows:
        characters[len(row)] += sum(len(cell) for cell in row if _is_value(cell))
    [(width, count)] = characters.most_common(1)
    return count, width


def _find_delimiter(lines: list[str], decimal: str | None) -> str:
    """Return the delimiter with which the most characters read as values."""
    scores, candidates = {}, []
    for delimiter in _DELIMITERS:
        scores[delimiter], width = _commonest_width([split(line, delimiter) for line in lines])
        if scores[delimiter] and width > 1:
            candidates.append(delimiter)
    if decimal == "," and scores[";"] > scores[","]:
        candidates = [each for each in candidates if each != ","]
    if any(each != " " and _parts_cleanly(lines, each) for each in candidates):
        candidates = [each for each in candidates if each != " "]  # the spaces are within cells, as in a date
    if 2 * sum(bool(_NUMBER_AND_UNIT.fullmatch(line.strip())) for line in lines) > len(lines):
        candidates = []
    return max(candidates, key=scores.__getitem__, default=";")  # a single column needs one that no cell holds


def _parts_cleanly(lines: list[str], delimiter: str) -> bool:
    """Tell whether the delimiter is in nearly every line, and either fits the header or leaves no numbers unparted."""
    words = [cell.split() for cell in split(lines[len(lines) // 2], delimiter)]
    has_runs = any(len(each) > 1 and all(map(is_number, each)) for each in words)
    top = split(lines[0], delimiter)
    fits_header = len(top) == len(words) and not any(map(is_number, " ".join(top).split()))
    everywhere = sum(delimiter in line for line in lines) > 0.8 * len(lines)
    may_be_decimal = delimiter == "," and "," not in lines[0]
    return everywhere and (fits_header or not has_runs) and not may_be_decimal


def _before_second_header(rows: list[Row]) -> list[Row]:
    """Return the rows above the second header. That may have other columns, whose rows must not outvote the first."""
    header: Row = []
    for i, (row, below) in enumerate(pairwise(rows)):
        if len(row) < 2 or row[0][:1].isdigit() or len(row) != len(below) or any(map(is_number, row)):
            continue
        if header and repeats_header(row, header):
            return rows[:i]
        if all(row[1:]) and any(map(is_number, below)):
            header = header or row
    return rows


def _width_before_widening(rows: list[Row]) -> int | None:
    """Return the header's width if the rows later grow wider, as when a logger gains a sensor and writes no header."""
    header = next(
        (i for i, row in enumerate(rows[:_LINES_TRIED]) if len(row) > 1 and not any(map(_is_value, row))), None
    )
    if header is None:
        return None
    runs = [(width, len(list(run))) for width, run in groupby(map(len, rows[header + 1 :]))]
    fits_then_widens = len(runs) > 1 and len(rows[header]) == runs[0][0] < runs[1][0]
    if fits_then_widens and min(runs[0][1], runs[1][1]) >= _RUN and any(map(_is_value, rows[header + 1 + runs[0][1]])):
        return runs[0][0]
    return None


def _find_header(rows: list[Row], readings: list[int], comments: set[int]) -> int | None:
    """Return the last of the rows above the readings that names the most columns."""
    is_reading = set(readings).__contains__
    first = next((i for i in readings if all(map(is_reading, range(i, i + _RUN)))), readings[-1])
    width = len(rows[first])
    some = _spread([rows[i] for i in readings])
    numeric = [c for c in range(width) if 2 * sum(_is_value(row[c]) or is_gap(row[c]) for row in some) > len(some)]

    best, best_rank = None, (False, 1)
    for i, row in enumerate(rows[:first]):
        among_readings = is_reading(i - 1) and is_reading(i - 2)
        is_title = len(row) == 1 and width > 2
        if among_readings or is_title or any(row[width + 1 :]) or any(map(_BOOT_TEXT.search, row)) or _has_date(row):
            continue
        is_below_header = best is not None and all(len(each) == len(row) for each in rows[best:i]) and best_rank[0]
        if (best == i - 1 or is_below_header) and 2 * sum(bool(_UNIT_CELL.fullmatch(cell)) for cell in row) > len(row):
            continue  # its units
        over_numbers = [row[c] for c in numeric if c < len(row) and row[c]]
        starts_with_time = i == 0 and any(map(names.is_time, row[:1]))  # then numbers may be the channels' names
        is_text = len(row) == width and not is_reading(i)  # so any switch word in it is a name
        if 2 * sum(map(is_number if is_text else _is_value, over_numbers)) >= len(over_numbers) + starts_with_time:
            continue
        words = [cell for cell in row if cell and not is_number(cell) and cell.lower() != "nan"]
        rank = (i not in comments and len(words) >= len(numeric), min(len(set(words)), width))
        if rank >= best_rank:
            best, best_rank = i, rank
    return best


def _after_units(rows: list[Row], header: int) -> int:
    """Return the first line below the header and its rows of units and the like."""
    start = header + 1
    while start < len(rows) and len(rows[start]) == len(rows[header]):
        row = rows[start]
        if all(map(is_gap, row)) or _has_date(row) or any(_is_value(cell) or _has_clock_time(cell) for cell in row):
            break
        start += 1
    return start


def _units(rows: list[Row]) -> tuple[str, ...]:
    """Return the row between the header and the readings that has the most units."""
    found = [
        tuple(cell.strip("[]()-") if _UNIT_CELL.fullmatch(cell) and not is_gap(cell) else "" for cell in row)
        for row in rows
    ]
    return max(found, key=lambda units: sum(map(bool, units)), default=())


def _unit_in_titles(lines: list[str], rows: list[Row]) -> str:
    """Return the unit that the titles name as that of all, or else one of power or energy below such a word."""
    if match := _UNIT_OF_ALL.search("\n".join(lines)):
        return match[1]
    pairs = (pair for above, below in pairwise(rows) for pair in zip(above, below, strict=False))
    return next((unit for label, cell in pairs if _UNIT_LABEL.match(label) and (unit := spelt_unit(cell))), "")


def _refuse_halved_numbers(body: list[Row]) -> None:
    if all(cell.lstrip("-").isdigit() for row in body for cell in row):
        raise Refusal(f'"{",".join(body[0])}" may be one number or two; say which with --decimal "," or "."')


def _lacks_row_numbers(header: Row, body: list[Row]) -> bool:
    """Tell whether the header leaves out a first column of row numbers or names, as those of R and pandas do."""
    labels = [row[0] for row in body]
    if all(map(str.isdecimal, labels)) and max(map(len, labels)) < 18:
        steps = [int(later) - int(earlier) for earlier, later in pairwise(labels)]
        is_row_label = steps.count(1) >= max(1, 0.9 * len(steps))
    else:
        is_row_label = not all(map(is_number, labels))
    names_first_column = (names.is_time(header[0]) or names.is_id(header[0])) and any(is_number(row[1]) for row in body)
    return is_row_label and not names_first_column
