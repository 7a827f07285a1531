"""Notices a model on the broker that is not this host's, and decides which of the two must give way."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.owner import Curation, Owner, curation_of, model_in, owner_in
from modeswarm_host.fleet.modes import ModeRegistry

_KINDS = {kind: kind for kind in topics.FROM_HOST} | {held: kind for kind, held in topics.HELD.items()}
_MOST_OFFERS = 300


class Answer(Enum):
    NONE = auto()
    GIVE_WAY = auto()  # send nothing to the group until the user has chosen
    INSIST = auto()  # send ours again
    TELL = auto()  # another host runs on a copy of our database


@dataclass(frozen=True)
class Offer:
    """What one sender has last said of a group, by kind."""

    gateway: str  # that handed it back; empty where it stands on the host's own topics
    messages: dict[str, bytes]

    @property
    def owner(self) -> Owner | None:
        """None for an old host's model, or one whose owner has yet to come."""
        owner = owner_in(self.messages)
        return owner if owner and owner.vouches_for(self.messages.get(topics.MODEL)) else None

    @property
    def curation(self) -> Curation:
        return curation_of(model_in(self.messages))

    @property
    def author(self) -> str:
        return f'the host on "{self.owner.host}"' if self.owner else "another host"


class Rivals:
    """`is_own` says whether this run has sent a message."""

    def __init__(self, is_own: Callable[[str, bytes], bool]) -> None:
        self.standing: dict[str, Offer] = {}  # by group: those to which this host has given way
        self._is_own = is_own
        self._offers: dict[tuple[str, str], Offer] = {}  # by group and gateway

    def hear(
        self, address: topics.Address, payload: bytes, is_retained: bool, own: ModeRegistry
    ) -> tuple[Answer, Offer]:
        kind, gateway = _KINDS[address.kind], "" if address.kind in topics.FROM_HOST else address.device
        offer = self._offers.pop((address.group, gateway), None) or Offer(gateway, {})
        self._offers = dict([*self._offers.items(), ((address.group, gateway), offer)][-_MOST_OFFERS:])
        offer.messages[kind] = payload
        standing = self.standing.get(address.group)
        if standing and standing.gateway == gateway and kind == topics.BASELINE and _goes_with(standing, payload):
            standing.messages[kind] = payload
        is_news = kind == topics.MODEL or (kind == topics.OWNER and offer.owner)
        if not is_news or self._is_own(address.group, payload):
            return Answer.NONE, offer
        answer = _answer(offer, is_retained, own)
        if answer == Answer.GIVE_WAY and (not standing or _rank(offer) >= _rank(standing)):
            messages = dict(offer.messages)
            if not _goes_with(offer, messages.get(topics.BASELINE, b"")):
                messages.pop(topics.BASELINE, None)
            self.standing[address.group] = Offer(gateway, messages)
        return answer, offer


def _goes_with(offer: Offer, baseline: bytes) -> bool:
    return bool(offer.owner and offer.owner.vouches_for(baseline))


def _rank(offer: Offer) -> tuple[Curation, int]:
    return offer.curation, offer.owner.revision if offer.owner else 0


def _answer(offer: Offer, is_retained: bool, own: ModeRegistry) -> Answer:
    owner, ours = offer.owner, own.provenance
    is_from_running_host = not is_retained and not offer.gateway
    if owner and owner.lineage == ours.lineage:
        if owner.revision > ours.revision:
            return Answer.GIVE_WAY
        if not is_from_running_host:
            return Answer.NONE
        return Answer.INSIST if owner.revision < ours.revision else Answer.TELL
    curation, own_curation = offer.curation, _curation_of(own)
    if curation > own_curation and not ours.overrules:
        return Answer.GIVE_WAY
    if offer.gateway:  # it will follow ours
        return Answer.NONE
    if owner and curation == own_curation:
        is_older_host = is_from_running_host and (owner.since, owner.lineage) < (ours.since, ours.lineage)
        is_work_left_behind = not is_from_running_host and curation > Curation.NOTHING and not ours.overrules
        if is_older_host or is_work_left_behind:
            return Answer.GIVE_WAY
    return Answer.INSIST


def _curation_of(registry: ModeRegistry) -> Curation:
    if any(mode.baseline for mode in registry.comparable):
        return Curation.ACCEPTED
    return Curation.NAMED if any(mode.name or mode.rule_name for mode in registry.current) else Curation.NOTHING
