"""Which of the models and baselines on the broker a gateway follows.

A second host, or one that has lost its database, sends a model in which nothing is accepted. That must not switch the
alarms off, nor replace what may be the last copy of the names and the baseline.
"""

from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.owner import Curation, Owner, curation_of, model_in, owner_in


class Following:
    """Messages are by kind. `held` are those in force."""

    def __init__(self, held: dict[str, bytes]) -> None:
        self.held = held
        self._offered: dict[str, bytes] = {}
        self._curation = curation_of(model_in(held))

    @property
    def is_refusing(self) -> bool:
        return topics.MODEL in self._offered and self._offered[topics.MODEL] != self.held.get(topics.MODEL)

    def offer(self, kind: str, message: bytes) -> dict[str, bytes]:
        """Returns the messages that come into force."""
        if not message:  # the user has forgotten the group, so whatever comes next is meant
            self._offered.pop(kind, None)
            self._curation = Curation.NOTHING
            return {}
        self._offered[kind] = message
        taken = {kind: message for kind, message in self._acceptable().items() if message != self.held.get(kind)}
        if topics.MODEL in taken:
            if model := model_in(taken):
                self._curation = curation_of(model)
            else:
                del taken[topics.MODEL]
        self.held |= taken
        return taken

    def _acceptable(self) -> dict[str, bytes]:
        offered, owner, followed = self._offered, owner_in(self._offered), owner_in(self.held)
        vouched = {kind: message for kind, message in offered.items() if owner and owner.vouches_for(message)}
        if owner and self._may_follow(owner, followed, vouched):
            is_half = owner.has_rules and not {topics.MODEL, topics.RULES} <= vouched.keys()
            if is_half:  # a model without its rules would label samples against them
                vouched = {kind: message for kind, message in vouched.items() if kind == topics.BASELINE}
            return vouched | {topics.OWNER: offered[topics.OWNER]}
        # An old host names no owner.
        is_ownerless = topics.MODEL in offered and topics.MODEL not in vouched
        return {topics.MODEL: offered[topics.MODEL]} if is_ownerless and not (followed and self._curation) else {}

    def _may_follow(self, owner: Owner, followed: Owner | None, vouched: dict[str, bytes]) -> bool:
        if followed and owner.lineage == followed.lineage:
            return owner.revision >= followed.revision or not self._curation
        return topics.MODEL in vouched and (owner.overrules or curation_of(model_in(vouched)) >= self._curation)
