"""One device's samples, in the order in which they came. The newest wait in memory, and the rest are in segments.

A position counts the samples since the archive began. A segment is a file of chunks, named after its first position.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from modeswarm_edge.archive.chunks import Chunk, Filed, Head, append, chunks_in, describe, encode_chunk, readable
from modeswarm_edge.features.windows import Samples

CHUNK_BYTES = 1 << 18  # before it is packed
_HEADS_AT_ONCE = 16  # that are read before the file is closed again
_DECIMALS = 6  # of a time


@dataclass
class _Waiting:
    """Samples with one head. Each row is a time, the seconds before it, and the values."""

    head: Head
    rows: bytearray

    @property
    def row_bytes(self) -> int:
        return 8 * (2 + len(self.head.channels))

    @property
    def end(self) -> int:
        return self.head.first + len(self.rows) // self.row_bytes

    def chunks(self, since: int) -> Iterator[Chunk]:
        step = max(1, CHUNK_BYTES // self.row_bytes)
        for first in range(max(since, self.head.first), self.end, step):
            start = (first - self.head.first) * self.row_bytes
            rows = np.frombuffer(self.rows[start : start + step * self.row_bytes]).reshape(-1, self.row_bytes // 8)
            times = rows[:, 0].round(_DECIMALS)
            intervals = np.diff(times, prepend=np.nan)
            elapsed = np.where(
                np.abs(rows[:, 1] - intervals) < 2 / 10**_DECIMALS, intervals, rows[:, 1].round(_DECIMALS)
            )
            yield describe(replace(self.head, first=first), Samples(rows[:, 2:], times, elapsed))


class Archive:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.waiting_bytes = 0
        self._waiting: list[_Waiting] = []
        # The segment, position and offset at which the chunks that were listed last end. They spare a pass the search.
        self._landmarks: deque[tuple[int, int, int]] = deque(maxlen=_HEADS_AT_ONCE + 1)
        paths = sorted(folder.glob("[0-9a-f]" * 12))
        self._sizes = {int(path.name, 16): path.stat().st_size for path in paths}  # by the segment's first position
        self.end = max(self._sizes, default=0)  # the position of the next sample
        self._is_appendable = False  # the last segment ends with a whole chunk
        for filed in chunks_in(paths[-1]) if paths else ():
            self.end = filed.head.first + filed.head.count
            self._is_appendable = filed.offset + filed.size == paths[-1].stat().st_size

    @property
    def first(self) -> int:
        """The position of the oldest sample that is left."""
        return next(iter(self._sizes), self._waiting[0].head.first if self._waiting else self.end)

    @property
    def size(self) -> int:
        """The bytes on the disk."""
        return sum(self._sizes.values())

    @property
    def oldest_segment_end(self) -> int:
        later = [*list(self._sizes)[1:2], *(each.head.first for each in self._waiting[:1]), self.end]
        return later[0]

    def add(self, head: Head, samples: Samples) -> None:
        """Append the samples. `head` gives their channels, source and timing."""
        last = self._waiting[-1] if self._waiting else None
        if not last or last.end != self.end or _kind_of(last.head) != _kind_of(head):
            self._waiting.append(last := _Waiting(replace(head, first=self.end), bytearray()))
        rows = np.empty((len(samples.times), last.row_bytes // 8))
        rows[:, 0], rows[:, 1], rows[:, 2:] = samples.times, samples.elapsed, samples.values
        last.rows += rows.data
        last.head = replace(last.head, last_seconds=head.last_seconds)
        self.waiting_bytes += rows.nbytes
        self.end += len(rows)

    def waiting(self, since: int = 0) -> Iterator[Chunk]:
        """Yield the samples from this position on that are in no segment yet."""
        return (chunk for each in list(self._waiting) for chunk in each.chunks(since))

    def listed(self, since: int = 0) -> Iterator[Filed | Chunk]:
        """Yield each chunk that ends after this position, without reading those on the disk.

        Samples may be added, written and evicted between two chunks.
        """
        while since < self.end:
            filed: list[Filed | Chunk] = list(islice(self._filed(since), _HEADS_AT_ONCE))
            if not (chunks := filed or list(islice(self.waiting(since), 1))):
                return
            since = chunks[-1].head.first + chunks[-1].head.count
            yield from chunks

    def read(self, since: int, until: int) -> Iterator[Chunk]:
        """Yield the samples between two positions, leaving out those that are evicted or damaged."""
        for head, samples in readable(self.listed(since)):
            if head.first >= until:
                return
            if since <= head.first and head.first + head.count <= until:
                yield Chunk(head, samples)
            else:
                rows = slice(max(0, since - head.first), until - head.first)
                yield describe(replace(head, first=head.first + rows.start), samples.take(rows))
            if (since := head.first + head.count) >= until:
                return

    def write(self, segment_bytes: int) -> None:
        """Move the waiting samples into a segment. Raises OSError, and then they go on waiting."""
        if not self._waiting:
            return
        content = b"".join(map(encode_chunk, self.waiting()))
        first = next(reversed(self._sizes), None)
        if first is None or not self._is_appendable or self._sizes[first] >= segment_bytes:
            first, size = self._waiting[0].head.first, 0
        else:
            size = self._sizes[first]
        self._landmarks.clear()  # one may lie in what a failed write has left, which this one replaces
        append(self._path(first), size, content)
        self._sizes[first], self._is_appendable = size + len(content), True
        self._waiting, self.waiting_bytes = [], 0

    def drop_waiting(self) -> None:
        self._waiting, self.waiting_bytes = [], 0

    def evict(self) -> None:
        """Delete the oldest segment."""
        first = next(iter(self._sizes))
        self._path(first).unlink(missing_ok=True)
        del self._sizes[first]

    def _filed(self, since: int) -> Iterator[Filed]:
        """Yield the chunks on the disk that end after this position."""
        firsts = list(self._sizes)
        for first in firsts[max(0, bisect_right(firsts, since) - 1) :]:
            known = (
                offset for own, position, offset in reversed(self._landmarks) if own == first and position <= since
            )
            for filed in chunks_in(self._path(first), next(known, 0)):
                if (end := filed.head.first + filed.head.count) > since:
                    self._landmarks.append((first, end, filed.offset + filed.size))
                    yield filed

    def _path(self, first: int) -> Path:
        return self.folder / f"{first:012x}"


def _kind_of(head: Head) -> tuple:
    return head.source, head.timing, head.offset, head.channels
