"""A device's stays as a table, and the bytes in which they travel and are stored.

The engine cuts a stay at the quarters of an hour, so the figures of any day, shift or time zone are plain sums of rows.
"""

import zlib
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.envelope import Corrupt
from modeswarm_edge.protocol.fields import require

DAY = 86_400.0
TOUCH = 1e-3  # seconds; two rows that lie closer than this have no unknown time between them
SILENCE = 5.0  # usual intervals; a few lost readings are no gap
_MICROSECONDS = 1e6
_IS_SUM, _IS_ESTIMATE = 1, 2


class Stays(NamedTuple):
    """A table in the order of time. Each row is a stay, a piece of one, or a sum of several."""

    start: np.ndarray
    end: np.ndarray
    mode: np.ndarray
    seconds: np.ndarray
    starts: np.ndarray  # 0 where it goes on with the visit before it, also after a gap or a stray reading
    longest: np.ndarray  # the seconds of its visit up to its end; of a sum, those of the longest visit
    means: np.ndarray  # (rows, channels), weighted by time; NaN where they are not known
    spreads: np.ndarray  # the standard deviations, likewise
    edit: np.ndarray  # of the plan that labelled it
    pooling: np.ndarray  # 0, or a checksum of the channels in which it has the means of a longer time
    is_sum: np.ndarray  # it stands for its mode's part of a time in which the order is not known
    is_estimate: np.ndarray  # it comes from a board's snapshots
    # The host works out the rest when it reads them.
    is_relabelled: np.ndarray  # its mode is a guess: from its means, or without a channel that a rule needs
    kilowatts: np.ndarray  # the mean power; NaN where there is none

    @staticmethod
    def of(start: np.ndarray, end: np.ndarray, mode: np.ndarray, means: np.ndarray, **columns: np.ndarray) -> "Stays":
        """Make a table of single stays. `columns` may give any of the other fields."""
        count, seconds = len(start), end - start
        usual = {
            "seconds": seconds,
            "starts": np.ones(count, np.int64),
            "longest": seconds,
            "spreads": np.full(means.shape, np.nan),
            "edit": np.zeros(count, np.int64),
            "pooling": np.zeros(count, np.int64),
            "kilowatts": np.full(count, np.nan),
        }
        flags = dict.fromkeys(["is_sum", "is_estimate", "is_relabelled"], np.zeros(count, bool))
        return Stays(start, end, mode.astype(np.int64), means=means, **usual | flags | columns)

    @staticmethod
    def empty(width: int) -> "Stays":
        return Stays.of(np.empty(0), np.empty(0), np.empty(0), np.empty((0, width)))

    @staticmethod
    def joined(parts: Sequence["Stays"]) -> "Stays":
        return parts[0] if len(parts) == 1 else Stays(*map(np.concatenate, zip(*parts, strict=True)))

    def __bool__(self) -> bool:
        return bool(len(self.start))

    def take(self, rows: np.ndarray | slice) -> "Stays":
        return Stays(*(column[rows] for column in self))

    def in_order(self) -> "Stays":
        return self if (self.start[1:] >= self.start[:-1]).all() else self.take(np.argsort(self.start, kind="stable"))

    @property
    def energy(self) -> np.ndarray:
        """The kWh of each row."""
        return self.kilowatts * self.seconds / 3600

    @property
    def totals(self) -> dict[int, float]:
        """The seconds in each mode."""
        return {mode: float(self.seconds[self.mode == mode].sum()) for mode in np.unique(self.mode).tolist()}

    @property
    def spans(self) -> np.ndarray:
        """The start and the end of each stretch of known time."""
        ends = np.maximum.accumulate(self.end)
        is_first = self.start > np.r_[-np.inf, ends[:-1] + TOUCH]
        return np.c_[self.start[is_first], ends[np.roll(is_first, -1)]]

    def overlaps(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return, for each row and each period that it touches: the row, the period, and their common seconds."""
        periods = len(edges) - 1
        first = (np.searchsorted(edges, self.start, "right") - 1).clip(0, periods - 1)
        last = (np.searchsorted(edges, self.end, "left") - 1).clip(first, periods - 1)
        owners, period = _each_between(first, last)
        overlaps = np.minimum(self.end[owners], edges[period + 1]) - np.maximum(self.start[owners], edges[period])
        return owners, period, overlaps.clip(0)

    def clipped(self, starts: np.ndarray | float, ends: np.ndarray | float) -> "Stays":
        """Cut each row to these times. It keeps its share of the seconds, and its start if it keeps its beginning."""
        start, end = np.maximum(self.start, starts), np.minimum(self.end, ends)
        lengths = np.maximum(self.end - self.start, 1e-9)
        before, through = (start - self.start) / lengths, (end - self.start) / lengths
        seconds = np.where(through - before < 1, self.seconds * (through - before), self.seconds)
        of_sums = np.ceil(self.starts * through) - np.ceil(self.starts * before)
        return self._replace(
            start=start,
            end=end,
            seconds=seconds,
            starts=np.where(self.is_sum, of_sums, self.starts * (start == self.start)).astype(np.int64),
            longest=np.where(self.is_sum, self.longest, (self.longest - (self.end - end)).clip(0)),
        )

    def within(self, start: float, end: float) -> "Stays":
        return self.take((self.end > start) & (self.start < end)).clipped(start, end)

    def cut_at(self, period: float) -> "Stays":
        """Cut the rows at each multiple of the period."""
        first, last = self.start // period, np.ceil(self.end / period) - 1
        if (last <= first).all():
            return self
        owners, number = _each_between(first.astype(np.int64), np.maximum(first, last).astype(np.int64))
        return self.take(owners).clipped(number * period, (number + 1) * period).in_order()

    def combined(self, firsts: np.ndarray) -> "Stays":
        """Make one row of each run of rows. `firsts` are the places at which the runs begin."""
        if len(firsts) == len(self.start):
            return self
        weights = np.maximum(self.seconds, 1e-9)
        totals = np.add.reduceat(weights, firsts)
        is_known = ~np.isnan(self.means)
        known = np.add.reduceat(is_known * weights[:, None], firsts)
        known[known == 0] = np.nan
        means = np.add.reduceat(np.where(is_known, self.means, 0) * weights[:, None], firsts) / known
        offsets = self.means - means.repeat(np.diff(firsts, append=len(weights)), axis=0)
        squares = np.add.reduceat(np.where(is_known, offsets**2 + self.spreads**2, 0) * weights[:, None], firsts)
        kilowatts = np.add.reduceat(np.nan_to_num(self.kilowatts) * weights, firsts) / totals
        return self.take(firsts)._replace(
            end=np.maximum.reduceat(self.end, firsts),
            seconds=np.add.reduceat(self.seconds, firsts),
            starts=np.add.reduceat(self.starts, firsts),
            longest=np.maximum.reduceat(self.longest, firsts),
            means=means,
            spreads=np.sqrt(squares / known),
            is_relabelled=np.logical_or.reduceat(self.is_relabelled, firsts),
            kilowatts=np.where(np.logical_and.reduceat(np.isnan(self.kilowatts), firsts), np.nan, kilowatts),
        )

    def whole(self, period: float | None = None) -> "Stays":
        """Join the pieces of each stay, as people count stays; or only the pieces that lie in one period.

        Within a period, pieces that lack other channels stay apart, or the energy would be wrong.
        """
        goes_on = (np.abs(self.start[1:] - self.end[:-1]) < TOUCH) & (np.diff(self.mode) == 0) & (self.starts[1:] == 0)
        goes_on &= ~(self.is_sum[1:] | self.is_sum[:-1])
        if period:
            goes_on &= ~lacks_others(self.means)
            goes_on &= self.start[:-1] // period == np.ceil(self.end[1:] / period) - 1
        return self.combined(np.flatnonzero(~np.r_[False, goes_on])) if self else self


def lacks_others(values: np.ndarray) -> np.ndarray:
    """Return, for each row but the first, whether it has NaN in other channels than the row before it."""
    if not np.isnan(values.sum()):
        return np.zeros(max(0, len(values) - 1), bool)
    return np.diff(np.isnan(values), axis=0).any(axis=1)


def _each_between(first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each place in the arrays once for each number from its first to its last, and those numbers."""
    counts = last - first + 1
    owners = np.repeat(np.arange(len(first)), counts)
    return owners, np.arange(len(owners)) + (first - np.cumsum(counts) + counts)[owners]


def visit_seconds(seconds: np.ndarray, is_start: np.ndarray, before: float) -> np.ndarray:
    """Return how long its visit has lasted at the end of each row. The first visit has lasted `before` already."""
    totals = np.cumsum(seconds)
    return totals - np.maximum.accumulate(np.where(is_start, totals - seconds, -before))


def digest_of(stays: Stays) -> int:
    """Return a checksum of the times, the modes and the pooling. The samples of one source decide all else."""
    columns = np.rint(stays.start * 1000), np.rint(stays.end * 1000), stays.mode, stays.starts, stays.pooling
    return zlib.crc32(np.array(columns, "<i8").tobytes())


@cache
def _record(width: int) -> np.dtype:
    """Return the layout of a row. Most of its fields are 0 in most rows, which compresses well."""
    times = [("after", "<i8"), ("length", "<i8"), ("unknown", "<i8"), ("earlier", "<f4")]
    labels = [("mode", "<i4"), ("starts", "<u4"), ("edit", "<u4"), ("pooling", "<u2"), ("flags", "u1")]
    return np.dtype([*times, *labels, ("means", "<f4", (width,)), ("spreads", "<u2", (width,))])


def pack_stays(stays: Stays) -> bytes:
    """Return the rows as docs/wire.md lays them out."""
    rows = np.zeros(len(stays.start), _record(stays.means.shape[1]))
    start, end, seconds = (np.rint(each * _MICROSECONDS).astype("<i8") for each in (*stays[:2], stays.seconds))
    rows["after"], rows["length"] = start - np.r_[0, end[:-1]], end - start
    rows["unknown"] = np.where(np.abs(end - start - seconds) > 1, end - start - seconds, 0).clip(0)
    rows["earlier"] = (stays.longest - stays.seconds).round(3)
    rows["mode"], rows["starts"], rows["edit"], rows["pooling"] = stays.mode, stays.starts, stays.edit, stays.pooling
    rows["flags"] = _IS_SUM * stays.is_sum | _IS_ESTIMATE * stays.is_estimate
    rows["means"] = stays.means.clip(-1e36, 1e36)
    rows["spreads"] = (np.ascontiguousarray(stays.spreads.clip(0, 1e36), "<f4").view("<u4") + 0x8000) >> 16
    return zlib.compress(rows.tobytes(), level=3)  # the default takes a third longer, to save 1%


def unpack_stays(parts: Sequence[bytes], width: int, most_bytes: int = 0) -> Stays:
    """Return the rows of all the parts. Raises Corrupt if one is damaged, or would take more than `most_bytes`."""
    record = _record(width)
    try:
        contents = [zlib.decompressobj().decompress(part, most_bytes and most_bytes + 1) for part in parts]
    except zlib.error as error:
        raise Corrupt(error) from error
    sizes = np.array(list(map(len, contents)))
    require(sizes.all() and not (sizes % record.itemsize).any(), "its stays are cut short")
    require(not most_bytes or sizes.max() <= most_bytes, "it has too many stays")
    rows, counts = np.frombuffer(b"".join(contents), record), sizes // record.itemsize
    steps = rows["after"] + rows["length"]
    totals = np.cumsum(steps)  # it may wrap around, which the next line undoes
    end = totals - (totals - steps)[np.cumsum(counts) - counts].repeat(counts)
    seconds = (rows["length"] - rows["unknown"]) / _MICROSECONDS
    with np.errstate(invalid="ignore"):  # some bit patterns are NaNs that signal
        return Stays.of(
            (end - rows["length"]) / _MICROSECONDS,
            end / _MICROSECONDS,
            rows["mode"],
            rows["means"].astype(float),
            seconds=seconds,
            starts=rows["starts"].astype(np.int64),
            longest=seconds + rows["earlier"],
            spreads=(rows["spreads"].astype("<u4") << 16).view("<f4").astype(float),
            edit=rows["edit"].astype(np.int64),
            pooling=rows["pooling"].astype(np.int64),
            is_sum=rows["flags"] & _IS_SUM > 0,
            is_estimate=rows["flags"] & _IS_ESTIMATE > 0,
        )


def check_stays(stays: Stays) -> None:
    """Raise Corrupt unless the rows could have come from a machine."""
    lengths = stays.end - stays.start
    require((stays.start >= -1e10).all() and (stays.end <= 1e11).all(), "a stay has no believable date")
    require(((stays.seconds >= 0) & (stays.seconds <= lengths + TOUCH) & (lengths > 0)).all(), "a stay has no length")
    require((np.diff(stays.start) >= 0).all() and (stays.mode >= NO_MODE).all(), "its stays are out of order")
    require(np.isfinite(stays.longest).all(), "a number is out of range")
    require(not ((np.abs(stays.means) > 1.1e36) | (np.abs(stays.spreads) > 1.1e36)).any(), "a number is out of range")
