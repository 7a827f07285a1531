"""Presents a device's readings over time, and a channel's trend within a mode."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from modeswarm_edge.protocol.conditions import parse_formula
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.readings import Readings
from modeswarm_edge.protocol.stays import Stays
from modeswarm_host.findings.levels import RESTING_POWER, RUNNING_TIME
from modeswarm_host.history.periods import Axis
from modeswarm_host.history.sides import RESTING, RUNNING
from modeswarm_host.history.usage import seconds_by_mode, shared_out, without_channels
from modeswarm_host.views.group import GroupView

ReadingsSource = Literal["recordings", "gateway", "means"]
_MOST_SPANS = 1500
_UNANSWERED = "Its gateway did not answer, so the plot has only what the host knows."
_ADVICE = (
    "These are the means of its stays. For the readings themselves, upload a recording of this time, "
    "or set readings = true under [publish] in its gateway's config."
)


@dataclass(frozen=True)
class ReadingsView:
    """Holds a device's readings for a plot.

    `channels` has the values by name, at these `times`. If they are `thinned`, each channel keeps its extremes. A value
    is null where the device did not have the channel.

    `modes` has the start, the end and the mode of each stay, or of the mode that most of a short while was in.
    """

    source: ReadingsSource
    axis: Axis
    start: float
    end: float
    times: list[float]
    channels: dict[str, list[float]]
    thinned: bool
    modes: list[tuple[float, float, int]]
    advice: str


@dataclass(frozen=True)
class TrendView:
    """Holds, for each device, the channel's mean in the mode on each day; null where it was not in the mode.

    The running time and the mean power at rest are of no one mode, and have -1.
    """

    channel: str
    mode: int
    days: list[float]
    end: float
    devices: dict[str, list[float | None]]


def readings_view(
    readings: Readings,
    source: ReadingsSource,
    axis: Axis,
    stays: Stays,
    is_unanswered: bool,
    span: tuple[float, float],
    formulas: Sequence[str],
    rows: int,
) -> ReadingsView:
    """Return the readings with `formulas` as further channels, or raise Refusal for one that cannot be read."""
    names = [channel.name for channel in readings.channels]
    readings = readings.between(*span)
    derived = [parse_formula(text, names).on(readings.values) for text in formulas]
    readings = readings._replace(values=np.column_stack([readings.values, *derived])).at_most(rows)
    columns = ([float(f"{value:.7g}") for value in column] for column in readings.values.T.tolist())
    return ReadingsView(
        source,
        axis,
        *span,
        times=readings.times.round(3).tolist(),
        channels=dict(zip([*names, *formulas], columns, strict=True)),
        thinned=readings.is_thinned,
        modes=_mode_spans(stays.take((stays.end > span[0]) & (stays.start < span[1])), *span),
        advice=_UNANSWERED if is_unanswered else _ADVICE if source == "means" else "",
    )


def _mode_spans(stays: Stays, start: float, end: float) -> list[tuple[float, float, int]]:
    stays = without_channels(stays).whole()
    if len(stays.start) <= _MOST_SPANS and not stays.is_sum.any():
        return list(zip(stays.start.tolist(), stays.end.tolist(), stays.mode.tolist(), strict=True))
    edges = np.linspace(start, end, _MOST_SPANS + 1)
    by_mode = seconds_by_mode(stays, edges)
    modes, seconds = np.array(list(by_mode)), np.array(list(by_mode.values()))
    commonest = np.where(seconds.any(axis=0), modes[seconds.argmax(axis=0)], -2)
    firsts = np.flatnonzero(np.diff(commonest, prepend=-3)).tolist()
    spans = zip(firsts, [*firsts[1:], _MOST_SPANS], strict=True)
    return [(float(edges[a]), float(edges[b]), int(commonest[a])) for a, b in spans if commonest[a] != -2]


def trend_view(
    group: GroupView, histories: Iterable[tuple[str, Stays]], channel: str, mode: int, days: np.ndarray
) -> TrendView:
    is_of_use, devices = channel in (RUNNING_TIME.name, RESTING_POWER.name), {}
    formula = None if is_of_use else parse_formula(channel, [each.name for each in group.channels])
    for device, stays in histories:
        sides = group.line.sides_of(stays)
        if formula:
            values = np.where(stays.mode == mode, formula.on(stays.means), np.nan)
        elif channel == RUNNING_TIME.name:
            values = np.where(sides == NO_MODE, np.nan, 24.0 * (sides == RUNNING))
        else:
            values = np.where(sides == RESTING, stays.kilowatts, np.nan)
        own, values = stays.take(np.isfinite(values)), values[np.isfinite(values)]
        seconds, sums = (shared_out(own, own.seconds * factor, days) for factor in (1, values))
        devices[device] = [float(f"{a / b:.6g}") if b else None for a, b in zip(sums, seconds, strict=True)]
    return TrendView(channel, mode if formula else NO_MODE, days[:-1].tolist(), float(days[-1]), devices)
