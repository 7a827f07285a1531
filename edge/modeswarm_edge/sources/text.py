"""Turns bytes into whole lines."""

import codecs
import io
import re
import zlib
from collections.abc import Iterable, Sequence

from modeswarm_edge.parsing.table import LONGEST_LINE, Fingerprint, Lines, PackedLines

CHUNK_BYTES = 1 << 18
_TO_FIRST_ACCENTED_LINE = re.compile(rb"[\0-\x7f]*.*")
_OPEN_QUOTE = re.compile(r'(?:^|[,;|\t]) *"(?:[^"]|"")*+$')
_CLOSING_QUOTE = re.compile(r'(?:[^"]|"")*+" *(?:[,;|\t]|$)')
_MOST_LINES_IN_A_CELL = 50


def encoding_of(head: bytes) -> str:
    """Guess the encoding from the first line that is not ASCII, so that a bad byte below cannot respell the header."""
    evidence = head if head.isascii() else next(_TO_FIRST_ACCENTED_LINE.finditer(head))[0]
    if evidence.isascii() and b"\0" not in evidence:  # chardet's models take 26 MB, over a third of a gateway's memory
        return "utf-8"
    import chardet

    return chardet.detect(evidence, encoding_era=chardet.EncodingEra.MODERN_WEB)["encoding"] or "utf-8"


class LineSplitter:
    """Splits bytes into lines. Of an endless line it keeps just enough for the parser to refuse it."""

    def __init__(self, encoding: str = "utf-8", joins_quoted_lines: bool = False) -> None:
        self._decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), translate=True)
        self._is_utf8 = codecs.lookup(encoding).name == "utf-8"
        self._joins_quoted_lines = joins_quoted_lines
        self._open_cell: list[str] = []  # the lines of a quoted cell that has not ended yet
        self._count = 0
        self.unfinished = ""

    def split(self, chunk: bytes, final: bool = False) -> Lines:
        is_decoded = self._is_utf8 and self._decoder.getstate() == (b"", 0) and chunk.isascii() and b"\r" not in chunk
        content = chunk if is_decoded else self._decoder.decode(chunk, final).encode(errors="replace")
        end = content.rfind(b"\n") + 1
        whole = b"".join([self.unfinished.encode(), memoryview(content)[:end]]) if end else b""
        rest = content[end:].decode() if end else self.unfinished + content.decode()
        self.unfinished = rest.removeprefix("\ufeff")[: LONGEST_LINE + 1]
        texts: Sequence[str] = PackedLines(whole.removeprefix(codecs.BOM_UTF8))
        if self._joins_quoted_lines and (self._open_cell or b'"' in whole):
            texts = self._join_quoted(texts)
        return self._numbered(texts)

    def rest(self, with_unfinished: bool = True) -> Lines:
        """Return the lines that are left at the end of the bytes."""
        last = [self.unfinished] if self.unfinished and with_unfinished else []
        texts = self._join_quoted(last) + self._open_cell
        self._open_cell = []
        return self._numbered(texts)

    def _numbered(self, texts: Sequence[str]) -> Lines:
        self._count += len(texts)
        return Lines(texts, start=self._count - len(texts))

    def _join_quoted(self, texts: Sequence[str]) -> list[str]:
        """Join the lines of a quoted cell into one, and add blank lines that keep the numbering."""
        whole: list[str] = []
        for text in texts:
            if self._open_cell and ('"' not in text.replace('""', "") or _CLOSING_QUOTE.match(text)):
                self._open_cell.append(text)
                if '"' in text and not _ends_in_quotes(joined := " ".join(self._open_cell)):
                    whole += [joined, *[""] * (len(self._open_cell) - 1)]
                    self._open_cell = []
                if len(self._open_cell) <= _MOST_LINES_IN_A_CELL:
                    continue
                text = self._open_cell.pop()
            whole += self._open_cell  # the quote was a stray one
            self._open_cell = [text] if _ends_in_quotes(text) else []
            whole += [] if self._open_cell else [text]
        return whole


def _ends_in_quotes(text: str) -> bool:
    is_odd = text.count('"') % 2 == 1
    return is_odd and len(text) <= LONGEST_LINE and text[0] not in "{[" and bool(_OPEN_QUOTE.search(text))


def extended(fingerprint: Fingerprint | None, texts: Sequence[str]) -> Fingerprint:
    """Return the fingerprint of a text after these further lines."""
    length, checksum = fingerprint or (0, 0)
    text = "\n".join(["", *texts] if length else texts)
    return Fingerprint(length + len(texts), zlib.crc32(text.encode(errors="replace"), checksum))


def recognised(batches: Iterable[Lines], fingerprints: Sequence[Fingerprint]) -> set[Fingerprint]:
    """Return the fingerprints with which these lines begin."""
    lengths = sorted({fingerprint.length for fingerprint in fingerprints}, reverse=True)
    found, running = set(), Fingerprint(0, 0)
    for lines in batches if lengths else ():
        while lengths and lengths[-1] <= lines.start + len(lines.texts):
            running = extended(running, lines.texts[running.length - lines.start : lengths.pop() - lines.start])
            found.add(running)
        if not lengths:
            break
        running = extended(running, lines.texts[running.length - lines.start :])
    return found.intersection(fingerprints)
