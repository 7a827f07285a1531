"""Defines the lines that sources hand to parsers, and the tables that parsers give back."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from modeswarm_edge.errors import Refusal

Record = dict[str, object]

LONGEST_LINE = 65_536  # characters
MOST_FIELDS = 4096
STAMP = np.dtype([("wall", "M8[us]"), ("utc_offset", "f8")])  # a time that is read already; its offset may be NaN


class Tag(str):
    """Holds a value that its format marks as a label, however much it looks like a number."""


class Fingerprint(NamedTuple):
    """Tells a file by its content, whatever its name: so many lines or bytes from its start have this checksum."""

    length: int
    checksum: int


class PackedLines(Sequence[str]):
    """Holds lines as one run of UTF-8, each with its newline. Most lines of a long file never become strings."""

    def __init__(self, content: bytes, starts: np.ndarray | None = None) -> None:
        self.content = content
        if starts is None:
            starts = np.concatenate([[0], 1 + np.flatnonzero(np.frombuffer(content, "u1") == ord("\n"))])
        self.starts = starts  # where each line starts, and where the last one ends

    @staticmethod
    def of(texts: Sequence[str]) -> "PackedLines":
        if isinstance(texts, PackedLines):
            return texts
        return PackedLines("\n".join([*texts, ""]).encode(errors="replace"))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, which: Any) -> Any:
        if not isinstance(which, slice) or which.step:
            return self._texts[which]
        start, stop, _ = which.indices(len(self))
        starts = self.starts[start : max(start, stop) + 1]
        return PackedLines(self.content[starts[0] : starts[-1]], starts - starts[0])

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    @cached_property
    def _texts(self) -> list[str]:
        return self.content.decode().split("\n")[:-1]


@dataclass(frozen=True)
class Lines:
    """Holds whole lines of text that came together."""

    texts: Sequence[str]
    start: int = 0  # how many lines of the source came before
    topic: str = ""  # names a value that comes with no name of its own
    prefix: str = ""  # goes before the names of JSON fields, where several topics may use the same ones
    device: str = ""  # where the transport itself tells devices apart
    fingerprint: Fingerprint | None = None  # of a file, up to the end of these lines


class RefusedLine(NamedTuple):
    row: int
    why: str
    text: str


@dataclass(frozen=True)
class Table:
    """Holds cells by column: floats, stamps, or objects with None for an absent cell. A refused line has only those."""

    columns: dict[str, np.ndarray]
    lines: np.ndarray  # where each row stands in the source
    refused: Sequence[RefusedLine] = field(default_factory=list)
    device: str = ""  # these two as for lines
    fingerprint: Fingerprint | None = None
    # Where columns change their unit: the factors that undo that, by the line from which they hold
    factors: Mapping[int, Mapping[str, float]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def factors_of(self, name: str) -> np.ndarray:
        """Return the factor that brings each of the column's numbers to the unit that the column first had."""
        factors = np.array([1.0, *(each.get(name, 1.0) for each in self.factors.values())])
        return factors[np.searchsorted(list(self.factors), self.lines, "right")]

    def column(self, name: str) -> np.ndarray:
        """Return the column's cells, with stamps as text."""
        cells = self.columns[name] if name in self.columns else np.full(len(self), None)
        return _texts_of_stamps(cells) if cells.dtype == STAMP else cells

    def take(self, rows: np.ndarray | slice) -> "Table":
        return Table({name: cells[rows] for name, cells in self.columns.items()}, self.lines[rows])

    def without_refused(self) -> "Table":
        if not self.refused:
            return self
        return self.take(np.delete(np.arange(len(self)), [line.row for line in self.refused]))


def stamps_of(wall: np.ndarray, utc_offsets: np.ndarray | float) -> np.ndarray:
    stamps = np.empty(len(wall), STAMP)
    stamps["wall"], stamps["utc_offset"] = wall, utc_offsets
    return stamps


def _texts_of_stamps(stamps: np.ndarray) -> np.ndarray:
    def zone(offset: float) -> str:
        hours, minutes = divmod(abs(offset) // 60, 60)
        return "" if np.isnan(offset) else f"{'-' if offset < 0 else '+'}{hours:02.0f}{minutes:02.0f}"

    offsets, places = np.unique(stamps["utc_offset"], return_inverse=True)
    zones = np.array([zone(offset) for offset in offsets.tolist()], object)
    texts = np.datetime_as_string(stamps["wall"]).astype(object) + zones[places]
    texts[np.isnat(stamps["wall"])] = None
    return texts


def table_of(
    records: Sequence[Record],
    lines: Iterable[int],
    refused: Sequence[RefusedLine] = (),
    wanted: Collection[str] | None = None,
) -> Table:
    names = wanted or _within_limit(dict.fromkeys(name for record in records for name in record))
    columns = {name: np.fromiter((record.get(name) for record in records), object, len(records)) for name in names}
    return Table(columns, np.fromiter(lines, int), refused)


def concatenate(tables: Sequence[Table]) -> Table:
    names = _within_limit(dict.fromkeys(name for table in tables for name in table.columns))
    columns = {name: np.concatenate([table.column(name) for table in tables]) for name in names}
    return Table(columns, np.concatenate([np.empty(0, int), *(table.lines for table in tables)]))


def _within_limit(names: Collection[str]) -> Collection[str]:
    if len(names) > MOST_FIELDS:
        raise Refusal(f"the source has {len(names)} fields, and the limit is {MOST_FIELDS}; send fewer")
    return names


def texts_of(cells: np.ndarray) -> np.ndarray:
    """Return the cells as labels: an absent one is empty, and a whole number has no decimals."""

    def text(cell: object) -> str:
        if cell is None or cell != cell:
            return ""
        return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell).strip()

    try:
        return np.fromiter(map(str.strip, cells.tolist()), object, len(cells))
    except TypeError:  # some cells are no text
        return np.fromiter(map(text, cells.tolist()), object, len(cells))


def rows_by_text(cells: np.ndarray) -> dict[str, np.ndarray]:
    """Return the rows that have each label, in the order in which the labels first appear."""
    rows: dict[str, list[int]] = {}
    for row, text in enumerate(texts_of(cells).tolist()):
        rows.setdefault(text, []).append(row)
    return {text: np.array(found) for text, found in rows.items()}


def is_blank(line: str) -> bool:
    return not line.strip(' \t,;|"\x1a')


def is_comment(line: str) -> bool:
    return line.startswith(("#", "//"))
