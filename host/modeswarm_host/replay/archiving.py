"""Parses a file, once, into an archive of its rows. It may run in a process of its own.

Each device of the file gets a file of its own. An archive that is kept has compressed chunks, as a gateway's has, with
two more columns: whether each line gave a usable row, and where it stands. One that lasts for a single command has the
blocks as they are in memory, which is ten times as quick to read.
"""

import hashlib
import logging
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.archive.chunks import Head, describe, encode_chunk
from modeswarm_edge.errors import Refusal
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.parsing.choose_channels import NEW
from modeswarm_edge.parsing.readings import StateCodes
from modeswarm_edge.parsing.roles import TOTAL
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.roles import Told
from modeswarm_edge.rows.block import Block, Clock
from modeswarm_edge.sources.addresses import naming
from modeswarm_edge.sources.documents import Workbook
from modeswarm_edge.sources.notices import Announcement, announcements
from modeswarm_edge.sources.source import Source, SourceMemory
from modeswarm_edge.sources.track_notices import of_time
from modeswarm_host.replay.archived import ACCOUNTS, ArchivedFile, Origin, Stream
from modeswarm_host.replay.matching import gained_energy, with_later_file
from modeswarm_host.replay.recordings import Recording
from modeswarm_host.replay.sheets import arranged

_VALUES_A_BLOCK = 1 << 17  # small blocks are joined up to this


Listener = Callable[[Block, tuple[Channel, ...]], None]


class Destination(NamedTuple):
    folder: Path
    compresses: bool  # which is worth it only for an archive that is kept
    listener: Listener | None = None  # gets each block too


def archive_recording(
    recording: Recording,
    settings: config.Source,
    expected: tuple[Channel, ...],
    state_codes: StateCodes,
    folder: Path,
    listener: Listener | None = None,
) -> tuple[list[ArchivedFile], StateCodes]:
    """Archive the recording's files in the order of time. It keeps the `expected` channels, if it has them."""
    files: list[ArchivedFile] = []
    channels: tuple[Channel, ...] = ()
    for number, each in enumerate(_in_time_order(recording.files, settings)):
        destination = Destination(folder.with_name(f"{folder.name}-{number}"), compresses=False, listener=listener)
        own, _ = archive_file(each, settings, channels or expected, state_codes, destination)
        files += own
        # A device's later files keep the channels of its first, even on a day when a state never changes.
        for file in own:
            if file.channels and not (file.refusal or settings.device_by):
                channels = with_later_file(channels or file.channels, file.channels)
    return files, state_codes


def archive_file(
    path: Path,
    settings: config.Source,
    expected: tuple[Channel, ...],
    state_codes: StateCodes,
    destination: Destination,
    told: Told | None = None,
) -> tuple[list[ArchivedFile], StateCodes]:
    """Return one file, or the sheets of a workbook that belong together; and the codes, which it has added to."""
    memory = SourceMemory(expected, state_codes=state_codes)
    try:
        source = _opened(partial(Source, str(path), settings, told=told), memory)
    except Refusal as error:
        return [ArchivedFile(path, destination.folder, refusal=str(error))], state_codes
    files, workbook = [_archive_source(source, path, destination)], source.transport
    if not isinstance(workbook, Workbook) or settings.sheet or settings.device_by or files[0].refusal:
        return files, state_codes
    largest, *others = workbook.sheets
    memory = memory if files[0].is_nameless else replace(memory, channels=source.channels)
    sheets = {largest: files[0]}
    for name in others:
        sheet = workbook.of_sheet(name)
        source = _opened(partial(Source, f"{path} ({name})", settings, transport=sheet, told=told), memory)
        sheets[name] = _archive_source(source, path, destination._replace(listener=None))
    files, arrangement = arranged(sheets)
    if arrangement:
        text = f"{path}: {arrangement}"
        kept = [each for each in files[0].announcements if each.key.removeprefix(f"{path} ") not in workbook.remarks]
        files[0].announcements = [*kept, Announcement(logging.WARNING, text, text)]
    return files, state_codes


def _opened(open_with: Callable[[SourceMemory], Source], memory: SourceMemory) -> Source:
    """Open a source that keeps to the remembered channels, unless it would lose some energy by that."""
    source = open_with(memory)
    if not memory.channels:
        return source
    with suppress(Refusal):  # it is reported when the file is read
        source.prepare()
        if source.schema and {NEW, TOTAL} & {*source.schema.ignored.values()}:
            (afresh := open_with(replace(memory, channels=()))).prepare()
            return afresh if gained_energy(source.channels, afresh.channels) else source
    return source


def _archive_source(source: Source, path: Path, destination: Destination) -> ArchivedFile:
    file = ArchivedFile(path, destination.folder, is_compressed=destination.compresses)
    file.folder.mkdir(parents=True, exist_ok=True)
    try:
        for block in _joined(each for each in _blocks(source) if len(each.rows)):
            if block.device not in file.streams:
                topics.level(block.device or "any")  # refuses a name that no device can have
                name = hashlib.sha256(repr((source.address, block.device)).encode()).hexdigest()[:16]
                file.streams[block.device] = Stream(name)
            stream, times = file.streams[block.device], block.times[block.usable]
            stream.chunks += 1
            stream.usable_rows += len(times)
            stream.start = float(np.fmin.reduce(times, initial=stream.start))
            stream.end = float(np.fmax.reduce(times, initial=stream.end))
            with (file.folder / stream.file).open("ab") as chunks:
                if file.is_compressed:
                    samples = Samples(np.c_[block.rows, block.usable, block.lines], block.times, block.elapsed)
                    chunks.write(encode_chunk(describe(Head((*source.channels, *ACCOUNTS)), samples)))
                else:
                    pickle.dump(block, chunks, protocol=5)
            if destination.listener:
                destination.listener(block, source.channels)
    except Refusal as error:
        file.refusal = str(error)
        return file
    for device, stream in file.streams.items():
        track = source.tracks[device]
        stream.pace, stream.unknown = track.stopwatch.own_pace, track.stopwatch.unknown
        stream.longest_bridge, stream.meters = track.stopwatch.pace_in_force.longest_interval, track.meter_ends
        stream.last_seconds = track.last_seconds
        stream.notices = [notice.text for notice in of_time(source, track)]
    file.origin = Origin(source.address, source.channels, source.clock, bool(source.schema and source.schema.long))
    file.announcements = list(announcements(source))
    file.refused_lines, file.balance = source.refused_lines, source.balance
    if not source.usable_rows:
        file.refusal = f"{file.path} has no usable row; `modeswarm-edge probe` shows why"
    return file


def _blocks(source: Source) -> Iterator[Block]:
    """Yield the source's blocks, while a thread parses the next batch. Most of that needs no interpreter lock."""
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
        yield from (Block.joined(own) if len(own) > 1 else own[0] for own in waiting.values())
        waiting.clear()

    for block in blocks:
        waiting.setdefault(block.device, []).append(block)
        values += block.rows.size
        if values >= _VALUES_A_BLOCK:
            values = 0
            yield from flush()
    yield from flush()


def _in_time_order(files: tuple[Path, ...], settings: config.Source) -> list[Path]:
    """Sort the files by their first time.

    Names such as 31-03-2026 do not sort as their days do. Files without dates stay in their names' order.
    """

    def start_of(path: Path) -> float:
        try:
            source = Source(str(path), settings)
            start = next((block.times[0] for block in source if len(block.times)), np.inf)
        except Refusal:  # it is reported when the file is read
            return np.inf
        return start if source.clock == Clock.DATED and np.isfinite(start) else np.inf

    return sorted(files, key=start_of) if len(files) > 1 else list(files)
