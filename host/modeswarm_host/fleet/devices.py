"""A group's devices as the host knows them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from modeswarm_edge.protocol.channels import Channel, places_of
from modeswarm_edge.protocol.journal import Progress, UnknownTime
from modeswarm_edge.protocol.snapshot import Stamp
from modeswarm_edge.protocol.status import Health, Status, Verdict
from modeswarm_host.history.totals import Counters

UPLOADED = Status(online=False, health=Health.FINISHED, detail="an uploaded recording")  # of a device with no feed
RETIRED = Status(online=False, health=Health.FINISHED, detail="retired")
_REMEMBERED_LINEAGES = 16
_COMEBACK_SNAPSHOTS = 3  # in a row; a late one or two must not bring a replaced lineage back
_BEHIND_SECONDS = 30.0
_TWIN_SECONDS = 3 * 3600.0  # a running gateway speaks once an hour
_SETBACK_SECONDS = 7 * 86_400.0  # for which one is shown
_LEAST_SHARED = 2 / 3  # of a device's channels, for it to be pooled on them
_MOST_CANDIDATES = 20  # sets of channels


class Setback(NamedTuple):
    """The device has lost much of what it had learned."""

    samples_before: int
    samples_after: int
    at: float


@dataclass(slots=True)
class DeviceRecord:
    status: Status = field(default_factory=Status)
    has_feed: bool = True  # it has sent messages itself, and is not only uploaded recordings
    verdict: Verdict | None = None  # the device's own
    mode: int | None = None  # that it is in; None while it is offline or not pooled
    is_alarmed: bool = False  # its turn to unfamiliar is among the events
    is_excused: bool = False  # the user stopped accepting the mode that it is in, which is no event
    keeps_journal: bool = False  # otherwise the host estimates its hours, and raises its alarms
    shelved_until: float = 0.0
    status_since: float | None = None  # when it went online or offline
    seen_at: float | None = None
    stamps: list[Stamp] = field(default_factory=list)  # the newest of each lineage; the one in use is last
    rival_snapshots: int = 0  # that were refused for another's, since the last that was taken
    setback: Setback | None = None
    twin_until: float = 0.0  # so long, two devices are taken to share its id
    is_retired: bool = False
    counters: dict[int, Counters] = field(default_factory=dict)  # by mode; they only ever rise
    counted: dict[int, Counters] | None = None  # its history's totals when they were last raised
    restored_at: float = 0.0  # of a backup, until its gateway has sent the hours up to then
    progress: Progress | None = None  # of its gateway through its archive, as far as the host has it all
    unknown: Sequence[UnknownTime] = ()  # the longest stretches that its gateway has told of
    # The rest is forgotten at a restart.
    behind: tuple[Stamp, float] | None = None  # the latest snapshot that was too old, and since when such have come
    contested_at: float | None = None
    instances: tuple[str, ...] = ()  # its last two runs

    @property
    def expires_at(self) -> float:
        """When `expire` will next change something."""
        setback_until = self.setback.at + _SETBACK_SECONDS if self.setback else 0
        return min(filter(None, (self.shelved_until, self.twin_until, setback_until)), default=inf)

    def is_reworking(self, judging: int) -> bool:
        """Whether its gateway is there, and has yet to go through its archive by this plan."""
        progress = self.progress
        return bool(self.status.online and progress and (progress.judging != judging or progress.share < 1))

    def expire(self, now: float) -> None:
        if self.shelved_until <= now:
            self.shelved_until = 0.0
        if self.twin_until <= now:
            self.twin_until = 0.0
        if self.setback and self.setback.at + _SETBACK_SECONDS <= now:
            self.setback = None

    def note_instance(self, instance: str, now: float) -> None:
        """Note which run has spoken. One that has been succeeded never speaks again, unless the other is a twin."""
        if instance and (instance,) != self.instances[-1:]:
            if instance in self.instances:
                self.twin_until = now + _TWIN_SECONDS
            self.instances = (*self.instances[-1:], instance)

    def admit(self, stamp: Stamp, now: float, is_retained: bool) -> bool:
        """Note a snapshot's stamp, and return whether it replaces the snapshot that the host has."""
        lineages = [known.lineage for known in self.stamps]
        if stamp.lineage in lineages:
            place = lineages.index(stamp.lineage)
            is_in_use = place == len(lineages) - 1
            if stamp <= self.stamps[place]:
                is_news = is_in_use and not is_retained and stamp != self.stamps[place]
                if not (is_news and self._stays_behind(stamp, now)):
                    return False
            self.stamps[place] = stamp
            if not is_in_use:
                self._note_rival(now)
                if self.rival_snapshots < _COMEBACK_SNAPSHOTS:
                    return False
            del self.stamps[place]
        self.stamps = [*self.stamps[-_REMEMBERED_LINEAGES:], stamp]
        self.rival_snapshots = 0
        self.behind = None
        return True

    def _stays_behind(self, stamp: Stamp, now: float) -> bool:
        """Whether old stamps keep coming, as from a restored card. Late messages come only once, and together."""
        latest, since = self.behind or (None, now)
        if latest and stamp <= latest:
            return False
        self._note_rival(now)
        self.behind = stamp, since
        return self.rival_snapshots > 1 and now - since >= _BEHIND_SECONDS

    def _note_rival(self, now: float) -> None:
        if not self.rival_snapshots and self.contested_at is not None and 0 < now - self.contested_at < _TWIN_SECONDS:
            self.twin_until = now + _TWIN_SECONDS
        self.contested_at = now
        self.rival_snapshots += 1


def places_if_pooled(group: Sequence[Channel], own: Sequence[Channel]) -> list[int] | None:
    """Return where the group's channels stand among a device's. It may have a few more, but lack none."""
    return places_of(group, own) if len(group) >= _LEAST_SHARED * len(own) else None


def elect_channels(
    weights: Mapping[tuple[Channel, ...], int], known: list[tuple[Channel, ...]], is_settled: bool
) -> tuple[Channel, ...]:
    """Return the channels on which most devices can be pooled. `known` sets, the current one first, win a tie.

    A group is settled once the user has named, accepted or made a mode. From then on it keeps its channels, for as
    long as any device has them.
    """
    ballots = [(channels, 0) for channels in known]
    ballots += weights.items()
    votes: dict[frozenset[str], Counter[tuple[Channel, ...]]] = {}  # by the names, then by order, spelling and units
    for channels, weight in ballots:
        votes.setdefault(frozenset(channel.key for channel in channels), Counter())[channels] += weight
    current = next(iter(votes))

    def support(names: frozenset[str]) -> int:
        return sum(votes[own].total() for own in votes if names <= own and len(names) >= _LEAST_SHARED * len(own))

    if is_settled and any(places_if_pooled(known[0], channels) for channels in weights):
        fitting = {channels: weight for channels, weight in votes[current].items() if places_of(known[0], channels)}
        variants = Counter(fitting)
    else:
        standing = [names for names in votes if votes[names].total()]
        commonest = sorted(standing, key=lambda names: (names != current, -votes[names].total()))[:_MOST_CANDIDATES]
        variants = votes[max(commonest, key=support)]

    def rank_of_units(channels: tuple[Channel, ...]) -> tuple[bool, bool, int]:
        """Rank a list of channels by its units. A device that gives none fits any, so its vote counts last."""
        return variants[channels] > 0, any(channel.unit for channel in channels), variants[channels]

    units = {channel.key: channel.unit for channel in max(variants, key=rank_of_units)}
    return tuple(Channel(channel.name, units[channel.key]) for channel in next(iter(variants)))
