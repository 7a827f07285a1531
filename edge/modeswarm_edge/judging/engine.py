"""The one way from a device's samples to its labels, stays and alarms. Gateways, uploads and `analyse` all use it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modeswarm_edge.features.windows import Samples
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
        self, model: FleetModel, baseline: Baseline, memory: JudgeMemory | None = None, keeps_excerpts: bool = True
    ) -> None:
        memory = memory or JudgeMemory({})
        self.model = model
        self.judge = Judge(model, baseline, memory, keeps_excerpts)
        self._cutter = StayCutter(memory.visit)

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
        judgement = self.judge.see(samples)
        started, self.judge.alarms = self.judge.alarms, []
        return Findings(judgement, self._cutter.push(samples, judgement.modes, self.model.fingerprint), started)

    def renew(self, model: FleetModel, baseline: Baseline) -> np.ndarray:
        """Go on with another model of the same channels. Returns the modes that it gives the latest samples."""
        self.model = model
        return self.judge.renew(model, baseline)

    def finish(self) -> list[Stay]:
        """The last stay of a recording."""
        return self._cutter.finish()
