"""Turns a device's blocks into the samples that the engine sees."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.features.windows import Samples, Windows
from modeswarm_edge.protocol.channels import renamed, shared_places, widened
from modeswarm_edge.protocol.model import FleetModel
from modeswarm_edge.protocol.questions import Stretch, is_within
from modeswarm_edge.rows.block import Clock
from modeswarm_host.replay.archived import Origin
from modeswarm_host.replay.merging import DeviceBlock


class Sampler:
    """Makes samples of one device's blocks. Where there is no clock, their times are row numbers from 0."""

    def __init__(self, origin: Origin, learner: config.Learner) -> None:
        self.clock = origin.clock
        self.windows = Windows(origin.channels, learner.window, learner.features)
        self.last_seconds = 0.0  # for which the latest sample lasts, if none follows
        self._rows_seen = 0

    def push(self, each: DeviceBlock) -> Samples:
        block = each.block
        is_untimed = Clock.NONE in (self.clock, each.origin.clock)
        if block.usable.any():
            self.last_seconds = self.windows.size * (1.0 if is_untimed else each.last_seconds)
        if is_untimed:
            count = len(block.rows)
            block = block._replace(times=self._rows_seen + np.arange(count, dtype=float), elapsed=np.ones(count))
        self._rows_seen += len(block.rows)
        block = block.only_usable()
        return self.windows.push_timed(block.rows, block.times, block.elapsed)


class DeviceSamples(NamedTuple):
    device: str
    clock: Clock
    samples: Samples
    last_seconds: float


def samples_of(blocks: Iterable[DeviceBlock], learner: config.Learner, model: FleetModel) -> Iterator[DeviceSamples]:
    """Yield them block by block on the model's channels, with NaN in those that a device lacks."""
    for device, own in groupby((each for each in blocks if not each.is_repeat), key=lambda each: each.device):
        first = next(own)
        sampler = Sampler(first.origin, learner)
        places = shared_places(model.channels, renamed(sampler.windows.channels, model.aliases))
        for samples in map(sampler.push, chain([first], own)) if places else ():
            if sampler.windows.channels != model.channels or model.aliases:
                samples = samples._replace(values=widened(samples.values, places, len(model.channels)))
            yield DeviceSamples(device, sampler.clock, samples, sampler.last_seconds)


def only_within(
    blocks: Iterable[DeviceBlock], periods: Sequence[Stretch], exceptions: Sequence[Stretch]
) -> Iterator[DeviceBlock]:
    """Make the rows outside this time unusable."""
    for each in blocks:
        if periods or exceptions:
            usable = each.block.usable & is_within(each.block.times, periods, exceptions)
            each = each._replace(block=each.block._replace(usable=usable))
        yield each
