"""A group's devices as the host knows them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.snapshot import Snapshot, Stamp
from modeswarm_edge.protocol.status import Status, Verdict

_REMEMBERED_LINEAGES = 16
_COMEBACK_SNAPSHOTS = 3  # in a row; a late one or two must not bring a replaced lineage back
_FULL_VOTE_SAMPLES = 100  # a stray note that reads as one row must not outvote a recording


@dataclass
class DeviceRecord:
    status: Status = field(default_factory=Status)
    verdict: Verdict | None = None  # the device's own
    mode: int | None = None  # as the timeline has it
    is_alarmed: bool = False  # its turn to unfamiliar is among the events
    seen_at: float | None = None
    stamps: list[Stamp] = field(default_factory=list)  # the newest of each lineage; the one in use is last
    rival_snapshots: int = 0  # from a replaced lineage, since the last from the one in use

    def admit(self, stamp: Stamp) -> bool:
        """Does a snapshot with this stamp replace the one that the host has?"""
        lineages = [known.lineage for known in self.stamps]
        if stamp.lineage in lineages:
            place = lineages.index(stamp.lineage)
            if stamp <= self.stamps[place]:
                return False
            self.stamps[place] = stamp
            if place < len(lineages) - 1:
                self.rival_snapshots += 1
                if self.rival_snapshots < _COMEBACK_SNAPSHOTS:
                    return False
            del self.stamps[place]
        self.stamps = [*self.stamps[-_REMEMBERED_LINEAGES:], stamp]
        self.rival_snapshots = 0
        return True


def elect_channels(snapshots: Iterable[Snapshot], known: list[tuple[Channel, ...]]) -> tuple[Channel, ...]:
    """The channels that most devices have. `known` sets, the current one first, win a tie and keep their order."""
    ballots = [(channels, 0) for channels in known]
    ballots += [(snapshot.channels, min(1 + snapshot.samples, _FULL_VOTE_SAMPLES)) for snapshot in snapshots]
    votes: dict[frozenset[str], Counter[tuple[Channel, ...]]] = {}  # by the names, then by order, spelling and units
    for channels, weight in ballots:
        votes.setdefault(frozenset(channel.key for channel in channels), Counter())[channels] += weight
    variants = max(votes.values(), key=Counter.total)

    def say_on_units(channels: tuple[Channel, ...]) -> tuple[bool, bool, int]:
        """A device that gives no units fits any, so it has no say."""
        return variants[channels] > 0, any(channel.unit for channel in channels), variants[channels]

    units = {channel.key: channel.unit for channel in max(variants, key=say_on_units)}
    return tuple(Channel(channel.name, units[channel.key]) for channel in next(iter(variants)))
