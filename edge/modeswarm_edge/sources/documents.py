"""Reads the files that have no lines: Parquet, workbooks, WAV, and JSON documents."""

import csv
import io
import re
import shutil
import tempfile
import zipfile
import zlib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing import json_records
from modeswarm_edge.parsing.plain_rows import as_numpy
from modeswarm_edge.parsing.syntax import ONLY_A_HEADER
from modeswarm_edge.parsing.table import MOST_FIELDS, Fingerprint, Lines, Record, Table, stamps_of, table_of
from modeswarm_edge.sources.text import CHUNK_BYTES, encoding_of
from modeswarm_edge.sources.text_file import open_bytes
from modeswarm_edge.sources.transport import Batches, Transport, library

LARGEST_JSON_BYTES = 100_000_000  # it is held whole, in about ten times that memory
LARGEST_WORKBOOK_BYTES = 500_000_000  # unpacked
MOST_WORKBOOK_CELLS = 20_000_000  # in the rectangle that a sheet spans
LARGEST_ROW_GROUP_BYTES = 2_000_000_000  # of a Parquet file, unpacked
_FREE_CELLS = 10_000_000  # of a Parquet file; a larger one may have so many for each of its bytes:
_MOST_CELLS_A_BYTE = 100
_CELL = re.compile(rb"""<(?:\w+:)?c\s(?:[^>]*?\s)?r\s*=\s*["']([A-Za-z]{1,3})(\d{1,7})["'][^>/]*>""")
_CONTROLS = bytes([*range(1, 9), *range(14, 27), *range(28, 32)])
_CHARACTERS_TRIED = 1 << 15
_CELLS_A_BATCH = 1 << 18
_DAY_ZERO = datetime(1899, 12, 31)  # of a workbook


def open_document(path: Path, settings: config.Source) -> Transport | None:
    """Open a document by what the file starts with, or return None for lines of text."""
    with open_bytes(path) as file:
        head = file.read(CHUNK_BYTES)
    if head.startswith(b"PAR1"):
        return Parquet(path)
    if head.startswith((b"RIFF", b"RF64")) and head[8:12] == b"WAVE":
        return Wave(path)
    if head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        return Workbook(path, settings.sheet)
    encoding = settings.encoding or encoding_of(head)
    text = head.decode(encoding, "replace")
    if _is_binary(text[:_CHARACTERS_TRIED]):
        raise Refusal("it is a binary file; those that can be read are Parquet, workbooks and WAV")
    return JsonDocument(path, encoding) if _is_json_document(text) else None


def _is_binary(head: str) -> bool:
    """Tell whether the file has more control characters than boot noise or a power cut would leave in a text."""
    written = head.encode("ascii", "replace").replace(b"\0", b"")  # a byte for each character
    return len(written) - len(written.translate(None, _CONTROLS)) > 0.02 * len(written) + 2


def _is_json_document(head: str) -> bool:
    """Tell whether the file is one JSON value, and not one value a line."""
    first, _, rest = head.removeprefix("\ufeff").strip().partition("\n")
    if not re.match(r'\s*(\{\s*("|$)|\[\s*([\[{]|$))', first):
        return False
    return first.rstrip().endswith(("[", "{", ",")) or rest.lstrip().startswith(",") or not rest


class Document(Transport):
    is_live = False
    is_realtime = False

    def __init__(self, path: Path) -> None:
        self._path = path

    def batches(self) -> Batches:
        fingerprint = self._whole_fingerprint
        with self._refusing_damage():
            for batch in self._read():
                yield replace(batch, fingerprint=fingerprint)

    def recognises(self, fingerprints: Sequence[Fingerprint]) -> set[Fingerprint]:
        return {self._whole_fingerprint}.intersection(fingerprints)

    @abstractmethod
    def _read(self) -> Iterator[Lines | Table]: ...

    @cached_property
    def _whole_fingerprint(self) -> Fingerprint:
        checksum = 0
        with self._path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                checksum = zlib.crc32(chunk, checksum)
            return Fingerprint(file.tell(), checksum)

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except Refusal:
            raise
        except Exception as error:  # each library has its own kinds
            raise Refusal(
                f"it is a binary file that cannot be read as {self.kind} ({error}); export it again"
            ) from error


