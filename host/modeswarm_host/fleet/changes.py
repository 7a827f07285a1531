"""What has changed in a group since it was last saved."""

from dataclasses import dataclass, field
from typing import NamedTuple

from modeswarm_edge.protocol.alarms import Alarm
from modeswarm_edge.protocol.journal import Batch, Day, Receipt
from modeswarm_host.fleet.devices import Setback
from modeswarm_host.fleet.modes import Event


class Rejudged(NamedTuple):
    """All the days and alarms of a device's recordings, in place of the stored ones."""

    days: list[Day]
    alarms: list[Alarm]


@dataclass
class Changes:
    """What the database has yet to write."""

    registry: bool = False
    devices: set[str] = field(default_factory=set)
    snapshots: dict[str, bytes] = field(default_factory=dict)
    evidence: dict[str, bytes] = field(default_factory=dict)
    past_snapshots: set[str] = field(default_factory=set)  # devices whose former or recorded ones have changed
    events: list[tuple[float, Event]] = field(default_factory=list)
    batches: dict[str, Batch] = field(default_factory=dict)  # a device's journal, or what the host notes in its place
    receipts: dict[str, Receipt] = field(default_factory=dict)  # that are due once those are written
    recordings: set[str] = field(default_factory=set)  # devices whose uploads have changed
    rejudged: dict[str, Rejudged] = field(default_factory=dict)
    removed_feeds: set[str] = field(default_factory=set)
    statuses: set[str] = field(default_factory=set)  # devices that went offline, or came back
    unjudged: dict[str, list[Alarm]] = field(default_factory=dict)  # the host's own alarms, that began or ended
    unshelved: set[str] = field(default_factory=set)
    noted: dict[int, tuple[bool, str]] = field(default_factory=dict)  # by alarm: whether it is acknowledged, and a note
    incidents: set[str] = field(default_factory=set)  # devices whose past incidents an edit may have changed
    own_norms: set[str] = field(default_factory=set)
    views: set[str] = field(default_factory=set)  # devices that look different, though their records are the same
    all_views: bool = False
    setbacks: dict[str, Setback] = field(default_factory=dict)
    behind: set[str] = field(default_factory=set)  # devices whose snapshot was older than the host's

    def noted_for(self, device: str) -> Batch:
        """Return the batch in which the host notes the hours and the alarms of a device that keeps no journal."""
        return self.batches.setdefault(device, Batch(number=0))
