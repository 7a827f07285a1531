"""The one reader: batches of lines in, blocks of whole rows out. Agent, probe, record and replay all use it."""

import logging
import time
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, takewhile
from typing import NamedTuple

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.sources.delimited import is_blank
from modeswarm_edge.sources.head import MOST_LINES, Head
from modeswarm_edge.sources.layout import Layout, NoReadings
from modeswarm_edge.sources.lines import LONGEST_LINE, is_file, open_lines
from modeswarm_edge.sources.numbers import LARGEST, number
from modeswarm_edge.values import Channel

log = logging.getLogger(__name__)

_FAST_LINES, _PART = 32, 1024  # one odd line sends only its own part the slow way


class Block(NamedTuple):
    rows: np.ndarray  # the usable rows, with no gaps
    usable: np.ndarray  # one flag for each data line


class Bookmark(NamedTuple):
    """How far a file was read."""

    lines: int
    head_lines: int
    head_checksum: int  # tells a file that grew from another of the same name


_NOTHING = Block(np.empty((0, 0)), np.empty(0, bool))


class Reader:
    """Iterate over it for blocks. `layout` is None until the first lines have been understood.

    A missing value is bridged by the channel's last one. `held` seeds those from an earlier run.
    """

    def __init__(
        self,
        address: str,
        settings: config.Source,
        known: Sequence[Channel] = (),
        held: Sequence[float] = (),
        bookmark: Bookmark | None = None,
    ) -> None:
        self.address, self.is_file = address, is_file(address)
        self.layout: Layout | None = None
        self.rows = 0
        self.rejections: Counter[str] = Counter()
        self.examples: dict[str, str] = {}
        self.held = np.empty(0)
        self.fresh = 0  # lines with a reading; under a period, `rows` rises without them
        self.bookmark = bookmark
        self._unwanted = 0  # lines of other sensors, which are no fault
        self._settings, self._known = settings, known
        self._earlier = {channel.key: value for channel, value in zip(known, held, strict=False)}
        self._sums = self._counts = np.empty(0)
        if settings.period and self.is_file:
            raise Refusal(f"{address} is a file, and period joins live sources by the clock; leave period out")
        self._ended = False
        self._batches = open_lines(address, settings)

    @property
    def channels(self) -> tuple[Channel, ...]:
        return self.layout.channels if self.layout else ()

    @property
    def rejected(self) -> int:
        return self.rejections.total()

    @property
    def means(self) -> np.ndarray:
        """Of the values that were really sent."""
        return self._sums / np.maximum(self._counts, 1)

    def end(self) -> None:
        """Read no more, but make the best of the lines that have come."""
        self._ended = True

    def __iter__(self) -> Iterator[Block]:
        with closing(self._batches):
            batches = takewhile(lambda _: not self._ended, self._batches)
            head = Head(self._settings, self._known, live=not self.is_file)
            yield from self._understand(batches, head)
            if not self.layout:
                return
            for notice in head.notices(self.layout):
                log.warning("%s: %s", self.address, notice)
            self.held = np.array([self._earlier.get(channel.key, np.nan) for channel in self.channels])
            self._sums, self._counts = np.zeros((2, len(self.channels)))
            blocks = map(self._block, self._body(head.lines, batches))
            yield from self._resample(blocks, self._settings.period) if self._settings.period else blocks

    def _understand(self, batches: Iterator[list[str]], head: Head) -> Iterator[Block]:
        """Gather lines until they give the layout."""
        for batch in chain(batches, [None]):
            try:
                self.layout = head.add(batch or [], last=batch is None)
            except NoReadings as error:
                if (batch is None or self.is_file) and not self._ended:
                    raise Refusal(f"{self.address}: {error}") from error
                for line in head.discard():
                    self._reject("no reading", line)
            except Refusal as error:
                raise Refusal(f"{self.address}: {error}") from error
            if self.layout:
                return
            yield _NOTHING

    def _body(self, head: list[str], batches: Iterator[list[str]]) -> Iterator[list[str]]:
        """The lines after the header, or after the bookmark."""
        assert self.layout
        skip = self.layout.table.start if self.layout.table else 0
        if self.bookmark and self.bookmark[1:] == _fingerprint(head[: self.bookmark.head_lines]):
            skip = max(skip, self.bookmark.lines)
        fingerprint, lines = _fingerprint(head[:-1][:MOST_LINES]), 0  # the last line may be half written
        for batch in chain([head], batches):
            unread = batch[max(0, skip - lines) :]
            lines += len(batch)
            self.bookmark = Bookmark(max(lines, skip), *fingerprint) if self.is_file else None
            yield unread

    def _block(self, lines: list[str]) -> Block:
        before = self.rejected + self._unwanted
        parts = [self._values(lines[at : at + _PART]) for at in range(0, len(lines), _PART)]
        values = np.concatenate([np.empty((0, len(self.held))), *parts])
        values[np.isin(values, self._settings.missing) | ~(np.abs(values) <= LARGEST)] = np.nan
        sent = ~np.isnan(values)
        self._sums += np.where(sent, values, 0).sum(axis=0)
        self._counts += sent.sum(axis=0)
        usable = sent.any(axis=1)
        self.fresh += int(usable.sum())
        self.rejections += Counter({"no reading": int((~usable).sum()) - (self.rejected + self._unwanted - before)})
        if not sent.all():
            values = self._bridge(values, sent)
        if len(values):
            self.held = values[-1].copy()
        if not self._settings.period:
            if np.isnan(self.held).any():
                self.rejections += Counter({"a channel has had no value yet": int(usable.sum())})
                usable[:] = False
            self.rows += int(usable.sum())
        return Block(values[usable], usable)

    def _bridge(self, values: np.ndarray, sent: np.ndarray) -> np.ndarray:
        """Fill each gap with the channel's last value or, at the very start, its first."""
        columns = np.arange(values.shape[1])
        before = np.where(np.isnan(self.held), values[sent.argmax(axis=0), columns], self.held)
        latest = np.maximum.accumulate(sent * np.arange(1, len(values) + 1)[:, None])
        return np.vstack([before, values])[latest, columns]

    def _values(self, lines: list[str]) -> np.ndarray:
        """One row for each data line, NaN where it gives no value."""
        assert self.layout
        layout, table = self.layout, self.layout.table
        if table and not layout.where and len(lines) >= _FAST_LINES:
            with suppress(ValueError):
                return table.parse_clean(lines, layout.fields)
        rows = []
        for line in lines:
            if is_blank(line) or line.startswith("#"):
                continue
            try:
                if len(line) > LONGEST_LINE:
                    raise Refusal(f"longer than {LONGEST_LINE} characters")
                record = layout.parse(line)
                row = [number(record.get(field), layout.decimal) for field in layout.fields]
                if not layout.wants(record):
                    self._unwanted += 1
                    row = [None] * len(row)
                elif layout.is_foreign(record):
                    raise Refusal("is from another sensor than the first lines; choose with --where")
                elif row.count(None) == len(row):
                    raise Refusal("no reading")
            except Refusal as error:
                self._reject(str(error), line)
                row = [None] * len(layout.fields)
            rows.append(row)
        return np.array(rows, float).reshape(-1, len(layout.fields))

    def _reject(self, reason: str, line: str) -> None:
        self.rejections[reason] += 1
        self.examples.setdefault(reason, line[:100])

    def _resample(self, blocks: Iterator[Block], period: float) -> Iterator[Block]:
        """One row of the latest values each period, for sensors that report on change or on separate topics."""
        due = time.monotonic()
        for _ in blocks:
            count = max(0, int((time.monotonic() - due) // period) + 1)
            due += count * period
            count = 0 if np.isnan(self.held).any() else min(count, 1 + int(1 / period))
            self.rows += count
            yield Block(np.tile(self.held, (count, 1)), np.ones(count, bool))


def _fingerprint(lines: list[str]) -> tuple[int, int]:
    return len(lines), zlib.crc32("\n".join(lines).encode(errors="replace"))
