"""Describes a file that has been parsed into an archive, and reads its blocks back."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from modeswarm_edge.archive.chunks import chunks_in
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing import names
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.rows.balance import Balance
from modeswarm_edge.rows.block import Block, Clock
from modeswarm_edge.rows.meters import Ends
from modeswarm_edge.rows.pace import Pace
from modeswarm_edge.rows.stopwatch import Unknown
from modeswarm_edge.sources.notices import Announcement

ACCOUNTS = Channel("usable"), Channel("line")  # the last two columns of a compressed chunk


class DamagedArchive(Refusal):
    pass


class Origin(NamedTuple):
    """Describes the file that some blocks come from."""

    address: str
    channels: tuple[Channel, ...]
    clock: Clock
    is_long: bool  # its rows are made of several lines


@dataclass
class Stream:
    """Describes one device's rows in one file."""

    file: str  # of its chunks, in the archive's folder
    chunks: int = 0
    usable_rows: int = 0
    start: float = np.inf  # of those rows
    end: float = -np.inf
    last_seconds: float = 0.0  # for which its last row lasts
    pace: Pace = field(default_factory=Pace)
    longest_bridge: float = 0.0  # the longest silence over which a meter's step is spread
    meters: dict[str, dict[str, Ends]] = field(default_factory=dict)  # by the channel's key, and then by its fields
    unknown: list[Unknown] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)  # what its hours rest on

    def overlaps(self, other: "Stream") -> bool:
        return self.start < other.end and other.start < self.end

    def overlaps_mostly(self, other: "Stream") -> bool:
        """Tell whether the two share over half of the shorter one's time."""
        shared = min(self.end, other.end) - max(self.start, other.start)
        return shared > 0.5 * min(self.end - self.start, other.end - other.start)


@dataclass
class ArchivedFile:
    path: Path
    folder: Path  # of its archive
    origin: Origin | None = None
    streams: dict[str, Stream] = field(default_factory=dict)  # under "", unless a field parts it into devices
    refused_lines: int = 0
    balance: Balance = field(default_factory=Balance)
    name: str = ""  # of the file as the user knows it, or of its sheet
    is_context: bool = False  # it is every device's, and gives them no rows of its own
    announcements: list[Announcement] = field(default_factory=list)
    refusal: str = ""  # why it cannot be read
    is_compressed: bool = True

    @property
    def is_dated(self) -> bool:
        return bool(self.origin and self.origin.clock.is_unix and not self.refusal)

    @property
    def channels(self) -> tuple[Channel, ...]:
        return self.origin.channels if self.origin else ()

    @property
    def keys(self) -> frozenset[str]:
        """Return the keys of its channels."""
        return frozenset(channel.key for channel in self.channels)

    @property
    def is_nameless(self) -> bool:
        """Tell whether its one channel has a name that says nothing, such as "value"."""
        return len(self.keys) == 1 and all(names.is_value(key) or names.is_unnamed(key) for key in self.keys)

    def blocks(self, device: str) -> Iterator[Block]:
        stream = self.streams[device]
        if not self.is_compressed:
            with (self.folder / stream.file).open("rb") as file:
                yield from (pickle.load(file) for _ in range(stream.chunks))
            return
        filed = list(chunks_in(self.folder / stream.file))
        try:
            if len(filed) != stream.chunks:
                raise Refusal(f"{self.folder / stream.file} is cut short")
            for each in filed:
                values, times, elapsed = each.read().samples
                rows, (usable, lines) = values[:, : -len(ACCOUNTS)], values[:, -len(ACCOUNTS) :].T
                yield Block(times, np.ascontiguousarray(rows), elapsed, usable > 0, lines.astype(int), device)
        except Refusal as error:
            raise DamagedArchive(str(error)) from error
