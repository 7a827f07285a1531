"""Which of the plans on the broker a gateway follows.

A second host, or one that has lost its database, sends a plan in which nothing is accepted. That must not switch the
alarms off, nor replace what may be the last copy of the names and the baseline.
"""

import functools
from contextlib import suppress
from dataclasses import replace

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.baseline import decode_baseline, with_own_norms
from modeswarm_edge.protocol.envelope import checksum
from modeswarm_edge.protocol.plan import Curation, Plan, decode_plan

_NORMS_SECONDS = 5.0  # that a plan waits for the device's own norms; then the fleet's stand in

_decoded = functools.lru_cache(maxsize=4)(decode_plan)  # a gateway's devices share one plan


class Following:
    """Decides which plan a device follows.

    `message` and `norms` are the payloads in force, and `plan` is what they come to for this device.
    """

    def __init__(self, device: str, message: bytes, norms: bytes) -> None:
        self.plan: Plan | None = None
        self.message = self.norms = b""
        self.is_refusing = False
        self._device = device
        self._offered: tuple[Plan, bytes] | None = None  # it waits for the norms
        self._offered_at = 0.0
        self._offered_norms = norms
        self._curation = Curation.NOTHING
        with suppress(Refusal):
            self._take(_decoded(message), message)

    def offer(self, plan: Plan, message: bytes, now: float) -> None:
        self.is_refusing = not self._may_follow(plan)
        self._offered = None if self.is_refusing or message == self.message else (plan, message)
        self._offered_at = now

    def offer_norms(self, norms: bytes) -> None:
        self._offered_norms = norms
        if self.plan and not self._offered and norms != self.norms and self._goes_with(self.plan, norms):
            self._offered = _decoded(self.message), self.message  # they have come late

    def withdraw(self) -> None:
        """Accept whichever plan comes next, since the user has forgotten the group."""
        self._curation, self.is_refusing = Curation.NOTHING, False

    def take_offer(self, now: float) -> bool:
        """Return whether a plan has come into force."""
        if not self._offered:
            return False
        plan, message = self._offered
        has_norms = any(self._goes_with(plan, norms) for norms in (self._offered_norms, self.norms, b""))
        if has_norms or now - self._offered_at >= _NORMS_SECONDS:
            self._take(plan, message)
            self._offered = None
        return not self._offered

    def _goes_with(self, plan: Plan, norms: bytes) -> bool:
        return plan.own_norms.get(self._device, 0) == checksum(norms)

    def _take(self, plan: Plan, message: bytes) -> None:
        self.norms = next((each for each in (self._offered_norms, self.norms) if self._goes_with(plan, each)), b"")
        self.plan, self.message, self._curation = plan, message, plan.curation
        with suppress(Refusal):
            self.plan = replace(plan, baseline=with_own_norms(plan.baseline, decode_baseline(self.norms)))

    def _may_follow(self, plan: Plan) -> bool:
        if self.plan and plan.owner.lineage == self.plan.owner.lineage:
            return plan.owner.revision >= self.plan.owner.revision or not self._curation
        return plan.owner.overrules or plan.curation >= self._curation
