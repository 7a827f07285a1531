"""A device's blocks as the samples that the engine sees."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.features.windows import Samples, Windows
from modeswarm_edge.protocol.channels import Channel, places_of
from modeswarm_edge.rows.track import Clock
from modeswarm_host.history.periods import Stretch, is_within
from modeswarm_host.replay.merging import DeviceBlock
from modeswarm_host.replay.spooling import Origin


class Sampler:
    """Where there is no clock, the times are row numbers from 0."""

    def __init__(self, origin: Origin, learner: config.Learner) -> None:
        self.clock = origin.clock
        self.windows = Windows(origin.channels, learner.window, learner.features)
        self._rows_seen = 0

    def push(self, each: DeviceBlock) -> Samples:
        block = each.block
        if Clock.NONE in (self.clock, each.origin.clock):
            count = len(block.rows)
            block = block._replace(times=self._rows_seen + np.arange(count, dtype=float), elapsed=np.ones(count))
        self._rows_seen += len(block.rows)
        block = block.only_usable()
        return self.windows.push_timed(block.rows, block.times, block.elapsed)


class DeviceSamples(NamedTuple):
    device: str
    clock: Clock
    samples: Samples


def samples_of(
    blocks: Iterable[DeviceBlock], learner: config.Learner, channels: Sequence[Channel]
) -> Iterator[DeviceSamples]:
    """Block by block, with these channels. A device that lacks one gives none."""
    for device, own in groupby((each for each in blocks if not each.is_repeat), key=lambda each: each.device):
        first = next(own)
        sampler = Sampler(first.origin, learner)
        places = places_of(channels, sampler.windows.channels)
        for samples in map(sampler.push, chain([first], own)) if places else ():
            yield DeviceSamples(device, sampler.clock, samples._replace(values=samples.values[:, places]))


def only_within(
    blocks: Iterable[DeviceBlock], periods: Sequence[Stretch], exceptions: Sequence[Stretch]
) -> Iterator[DeviceBlock]:
    """The other rows become unusable."""
    for each in blocks:
        if periods or exceptions:
            usable = each.block.usable & is_within(each.block.times, periods, exceptions)
            each = each._replace(block=each.block._replace(usable=usable))
        yield each
