"""Reads a text file, plain or gzipped, from its start to its end."""

import gzip
import io
import re
import time
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.table import Fingerprint, Lines
from modeswarm_edge.sources.text import CHUNK_BYTES, LineSplitter, encoding_of, extended, recognised
from modeswarm_edge.sources.transport import Transport

_WRITING_SECONDS = 60  # a file that was changed this recently may still be being written
_LARGEST_CHUNK_BYTES = 1 << 22
_FREE_BYTES = 20_000_000  # that any gzip file may unpack to
_MOST_PACKED = 200
_NUMBER_AT_END = re.compile(r"(?<![\d.])[\d.]{0,40}$")


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedIOBase]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Refusal(f"it is not a whole gzip file ({error}); copy it again, or unpack what is left") from error


def _refuse_bomb(file: io.BufferedIOBase) -> None:
    if isinstance(file, gzip.GzipFile) and file.tell() > max(_FREE_BYTES, _MOST_PACKED * file.fileobj.tell()):  # type: ignore[union-attr]
        raise Refusal(f"it unpacks to over {_MOST_PACKED} times its size, as no log does; unpack it if it is one")


class TextFile(Transport):
    is_live = False
    is_realtime = False

    def __init__(self, path: Path, settings: config.Source, may_grow: bool) -> None:
        self._path = path
        self._encoding = settings.encoding
        self._may_grow = may_grow
        recent = abs(time.time() - path.stat().st_mtime) < _WRITING_SECONDS
        self._is_being_written = may_grow and recent and path.suffix.lower() != ".gz"

    def batches(self) -> Generator[Lines, None, None]:
        fingerprint = None
        with open_bytes(self._path) as file:
            chunk = file.read(self._next_size(0))
            self._encoding = self._encoding or encoding_of(chunk[:CHUNK_BYTES])
            splitter = LineSplitter(self._encoding, joins_quoted_lines=True)
            recent: list[str] = []
            while chunk:
                following = file.read(self._next_size(file.tell()))
                _refuse_bomb(file)
                lines = splitter.split(chunk, final=not following)
                fingerprint = extended(fingerprint, lines.texts) if self._may_grow else None
                recent = [*recent, *lines.texts[-100:]][-100:]
                yield replace(lines, fingerprint=fingerprint)
                chunk = following
        waits = splitter.unfinished and (self._is_being_written or _looks_cut(splitter.unfinished, recent))
        if waits:
            self.remarks = [f"the last line, {splitter.unfinished[:100]!r}, has no end yet, and waits for it"]
        yield splitter.rest(with_unfinished=not waits)  # not in the fingerprint, since a line with no end may change

    def _next_size(self, position: int) -> int:
        """Return the bytes to read next.

        Large pieces are faster, but an agent keeps to small ones, to take short turns.
        """
        return CHUNK_BYTES if self._may_grow else min(max(4 * CHUNK_BYTES, position // 4), _LARGEST_CHUNK_BYTES)

    def recognises(self, fingerprints: Sequence[Fingerprint]) -> set[Fingerprint]:
        return recognised(self.batches(), fingerprints)


def _looks_cut(line: str, lines_before: list[str]) -> bool:
    """Tell whether the line ends in a shorter number than every line before it does."""
    own, *others = (len(_NUMBER_AT_END.findall(text[-40:])[0]) for text in (line, *lines_before))
    others = [length for length in others if length]
    return len(others) >= 5 and 0 < own < min(others)
