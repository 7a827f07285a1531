"""Remembers how far files have been learned, so that no row is learned twice and none is skipped."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from modeswarm_edge.parsing.table import Fingerprint
from modeswarm_edge.rows.block import Block

_MOST_BOOKMARKS = 1000

Recogniser = Callable[[tuple[Fingerprint, ...]], set[Fingerprint]]


class Bookmark(NamedTuple):
    address: str
    fingerprint: Fingerprint
    lines: int  # that were learned
    # The rows' first and last time, for a file that is written anew each time, as an export with the newest row first.
    span: tuple[float, float] | None = None


class Progress:
    """Drops the rows that an earlier run has learned, and keeps the bookmark of this one.

    A file is known by its content, so it may have been renamed, and may have grown. Where it `has_amounts`, such as
    a meter's, only the next row tells a row's load. So the earlier run's last row comes again with the first new one.
    """

    def __init__(
        self, address: str, recognises: Recogniser, earlier: Sequence[Bookmark], by_time: bool, has_amounts: bool
    ) -> None:
        self._address = address
        self._by_time = by_time
        self._has_amounts = has_amounts
        self._last_learned: Block | None = None
        # A fingerprint that covers only a file's head may fit another file, so the name must fit too.
        candidates = [b for b in earlier if b.address == address or b.fingerprint.length + 1 >= b.lines]
        recognised = recognises(tuple(bookmark.fingerprint for bookmark in candidates))
        own = [b for b in candidates if b.fingerprint in recognised or (by_time and b.span and b.address == address)]
        self._others = [bookmark for bookmark in earlier if bookmark not in own]
        self._learned = own
        self._current: Bookmark | None = None
        self.skipped_rows = 0

    @property
    def bookmarks(self) -> list[Bookmark]:
        if self._current and not self._by_time:
            return [*self._others, self._current][-_MOST_BOOKMARKS:]
        return [*self._others, *self._learned, *filter(None, [self._current])][-_MOST_BOOKMARKS:]

    def start_another_file(self) -> None:
        self._others = self.bookmarks
        self._learned = []
        self._current = self._last_learned = None

    def unlearned(self, block: Block, fingerprint: Fingerprint | None) -> Block:
        if not fingerprint or not len(block.lines):
            return block
        is_new = np.ones(len(block.lines), bool)
        for bookmark in self._learned:
            if self._by_time and bookmark.span:
                is_new &= ~((block.times >= bookmark.span[0]) & (block.times <= bookmark.span[1]))
            else:
                is_new &= block.lines >= bookmark.lines
        self.skipped_rows += int((block.usable & ~is_new).sum())
        if is_new.any():
            self._current = Bookmark(self._address, fingerprint, int(block.lines.max()) + 1, self._span(block.times))
        new = block if is_new.all() else block.take(is_new)
        if self._has_amounts and self._learned:
            is_before_new = np.cumsum(block.usable & is_new) == 0
            if len(learned := np.flatnonzero(block.usable & is_before_new)):
                self._last_learned = block.take(learned[-1:])
            if self._last_learned and new.usable.any():
                new, self._last_learned = Block.joined([self._last_learned, new]), None
        return new

    def _span(self, times: np.ndarray) -> tuple[float, float] | None:
        times = np.r_[times, (self._current and self._current.span) or ()]
        return (
            (float(np.nanmin(times)), float(np.nanmax(times))) if self._by_time and np.isfinite(times).any() else None
        )
