"""Follows a text file that is still being written, through rotation, as `tail -F` does."""

import os
import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.table import Fingerprint, Lines
from modeswarm_edge.sources.text import CHUNK_BYTES, LineSplitter, encoding_of, extended
from modeswarm_edge.sources.text_file import TextFile
from modeswarm_edge.sources.transport import NOTHING, TICK_SECONDS, Transport

_REMEMBERED_BYTES = 256


class FollowedFile(Transport):
    is_realtime = False

    def __init__(self, path: Path, settings: config.Source) -> None:
        if path.suffix.lower() == ".gz":
            raise Refusal(f"{path} is compressed, and cannot be followed; leave --follow out")
        self._path = path
        self._settings = settings

    def batches(self) -> Generator[Lines, None, None]:
        while True:
            with suppress(FileNotFoundError), self._path.open("rb", buffering=0) as file:
                yield from self._until_replaced(file)
            time.sleep(TICK_SECONDS)
            yield NOTHING

    def recognises(self, fingerprints: Sequence[Fingerprint]) -> set[Fingerprint]:
        if not self._path.is_file() or not self._path.stat().st_size:
            return set()
        return TextFile(self._path, self._settings, may_grow=True).recognises(fingerprints)

    def _until_replaced(self, file: BinaryIO) -> Generator[Lines, None, None]:
        splitter = fingerprint = None
        latest_bytes = b""
        while _still_holds(file, latest_bytes):
            # Asked before the read, so that the old file's last lines are not lost.
            replaced = self._names_another(file)
            if chunk := file.read(CHUNK_BYTES):
                if not splitter:
                    splitter = LineSplitter(self._settings.encoding or encoding_of(chunk), joins_quoted_lines=True)
                latest_bytes = (latest_bytes + chunk)[-_REMEMBERED_BYTES:]
                lines = splitter.split(chunk)
                fingerprint = extended(fingerprint, lines.texts)
                yield replace(lines, fingerprint=fingerprint)
            elif replaced:
                return
            else:
                time.sleep(TICK_SECONDS)
                yield NOTHING

    def _names_another(self, file: BinaryIO) -> bool:
        """Tell whether the path now names another file with content.

        Until then, the logger may write to the old one.
        """
        try:
            named = self._path.stat()
        except FileNotFoundError:
            return False
        return named.st_size > 0 and not os.path.samestat(named, os.fstat(file.fileno()))


def _still_holds(file: BinaryIO, latest_bytes: bytes) -> bool:
    """Tell whether the file still holds what was read, and has not been cut short or rewritten in place."""
    file.seek(-len(latest_bytes), os.SEEK_CUR)
    return file.read(len(latest_bytes)) == latest_bytes
