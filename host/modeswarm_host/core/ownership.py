"""Sends a group its plan only while that destroys nobody's work, and says so when another host is in the way."""

import logging
import secrets

from msgspec.structs import replace

from modeswarm_edge.protocol.plan import Curation, Owner
from modeswarm_host.core.broadcast import Broadcast, Publish
from modeswarm_host.core.rivals import Answer, Offer, Rivals
from modeswarm_host.fleet.adopting import adopted
from modeswarm_host.fleet.group import Group
from modeswarm_host.fleet.modes import ModeRegistry
from modeswarm_host.ingest.messages import Received
from modeswarm_host.views.concerns import Concern

log = logging.getLogger(__name__)

_SHOWN_SECONDS = 86_400.0  # for which an intruder is shown
# A takeover adds one. So one that adopted an old copy still gives way when a later edit turns up.
_REVISIONS_AN_EDIT = 1000
_HOLDINGS = {Curation.NOTHING: "modes", Curation.NAMED: "named modes", Curation.ACCEPTED: "accepted modes"}


class Ownership:
    """Decides which groups this host may speak for. `has_listened` is False until the retained messages have come."""

    def __init__(self, publish: Publish) -> None:
        self.has_listened = False
        self.broadcast = Broadcast(publish)
        self._rivals = Rivals(self.broadcast.has_sent)
        self._intruders: dict[str, tuple[str, float]] = {}  # by group: who, and when

    def has_given_way(self, group: str) -> bool:
        return group in self._rivals.standing

    def may_speak(self, group: str) -> bool:
        return self.has_listened and not self.has_given_way(group)

    def concerns(self, now: float) -> dict[str, Concern]:
        """Return the concern of each group that has one."""
        intruders = {group: who for group, (who, at) in self._intruders.items() if now - at < _SHOWN_SECONDS}
        concerns = {group: Concern("host", _intrusion_text(who)) for group, who in intruders.items()}
        return concerns | {
            group: Concern("rival", _rival_text(offer)) for group, offer in self._rivals.standing.items()
        }

    def hear(self, received: Received, group: Group | None, now: float) -> Concern | None:
        """Take in a plan that is on the broker. Return the concern that it raises, if that is a new one."""
        name = received.address.group
        before = self.concerns(now).get(name)
        registry = group.registry if group else ModeRegistry(owner=Owner(since=now))
        answer, offer = self._rivals.hear(received.address, received.payload, received.is_retained, registry)
        if answer == Answer.INSIST and group:
            self.broadcast.forget_what_was_sent(name)
            self.send_changes(group)
        if answer in (Answer.INSIST, Answer.TELL) and group and offer and not received.is_retained:
            self._intruders[name] = offer.author, now
        concern = self.concerns(now).get(name)
        if not concern or (before and before.kind == concern.kind):
            return None
        log.error("group %r: %s", name, concern.text)
        return concern

    def send_changes(self, group: Group) -> None:
        if self.may_speak(group.name):
            self.broadcast.send_changes(group)

    def note_edit(self, group: Group) -> None:
        if not self.has_given_way(group.name):
            owner = group.registry.owner
            group.registry.owner = replace(owner, revision=owner.revision + _REVISIONS_AN_EDIT)

    def take_over(self, group: Group, keeps_theirs: bool) -> None:
        """Claim a group to which this host had given way.

        The other host, if it still runs, then sees a later revision of its own lineage, and gives way.
        """
        plan, ours = self._rivals.standing.pop(group.name).plan, group.registry.owner
        if keeps_theirs:
            group.replace_registry(adopted(group.registry, plan))
        if theirs := plan.owner if plan.owner.lineage else None:
            revision = max(theirs.revision, ours.revision if ours.lineage == theirs.lineage else 0)
            ours = Owner(theirs.lineage, 1 + revision, theirs.since)
        group.registry.owner = replace(ours, overrules=not keeps_theirs and not theirs)
        group.changes.registry = True
        self._intruders.pop(group.name, None)
        self.broadcast.forget_what_was_sent(group.name)

    def forget(self, group: str) -> None:
        self._intruders.pop(group, None)
        if not self._rivals.standing.pop(group, None):
            self.broadcast.withdraw(group)


def begin_lineage(group: Group, now: float) -> None:
    """Give a lineage to a group that is new, or that an earlier release stored."""
    if not group.registry.owner.lineage:
        group.registry.owner = Owner(lineage=1 + secrets.randbits(52), since=now)
        group.changes.registry = True


def _rival_text(offer: Offer) -> str:
    where = f'The gateway "{offer.gateway}"' if offer.gateway else "The broker"
    cause = f"{where} has {_HOLDINGS[offer.plan.curation]} from {offer.author}, which this host's database lacks"
    return f"{cause}. Until it takes the group over, this host sends it nothing, and the gateways keep their alarms"


def _intrusion_text(author: str) -> str:
    return f"Modes for this group have also come from {author}. This host's own stand; stop the other, or use --group"
