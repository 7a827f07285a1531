"""What has changed in a group since it was last saved."""

from dataclasses import dataclass, field
from typing import NamedTuple

from modeswarm_edge.protocol.journal import Alarm, Batch, Stay
from modeswarm_host.fleet.devices import Setback
from modeswarm_host.fleet.modes import Event


class Sighting(NamedTuple):
    """A change of a device's verdict, at the host's time. The journal has the stays at their own times."""

    since: float
    device: str
    mode: int | None  # None while it is offline or not pooled


class Rejudged(NamedTuple):
    """All the stays and alarms of a device's recordings, in place of the stored ones."""

    stays: list[Stay]
    alarms: list[Alarm]


@dataclass
class Changes:
    """What the database has yet to write."""

    registry: bool = False
    devices: set[str] = field(default_factory=set)
    snapshots: dict[str, bytes] = field(default_factory=dict)
    evidence: dict[str, bytes] = field(default_factory=dict)
    events: list[tuple[float, Event]] = field(default_factory=list)
    stays: list[Sighting] = field(default_factory=list)
    batches: dict[str, Batch] = field(default_factory=dict)  # a device's journal, or what the host notes in its place
    recordings: set[str] = field(default_factory=set)  # devices whose uploads have changed
    rejudged: dict[str, Rejudged] = field(default_factory=dict)
    removed_feeds: set[str] = field(default_factory=set)
    statuses: set[str] = field(default_factory=set)  # devices that went offline, or came back
    unjudged: dict[str, list[Alarm]] = field(default_factory=dict)  # the host's own alarms, that began or ended
    unshelved: set[str] = field(default_factory=set)
    own_norms: set[str] = field(default_factory=set)
    views: set[str] = field(default_factory=set)  # devices that look different, though their records are the same
    all_views: bool = False
    setbacks: dict[str, Setback] = field(default_factory=dict)
    behind: set[str] = field(default_factory=set)  # devices whose snapshot was older than the host's
