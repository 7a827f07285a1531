"""Runs the engine with the host's latest model and baseline, and gives the verdict on the latest samples."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.engine import Engine, Findings
from modeswarm_edge.judging.judge import JudgeMemory
from modeswarm_edge.judging.reasons import reason
from modeswarm_edge.protocol.baseline import Baseline, decode_baseline, with_own_norms
from modeswarm_edge.protocol.channels import Channel, places_of
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.model import FleetModel, default_name
from modeswarm_edge.protocol.status import GatewayVerdict

log = logging.getLogger(__name__)

# The verdict's mode is that of most of the latest samples, so that it does not flicker.
_MOST_VOTERS = 16
_VOTING_SECONDS = 10.0  # older samples have no vote,
_FEWEST_VOTERS = 3  # but for these
_MAJORITY = 0.6


class Watch:
    def __init__(self, memory: JudgeMemory, sends_excerpts: bool, device: str) -> None:
        self.engine: Engine | None = None  # once there is a model
        self._device = device
        self._baseline: Baseline | None = None
        self._own_norms: Baseline | None = None
        self._memory = memory  # until then
        self._sends_excerpts = sends_excerpts
        self._voters = np.empty((0, 2))  # the mode and the time of each
        self._mode = NO_MODE
        self._verdict: GatewayVerdict | None = None

    @property
    def model(self) -> FleetModel | None:
        return self.engine.model if self.engine else None

    def take_model(self, model: FleetModel) -> None:
        if self.engine and model.channels == self.engine.model.channels:
            self._renew(self.engine, model)
            return
        memory = JudgeMemory({}) if self.engine else self._memory
        if self.engine:
            self.engine.end_alarms()
        self.engine = Engine(model, self._fitting_baseline(model), memory, self._sends_excerpts, self._device)
        self._voters = np.empty((0, 2))

    def take_baseline(self, message: bytes) -> None:
        """If it is refused, the last one stands."""
        try:
            self._baseline = decode_baseline(message)
        except Refusal as error:
            log.warning("%s", error)
            return
        if self.engine:
            self._renew(self.engine, self.engine.model)

    def take_own_norms(self, message: bytes) -> None:
        """An empty message withdraws them."""
        self._own_norms = None
        with suppress(Refusal):
            self._own_norms = decode_baseline(message)
        if self.engine:
            self._renew(self.engine, self.engine.model)

    def remember(self) -> JudgeMemory:
        return self.engine.judge.remember() if self.engine else self._memory

    def fits(self, channels: Sequence[Channel]) -> bool:
        """Is there a model that can judge samples of these channels?"""
        return bool(self.engine and places_of(self.engine.model.channels, channels))

    def see(self, samples: Samples, channels: Sequence[Channel]) -> Findings | None:
        """None if no model fits them."""
        findings = self.engine.push(samples, channels) if self.engine else None
        if self.engine and findings:
            self._vote(findings.judgement.modes, samples.times)
            model = self.engine.model
            for alarm in findings.alarms:
                name = model.names.get(alarm.mode, default_name(alarm.mode))
                log.info("alarm of %s: %s", self._device, reason(alarm, name, dict(model.channels)))
        return findings

    def changed_verdict(self) -> GatewayVerdict | None:
        """The present one, if it differs from the last in more than its score."""
        if not self.engine or not len(self._voters):
            return None
        model, judge, last, is_alarmed = self.engine.model, self.engine.judge, self._verdict, self.engine.is_alarmed
        mode = self._mode if self._mode in model.names else NO_MODE
        name = model.names.get(mode, "none")
        if last and (last.mode, last.name, last.unfamiliar) == (mode, name, is_alarmed):
            return None
        if is_alarmed != bool(last and last.unfamiliar):
            log.info("the readings of %s are %s", self._device, "unfamiliar" if is_alarmed else "familiar again")
        self._verdict = GatewayVerdict(mode=mode, unfamiliar=is_alarmed, name=name, score=round(judge.score, 2))
        return self._verdict

    def _renew(self, engine: Engine, model: FleetModel) -> None:
        modes = engine.renew(model, self._fitting_baseline(model))
        voters, self._voters = self._voters, np.empty((0, 2))
        if len(voters):
            self._vote(modes[-len(voters) :], voters[:, 1])

    def _fitting_baseline(self, model: FleetModel) -> Baseline:
        """An old host sends none."""
        baseline = self._baseline
        fits = baseline and baseline.channels == model.channels
        return with_own_norms(baseline, self._own_norms) if baseline and fits else Baseline(model.channels)

    def _vote(self, modes: np.ndarray, times: np.ndarray) -> None:
        latest = np.c_[modes[-_MOST_VOTERS:], times[-_MOST_VOTERS:]]
        voters = np.vstack([self._voters, latest])[-_MOST_VOTERS:]
        recent = int((voters[:, 1] >= voters[-1, 1] - _VOTING_SECONDS).sum())
        self._voters = voters[-max(recent, _FEWEST_VOTERS) :]
        candidates, votes = np.unique(self._voters[:, 0], return_counts=True)
        if votes.max() > _MAJORITY * len(self._voters) or self._mode not in candidates:
            self._mode = int(candidates[votes.argmax()])
