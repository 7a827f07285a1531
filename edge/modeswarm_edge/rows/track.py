"""One device's way from readings to blocks of whole rows in time."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.readings import VOID, Readings
from modeswarm_edge.parsing.schema import Schema
from modeswarm_edge.parsing.tally import ChannelFigures, Tally
from modeswarm_edge.parsing.times import DAY
from modeswarm_edge.rows.faults import Calendar, FreezeWatch, SpikeFilter
from modeswarm_edge.rows.holding import Holder
from modeswarm_edge.rows.joining import Metronome, TagJoiner
from modeswarm_edge.rows.meters import Meters
from modeswarm_edge.rows.stopwatch import Break, Stopwatch
from modeswarm_edge.rows.zones import DayCounter, WallClock, find_zone

MOST_SORTED_VALUES = 50_000_000  # of a file that is not in time order, and so is held whole
_VALUES_A_BLOCK = 1 << 19
FROZEN = "the readings were frozen"


class Clock(StrEnum):
    """Where the rows' times come from."""

    DATED = "dated"
    ELAPSED = "elapsed"  # the source's own seconds, from some start
    ARRIVAL = "arrival"
    RATE = "rate"
    NONE = "none"

    @property
    def is_unix(self) -> bool:
        return self in (Clock.DATED, Clock.ARRIVAL)


class Block(NamedTuple):
    """Rows in time order. A data line that gave no usable row is among them, so that each can be accounted for."""

    times: np.ndarray  # NaN where there are none
    rows: np.ndarray  # (n, channels)
    elapsed: np.ndarray  # seconds that the usable row before this one lasted
    usable: np.ndarray
    lines: np.ndarray  # where each row stands in the source
    device: str = ""  # in a source of several

    @staticmethod
    def untimed(rows: np.ndarray) -> "Block":
        count = len(rows)
        return Block(np.full(count, np.nan), rows, np.zeros(count), np.ones(count, bool), np.arange(count))

    def take(self, rows: np.ndarray | slice) -> "Block":
        return Block(
            self.times[rows], self.rows[rows], self.elapsed[rows], self.usable[rows], self.lines[rows], self.device
        )

    def only_usable(self) -> "Block":
        return self if self.usable.all() else self.take(self.usable)


NO_ROWS = Block(np.empty(0), np.empty((0, 0)), np.empty(0), np.empty(0, bool), np.empty(0, int))


