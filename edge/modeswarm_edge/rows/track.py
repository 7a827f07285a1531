"""One device's way from readings to blocks of rows in time."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.moments import DAY
from modeswarm_edge.parsing.readings import VOID, Readings
from modeswarm_edge.parsing.schema import Schema
from modeswarm_edge.parsing.tally import NO_READING
from modeswarm_edge.protocol.units import interval_of
from modeswarm_edge.rows.balance import Balance, by_cause
from modeswarm_edge.rows.block import Block, Clock
from modeswarm_edge.rows.booking import Booking
from modeswarm_edge.rows.faults import Calendar, CodeFilter, Copies, FreezeWatch, LateRows, Repeats, SpikeFilter
from modeswarm_edge.rows.figures import ChannelFigures
from modeswarm_edge.rows.holding import Holder
from modeswarm_edge.rows.joining import Metronome, TagJoiner
from modeswarm_edge.rows.meters import Ends, Meter, Meters
from modeswarm_edge.rows.stopwatch import Break, Stopwatch
from modeswarm_edge.rows.zones import DayCounter, WallClock, find_zone

MOST_SORTED_VALUES = 50_000_000  # of a file that is not in time order, and so is held whole
FROZEN = "the readings were frozen"
REPEATED = "repeats another row's time"
LATE = "came after later rows"
ONLY_COMPARED = "has only a meter that checks the energy"
_HISTORY_ROWS = 20_000
_SHORT_HISTORY_ROWS = 500  # where a gateway may follow hundreds of devices


class Track:
    """Turns one device's readings into blocks.

    Each guess rests on the rows up to the end of its block. So a file's blocks have a fixed number of rows, and its
    figures do not depend on its format or on who reads it.
    """

    def __init__(
        self,
        schema: Schema,
        settings: config.Source,
        clock: Clock,
        last_values: np.ndarray,
        is_live: bool,
        is_one_of_many: bool,
    ) -> None:
        width, fields, time = len(schema.channels), schema.fields, schema.time
        kept_rows = (_SHORT_HISTORY_ROWS if is_live and is_one_of_many else _HISTORY_ROWS) * 8 // max(8, width)
        has_meter = any(each.is_meter for each in schema.channels)
        self._schema = schema
        self._clock = clock
        self._rate = settings.rate or 1.0
        self._wall_clock = WallClock(find_zone(time.timezone if time else None))
        self._day_counter = DayCounter() if time and time.format == "clock" else None
        self._joiner = TagJoiner(len(fields)) if schema.long else None
        self._repeats = Repeats(len(fields), kept_rows) if clock == Clock.DATED and not schema.needs_sorting else None
        self._copies = Copies() if time and not time.is_coarse else None
        self._late_rows = LateRows()
        self._metronome = Metronome(width, settings.period) if settings.period else None
        longest_hold = settings.gap or (DAY if settings.period else None)
        self._holder = Holder(last_values, longest_hold, is_sparse=bool(schema.long or settings.period))
        self._is_of_interval = np.array([interval_of(each.channel.unit) > 0 for each in schema.channels])
        self._booking = Booking(schema.channels) if has_meter or self._is_of_interval.any() else None
        self._freeze_watch = None if settings.keep_frozen or settings.period or has_meter else FreezeWatch(width)
        self._keeps_codes = settings.keep_codes
        self._break: Break | None = None  # since the last usable row
        self._is_live = is_live
        self._rows_a_block = kept_rows
        self._waiting: list[Readings] = []  # for their block to fill, or to be sorted
        self._waiting_rows = 0
        self._rows_seen = 0
        self.last_time = np.nan
        self.lines_read = 0
        self.lines_used = 0
        self.left_out: Counter[str] = Counter()  # lines with a reading, by the cause
        self.usable_rows = 0
        self.figures = ChannelFigures(width)
        meters = {place: Meter(is_live, settings.keep_frozen) for place, each in enumerate(fields) if each.is_meter}
        self.compared = {place: meters.pop(place) for place in range(len(fields) - len(schema.compared), len(fields))}
        self.meters = Meters(meters, self.left_out)
        self.calendar = Calendar(time.believed if time else (-np.inf, np.inf), schema.is_shuffled)
        self.code_filter = CodeFilter(len(fields))
        self.spike_filter = SpikeFilter(len(fields))
        self.stopwatch = Stopwatch(width, settings, kept_rows, has_meter)

    @property
    def last_seconds(self) -> float:
        """How long the latest row lasts, if none follows."""
        return self.stopwatch.last_seconds(is_amount=bool(self._is_of_interval.any()))

    @property
    def balance(self) -> Balance:
        """The books of the lines that had a reading."""
        watch, last = self.stopwatch, self.last_seconds
        known, unknown = float(watch.seconds + last), by_cause([watch.unknown_seconds])
        span = float(np.nan_to_num(watch.end - watch.start)) + last
        repeated = known + sum(unknown.values()) - span if watch.steps_back else 0.0
        return Balance(0, self.lines_used, dict(+self.left_out), span, known, unknown, repeated)

    @property
    def has_amounts(self) -> bool:
        """Whether a row's load rests on the row after it."""
        return self._booking is not None

    @property
    def meter_ends(self) -> dict[str, dict[str, Ends]]:
        """The ends of each meter, by the key of its channel and then by its field."""
        fields = self._schema.fields
        ends = {fields[place]: meter.ends for place, meter in self.meters.by_place.items() if meter.ends}
        return {
            each.channel.key: {part.field.casefold(): ends[part] for part in each.parts if part in ends}
            for each in self._schema.channels
            if each.is_meter
        }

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
            for own in [readings] if self._is_live else self._whole_blocks(readings):
                yield self._block(self._on_one_clock(own, arrival), arrival, flush=not len(own.lines))

    def pass_time(self, now: float) -> Iterator[Block]:
        """Yield the rows that a live source's silence completes."""
        if self._is_live:
            yield self._block(self._no_readings(), now, flush=True)

    def finish(self, arrival: float) -> Iterator[Block]:
        """Yield the rows that had to wait for the end."""
        nothing = self._no_readings()
        readings = Readings.joined([nothing, *self._waiting])
        self._waiting = []
        if self._schema.newest_first:
            readings = readings.take(slice(None, None, -1))
        readings = self._on_one_clock(readings, arrival)
        if self._schema.needs_sorting:
            readings = self._sorted(readings)
        for start in range(0, len(readings.lines), self._rows_a_block):
            yield self._block(readings.take(slice(start, start + self._rows_a_block)), arrival, flush=False)
        yield self._block(nothing, arrival, flush=True, is_last=True)

    def _no_readings(self) -> Readings:
        return Readings.of(
            np.empty(0, int), np.empty(0), np.empty((0, 2 if self._joiner else len(self._schema.fields)))
        )

    def _whole_blocks(self, readings: Readings) -> Iterator[Readings]:
        """Yield the blocks that these readings fill, and let the rest wait."""
        while len(readings.lines) >= (room := self._rows_a_block - self._waiting_rows):
            head, readings = readings.take(slice(room)), readings.take(slice(room, None))
            block = Readings.joined([*self._waiting, head]) if self._waiting else head
            self._waiting, self._waiting_rows = [], 0
            yield block
        self._waiting.append(readings)
        self._waiting_rows += len(readings.lines)

    def _keep_for_sorting(self, readings: Readings) -> None:
        self._waiting.append(readings)
        self._waiting_rows += len(readings.lines)
        if self._waiting_rows * readings.values.shape[1] > MOST_SORTED_VALUES:
            cause = f"it is not in time order, and has over {MOST_SORTED_VALUES:,} values"
            raise Refusal(f"{cause}; sort it with the oldest row first, or cut it into several files")

    def _sorted(self, readings: Readings) -> Readings:
        """Sort the readings by time. Where appended downloads overlap, only the last one's rows count."""
        downloads = np.cumsum(np.diff(readings.times, prepend=-np.inf) < 0)
        order = np.argsort(readings.times, kind="stable")
        readings, downloads = readings.take(order), downloads[order]
        if not self._joiner:
            last_of_moment = np.searchsorted(readings.times, readings.times, "right") - 1
            has_reading = ~np.isnan(readings.values).all(axis=1)
            is_repeat = (downloads != downloads[last_of_moment]) & has_reading & has_reading[last_of_moment]
            self._leave_out(readings, is_repeat, REPEATED)
        if self._schema.time and self._schema.time.shares_days:
            times, rows = readings.times.copy(), np.flatnonzero(readings.counts)
            first, end = (np.searchsorted(times[rows], times[rows], side) for side in ("left", "right"))
            times[rows] += DAY * (np.arange(len(rows)) - first) / (end - first)
            readings = readings._replace(times=np.maximum.accumulate(times))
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
        """Give a row whose time cannot be read that of the row before it, or at the start the first known one."""
        known = ~np.isnan(times)
        if not known.all():
            before = times[known.argmax()] if np.isnan(self.last_time) else self.last_time
            times = np.r_[before, times][np.maximum.accumulate(np.arange(1, len(times) + 1) * known)]
        self.last_time = times[-1] if len(times) else self.last_time
        return times

    def _leave_out(self, readings: Readings, rows: np.ndarray, cause: str) -> None:
        if rows.any():
            self.left_out[cause] += int(readings.counts[rows].sum())
            readings.values[rows], readings.counts[rows] = np.nan, 0

    def _block(self, readings: Readings, arrival: float, flush: bool, is_last: bool = False) -> Block:
        if self._clock == Clock.DATED:
            readings = self._in_order(readings)
        if self._joiner:
            readings = self._joiner.push(readings, by_time=self._clock in (Clock.DATED, Clock.ELAPSED), flush=flush)
        if self._clock == Clock.RATE:
            readings = readings._replace(times=(self._rows_seen + np.arange(len(readings.lines))) / self._rate)
        self._rows_seen += len(readings.lines)
        readings = self._as_channels(self._without_compared(self._without_faults(readings), is_last), is_last)
        if self._metronome:
            self.figures.note_sent(np.where(readings.values == VOID, np.nan, readings.values))
            self.lines_used += int(readings.counts.sum())
            readings = self._metronome.push(readings, arrival)
        block, ends_silence = self._timed(readings)
        if self._booking:
            block = self._booking.push(block, ends_silence, self.last_seconds if is_last else None)
        self.figures.note_used(block.only_usable(), self.last_seconds if is_last else 0.0)
        return block

    def _in_order(self, readings: Readings) -> Readings:
        """Put late rows in their places, and leave out the copies of a row."""
        order, is_too_late = self._late_rows.among(readings.times)
        self._leave_out(readings, is_too_late, LATE)
        readings = readings if order is None else readings.take(order)
        if self._copies:
            rows, is_copy = _as_index(readings.counts > 0), np.zeros(len(readings.lines), bool)
            is_copy[rows] = self._copies.among(readings.times[rows], readings.values[rows])
            self._leave_out(readings, is_copy, REPEATED)
        return readings

    def _without_faults(self, readings: Readings) -> Readings:
        """Turn each code for no value and each overflow into VOID, and leave repeated rows out."""
        values = readings.values.copy(order="K")
        was_read = ~np.isnan(values)
        values[values == VOID] = np.nan
        if not self._keeps_codes:
            self.code_filter.filter(values)
        self.spike_filter.filter(values)
        readings = readings._replace(values=values)
        is_repeat = np.zeros(len(values), bool)
        if self._repeats:
            rows = _as_index(readings.counts > 0)
            is_repeat[rows] = self._repeats.among(readings.times[rows], values[rows])
        values[was_read & np.isnan(values)] = VOID
        self._leave_out(readings, is_repeat, REPEATED)
        return readings

    def _without_compared(self, readings: Readings, is_last: bool) -> Readings:
        """Hand their readings to the meters that only check the energy, and return the other fields."""
        if not self.compared:
            return readings
        for place, meter in self.compared.items():
            own = readings.take(np.isfinite(readings.values[:, place]))
            meter.push(np.c_[own.lines, own.times, own.values[:, place]], is_last)
        readings = readings._replace(values=readings.values[:, : -len(self.compared)])
        if not self._joiner:
            return readings
        is_left = ~np.isnan(readings.values).all(axis=1)
        self.left_out[ONLY_COMPARED] += int(readings.counts[~is_left].sum())
        return readings.take(is_left)

    def _as_channels(self, readings: Readings, is_last: bool) -> Readings:
        """Turn the meters' totals into loads, and add up the fields of each channel."""
        if not self.meters.by_place and readings.values.shape[1] == len(self._schema.channels):
            return readings
        readings = self.meters.push(readings, flush=is_last) if self.meters.by_place else readings
        firsts, values = np.cumsum([0, *(len(each.parts) for each in self._schema.channels[:-1])]), readings.values
        sums = np.add.reduceat(np.where(np.isfinite(values), values, 0), firsts, axis=1)
        has_value = np.logical_or.reduceat(np.isfinite(values), firsts, axis=1)
        return readings._replace(values=np.where(has_value, sums, np.fmax.reduceat(values, firsts, axis=1)))

    def _timed(self, readings: Readings) -> tuple[Block, np.ndarray]:
        """Bridge the missing values, and time each row. Also return which usable rows end a silence of a meter."""
        times, rows, counts = readings.times, readings.values, readings.counts
        is_void = rows == VOID
        rows[is_void] = np.nan
        is_sent = ~np.isnan(rows)
        if self._metronome:
            usable, counts = np.ones(len(rows), bool), np.zeros(len(rows), int)
        else:
            self.figures.note_sent(rows)
            has_meter = any(each.is_meter for each in self._schema.channels)  # whose last reading has no load
            usable = (counts > 0) & (is_sent.any(axis=1) | has_meter)
        is_told = usable | is_void.any(axis=1)  # other lines say nothing of the device

        told, is_dead = _as_index(is_told), np.zeros_like(is_void)
        rows[told], is_dead[told] = self._holder.fill(times[told], rows[told], is_void[told])
        is_dead |= np.isnan(rows) | (self._is_of_interval & ~is_sent)  # an amount that is held would count twice
        held = np.nan_to_num(rows) if is_dead.any() else rows
        rows[is_dead] = np.nan
        usable &= ~is_dead.all(axis=1)
        self.left_out[NO_READING] += int(counts[~usable].sum())
        is_frozen = np.zeros(len(rows), bool)
        if self._freeze_watch and self._clock != Clock.NONE:  # without a clock, no hours could be wrong
            is_frozen[_as_index(usable)] = self._freeze_watch.frozen(held[_as_index(usable)])
            usable &= ~is_frozen
            self.left_out[FROZEN] += int(counts[is_frozen].sum())
        self.usable_rows += int(usable.sum())
        self.lines_used += int(counts[usable].sum())

        some, elapsed = _as_index(usable), np.zeros(len(rows))
        breaks = self._breaks(times, usable, is_told & ~usable, is_dead | is_void, is_frozen)
        elapsed[some], ends_silence = self.stopwatch.elapsed(times[some], held[some], readings.lengths[some], breaks)
        return Block(times, np.ascontiguousarray(rows), elapsed, usable, readings.lines), ends_silence

    def _breaks(
        self,
        times: np.ndarray,
        usable: np.ndarray,
        is_failed: np.ndarray,
        is_lacking: np.ndarray,
        is_frozen: np.ndarray,
    ) -> dict[int, Break]:
        """Return the first failed row after each usable one, by the number of the next usable row."""
        breaks = {0: self._break} if self._break else {}
        failed = np.flatnonzero(is_failed)
        numbers, firsts = np.unique(np.cumsum(usable)[failed], return_index=True) if len(failed) else (failed, failed)
        for number, row in zip(numbers.tolist(), failed[firsts].tolist(), strict=True):
            lacking = f"{self._schema.channels[is_lacking[row].argmax()].field} had no value"
            breaks.setdefault(number, Break(float(times[row]), FROZEN if is_frozen[row] else lacking))
        self._break = breaks.pop(int(usable.sum()), None)
        return breaks


def _as_index(flags: np.ndarray) -> np.ndarray | slice:
    """Return the flags as an index. Nearly always all rows are usable, and a slice then copies none."""
    return slice(None) if flags.all() else flags.copy()
