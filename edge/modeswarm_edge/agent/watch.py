"""Judges the samples as they come, by the plan in force, and gives the verdict on the latest."""

import logging

import numpy as np

from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.engine import Engine
from modeswarm_edge.judging.judge import JudgeMemory
from modeswarm_edge.judging.reasons import reason
from modeswarm_edge.protocol.alarms import Alarm
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.model import default_name
from modeswarm_edge.protocol.plan import Plan
from modeswarm_edge.protocol.status import GatewayVerdict

log = logging.getLogger(__name__)

# The verdict's mode is that of most of the latest samples, so that it does not flicker.
_MOST_VOTERS = 16
_VOTING_SECONDS = 10.0  # older samples have no vote,
_FEWEST_VOTERS = 3  # but for these
_MAJORITY = 0.6


class Watch:
    def __init__(self, memory: JudgeMemory, sends_excerpts: bool, device: str) -> None:
        self.engine: Engine | None = None  # once there is a plan
        self._device = device
        self._memory = memory  # until then
        self._unjudged: tuple[Samples, tuple[Channel, ...]] | None = None  # the latest samples, likewise
        self._sends_excerpts = sends_excerpts
        self._voters = np.empty((0, 2))  # the mode and the time of each
        self._mode = NO_MODE
        self._verdict: GatewayVerdict | None = None

    def take_plan(self, plan: Plan) -> list[Alarm]:
        """Return the alarms that the latest samples raise, if they came before any plan."""
        if not self.engine:
            self.engine = Engine(plan.model, plan.baseline, self._memory, self._sends_excerpts, self._device)
            return self.see(*self._unjudged, offset=0.0) if self._unjudged else []
        modes = self.engine.renew(plan.model, plan.baseline)[-len(self._voters) :]
        voters, self._voters = self._voters, np.empty((0, 2))
        if len(voters) and len(modes):
            self._vote(modes, voters[-len(modes) :, 1])
        return []

    def remember(self) -> JudgeMemory:
        return self.engine.remember() if self.engine else self._memory

    def see(self, samples: Samples, channels: tuple[Channel, ...], offset: float) -> list[Alarm]:
        """Return the alarms that start. `offset` turns the samples' times into dates."""
        if not self.engine:
            self._unjudged = Samples(*(each[-_MOST_VOTERS:].copy() for each in samples)), channels
            return []
        self.engine.clock_error = offset
        judgement, alarms = self.engine.push(samples, channels)
        self._vote(judgement.modes, samples.times)
        model = self.engine.model
        for alarm in alarms:
            name = model.names.get(alarm.mode, default_name(alarm.mode))
            log.info("alarm of %s: %s", self._device, reason(alarm, name, dict(model.channels)))
        return alarms

    def changed_verdict(self) -> GatewayVerdict | None:
        """Return the present verdict, if it differs from the last in more than its score."""
        if not self.engine or not len(self._voters):
            return None
        model, last, is_alarmed = self.engine.model, self._verdict, self.engine.is_alarmed
        mode = self._mode if self._mode in model.names else NO_MODE
        name = model.names.get(mode, "none")
        if last and (last.mode, last.name, last.unfamiliar) == (mode, name, is_alarmed):
            return None
        if is_alarmed != bool(last and last.unfamiliar):
            log.info("the readings of %s are %s", self._device, "unfamiliar" if is_alarmed else "familiar again")
        self._verdict = GatewayVerdict(mode=mode, unfamiliar=is_alarmed, name=name, score=round(self.engine.score, 2))
        return self._verdict

    def _vote(self, modes: np.ndarray, times: np.ndarray) -> None:
        latest = np.c_[modes[-_MOST_VOTERS:], times[-_MOST_VOTERS:]]
        voters = np.vstack([self._voters, latest])[-_MOST_VOTERS:]
        recent = int((voters[:, 1] >= voters[-1, 1] - _VOTING_SECONDS).sum())
        self._voters = voters[-max(recent, _FEWEST_VOTERS) :]
        candidates, votes = np.unique(self._voters[:, 0], return_counts=True)
        if votes.max() > _MAJORITY * len(self._voters) or self._mode not in candidates:
            self._mode = int(candidates[votes.argmax()])
