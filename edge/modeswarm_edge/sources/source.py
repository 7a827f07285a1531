"""The one way from an address to blocks of times and rows. The agent, probe, record and replay all use it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, takewhile

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.choose_channels import Situation
from modeswarm_edge.parsing.readings import CellReader, StateCodes
from modeswarm_edge.parsing.schema import Schema
from modeswarm_edge.parsing.syntax import NoReadings, Parser, parser_for
from modeswarm_edge.parsing.table import Lines, Table, table_of
from modeswarm_edge.parsing.tally import Tally
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.rows.track import NO_ROWS, Block, Clock, Track
from modeswarm_edge.rows.zones import find_zone
from modeswarm_edge.sources import sampling
from modeswarm_edge.sources.addresses import transport_for
from modeswarm_edge.sources.bookmarks import Bookmark, Progress
from modeswarm_edge.sources.documents import Document
from modeswarm_edge.sources.transport import NOTHING, Batch

MOST_DEVICES = 10_000  # in one source


@dataclass(frozen=True)
class SourceMemory:
    """What a source takes over from an earlier run."""

    channels: Sequence[Channel] = ()
    last_values: dict[str, float] = field(default_factory=dict)  # by channel key
    state_codes: StateCodes = field(default_factory=dict)
    bookmarks: Sequence[Bookmark] = ()


class Source:
    """Iterate over it for blocks. `schema` is None until the first lines have been understood.

    A live source yields an empty block several times a second. `may_grow` says that a file will be read again.
    """

    def __init__(
        self, address: str, settings: config.Source, memory: SourceMemory | None = None, *, may_grow: bool = False
    ) -> None:
        self.address = address
        self.settings = settings
        self.memory = memory or SourceMemory()
        find_zone(settings.timezone)  # so that a wrong name is refused at once
        try:
            self.transport = transport_for(address, settings, may_grow)
        except Refusal as error:
            raise self._named(error) from error
        if settings.period and not self.transport.is_live:
            raise Refusal(f"{address} is a file, and period joins live sources by the clock; leave period out")
        self.schema: Schema | None = None
        self.clock = Clock.NONE
        self.tally = Tally()
        self.tracks: dict[str, Track] = {}  # by device; under the name "" unless the source is parted by a field
        self.parser: Parser | None = None
        self.progress: Progress | None = None
        self._is_ending = False
        self._clock_offset = time.time() - time.monotonic()

    @property
    def channels(self) -> tuple[Channel, ...]:
        return tuple(each.channel for each in self.schema.channels) if self.schema else ()

    @property
    def usable_rows(self) -> int:
        return sum(track.usable_rows for track in self.tracks.values())

    @property
    def refused_lines(self) -> int:
        return self.tally.refused.counts.total()

    def end(self) -> None:
        """Read no more, but make the best of the lines that have come."""
        self._is_ending = True

    def remember(self) -> SourceMemory:
        """What the next run needs, to go on after the last block."""
        last_values = dict(self.memory.last_values)
        for track in self.tracks.values():
            pairs = zip(self.channels, track.last_values.tolist(), strict=True)
            last_values = {channel.key: value for channel, value in pairs if np.isfinite(value)}
        bookmarks = self.progress.bookmarks if self.progress else self.memory.bookmarks
        return SourceMemory(self.channels, last_values, self.memory.state_codes, bookmarks)

    def __iter__(self) -> Iterator[Block]:
        try:
            with closing(self.transport.batches()) as batches:
                arrivals = ((batch, self.now()) for batch in takewhile(lambda _: not self._is_ending, batches))
                head: list[tuple[Batch, float]] = []
                if self.transport.is_live:
                    yield from self._understand_live(arrivals, head)
                else:
                    sample = sampling.sample_file(self.transport.batches())
                    self.schema = sampling.detect(sample, self.transport.kind, self.settings, self._situation())
                if self.schema:
                    yield from self._read(self.schema, chain(head, arrivals))
        except Refusal as error:
            raise self._named(error) from error

    def _named(self, error: Refusal) -> Refusal:
        return Refusal(str(error) if str(error).startswith(self.address) else f"{self.address}: {error}")

    def now(self) -> float:
        """Unix seconds that never jump, whatever is done to the machine's clock."""
        return time.monotonic() + self._clock_offset

    def _situation(self) -> Situation:
        return Situation(self.transport.is_live, self.memory.channels)

    def _understand_live(
        self, arrivals: Iterator[tuple[Batch, float]], kept: list[tuple[Batch, float]]
    ) -> Iterator[Block]:
        """Gather batches until they give the schema, and leave them in `kept`."""
        head = sampling.LiveHead(self.transport.kind, self.settings, self._situation())
        for arrival in chain(arrivals, [None]):
            try:
                self.schema = head.add(*(arrival or (NOTHING, self.now())), is_last=arrival is None)
            except NoReadings:
                if arrival is None and not self._is_ending:
                    raise
                for batch, _ in head.arrivals:
                    example = batch.texts[0] if isinstance(batch, Lines) else None
                    self.tally.refused.add("no reading", sampling.size_of(batch), example)
                head = sampling.LiveHead(self.transport.kind, self.settings, self._situation())
            if self.schema:
                kept += head.arrivals
                return
            yield NO_ROWS

    def _read(self, schema: Schema, arrivals: Iterator[tuple[Batch, float]]) -> Iterator[Block]:
        self.clock = self._choose_clock(schema)
        is_written_anew = schema.newest_first or schema.needs_sorting or isinstance(self.transport, Document)
        by_time = is_written_anew and (self.clock == Clock.DATED or schema.newest_first or schema.needs_sorting)
        self.progress = progress = Progress(self.address, self.transport, self.memory.bookmarks, by_time)
        cells = CellReader(schema, self.settings, self.tally, self.memory.state_codes)
        has_begun = False
        for batch, arrival in arrivals:
            if isinstance(batch, Lines) and batch.texts and self.transport.fingerprint:
                if has_begun and batch.start == 0:
                    progress.start_another_file()
                has_begun = True
            by_device = cells.read(self._table(batch, schema))
            for device, readings in by_device.items():
                for block in self._track(device, schema).push(readings, arrival):
                    yield progress.unlearned(block)._replace(device=device)
            if self.transport.is_live or schema.newest_first or schema.needs_sorting:
                yield NO_ROWS  # so that the reader keeps its turn while rows are held back
        for device, track in self.tracks.items():
            for block in track.finish(self.now()) if self.transport.is_live or not self._is_ending else ():
                yield progress.unlearned(block)._replace(device=device)

    def _table(self, batch: Batch, schema: Schema) -> Table:
        if isinstance(batch, Table):
            return batch
        if not batch.texts:
            return table_of([], [])
        self.parser = self.parser or parser_for(schema.syntax, schema.used_fields, schema.numeric_fields)
        return self.parser.parse(batch)

    def _choose_clock(self, schema: Schema) -> Clock:
        if self.settings.period:
            return Clock.ARRIVAL
        if schema.time and schema.time.is_dated:
            return Clock.DATED
        if schema.time and not self.transport.is_realtime:  # a board's own seconds start again at each reset
            return Clock.ELAPSED
        if self.settings.rate:
            return Clock.RATE
        return Clock.ARRIVAL if self.transport.is_live else Clock.NONE

    def _track(self, device: str, schema: Schema) -> Track:
        if device not in self.tracks:
            if len(self.tracks) == MOST_DEVICES:
                raise Refusal(f"{schema.device_by} names over {MOST_DEVICES:,} devices; check --device-by")
            last_values = np.array([self.memory.last_values.get(channel.key, np.nan) for channel in self.channels])
            self.tracks[device] = Track(schema, self.settings, self.clock, self.tally, last_values)
        return self.tracks[device]
