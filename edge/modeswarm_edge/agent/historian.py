"""Works a device's days out from its archive, oldest first.

A new plan starts a new pass, and a live feed is a pass that has caught up. All that must be stored is a cursor, since
whatever the host has not confirmed can be worked out again.
"""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np
from msgspec.structs import replace as replace_fields

from modeswarm_edge.archive.archive import Archive
from modeswarm_edge.archive.chunks import Chunk, Head, Timing
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.engine import Engine
from modeswarm_edge.judging.judge import JudgeMemory
from modeswarm_edge.judging.stays import StayCutter
from modeswarm_edge.judging.thinning import pooled, pooling_period, thinned
from modeswarm_edge.protocol.alarms import Alarm
from modeswarm_edge.protocol.channels import renamed, with_units_of
from modeswarm_edge.protocol.constants import QUARTER
from modeswarm_edge.protocol.energy import weights_of_past
from modeswarm_edge.protocol.journal import Day, by_day
from modeswarm_edge.protocol.plan import Plan
from modeswarm_edge.protocol.stays import Stays, pack_stays, unpack_stays

TURN_VALUES = 500_000  # that are judged in one go, which keeps a turn short and small
_VALUES_A_CHUNK = 1000  # take as long as a chunk does, however short it is
_DAY_BYTES = 30_000  # a larger day travels in parts
_SAMPLES_FOR_A_PACE = 8  # fewer do not show that a log has become quicker
_EARLIEST_DATE, _LATEST_DATE = -1e10, 1e11


@dataclass
class Cursor:
    """The state of a pass before the sample at `position`."""

    position: int = 0
    judging: int = 0  # of the plan
    judged_live_from: int = 0  # the position from which the alarms of this plan were raised as the samples came
    memory: JudgeMemory = field(default_factory=lambda: JudgeMemory({}))
    cutter: StayCutter = field(default_factory=StayCutter)
    head: Head | None = None  # of the latest chunk
    period: float = QUARTER  # over which the means are pooled; it is longer for a slow log that is private
    open_stays: bytes = b""  # packed; those of the latest periods, which may still grow
    skips_until: float | None = None  # the end of a quarter that has lost its first samples
    is_closed: bool = False  # the host has been given the latest sample as its source's last


@dataclass
class Turn:
    """What a stretch of the archive came to. The cursor moves on once the host has it all."""

    cursor: Cursor
    days: list[Day] = field(default_factory=list)
    found: list[Alarm] = field(default_factory=list)
    lost: list[tuple[int, int]] = field(default_factory=list)  # the positions between which samples were missing