class Parquet(Document):
    kind = "Parquet"

    def _read(self) -> Iterator[Table]:
        arrow = library("pyarrow", "files")
        parquet = library("pyarrow.parquet", "files")
        schema = parquet.read_metadata(self._path).schema
        texts = [each.path for each in schema if each.physical_type == "BYTE_ARRAY"]  # each is then held once
        with parquet.ParquetFile(self._path, read_dictionary=texts, buffer_size=CHUNK_BYTES, pre_buffer=False) as file:
            if file.metadata.num_rows * len(schema) > max(_FREE_CELLS, _MOST_CELLS_A_BYTE * self._path.stat().st_size):
                raise Refusal(f"it has over {_MOST_CELLS_A_BYTE} cells a byte, as no log does; save it uncompressed")
            sizes = (file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups))
            if max(sizes, default=0) > LARGEST_ROW_GROUP_BYTES or file.metadata.num_columns > MOST_FIELDS:
                limits = f"{LARGEST_ROW_GROUP_BYTES:,} bytes a row group and {MOST_FIELDS} columns"
                raise Refusal(f"it is past the limits of {limits}; write it in smaller parts")
            if not file.metadata.num_rows:
                raise Refusal(ONLY_A_HEADER)
            start = 0
            for batch in file.iter_batches(max(1, _CELLS_A_BATCH // max(1, file.metadata.num_columns))):
                flat = arrow.Table.from_batches([batch]).flatten()
                columns = {name: self._cells(arrow, flat.column(n)) for n, name in enumerate(flat.column_names)}
                yield Table(columns, np.arange(start, start + len(batch)))
                start += len(batch)

    @staticmethod
    def _cells(arrow: Any, column: Any) -> np.ndarray:
        kinds = arrow.types
        if isinstance(column.type, arrow.BaseExtensionType):  # such as a UUID, which may name the device
            return np.array([None if cell is None else str(cell) for cell in column.to_pylist()], object)
        if kinds.is_dictionary(column.type):
            whole = column.combine_chunks()
            words = np.array([*Parquet._cells(arrow, arrow.chunked_array([whole.dictionary])), None], object)
            return words[whole.indices.cast(arrow.int64()).fill_null(-1).to_numpy()]
        if kinds.is_duration(column.type):
            return column.to_numpy() / np.timedelta64(1, "s")
        if any(is_kind(column.type) for is_kind in (kinds.is_floating, kinds.is_integer, kinds.is_boolean)):
            return as_numpy(
                column if column.type == arrow.float64() else column.cast(arrow.float64(), safe=False), "f8"
            )
        try:
            if kinds.is_timestamp(column.type):
                return Parquet._stamps(column)
            return column.cast(arrow.string()).to_numpy()
        except arrow.ArrowException:  # lists and bytes hold no reading, and must not cost the other columns
            return np.full(len(column), None)

    @staticmethod
    def _stamps(column: Any) -> np.ndarray:
        dtype = f"M8[{column.type.unit}]"
        times = as_numpy(column, dtype)
        if column.type.tz in (None, "UTC"):
            return stamps_of(times, 0.0 if column.type.tz else np.nan)
        wall = as_numpy(library("pyarrow.compute", "files").local_timestamp(column), dtype)
        return stamps_of(wall, (wall - times) / np.timedelta64(1, "s"))


class Wave(Document):
    """Reads a WAV file as shares of full scale, so that recordings of any bit depth agree."""

    kind = "WAV"

    def _read(self) -> Iterator[Table]:
        with library("soundfile", "files").SoundFile(self._path) as file:
            start = 0
            for samples in file.blocks(max(1, _CELLS_A_BATCH // file.channels), always_2d=True):
                frames = np.arange(start, start + len(samples))
                columns = {f"ch{number}": cells for number, cells in enumerate(samples.T, 1)}
                yield Table({"time": frames / file.samplerate} | columns, frames)
                start += len(samples)


class Workbook(Document):
    """Reads one sheet as lines of CSV, since a sheet has titles, rows of units and totals just as a text file does."""

    kind = "a workbook"

    def __init__(self, path: Path, sheet: str | None) -> None:
        super().__init__(path)
        self._chosen = sheet

    @cached_property
    def sheets(self) -> dict[str, Any]:
        """Return the sheets that have any cells, the largest first."""
        with tempfile.TemporaryFile() as file:
            self._copy_to(file)
            file.seek(0)
            workbook = library("python_calamine", "files").CalamineWorkbook.from_filelike(file)
        sheets = sorted(
            map(workbook.get_sheet_by_name, workbook.sheet_names), key=lambda each: -each.height * each.width
        )
        return {sheet.name: sheet for sheet in sheets if sheet.height or sheet is sheets[0]}

    def of_sheet(self, name: str) -> "Workbook":
        """Return a reader of another sheet, without parsing the file again."""
        other = Workbook(self._path, name)
        other.sheets = self.sheets
        return other

    @cached_property
    def _sheet(self) -> Any:
        name = next(
            (name for name in self.sheets if not self._chosen or name.casefold() == self._chosen.casefold()), None
        )
        if name is None:
            raise Refusal(f'there is no sheet "{self._chosen}"; the sheets are {", ".join(self.sheets)}')
        if len(self.sheets) > 1 and not self._chosen:
            self.remarks = [f'only the largest of its sheets, "{name}", is read; --sheet picks another']
        return self.sheets[name]

    def _copy_to(self, file: IO[bytes]) -> None:
        """Copy the workbook, and pack a zip anew. Some exporters give an entry two times, which calamine refuses."""
        with self._path.open("rb") as given_file:
            if given_file.read(2) != b"PK":  # an .xls, which may hold its theme as a zip
                file.write(self._path.read_bytes())
                return
        self._check_size()
        with (
            zipfile.ZipFile(self._path) as given,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as anew,
        ):
            for name in dict.fromkeys(given.namelist()):
                with given.open(name) as entry, anew.open(name, "w") as copy:
                    shutil.copyfileobj(entry, copy)

    def _check_size(self) -> None:
        """Refuse a workbook that is too large. A sheet is held as one rectangle, so one far cell can cost gigabytes."""
        with zipfile.ZipFile(self._path) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_WORKBOOK_BYTES:
                raise Refusal(f"it unpacks to over {LARGEST_WORKBOOK_BYTES:,} bytes; save it as CSV or Parquet")
            for name in filter(re.compile(r"(?i)\.xml$").search, archive.namelist()):
                rows = columns = 0
                with archive.open(name) as sheet:
                    while chunk := sheet.read(CHUNK_BYTES) + sheet.readline(100):
                        cells = _CELL.findall(chunk)
                        rows = max([rows, *(int(row) for _, row in cells)])
                        columns = max([columns, *map(_column_number, {letters for letters, _ in cells})])
                if rows * columns > MOST_WORKBOOK_CELLS:
                    raise Refusal(f"a sheet spans over {MOST_WORKBOOK_CELLS:,} cells; save it as CSV or Parquet")

    def _read(self) -> Iterator[Lines]:
        if not self._sheet.height:
            return
        rows, start = self._sheet.iter_rows(), 0
        while batch := list(islice(rows, max(1, _CELLS_A_BATCH // self._sheet.width))):
            text = io.StringIO()
            csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_cell_text, row) for row in batch)
            yield Lines(text.getvalue().split("\n")[:-1], start)
            start += len(batch)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters.upper())))


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else repr(cell)
    if isinstance(cell, date) and cell.year == 1900:  # a duration past 24 h, in a cell formatted as a time of day
        return str(datetime.fromisoformat(cell.isoformat()) - _DAY_ZERO)
    return " ".join(str(cell).split())


class JsonDocument(Document):
    kind = "JSON"

    def __init__(self, path: Path, encoding: str) -> None:
        super().__init__(path)
        self._encoding = encoding

    @cached_property
    def _records(self) -> list[Record]:
        with open_bytes(self._path) as file:
            content = file.read(LARGEST_JSON_BYTES + 1)
        cure = "write it as one object a line, as with `jq -c '.[]'`"
        if len(content) > LARGEST_JSON_BYTES:
            raise Refusal(f"it is a JSON document of over {LARGEST_JSON_BYTES:,} bytes; {cure}")
        try:
            document = json_records.load(content.decode(self._encoding, "replace").removeprefix("\ufeff"))
        except Refusal as error:
            raise Refusal(f"it starts as a JSON document, but is {error}; export it again") from error
        return json_records.document_records(document)

    def _read(self) -> Iterator[Table]:
        for start in range(0, len(self._records), 2000):
            records = self._records[start : start + 2000]
            yield table_of(records, range(start, start + len(records)))
