"""Presents the devices' modes over time, and a group's events."""

from collections.abc import Sequence
from dataclasses import dataclass

from modeswarm_edge.protocol.stays import TOUCH, Stays
from modeswarm_host.fleet.modes import Event, ModeRegistry
from modeswarm_host.history.usage import without_channels

SHOWN_STAYS = 300


@dataclass(frozen=True)
class Lane:
    """Holds one device's modes over time.

    A device is in `modes[i]` from `starts[i]` to the next start or the `end`. -1 is no mode, null unknown.
    """

    device: str
    starts: list[float]
    modes: list[int | None]
    end: float


@dataclass(frozen=True)
class EventView:
    """Describes one event.

    A mode `appeared`, `vanished`, `split` from or `merged` into the `other`; or a device turned `unfamiliar`.
    """

    at: float
    kind: str
    mode: int
    other: int | None
    device: str | None
    text: str


@dataclass(frozen=True)
class TimelineView:
    lanes: list[Lane]
    events: list[EventView]


def lane_of(device: str, stays: Stays, present_mode: int | None, now: float) -> Lane:
    """Return a device's lane.

    After the last stay comes the mode that the device is in now. A sum shows as its longest mode.
    """
    stays = without_channels(stays).whole()
    changes: dict[float, int | None] = {}
    end = None
    for start, _, stop, mode in sorted(
        zip(stays.start.tolist(), stays.seconds, stays.end.tolist(), stays.mode.tolist(), strict=True)
    ):
        if end is not None and start > end + TOUCH:
            changes[end] = None
        changes[start], end = mode, stop
    changes[now if end is None else end] = present_mode
    pairs = list(changes.items())
    shown = [each for each, (_, before) in zip(pairs, [(0, None), *pairs], strict=False) if each[1] != before][
        -SHOWN_STAYS:
    ]
    return Lane(device, [start for start, _ in shown], [mode for _, mode in shown], max(now, end or now))


def event_views(registry: ModeRegistry, events: Sequence[tuple[float, Event]]) -> list[EventView]:
    title = registry.title_of

    def text(event: Event) -> str:
        if event.device:
            return f"{event.device} raised an alarm"
        if event.other:
            verb = "split from" if event.kind == "split" else "merged into"
            return f"{title(event.mode)} {verb} {title(event.other)}"
        return f"{title(event.mode)} {event.kind}"

    return [EventView(at, event.kind, event.mode, event.other, event.device, text(event)) for at, event in events]
