"""Devices' modes over time, and a group's events."""

from collections.abc import Sequence
from dataclasses import dataclass

from modeswarm_host.fleet.changes import Sighting
from modeswarm_host.fleet.modes import Event, ModeRegistry


@dataclass(frozen=True)
class Lane:
    """A device is in `modes[i]` from `starts[i]` to the next start or the `end`. -1 is no mode, null offline."""

    device: str
    starts: list[float]
    modes: list[int | None]
    end: float


@dataclass(frozen=True)
class EventView:
    """A mode `appeared`, `vanished`, `split` from or `merged` into the `other`; or a device turned `unfamiliar`."""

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


def lane_of(device: str, stays: Sequence[Sighting], end: float) -> Lane:
    return Lane(device, starts=[stay.since for stay in stays], modes=[stay.mode for stay in stays], end=end)


def event_views(registry: ModeRegistry, events: Sequence[tuple[float, Event]]) -> list[EventView]:
    title = registry.title_of

    def text(event: Event) -> str:
        if event.device:
            return f"{event.device} turned unfamiliar"
        if event.other:
            verb = "split from" if event.kind == "split" else "merged into"
            return f"{title(event.mode)} {verb} {title(event.other)}"
        return f"{title(event.mode)} {event.kind}"

    return [EventView(at, event.kind, event.mode, event.other, event.device, text(event)) for at, event in events]
