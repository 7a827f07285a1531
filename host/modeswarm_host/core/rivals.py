"""Notices a plan on the broker that is not this host's, and decides which of the two must give way."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.plan import Curation, Halves, Plan
from modeswarm_host.fleet.modes import ModeRegistry

_MOST_SENDERS = 300


class Answer(Enum):
    NONE = auto()
    GIVE_WAY = auto()  # send nothing to the group until the user has chosen
    INSIST = auto()  # send ours again
    TELL = auto()  # another host runs on a copy of our database


@dataclass(frozen=True)
class Offer:
    gateway: str  # that handed it back; empty where it stands on the host's own topic
    plan: Plan

    @property
    def author(self) -> str:
        return f'the host on "{self.plan.owner.host}"' if self.plan.owner.host else "another host"

    @property
    def rank(self) -> tuple[Curation, int]:
        return self.plan.curation, self.plan.owner.revision


class Rivals:
    """Keeps track of other hosts' plans. `is_own` says whether this run has sent a plan."""

    def __init__(self, is_own: Callable[[str, bytes], bool]) -> None:
        self.standing: dict[str, Offer] = {}  # by group: those to which this host has given way
        self._is_own = is_own
        self._halves: dict[tuple[str, str], Halves] = {}  # by group and gateway

    def hear(
        self, address: topics.Address, payload: bytes, is_retained: bool, own: ModeRegistry
    ) -> tuple[Answer, Offer | None]:
        """Return how to answer a message, and the offer in it.

        That is None for what is no whole plan of another host.
        """
        kinds, gateway = (topics.FROM_HOST, "") if address.kind in topics.FROM_HOST else (topics.HELD, address.device)
        halves = self._halves.pop((address.group, gateway), None) or Halves()
        self._halves = dict([*self._halves.items(), ((address.group, gateway), halves)][-_MOST_SENDERS:])
        try:
            whole = halves.take(kinds.index(address.kind), payload)
        except Refusal:  # a gateway that starts now would get nothing that it can follow
            return Answer.NONE if gateway else Answer.INSIST, None
        if not whole or self._is_own(address.group, whole[1]):
            return Answer.NONE, None
        offer, standing = Offer(gateway, whole[0]), self.standing.get(address.group)
        answer = _answer(offer, is_retained, own)
        if answer == Answer.GIVE_WAY and (not standing or offer.rank >= standing.rank):
            self.standing[address.group] = offer
        return answer, offer


def _answer(offer: Offer, is_retained: bool, own: ModeRegistry) -> Answer:
    theirs, ours = offer.plan.owner, own.owner
    is_from_running_host = not is_retained and not offer.gateway
    if theirs.lineage == ours.lineage:
        if theirs.revision > ours.revision:
            return Answer.GIVE_WAY
        if not is_from_running_host:
            return Answer.NONE
        return Answer.INSIST if theirs.revision < ours.revision else Answer.TELL
    curation, own_curation = offer.plan.curation, _curation_of(own)
    if curation > own_curation and not ours.overrules:
        return Answer.GIVE_WAY
    if offer.gateway:  # it will follow ours
        return Answer.NONE
    if curation == own_curation:
        is_older_host = is_from_running_host and (theirs.since, theirs.lineage) < (ours.since, ours.lineage)
        is_work_left_behind = not is_from_running_host and curation > Curation.NOTHING and not ours.overrules
        if is_older_host or is_work_left_behind:
            return Answer.GIVE_WAY
    return Answer.INSIST


def _curation_of(registry: ModeRegistry) -> Curation:
    if any(mode.baseline for mode in registry.comparable):
        return Curation.ACCEPTED
    return Curation.NAMED if any(mode.name or mode.rule_name for mode in registry.current) else Curation.NOTHING
