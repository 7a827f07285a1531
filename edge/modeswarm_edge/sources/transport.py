"""The one interface that every kind of source has."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import NamedTuple

from modeswarm_edge.parsing.table import Lines, Table

Batch = Lines | Table  # text for a parser, or fields that are already apart
Batches = Generator[Batch, None, None]

TICK_SECONDS = 0.2
NOTHING = Lines([])


class Fingerprint(NamedTuple):
    """Tells a file by its content, whatever its name: so many lines or bytes from its start have this checksum."""

    length: int
    checksum: int


class Transport(ABC):
    is_live = True  # otherwise it ends, and `batches` starts from the beginning at each call
    is_realtime = True  # a line comes when it is measured; a pipe may as well carry a recording
    fingerprint: Fingerprint | None = None  # of what a file has yielded so far
    remarks: Sequence[str] = ()  # on what a file left unread
    kind = ""  # the format's name, where it yields tables

    @abstractmethod
    def batches(self) -> Batches:
        """A live one yields NOTHING after each silent tick, so that its reader can keep time and stop."""

    def recognises(self, fingerprints: Sequence[Fingerprint]) -> set[Fingerprint]:
        """Those with which the file begins."""
        return set()
