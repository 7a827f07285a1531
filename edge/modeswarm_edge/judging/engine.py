"""The one way from a device's samples to its labels, stays and alarms. Gateways, uploads and `analyse` all use it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.following_rules import LimitWatch
from modeswarm_edge.judging.judge import Judge, JudgeMemory, Judgement
from modeswarm_edge.judging.stays import StayCutter
from modeswarm_edge.protocol.baseline import Baseline
from modeswarm_edge.protocol.channels import Channel, places_of
from modeswarm_edge.protocol.journal import Alarm, Stay
from modeswarm_edge.protocol.model import FleetModel


class Findings(NamedTuple):
    """Of one block of samples."""

    judgement: Judgement
    stays: list[Stay]  # that it closed
    alarms: list[Alarm]  # that it started; the engine goes on changing one until it has an end


class Engine:
    """It gives the same answers however the samples are cut into blocks."""

    def __init__(
        self,
        model: FleetModel,
        baseline: Baseline,
        memory: JudgeMemory | None = None,
        keeps_excerpts: bool = True,
        device: str = "",
    ) -> None:
        memory = memory or JudgeMemory({})
        self.model = model
        self.judge = Judge(model, baseline, memory, keeps_excerpts)
        self.clock_error = 0.0  # what must be added to the samples' times to get dates
        self._cutter = StayCutter(memory.visit)
        self._device = device
        self._limit_watches = [LimitWatch(limit, model) for limit in model.limits]
        self._latest_time = 0.0

    @property
    def is_alarmed(self) -> bool:
        return self.judge.is_alarmed or any(watch.open for watch in self._limit_watches)

    @property
    def open_stay(self) -> Stay | None:
        return self._cutter.open

    def push(self, samples: Samples, channels: Sequence[Channel]) -> Findings | None:
        """None if the samples lack one of the model's channels."""
        places = places_of(self.model.channels, channels)
        if not places:
            return None
        if places != list(range(len(channels))):
            samples = samples._replace(values=samples.values[:, places])
        judgement = self._judge(samples)
        started, self.judge.alarms = self.judge.alarms, []
        if len(samples.times):
            self._latest_time = float(samples.times[-1])
            for watch in self._limit_watches:
                is_alarmed, alarms = watch.push(samples, judgement.modes)
                judgement.is_alarmed[is_alarmed] = True
                started += alarms
        return Findings(judgement, self._cutter.push(samples, judgement.modes, self.model.fingerprint), started)

    def renew(self, model: FleetModel, baseline: Baseline) -> np.ndarray:
        """Go on with another model of the same channels. Returns the modes that it gives the latest samples."""
        self.model = model
        kept = {watch.limit: watch for watch in self._limit_watches}
        self._limit_watches = [kept.pop(limit) if limit in kept else LimitWatch(limit, model) for limit in model.limits]
        for watch in self._limit_watches:
            watch.model = model
        for watch in kept.values():
            watch.end(self._latest_time)
        return self.judge.renew(model, baseline)

    def end_alarms(self) -> None:
        self.judge.end_alarms()
        for watch in self._limit_watches:
            watch.end(self._latest_time)

    def finish(self) -> list[Stay]:
        """The last stay of a recording."""
        return self._cutter.finish()

    def _judge(self, samples: Samples) -> Judgement:
        parts = []
        for serviced_at in sorted(self.model.services.get(self._device, ())):
            is_after = samples.times + self.clock_error >= serviced_at
            if serviced_at > self.judge.serviced_at and is_after.any():
                first = int(is_after.argmax())
                parts.append(self.judge.see(samples.take(slice(first))))
                samples = samples.take(slice(first, None))
                self.judge.relearn(serviced_at)
        last = self.judge.see(samples)
        return Judgement(*map(np.concatenate, zip(*parts, last, strict=True))) if parts else last
