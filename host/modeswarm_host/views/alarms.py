"""Presents alarms, with their reasons."""

from collections.abc import Iterable
from dataclasses import dataclass

from modeswarm_edge.protocol.alarms import QUIET_KIND, Alarm


@dataclass(frozen=True)
class BlameView:
    """Describes one channel that an alarm blames.

    `tolerance` is the band around `expected`. `readings` go with the alarm's `excerpt_seconds`.
    """

    name: str
    value: float
    expected: float
    tolerance: float
    readings: list[float]


@dataclass(frozen=True)
class AlarmView:
    """Describes one alarm.

    `kind` is reading, relation, mode, stay, starts, limit, unjudged or wear. `end` is null while it lasts.

    It is `normal` if the user has called it so, and `live` if it was raised as the readings came, and not found
    afterwards.
    """

    id: int
    device: str
    kind: str
    start: float
    end: float | None
    mode: int
    reason: str
    channels: list[BlameView]
    excerpt_seconds: list[float]
    acknowledged: bool
    note: str
    normal: bool = False
    live: bool = False


@dataclass(frozen=True)
class AlarmsView:
    """Lists alarms. `notices` are of slow wear, which raises no alarm.

    `withdrawn` were found in past readings, and the present settings no longer raise them.
    They are kept for their notes.
    `total` and `open` count all the alarms that were asked for, also where the list is cut short.
    """

    alarms: list[AlarmView]
    notices: list[AlarmView]
    withdrawn: list[AlarmView]
    total: int
    open: int

    @staticmethod
    def of(views: Iterable[AlarmView], withdrawn: Iterable[AlarmView] = ()) -> "AlarmsView":
        views = list(views)
        alarms = [view for view in views if view.kind != QUIET_KIND]
        return AlarmsView(
            alarms=alarms,
            total=len(alarms),
            open=sum(view.end is None for view in alarms),
            notices=[view for view in views if view.kind == QUIET_KIND],
            withdrawn=list(withdrawn),
        )


def alarm_view(
    number: int, device: str, alarm: Alarm, reason: str, acknowledged: bool = False, note: str = ""
) -> AlarmView:
    readings = dict(enumerate(alarm.excerpt.values if alarm.excerpt else []))
    return AlarmView(
        id=number,
        device=device,
        kind=alarm.kind,
        start=alarm.start,
        end=alarm.end,
        mode=alarm.mode,
        reason=reason,
        channels=[
            BlameView(blame.name, blame.value, blame.expected, blame.tolerance, readings.get(place, []))
            for place, blame in enumerate(alarm.channels)
        ],
        excerpt_seconds=alarm.excerpt.seconds if alarm.excerpt else [],
        acknowledged=acknowledged,
        note=note,
    )
