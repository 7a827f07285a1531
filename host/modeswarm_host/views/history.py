"""Presents the hours of a group's devices over some time: what the page's timeline, charts and tables show."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np

from modeswarm_edge.protocol.stays import Stays
from modeswarm_host.history.cycles import CycleRules
from modeswarm_host.history.periods import (
    SECONDS,
    Axis,
    Period,
    Periods,
    edges_of,
    hours_of_week,
    periods_of,
    start_of_time_before,
)
from modeswarm_host.history.running import Running, by_shift, running
from modeswarm_host.history.usage import Segment, Usage, seconds_by_mode, segments, transitions, usage, without_channels
from modeswarm_host.views.group import GroupView

_MOST_BARS = 75
_MOST_BARS_ASKED = 800  # with more, longer periods are taken
_LONGEST_PATTERN = 400 * 86_400  # of the time, which the hours of the week are taken from


@dataclass(frozen=True)
class DeviceHours:
    """Holds one device's hours.

    `earlier` is the running time of the time before. Each of `shifts` sums up all the turns of one name.
    """

    device: str
    running: Running | None
    earlier: Running | None
    shifts: list[Running]
    usage: list[Usage]
    unknown_seconds: float
    seconds_without_energy: float  # that are in a mode, though the power had no value
    segments: list[Segment] | None  # for the devices of the page that was asked for


@dataclass(frozen=True)
class ModeHours:
    """Holds one mode's hours.

    `earlier_seconds` are from the view's `earlier_start` to its start. `by_period` goes with the view's `edges`, and
    `by_hour_of_week` begins on Monday.
    """

    mode: int
    seconds: float
    earlier_seconds: float
    by_period: list[float]
    by_hour_of_week: list[float]
    earlier_energy_kwh: float
    earlier_starts: int


@dataclass(frozen=True)
class HistoryView:
    """Holds a group's hours in one time. `transitions` are triples: a mode, the one that followed it, and how often."""

    axis: Axis
    start: float
    end: float
    by: Period | None
    edges: list[float]
    modes: list[ModeHours]
    devices: list[DeviceHours]
    transitions: list[tuple[int, int, int]]
    earlier_start: float


@dataclass(frozen=True)
class Span:
    start: float
    end: float
    axis: Axis = "dates"
    zone: tzinfo | None = None
    by: Period | None = None

    @property
    def earlier_start(self) -> float:
        return (
            start_of_time_before(self.start, self.end, self.zone) if self.axis == "dates" else 2 * self.start - self.end
        )


def history_view(
    group: GroupView,
    histories: Iterable[tuple[str, Stays]],
    rules: CycleRules,
    span: Span,
    drawn: Container[str],
    stripes: int,
) -> HistoryView:
    """Sum the devices' hours. Only the devices in `drawn` get a timeline, of at most twice `stripes` segments."""
    start, end = span.start, span.end
    is_dated = span.axis == "dates"
    can_be_drawn = span.by and end - start <= _MOST_BARS_ASKED * SECONDS[span.by]
    by = (span.by if can_be_drawn else _fitting_period(end - start)) if is_dated else None
    grids = (
        np.array([span.earlier_start, start]),
        edges_of(start, end, by, span.zone),
        edges_of(max(start, end - _LONGEST_PATTERN), end, "hour" if is_dated else None, span.zone),
    )
    sums: dict[int, list[np.ndarray]] = defaultdict(lambda: [np.zeros(len(grid) - 1) for grid in grids])
    followers: Counter[tuple[int, int]] = Counter()
    earlier_energy: dict[int, float] = defaultdict(float)
    earlier_starts: Counter[int] = Counter()
    told = group.knowledge
    turns = periods_of(start, end, "shift", span.zone, told.shifts) if is_dated and told.shifts else None
    devices = []
    for device, stays in histories:
        for place, grid in enumerate(grids):
            for mode, seconds in seconds_by_mode(stays, grid).items():
                sums[mode][place] += seconds
        for each in usage(device, stays, Periods(grids[0])) if is_dated else ():
            earlier_energy[each.mode] += each.energy_kwh or 0
            earlier_starts[each.mode] += each.starts
        followers += transitions(stays.take((stays.end > start) & (stays.start < end)))
        own = list(usage(device, stays, Periods(np.array([start, end]))))
        unknown = max(0.0, round(end - start - sum(each.seconds for each in own), 1))
        powerless = without_channels(stays).take(np.isnan(stays.kilowatts)).within(start, end).seconds.sum()
        timeline = segments(stays, start, end, stripes) if device in drawn else None
        tops = _running_time(group, device, stays, rules, span, turns)
        devices.append(DeviceHours(device, *tops, own, unknown, round(float(powerless), 1), timeline))

    hours = hours_of_week(grids[2][:-1], span.zone) if is_dated else None
    modes = [
        ModeHours(
            mode,
            seconds=round(float(by_period.sum()), 3),
            earlier_seconds=round(float(earlier[0]), 3),
            earlier_energy_kwh=round(earlier_energy[mode], 6),
            earlier_starts=earlier_starts[mode],
            by_period=by_period.round(1).tolist(),
            by_hour_of_week=[] if hours is None else np.bincount(hours, by_hour, minlength=7 * 24).round().tolist(),
        )
        for mode, (earlier, by_period, by_hour) in sorted(sums.items())
        if earlier.any() or by_period.any()
    ]
    counted = [(before, after, count) for (before, after), count in followers.most_common()]
    return HistoryView(span.axis, start, end, by, grids[1].tolist(), modes, devices, counted, span.earlier_start)


def _running_time(
    group: GroupView, device: str, stays: Stays, rules: CycleRules, span: Span, turns: Periods | None
) -> tuple[Running | None, Running | None, list[Running]]:
    """Return the running time of the span, of the time before, and of each shift.

    A period that is not over is held against as much of the one before, and its later shifts are not yet planned.
    """

    def within(periods: Periods) -> list[Running]:
        return running(device, stays, group.line, rules, periods, group.knowledge.price)

    last = min(span.end, float(stays.end.max(initial=span.start + 1)))
    earlier_end = span.start if last == span.end else min(span.start, span.earlier_start + last - span.start)
    now, earlier = (
        within(Periods(np.array(ends))) for ends in ((span.start, span.end), (span.earlier_start, earlier_end))
    )
    shifts = by_shift(within(turns), turns._replace(edges=turns.edges.clip(max=last))) if turns else []
    return next(iter(now), None), next(iter(earlier), None), shifts


def _fitting_period(seconds: float) -> Period:
    if seconds <= _MOST_BARS * SECONDS["hour"]:
        return "hour"
    if seconds <= _MOST_BARS * SECONDS["day"]:
        return "day"
    return "week" if seconds <= 26 * SECONDS["week"] else "month"
