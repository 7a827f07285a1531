"""Takes the sample from which a schema is detected: lines from all over a file, or a live source's first lines."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.parsing.choose_channels import Situation
from modeswarm_edge.parsing.detect import detect_lines, detect_table
from modeswarm_edge.parsing.readings import CellReader
from modeswarm_edge.parsing.schema import Schema, Syntax
from modeswarm_edge.parsing.syntax import HEAD_LINES, parser_for
from modeswarm_edge.parsing.table import Lines, Table, concatenate
from modeswarm_edge.parsing.tally import Tally
from modeswarm_edge.sources.transport import Batch

_RUN_LINES = 20  # that follow each other, so that a sample shows how a field moves
_MOST_RUNS = 100
_LIVE_LINES = 200  # settle a live source's schema, however doubtful
_BOOT_SECONDS = 120.0  # after which lines with other fields than were learned are believed
_FEWEST_LIVE_LINES = 4
SETTLE_SECONDS = 2.0


def size_of(batch: Batch) -> int:
    return len(batch.texts) if isinstance(batch, Lines) else len(batch)


def _part(batch: Batch, start: int, stop: int) -> Batch:
    if isinstance(batch, Lines):
        return replace(batch, texts=batch.texts[start:stop], start=batch.start + start)
    return batch.take(np.arange(start, min(stop, len(batch))))  # a copy, which lets the rest be freed


def sample_file(batches: Iterable[Batch]) -> list[Batch]:
    """Return the file's head, runs of lines at even distances through the rest, and its last lines."""
    head: list[Batch] = []
    runs: list[Batch] = []
    tail: list[Batch] = []
    stride = _RUN_LINES
    next_run = HEAD_LINES
    passed = 0
    batches = iter(batches)
    firsts = list(islice(batches, 3))
    if len(firsts) < 3 and sum(map(size_of, firsts)) <= HEAD_LINES + _MOST_RUNS * _RUN_LINES + 1:
        return [batch for batch in firsts if size_of(batch)]  # its runs would follow each other
    for batch in chain(firsts, batches):
        size = size_of(batch)
        if passed < HEAD_LINES:
            head.append(_part(batch, 0, HEAD_LINES - passed))
        sampled_to = max(0, HEAD_LINES - passed)
        while next_run < passed + size:
            sampled_to = next_run - passed + _RUN_LINES
            runs.append(_part(batch, next_run - passed, sampled_to))
            tail = []
            if len(runs) > _MOST_RUNS:
                runs = runs[::2]
                stride *= 2
            next_run += stride
        if sampled_to < size:
            tail = [_part(batch, max(sampled_to, size - _RUN_LINES), size)]
        passed += size
    return head + runs + tail


def detect(sample: Sequence[Batch], kind: str, settings: config.Source, situation: Situation) -> Schema:
    if tables := [batch for batch in sample if isinstance(batch, Table)]:
        table = concatenate(tables)
        return detect_table(table, Syntax(kind, columns=tuple(table.columns), has_header=True), settings, situation)
    return detect_lines([batch for batch in sample if isinstance(batch, Lines)], settings, situation)


class LiveHead:
    """Gathers a live source's first batches, with the time at which each came, until they give a schema to believe."""

    def __init__(self, kind: str, settings: config.Source, situation: Situation) -> None:
        self.arrivals: list[tuple[Batch, float]] = []
        self._kind = kind
        self._settings = settings
        self._situation = situation
        self._lines = 0
        self._doubted_batches = 0

    def add(self, batch: Batch, now: float, is_last: bool) -> Schema | None:
        """Add a batch, and return the schema once it is believed. Raise NoReadings if no line so far has a reading."""
        if size_of(batch):
            self.arrivals.append((batch, now))
            self._lines += size_of(batch)
        must_decide = is_last or self._lines >= _LIVE_LINES
        if not must_decide and not self._is_due(now):
            return None
        schema = detect(self.sample(HEAD_LINES), self._kind, self._settings, self._situation)
        if must_decide or self._convinces(schema):
            return schema
        self._doubted_batches = len(self.arrivals)
        return None

    def sample(self, most_lines: int) -> list[Batch]:
        """Return the first lines of each batch."""
        return [_part(batch, 0, most_lines) for batch, _ in self.arrivals]

    def _is_due(self, now: float) -> bool:
        period = self._settings.period
        if len(self.arrivals) <= self._doubted_batches or (self._lines < _FEWEST_LIVE_LINES and not period):
            return False
        _, first_arrival = self.arrivals[0]
        return now - first_arrival > max(SETTLE_SECONDS, 2 * (period or 0))

    def _convinces(self, schema: Schema) -> bool:
        """Tell whether the lines are readings. Boot text can look alike, but is mostly noise and does not go on."""
        known = {channel.key for channel in self._situation.known}
        is_strange = bool(known) and known.isdisjoint(each.channel.key for each in schema.channels)
        if is_strange and not schema.syntax.has_header and self.arrivals[-1][1] - self.arrivals[0][1] < _BOOT_SECONDS:
            return False
        if self._settings.period or self._kind:
            return True
        tally = Tally()
        parser, cells = parser_for(schema.syntax, schema.used_fields), CellReader(schema, self._settings, tally, {})
        totals = [0]
        for batch, _ in self.arrivals:
            assert isinstance(batch, Lines)
            cells.read(parser.parse(batch))
            totals.append(tally.lines_read)
        goes_on = self._doubted_batches > 0 and totals[-1] > totals[self._doubted_batches]
        return 3 * tally.lines_read > 2 * self._lines or goes_on