class Historian:
    """Makes days of the archive, a turn at a time.

    `edge` is a cursor at the archive's oldest sample, so that a pass begins with what came before that.
    """

    def __init__(
        self,
        archive: Archive,
        device: str,
        cursor: Cursor,
        edge: Cursor,
        offset_of: Callable[[Head], float],
        is_private: bool,
    ) -> None:
        self.cursor = cursor
        self.edge = edge
        self.is_over = False  # no more samples will come in this run
        self._archive = archive
        self._run_began_at = archive.end
        self._device = device
        self._offset_of = offset_of
        self._is_private = is_private
        self._engine: Engine | None = None  # from one turn to the next, while alarms are looked for
        self._open_alarms: list[Alarm] = []

    @property
    def is_caught_up(self) -> bool:
        holds_last_sample = self._is_source_over and self.cursor.cutter.time is not None
        holds_last_sample &= not self.cursor.is_closed
        return self.cursor.position >= self._archive.end and not holds_last_sample

    @property
    def _is_source_over(self) -> bool:
        """Whether the archive's newest sample is the last of its run, this one or an earlier."""
        return self.is_over or self._archive.end <= self._run_began_at

    def share_done(self, position: int) -> float:
        """Return the share of the pass that lies before this position. It is 1 only once the pass has caught up."""
        first, end = self._archive.first, self.cursor.judged_live_from
        return 1.0 if position >= end else round(min(max(0, position - first) / max(1, end - first), 0.99), 3)

    def begin_pass(self, judging: int) -> None:
        self.cursor = Cursor(self._archive.first, judging, judged_live_from=self._archive.end)
        if self.edge.position == self._archive.first:
            self.cursor.memory = self.edge.memory
        if self._archive.first and (chunk := next(self._archive.listed(), None)):
            self.cursor.skips_until = math.ceil((chunk.head.start + self._offset_of(chunk.head)) / QUARTER) * QUARTER
        self._engine, self._open_alarms = None, []

    def move_edge(self, plan: Plan, position: int) -> None:
        """Move the edge to this position. Call it before the samples up to there are evicted."""
        engine = self._new_engine(plan, self.edge.memory)
        for chunk in self._dated(self.edge.position, position):
            if chunk.head.timing != Timing.TRACE:
                engine.push(chunk.samples, chunk.head.channels)
        self.edge = Cursor(position, memory=engine.remember())

    def take_turn(self, plan: Plan) -> Turn:
        """Judge the next samples. Call it again only once the cursor has been set to the turn's."""
        turn = Turn(cursor := _copy_of(self.cursor))
        finds_alarms = cursor.position < cursor.judged_live_from
        until = cursor.judged_live_from if finds_alarms else self._archive.end
        engine = self._engine or self._new_engine(plan, cursor.memory)
        stays = _open_stays(cursor)
        for period, (head, samples) in self._runs(self._read_turn(turn, until), cursor.period):
            if cursor.head and head.source != cursor.head.source:
                turn.days += _days_of(cursor, plan, stays, is_over=True, is_latest=False)
                stays, cursor.skips_until = [], None
            if period != cursor.period:
                turn.days += _days_of(cursor, plan, stays, is_over=False, is_latest=False)
                stays, cursor.period = _open_stays(cursor), period
            if head.timing != Timing.TRACE:
                judgement, alarms = engine.push(samples, head.channels)
                self._open_alarms += alarms if finds_alarms else []
                stays += (
                    [cursor.cutter.push(samples, judgement.modes, head.channels)] if head.timing != Timing.NONE else []
                )
            cursor.head = replace_fields(head, extremes=b"")
        is_latest = cursor.position >= self._archive.end
        cursor.is_closed = is_latest and self._is_source_over
        turn.days += _days_of(cursor, plan, stays, is_over=False, is_latest=is_latest and not cursor.is_closed)
        if cursor.is_closed:  # on a copy, since a later run may go on with the same file
            turn.days += _days_of(_copy_of(cursor), plan, _open_stays(cursor), is_over=True, is_latest=True)
        cursor.memory = engine.remember()
        self._engine = engine if cursor.position < cursor.judged_live_from else None
        if not self._engine:
            engine.end_alarms()
        turn.found = [alarm for alarm in self._open_alarms if alarm.end is not None]
        self._open_alarms = [alarm for alarm in self._open_alarms if alarm.end is None]
        return turn

    def _read_turn(self, turn: Turn, until: int) -> Iterator[Chunk]:
        """Yield a turn's chunks, and move its cursor's position past them."""
        cursor, values = turn.cursor, 0
        for chunk in self._dated(cursor.position, until):
            turn.lost.append((cursor.position, chunk.head.first))
            cursor.position = chunk.head.first + chunk.head.count
            yield chunk
            if (values := values + chunk.samples.values.size + _VALUES_A_CHUNK) >= TURN_VALUES:
                return
        turn.lost.append((cursor.position, until))
        cursor.position = max(until, cursor.position)

    def _runs(self, chunks: Iterator[Chunk], period: float) -> Iterator[tuple[float, Chunk]]:
        """Join the chunks that are alike, since each call costs time. Yield each run with its pooling period."""
        kinds = ((period := self._period_of(chunk.samples.elapsed, period), chunk) for chunk in chunks)
        for (own_period, *_), alike in groupby(
            kinds, lambda each: (each[0], each[1].head.source, each[1].head.timing, each[1].head.channels)
        ):
            heads, samples = zip(*(chunk for _, chunk in alike), strict=True)
            yield own_period, Chunk(heads[-1], Samples(*map(np.concatenate, zip(*samples, strict=True))))

    def _period_of(self, elapsed: np.ndarray, before: float) -> float:
        if not self._is_private:
            return QUARTER
        period = pooling_period(float(np.sort(elapsed)[len(elapsed) // 2]))
        return period if len(elapsed) >= _SAMPLES_FOR_A_PACE else max(period, before)

    def _new_engine(self, plan: Plan, memory: JudgeMemory) -> Engine:
        return Engine(plan.model, plan.baseline, memory, keeps_excerpts=False, device=self._device)

    def _dated(self, since: int, until: int) -> Iterator[Chunk]:
        for head, samples in self._archive.read(since, until):
            yield Chunk(head, samples._replace(times=samples.times + self._offset_of(head)))


def _copy_of(cursor: Cursor) -> Cursor:
    return replace(cursor, cutter=copy.copy(cursor.cutter))


def _open_stays(cursor: Cursor) -> list[Stays]:
    return [unpack_stays([cursor.open_stays], len(cursor.head.channels))] if cursor.open_stays and cursor.head else []


def _days_of(cursor: Cursor, plan: Plan, parts: list[Stays], is_over: bool, is_latest: bool) -> list[Day]:
    """Return the days of the cursor's source, and leave the stays that may still grow with the cursor.

    Those stays are among the days too, if nothing later is known yet.
    """
    cursor.open_stays = b""
    if not cursor.head:
        return []
    if is_over:
        parts = [*parts, cursor.cutter.finish(cursor.head.last_seconds)]
    if not (parts := [part for part in parts if part]):
        return []
    stays = Stays.joined(parts).within(cursor.skips_until or _EARLIEST_DATE, _LATEST_DATE).whole(QUARTER).in_order()
    if not stays:
        return []
    stays = thinned(stays._replace(edit=np.full(len(stays.start), plan.edit)))
    is_slow = cursor.period > QUARTER
    periods, first_open = stays.start // cursor.period, stays.end[-1] // cursor.period
    if is_slow:  # the latest period may have only one sample so far, so it is pooled with the one before
        first_open = periods[-1] - 1
    is_open = (periods >= first_open) & (not is_over)
    if is_open.any():
        cursor.open_stays = pack_stays(stays.take(is_open))
    if is_slow:
        channels = with_units_of(renamed(cursor.head.channels, plan.model.aliases), plan.model.channels)
        stays = pooled(
            stays, periods.clip(max=first_open), is_private=weights_of_past(channels, plan.energy, plan.told.roles) == 0
        )
    return [day for own in by_day(stays if is_latest else stays.take(~is_open)) for day in _in_parts(cursor.head, own)]


def _in_parts(head: Head, stays: Stays) -> list[Day]:
    day = Day.of(head.source, head.channels, stays)
    if len(day.packed) <= _DAY_BYTES:
        return [day]
    starts = np.unique(stays.start)
    if len(starts) == 1:  # the sums of many modes of very many channels
        unknown = np.full(stays.means.shape, np.nan)
        return [Day.of(head.source, head.channels, stays._replace(means=unknown, spreads=unknown))]
    is_early = stays.start < starts[len(starts) // 2]
    return _in_parts(head, stays.take(is_early)) + _in_parts(head, stays.take(~is_early))
