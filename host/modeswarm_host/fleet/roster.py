"""A group's devices as the host knows them."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, Struct, field

from modeswarm_edge.values import Channel
from modeswarm_edge.wire import Snapshot, Stamp

_RETIRED = 16
_FULL_VOICE = 100  # samples; a stray note that reads as one row must not outvote a recording
_COMEBACK = 3  # newer snapshots in a row; a late one or two must not bring a replaced state back


class Status(Struct, frozen=True):
    online: bool | None = None
    health: Annotated[str, Meta(max_length=40)] = "unknown"
    detail: Annotated[str, Meta(max_length=1000)] = ""


class Verdict(Struct, frozen=True):
    """A device's own word on its latest samples."""

    mode: int
    unfamiliar: bool


class Member(Struct):
    status: Status = field(default_factory=Status)
    verdict: Verdict | None = None
    mode: int | None = None  # as the timeline has it
    alarmed: bool = False  # its turn to unfamiliar is among the events
    seen_at: float | None = None
    stamps: list[Stamp] = []  # the newest of each learned state; the state in use is last
    contested: int = 0  # snapshots from a replaced state since the last from the one in use

    def admit(self, stamp: Stamp) -> bool:
        """Does a snapshot with this stamp replace the one held?"""
        states = [known.state for known in self.stamps]
        if stamp.state in states:
            at = states.index(stamp.state)
            if stamp <= self.stamps[at]:
                return False
            self.stamps[at] = stamp
            if at < len(states) - 1:
                self.contested += 1
                if self.contested < _COMEBACK:
                    return False
            del self.stamps[at]
        self.stamps, self.contested = [*self.stamps[-_RETIRED:], stamp], 0
        return True


def elect_channels(snapshots: Iterable[Snapshot], known: list[tuple[Channel, ...]]) -> tuple[Channel, ...]:
    """The channels that most devices have. `known` sets, the current one first, win a tie and keep their order."""
    votes: dict[frozenset[str], Counter[tuple[Channel, ...]]] = {}
    voices = [(each, 0) for each in known] + [(s.channels, min(1 + s.samples, _FULL_VOICE)) for s in snapshots]
    for channels, voice in voices:
        votes.setdefault(frozenset(channel.key for channel in channels), Counter())[channels] += voice
    alike = max(votes.values(), key=Counter.total)
    # A device that gives no units fits any, so it has no vote on them.
    measured = max(alike, key=lambda each: (alike[each] > 0, any(channel.unit for channel in each), alike[each]))
    units = {channel.key: channel.unit for channel in measured}
    return tuple(Channel(channel.name, units[channel.key]) for channel in next(iter(alike)))
