"""Presents the whole host at one moment. It never changes once it is made, so any thread may read it."""

from dataclasses import dataclass, field

from modeswarm_edge.protocol import topics
from modeswarm_host.views.concerns import Concern, refusal_concern
from modeswarm_host.views.group import GroupView

_DEAF = "The broker passes nothing on, not even the host's own messages; check its ACL for this login"


@dataclass(frozen=True)
class HostView:
    groups: dict[str, GroupView] = field(default_factory=dict)  # the oldest first
    refusals: dict[topics.Address, str] = field(default_factory=dict)  # the latest few
    refused_messages: int = 0
    recount_seconds: dict[str, float] = field(default_factory=dict)  # by group
    disk_error: str | None = None
    is_deaf: bool = False  # nothing has come from the broker, not even the host's own message
    of_groups: dict[str, Concern] = field(default_factory=dict)  # about other hosts
    restoration: str = ""  # what the user must know of a database that was restored

    def concerns(self, group: str, link_problem: str | None) -> list[Concern]:
        """Return the host's concerns, which come before the group's own."""
        problem = describe_disk_error(self.disk_error) if self.disk_error else link_problem
        concerns = [Concern("host", text) for text in (problem, _DEAF * self.is_deaf, self.restoration) if text]
        concerns += filter(None, [self.of_groups.get(group)])
        for address, why in self.refusals.items():
            if address.group == group or address.group not in self.groups:
                concerns.append(refusal_concern(address, why))
        return concerns


def describe_disk_error(error: str) -> str:
    return f"the database cannot be written ({error}); free some space"
