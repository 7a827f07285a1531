"""Counts the alarms that a plan raises on readings which are known to be good."""

import numpy as np

from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.engine import Engine
from modeswarm_edge.protocol.alarms import QUIET_KIND
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.plan import Plan
from modeswarm_edge.protocol.questions import Tally


class Trial:
    """Samples in a mode that is not accepted are left out of the tally."""

    def __init__(self, plan: Plan) -> None:
        self.tally = Tally()
        self._engine = Engine(plan.model, plan.baseline, keeps_excerpts=False)
        self._unaccepted = plan.baseline.unaccepted

    def push(self, samples: Samples, channels: tuple[Channel, ...]) -> None:
        judgement, alarms = self._engine.push(samples, channels)
        is_counted = ~np.isin(judgement.modes, self._unaccepted)
        self.tally.samples += int(is_counted.sum())
        self.tally.seconds += float(samples.elapsed @ is_counted)
        self.tally.alarmed += int((judgement.is_alarmed & is_counted).sum())
        self.tally.alarms += sum(alarm.kind not in (QUIET_KIND, "mode") for alarm in alarms)
