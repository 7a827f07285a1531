"""Turns an address into blocks of times and rows. The agent, probe, record and replay all read through it."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import takewhile

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.choose_channels import Situation
from modeswarm_edge.parsing.numbers import LARGEST
from modeswarm_edge.parsing.readings import CellReader, StateCodes
from modeswarm_edge.parsing.schema import Schema
from modeswarm_edge.parsing.syntax import NoReadings, Parser, parser_for
from modeswarm_edge.parsing.table import Fingerprint, Lines, Table
from modeswarm_edge.parsing.tally import NO_READING, Tally
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.conditions import Term, parse_formula
from modeswarm_edge.protocol.roles import Told
from modeswarm_edge.rows.balance import Balance
from modeswarm_edge.rows.block import NO_ROWS, Block, Clock
from modeswarm_edge.rows.track import Track
from modeswarm_edge.sources import sampling
from modeswarm_edge.sources.addresses import naming, open_transport
from modeswarm_edge.sources.bookmarks import Bookmark, Progress
from modeswarm_edge.sources.clock import steady_time
from modeswarm_edge.sources.documents import Document
from modeswarm_edge.sources.transport import NOTHING, Batch, Transport

MOST_DEVICES = 10_000  # in one source
_KEPT_LINES = 200


@dataclass(frozen=True)
class SourceMemory:
    """Holds what a source takes over from an earlier run."""

    channels: Sequence[Channel] = ()
    last_values: dict[str, float] = field(default_factory=dict)  # by channel key; none for a steady key of live lines
    state_codes: StateCodes = field(default_factory=dict)
    bookmarks: Sequence[Bookmark] = ()


Recall = Callable[[str], SourceMemory | None]


class Source:
    """Yields a source's blocks. Iterate over it, or read its transport elsewhere and give it each batch.

    `schema` is None until the first lines have been understood. `may_grow` says that a file will be read again.
    `recall` is asked once for each device that shows up: it gives that device's memory, or None to refuse it.
    A transport that is parted has one Source for each `part`. `told` is what its group says of its fields.
    """

    def __init__(
        self,
        address: str,
        settings: config.Source,
        memory: SourceMemory | None = None,
        *,
        may_grow: bool = False,
        transport: Transport | None = None,
        part: str = "",
        recall: Recall | None = None,
        is_one_of_many: bool = False,
        told: Told | None = None,
    ) -> None:
        self.address = address
        self.settings = settings
        self.memory = memory or SourceMemory()
        self.part = part
        self.told = told or Told()
        self.transport = transport or open_transport(address, settings, may_grow)
        self.schema: Schema | None = None
        self.clock = Clock.NONE
        self.tally = Tally()
        self.tracks: dict[str, Track] = {}  # by device; under the name "" unless the source is parted by a field
        self.progress: dict[str, Progress] = {}  # by device too
        self.parser: Parser | None = None
        self._recall = recall or self._recall_any
        self._recognises = functools.cache(self.transport.recognises)  # each call reads the file
        self._is_one_of_many = is_one_of_many
        self._head: sampling.LiveHead | None = None
        self._sample: list[Batch] = []  # that a live source's schema came from
        self._cells: CellReader | None = None
        self._fingerprint: Fingerprint | None = None
        self._is_ending = False
        self._formulas: dict[str, Term] = {}  # by the name of the derived channel

    @property
    def name(self) -> str:
        return f"{self.address} ({self.part!r})" if self.part else self.address

    @property
    def channels(self) -> tuple[Channel, ...]:
        """Return the channels of its blocks: those that are read, and then the derived ones."""
        return (*self.read_channels, *map(Channel, self._formulas))

    @property
    def read_channels(self) -> tuple[Channel, ...]:
        return tuple(each.channel for each in self.schema.channels) if self.schema else ()

    @property
    def usable_rows(self) -> int:
        return sum(track.usable_rows for track in self.tracks.values())

    @property
    def refused_lines(self) -> int:
        return self.tally.refused.counts.total()

    @property
    def balance(self) -> Balance:
        tally = self.tally
        own = Balance(tally.lines_seen, left_out=tally.refused.counts + tally.passed_over.counts)
        return Balance.added([own, *(track.balance for track in self.tracks.values())])

    def take_told(self, told: Told) -> Schema | None:
        """Note what its group now says. Return the new schema, if that gives a live source other channels."""
        self.told = told
        if not (self.schema and self._sample):
            return None
        situation = self._situation()._replace(known=self.read_channels, steady=())
        schema = sampling.detect(self._sample, self.transport.kind, self.settings, situation)
        return None if schema.channels == self.schema.channels else schema

    def start_again(self, schema: Schema) -> None:
        """Read the further lines by this schema. Each device is recalled anew."""
        self.tracks, self.progress = {}, {}
        self._settle(schema)
        if self.parser:
            syntax = replace(schema.syntax, preamble_lines=0)
            self.parser = parser_for(syntax, schema.used_fields, schema.field_types)

    def end(self) -> None:
        """Read no more, but make the best of the lines that have come."""
        self._is_ending = True

    def remember(self, device: str = "") -> SourceMemory:
        """Return what the next run needs to go on after this device's last block."""
        track = self.tracks[device]
        has_keyed_lines = self.transport.is_live and self.schema is not None and not self.schema.syntax.columns
        values = np.where(track.is_steady & has_keyed_lines, np.nan, track.last_values)
        pairs = zip(self.read_channels, values.tolist(), strict=True)
        last_values = {channel.key: value for channel, value in pairs if np.isfinite(value)}
        return SourceMemory(self.channels, last_values, self.memory.state_codes, self.progress[device].bookmarks)

    def __iter__(self) -> Iterator[Block]:
        """Yield the blocks. An empty one follows each batch, so that the reader gets its turn while nothing comes."""
        self.prepare()
        with naming(self.address), closing(self.transport.batches()) as batches:
            for batch in takewhile(lambda _: not self._is_ending, batches):
                yield from self.take(batch, steady_time())
                yield NO_ROWS
        yield from self.finish(steady_time())

    def prepare(self) -> None:
        """Detect a file's schema from a sample of all of it. Call this before its first batch is taken."""
        if not self.transport.is_live and not self.schema:
            with naming(self.address):
                sample = sampling.sample_file(self.transport.batches())
                self._settle(sampling.detect(sample, self.transport.kind, self.settings, self._situation()))

    def take(self, batch: Batch, arrival: float) -> Iterator[Block]:
        """Yield the blocks that this batch gives. A live source must be given NOTHING at each silent tick."""
        with naming(self.address):
            for each in [(batch, arrival)] if self.schema else self._understand(batch, arrival, is_last=False):
                yield from self._read(*each)

    def parse(self, batch: Batch) -> Table:
        """Parse a batch by the known schema. `take` calls this, unless another thread has parsed the batch ahead."""
        if isinstance(batch, Table):
            return batch
        assert self.schema
        self.parser = self.parser or parser_for(self.schema.syntax, self.schema.used_fields, self.schema.field_types)
        return self.parser.parse(batch)

    def finish(self, now: float) -> Iterator[Block]:
        with naming(self.address):
            for each in [] if self.schema else self._understand(NOTHING, now, is_last=True):
                yield from self._read(*each)
            if self.transport.is_live or not self._is_ending:
                for device, track in self.tracks.items():
                    yield from self._unlearned(device, track.finish(now))

    def _situation(self) -> Situation:
        transport, part = self.transport, self.part
        derived = {name.casefold() for name in self.settings.derived}
        known = [channel for channel in self.memory.channels if channel.key not in derived]
        units, named = transport.units_of(part), transport.named_fields(part)
        steady = [channel for channel in known if channel.key not in self.memory.last_values]
        return Situation(
            transport.is_live, known, units, named, transport.is_partial(part), steady=steady, told=self.told
        )

    def _understand(self, batch: Batch, arrival: float, is_last: bool) -> list[tuple[Batch, float]]:
        """Gather a live source's batches until they give the schema, and then return them all."""
        head = self._head or sampling.LiveHead(self.transport.kind, self.settings, self._situation())
        self._head = head if head.arrivals or sampling.size_of(batch) else None
        try:
            schema = head.add(batch, arrival, is_last)
        except NoReadings:
            if is_last and not self._is_ending:
                raise
            for refused, _ in head.arrivals:
                example = refused.texts[0] if isinstance(refused, Lines) else None
                self.tally.refused.add(NO_READING, sampling.size_of(refused), example)
                self.tally.lines_seen += sampling.size_of(refused)
            self._head = None
            return []
        if not schema:
            return []
        self._settle(schema)
        self._head, self._sample = None, head.sample(_KEPT_LINES)
        return head.arrivals

    def _settle(self, schema: Schema) -> None:
        self.clock = self._choose_clock(schema)
        self._cells = CellReader(schema, self.settings, self.tally, self.memory.state_codes)
        names = [each.channel.name for each in schema.channels]
        if taken := {name.casefold() for name in names} & {name.casefold() for name in self.settings.derived}:
            raise Refusal(f'"{min(taken)}" is a channel already; give the derived one another name')
        self._formulas = {name: parse_formula(text, names) for name, text in self.settings.derived.items()}
        self.schema = schema

    def _read(self, batch: Batch, arrival: float) -> Iterator[Block]:
        assert self.schema and self._cells
        if not sampling.size_of(batch):
            for device, track in self.tracks.items() if self.settings.period or self.schema.long else ():
                yield from self._unlearned(device, track.pass_time(arrival))
            return
        if batch.fingerprint and self._fingerprint and isinstance(batch, Lines) and batch.start == 0:
            self._recognises.cache_clear()
            for progress in self.progress.values():
                progress.start_another_file()
        self._fingerprint = batch.fingerprint or self._fingerprint
        for device, readings in self._cells.read(self.parse(batch)).items():
            if device in self.tracks or self._take_up(device, self.schema):
                yield from self._unlearned(device, self.tracks[device].push(readings, arrival))
            else:
                self.tally.refused.add("is from a device that was not taken up", int(readings.counts.sum()), device)

    def _unlearned(self, device: str, blocks: Iterator[Block]) -> Iterator[Block]:
        for block in blocks:
            if self._formulas:
                rows = np.column_stack([block.rows, *(each.on(block.rows) for each in self._formulas.values())])
                is_no_number = ~(np.abs(rows) <= LARGEST)
                for name, flags in zip(
                    self._formulas, is_no_number[block.usable, -len(self._formulas) :].T, strict=True
                ):
                    self.tally.underived.add(name, int(flags.sum()))
                block = block._replace(rows=np.where(is_no_number, np.nan, rows))
            yield self.progress[device].unlearned(block, self._fingerprint)._replace(device=device)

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

    def _recall_any(self, device: str) -> SourceMemory:
        if len(self.tracks) == MOST_DEVICES:
            raise Refusal(f"{self.settings.device_by} names over {MOST_DEVICES:,} devices; check --device-by")
        return self.memory

    def _take_up(self, device: str, schema: Schema) -> bool:
        memory = self._recall(device)
        if not memory:
            return False
        last_values = np.array([memory.last_values.get(channel.key, np.nan) for channel in self.read_channels])
        track = Track(schema, self.settings, self.clock, last_values, self.transport.is_live, self._is_one_of_many)
        self.tracks[device] = track
        is_unordered = schema.newest_first or schema.needs_sorting
        by_time = is_unordered or (isinstance(self.transport, Document) and self.clock == Clock.DATED)
        self.progress[device] = Progress(self.address, self._recognises, memory.bookmarks, by_time, track.has_amounts)
        return True
