"""Finds the samples that are a meter's mean over a gap in its log. Such a mean tells the energy, but no mode."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from modeswarm_edge.features.windows import Samples
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.stays import SILENCE
from modeswarm_edge.protocol.units import is_meter

_SAME_LOAD = 0.2  # the share by which a mean may differ from the load beside it, if the machine just went on


@dataclass
class Silences:
    """Follows one device's samples. The fields are plain, to be stored."""

    loads: list[float] = field(default_factory=lambda: [0.0, 0.0])  # of the last two samples
    seconds: float = 0.0  # for which the first of those lasted

    def ended_by(self, samples: Samples, channels: Sequence[Channel]) -> np.ndarray:
        """Return which samples come after such a mean."""
        meters = [place for place, channel in enumerate(channels) if is_meter(channel)]
        if not meters or not len(samples.times):
            return np.zeros(len(samples.times), bool)
        loads = np.r_[self.loads, np.nansum(samples.values[:, meters], axis=1)]
        seconds, usual = samples.elapsed, np.r_[self.seconds, samples.elapsed[:-1]]
        self.loads, self.seconds = loads[-2:].tolist(), float(seconds[-1])
        means, beside = loads[1:-1], np.c_[loads[:-2], loads[2:]]
        goes_on = (np.abs(beside - means[:, None]) <= _SAME_LOAD * beside).any(axis=1)
        # A meter that reports on change is silent too, but uses no more in that time than in any other row.
        is_much = seconds * means > SILENCE * usual * beside.max(axis=1)
        return (usual > 0) & (seconds > SILENCE * usual) & is_much & ~goes_on
