"""Reads one recording, once, into a file of blocks. It runs in a process of its own, and does not need numba."""

import pickle
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.readings import StateCodes
from modeswarm_edge.parsing.schema import Schema
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.rows.track import Block, Clock
from modeswarm_edge.sources.addresses import naming
from modeswarm_edge.sources.notices import Announcement, announcements
from modeswarm_edge.sources.source import Source, SourceMemory
from modeswarm_host.replay.recordings import Recording
from modeswarm_host.replay.templates import Template, has_fitted

_VALUES_A_BLOCK = 1 << 18  # small blocks are joined up to this


class Origin(NamedTuple):
    """Of a file's blocks."""

    address: str
    channels: tuple[Channel, ...]
    clock: Clock
    is_long: bool  # its rows are made of several lines


@dataclass
class SpooledFile:
    path: Path
    offset: int  # of its first block in the spool
    blocks: int = 0
    origin: Origin | None = None
    devices: set[str] = field(default_factory=set)
    refused_lines: int = 0
    announcements: list[Announcement] = field(default_factory=list)
    refusal: Refusal | None = None


class Spool(NamedTuple):
    path: Path
    files: list[SpooledFile]
    state_codes: StateCodes

    def blocks_of(self, file: SpooledFile) -> Iterator[Block]:
        with self.path.open("rb") as stored:
            stored.seek(file.offset)
            yield from (pickle.load(stored) for _ in range(file.blocks))


def spool(
    recording: Recording,
    settings: config.Source,
    expected: tuple[Channel, ...],
    state_codes: StateCodes,
    path: Path,
    template: Template | None = None,
) -> Spool:
    """`expected` are the channels that the recording keeps, if it has them."""
    files = []
    with path.open("wb") as stored:
        for each in _in_time_order(recording.files, settings):
            memory = SourceMemory(expected, state_codes=state_codes)
            file = template and _read_by_template(each, settings, memory, stored, template)
            files.append(file or _read(each, settings, memory, stored)[0])
            # A device's later files keep the channels of its first, even on a day when a state never changes.
            first = next((each.origin for each in files if each.origin and not each.refusal), None)
            expected = first.channels if first and not settings.device_by else expected
    return Spool(path, files, state_codes)


def _read_by_template(
    path: Path, settings: config.Source, memory: SourceMemory, stored: BinaryIO, template: Template
) -> SpooledFile | None:
    if not template.may_fit(path):
        return None
    file, source = _read(path, settings, memory, stored, template.schema)
    return file if source and has_fitted(source) else None


def _read(
    path: Path, settings: config.Source, memory: SourceMemory, stored: BinaryIO, schema: Schema | None = None
) -> tuple[SpooledFile, Source | None]:
    file = SpooledFile(path, stored.tell())
    try:
        source = Source(str(path), settings, memory)
        if schema:
            source.settle(schema)
        for block in _joined(each for each in _blocks(source) if len(each.rows)):
            if block.device:
                topics.level(block.device)  # refuses a name that no device can have
            file.devices.add(block.device)
            pickle.dump(block, stored, pickle.HIGHEST_PROTOCOL)
            file.blocks += 1
    except Refusal as error:
        file.refusal = error
        return file, None
    file.origin = Origin(source.address, source.channels, source.clock, bool(source.schema and source.schema.long))
    file.announcements = list(announcements(source))
    file.refused_lines = source.refused_lines
    if not source.usable_rows:
        file.refusal = Refusal(f"{path} has no usable row; `modeswarm-edge probe` shows why")
    return file, source


def _blocks(source: Source) -> Iterator[Block]:
    """As iterating over it gives them; but a thread parses one batch ahead, most of which needs no interpreter lock."""
    source.prepare()
    with naming(source.address), closing(source.transport.batches()) as batches, ThreadPoolExecutor(1) as parser:
        tables = map(source.parse, batches)
        coming = parser.submit(next, tables, None)
        while (table := coming.result()) is not None:
            coming = parser.submit(next, tables, None)
            yield from source.take(table, arrival=0.0)
    yield from source.finish(now=0.0)


def _joined(blocks: Iterator[Block]) -> Iterator[Block]:
    waiting: dict[str, list[Block]] = {}  # by device
    values = 0

    def flush() -> Iterator[Block]:
        for device, own in waiting.items():
            yield Block(*(np.concatenate(arrays) for arrays in zip(*(each[:-1] for each in own), strict=True)), device)  # type: ignore[call-arg, arg-type]
        waiting.clear()

    for block in blocks:
        waiting.setdefault(block.device, []).append(block)
        values += block.rows.size
        if values >= _VALUES_A_BLOCK:
            values = 0
            yield from flush()
    yield from flush()


def _in_time_order(files: tuple[Path, ...], settings: config.Source) -> list[Path]:
    """Names such as 31-03-2026 do not sort as their days do. Files without dates stay in their names' order."""

    def start_of(path: Path) -> float:
        try:
            source = Source(str(path), settings)
            start = next((block.times[0] for block in source if len(block.times)), np.inf)
        except Refusal:  # it is reported when the file is read
            return np.inf
        return start if source.clock == Clock.DATED and np.isfinite(start) else np.inf

    return sorted(files, key=start_of) if len(files) > 1 else list(files)
