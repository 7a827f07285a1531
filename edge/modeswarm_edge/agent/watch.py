"""The gateway's own word on its samples, by the host's latest model and baseline: a verdict, stays and alarms."""

import logging
from collections.abc import Sequence

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.judge import Judge, JudgeMemory
from modeswarm_edge.judging.reasons import reason
from modeswarm_edge.judging.stays import StayCutter
from modeswarm_edge.protocol.baseline import Baseline, decode_baseline
from modeswarm_edge.protocol.channels import Channel, places_of
from modeswarm_edge.protocol.journal import Alarm, Stay
from modeswarm_edge.protocol.model import NO_MODE, FleetModel, decode_model, default_name
from modeswarm_edge.protocol.status import GatewayVerdict

log = logging.getLogger(__name__)

# The verdict's mode is that of most of the latest samples, so that it does not flicker.
_MOST_VOTERS = 16
_VOTING_SECONDS = 10.0  # older samples have no vote,
_FEWEST_VOTERS = 3  # but for these
_MAJORITY = 0.6


class Watch:
    def __init__(self, memory: JudgeMemory, sends_excerpts: bool, device: str) -> None:
        self._device = device
        self.model: FleetModel | None = None
        self.cutter = StayCutter(memory.visit)
        self._baseline: Baseline | None = None
        self._memory = memory
        self._sends_excerpts = sends_excerpts
        self._judge: Judge | None = None
        self._voters = np.empty((0, 2))  # the mode and the time of each
        self._mode = NO_MODE
        self._verdict: GatewayVerdict | None = None

    def take_model(self, message: bytes) -> None:
        """If it is refused, the last one stands."""
        try:
            model = decode_model(message)
        except Refusal as error:
            log.warning("%s", error)
            return
        if self._judge and self.model and model.channels != self.model.channels:
            self._judge.end_alarms()
            self._judge = None
            self._memory = JudgeMemory({})
            self.cutter.change_channels(len(model.channels))
        self.model = model
        self._renew()

    def take_baseline(self, message: bytes) -> None:
        try:
            self._baseline = decode_baseline(message)
        except Refusal as error:
            log.warning("%s", error)
            return
        self._renew()

    def forget_stream(self) -> None:
        self._judge = None
        self.cutter = StayCutter()

    def remember(self) -> JudgeMemory:
        return self._judge.remember() if self._judge else self._memory

    def see(self, samples: Samples, channels: Sequence[Channel]) -> tuple[list[Stay], list[Alarm]] | None:
        """The stays that these samples close, and the alarms that they start. None if no model fits them."""
        model = self.model
        places = model and places_of(model.channels, channels)
        if not model or not places:
            return None
        judge = self._judge = self._judge or Judge(
            model, self._fitting_baseline(model), self._memory, self._sends_excerpts
        )
        samples = samples._replace(values=samples.values[:, places])
        modes = judge.see(samples).modes
        self._vote(modes, samples.times)
        started, judge.alarms = judge.alarms, []
        for alarm in started:
            name = model.names.get(alarm.mode, default_name(alarm.mode))
            log.info("alarm of %s: %s", self._device, reason(alarm, name, dict(model.channels)))
        return self.cutter.push(samples, modes), started

    def changed_verdict(self) -> GatewayVerdict | None:
        """The present one, if it differs from the last in more than its score."""
        model, judge, last = self.model, self._judge, self._verdict
        if not model or not judge:
            return None
        mode = self._mode if self._mode in model.names else NO_MODE
        name = model.names.get(mode, "none")
        if last and (last.mode, last.name, last.unfamiliar) == (mode, name, judge.is_alarmed):
            return None
        if judge.is_alarmed != bool(last and last.unfamiliar):
            log.info("the readings of %s are %s", self._device, "unfamiliar" if judge.is_alarmed else "familiar again")
        self._verdict = GatewayVerdict(mode=mode, unfamiliar=judge.is_alarmed, name=name, score=round(judge.score, 2))
        return self._verdict

    def _renew(self) -> None:
        if self._judge and self.model:
            modes = self._judge.renew(self.model, self._fitting_baseline(self.model))
            voters, self._voters = self._voters, np.empty((0, 2))
            self._vote(modes[-len(voters) :], voters[:, 1])

    def _fitting_baseline(self, model: FleetModel) -> Baseline:
        """A host of the first release sends none."""
        baseline = self._baseline
        return baseline if baseline and baseline.channels == model.channels else Baseline(model.channels)

    def _vote(self, modes: np.ndarray, times: np.ndarray) -> None:
        latest = np.c_[modes[-_MOST_VOTERS:], times[-_MOST_VOTERS:]]
        voters = np.vstack([self._voters, latest])[-_MOST_VOTERS:]
        recent = int((voters[:, 1] >= voters[-1, 1] - _VOTING_SECONDS).sum())
        self._voters = voters[-max(recent, _FEWEST_VOTERS) :]
        candidates, votes = np.unique(self._voters[:, 0], return_counts=True)
        if votes.max() > _MAJORITY * len(self._voters) or self._mode not in candidates:
            self._mode = int(candidates[votes.argmax()])