class Track:
    def __init__(
        self,
        schema: Schema,
        settings: config.Source,
        clock: Clock,
        tally: Tally,
        last_values: np.ndarray,
        is_one_of_many: bool,
    ) -> None:
        width = len(schema.channels)
        self._schema = schema
        self._clock = clock
        self._rate = settings.rate or 1.0
        self._tally = tally
        self._wall_clock = WallClock(find_zone(schema.time.timezone if schema.time else None))
        self._day_counter = DayCounter() if schema.time and schema.time.format == "clock" else None
        self._joiner = TagJoiner(width) if schema.long else None
        self._metronome = Metronome(width, settings.period) if settings.period else None
        longest_hold = settings.gap or (DAY if settings.period else None)
        last_values = np.where(np.isnan(last_values), [each.first_value for each in schema.channels], last_values)
        self._holder = Holder(last_values, longest_hold, is_sparse=bool(schema.long or settings.period))
        meters = [place for place, each in enumerate(schema.channels) if each.is_meter]
        self._meters = Meters(meters) if meters else None
        self._freeze_watch = FreezeWatch(width) if not settings.keep_frozen and not settings.period else None
        self._break: Break | None = None  # since the last usable row
        self._unsorted: list[Readings] = []
        self._unsorted_values = 0
        self._rows_seen = 0
        self.last_time = np.nan
        self.lines_read = 0
        self.usable_rows = 0
        self.figures = ChannelFigures(width)
        self.repeated_rows = 0
        self.frozen_rows = 0
        self.calendar = Calendar()
        self.spike_filter = SpikeFilter(width)
        self.stopwatch = Stopwatch(width, settings, is_one_of_many)

    @property
    def last_values(self) -> np.ndarray:
        return self._holder.last_values

    @property
    def is_steady(self) -> np.ndarray:
        return self._holder.is_steady

    def push(self, readings: Readings, arrival: float) -> Iterator[Block]:
        self.lines_read += len(readings.lines)
        if self._schema.newest_first or self._schema.needs_sorting:
            self._keep_for_sorting(readings)
        else:
            yield self._block(self._on_one_clock(readings, arrival), arrival, flush=not len(readings.lines))

    def pass_time(self, now: float) -> Iterator[Block]:
        """The rows that a live source's silence completes."""
        if not (self._schema.newest_first or self._schema.needs_sorting):
            yield self._block(self._no_readings(), now, flush=True)

    def finish(self, arrival: float) -> Iterator[Block]:
        """The rows that had to wait for the end."""
        nothing = self._no_readings()
        readings = Readings.joined([nothing, *self._unsorted])
        self._unsorted = []
        if self._schema.newest_first:
            readings = readings.take(slice(None, None, -1))
        readings = self._on_one_clock(readings, arrival)
        if self._schema.needs_sorting:
            readings = self._sorted(readings)
        step = max(1, _VALUES_A_BLOCK // len(self._schema.channels))
        for start in range(0, len(readings.lines), step):
            yield self._block(readings.take(slice(start, start + step)), arrival, flush=False)
        yield self._block(nothing, arrival, flush=True, is_last=True)

    def _no_readings(self) -> Readings:
        width = 2 if self._joiner else len(self._schema.channels)
        return Readings(np.empty(0, int), np.empty(0), np.empty(0), np.empty((0, width)))

    def _keep_for_sorting(self, readings: Readings) -> None:
        self._unsorted.append(readings)
        self._unsorted_values += readings.values.size
        if self._unsorted_values > MOST_SORTED_VALUES:
            cause = f"it is not in time order, and has over {MOST_SORTED_VALUES:,} values"
            raise Refusal(f"{cause}; sort it with the oldest row first, or cut it into several files")

    def _sorted(self, readings: Readings) -> Readings:
        """Where downloads that were appended overlap, the last one's rows hold, and the others' give nothing."""
        downloads = np.cumsum(np.diff(readings.times, prepend=-np.inf) < 0)
        order = np.argsort(readings.times, kind="stable")
        readings, downloads = readings.take(order), downloads[order]
        if not self._joiner:
            last_of_moment = np.searchsorted(readings.times, readings.times, "right") - 1
            has_reading = ~np.isnan(readings.values).all(axis=1)
            is_repeat = (downloads != downloads[last_of_moment]) & has_reading & has_reading[last_of_moment]
            readings.values[is_repeat] = np.nan
            self.repeated_rows += int(is_repeat.sum())
        return readings

    def _on_one_clock(self, readings: Readings, arrival: float) -> Readings:
        times = readings.times
        if self._clock == Clock.DATED:
            times = self.calendar.without_wrong(self._wall_clock.to_unix(times, readings.utc_offsets))
        elif self._clock == Clock.ARRIVAL:
            times = np.full(len(times), arrival)
        elif self._day_counter:
            times = self._day_counter.to_seconds(times)
        return readings._replace(times=self._with_last_time(times))

    def _with_last_time(self, times: np.ndarray) -> np.ndarray:
        """A row whose time cannot be read takes that of the row before it, or at the start the first one."""
        known = ~np.isnan(times)
        if not known.all():
            before = times[known.argmax()] if np.isnan(self.last_time) else self.last_time
            times = np.r_[before, times][np.maximum.accumulate(np.arange(1, len(times) + 1) * known)]
        self.last_time = times[-1] if len(times) else self.last_time
        return times

    def _block(self, readings: Readings, arrival: float, flush: bool, is_last: bool = False) -> Block:
        if self._joiner:
            readings = self._joiner.push(readings, by_time=self._clock in (Clock.DATED, Clock.ELAPSED), flush=flush)
        if self._clock == Clock.RATE:
            readings = readings._replace(times=(self._rows_seen + np.arange(len(readings.lines))) / self._rate)
        self._rows_seen += len(readings.lines)
        if self._meters:
            readings = self._meters.push(readings, flush=is_last)
        if self._metronome:
            self.figures.note(np.where(readings.values == VOID, np.nan, readings.values))
            readings = self._metronome.push(readings, arrival)
        times, rows = readings.times, readings.values.copy(order="K")
        is_void = rows == VOID
        is_told = ~np.isnan(rows).all(axis=1) | bool(self._metronome or self._meters)  # other lines say nothing of it
        rows[is_void] = np.nan
        self.spike_filter.filter(rows)
        if not self._metronome:
            self.figures.note(rows)
        usable = ~np.isnan(rows).all(axis=1) | bool(self._metronome or self._meters)

        told, dead = _as_index(is_told), np.zeros_like(is_void)
        rows[told], dead[told] = self._holder.fill(times[told], rows[told], is_void[told])
        incomplete = usable & np.isnan(rows).any(axis=1)
        if not self._metronome:
            self._tally.refused.add("a channel has had no value yet", int(incomplete.sum()))
        for c in np.flatnonzero(dead.any(axis=0)).tolist():
            self._tally.dead.add(self._schema.channels[c].field, int((dead[:, c] & usable).sum()))
        usable &= ~incomplete & ~dead.any(axis=1)
        is_frozen = self._set_frozen_aside(rows, usable)
        if self._clock == Clock.DATED:
            is_repeat = self.stopwatch.repeats(times[_as_index(usable)], rows[_as_index(usable)])
            repeats = np.flatnonzero(usable)[is_repeat]
            usable[repeats] = is_told[repeats] = False
            self.repeated_rows += len(repeats)
        self.usable_rows += int(usable.sum())

        some, elapsed = _as_index(usable), np.zeros(len(rows))
        breaks = self._breaks(times, usable, is_told & ~usable, dead | is_void, is_frozen)
        elapsed[some] = self.stopwatch.elapsed(times[some], rows[some], breaks)
        return Block(times, np.ascontiguousarray(rows), elapsed, usable, readings.lines)

    def _set_frozen_aside(self, rows: np.ndarray, usable: np.ndarray) -> np.ndarray:
        """Without a clock there are no hours that could be wrong."""
        is_frozen = np.zeros(len(rows), bool)
        if self._freeze_watch and self._clock != Clock.NONE:
            is_frozen[_as_index(usable)] = self._freeze_watch.frozen(rows[_as_index(usable)])
            usable &= ~is_frozen
            self.frozen_rows += int(is_frozen.sum())
        return is_frozen

    def _breaks(
        self,
        times: np.ndarray,
        usable: np.ndarray,
        is_failed: np.ndarray,
        is_lacking: np.ndarray,
        is_frozen: np.ndarray,
    ) -> dict[int, Break]:
        """The first failed row after each usable one, by the number of the next usable row."""
        breaks = {0: self._break} if self._break else {}
        failed = np.flatnonzero(is_failed)
        numbers, firsts = np.unique(np.cumsum(usable)[failed], return_index=True) if len(failed) else (failed, failed)
        for number, row in zip(numbers.tolist(), failed[firsts].tolist(), strict=True):
            lacking = f"{self._schema.channels[is_lacking[row].argmax()].field} had no value"
            breaks.setdefault(number, Break(float(times[row]), FROZEN if is_frozen[row] else lacking))
        self._break = breaks.pop(int(usable.sum()), None)
        return breaks


def _as_index(flags: np.ndarray) -> np.ndarray | slice:
    """Nearly always all rows are usable, and a slice copies none."""
    return slice(None) if flags.all() else flags.copy()
