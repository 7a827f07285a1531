"""One device's way from rows to snapshots. The live agent and replay both use it."""

import secrets
from collections.abc import Sequence

import numpy as np

from modeswarm_edge import config, wire
from modeswarm_edge.errors import Refusal
from modeswarm_edge.features import Windows
from modeswarm_edge.learner.dsos import DSOS, summarise
from modeswarm_edge.values import Channel, order_of

_FEWEST_PROTOTYPES = 8


class Device:
    def __init__(self, channels: Sequence[Channel], settings: config.Config) -> None:
        learner = settings.learner
        self.channels = tuple(channels)
        self.windows = Windows(channels, learner.window, learner.features)
        room = wire.most_rows(self.windows.channels)
        if room < _FEWEST_PROTOTYPES:
            raise Refusal(f"{len(self.windows.channels)} channels do not fit in a snapshot; pick some with --channel")
        ranges = {name.casefold(): bounds for name, bounds in settings.source.ranges.items()}
        if ranges and set(ranges) != {c.key for c in self.windows.channels}:
            names = ", ".join(c.name for c in self.windows.channels)
            raise Refusal(f"ranges must be given for every channel or for none; the channels are {names}")
        if not all(-np.inf < low < high < np.inf for low, high in ranges.values()):
            raise Refusal("a range must be two finite numbers, the lower first")
        self.swarm = DSOS(
            len(self.windows.channels),
            min(learner.capacity, room),
            ranges=[ranges[c.key] for c in self.windows.channels] if ranges else None,
            half_life=learner.half_life,
        )
        self.samples = 0
        self.stamp = wire.Stamp(secrets.randbits(64), 0, 0)

    def learn(self, rows: np.ndarray, channels: Sequence[Channel]) -> np.ndarray:
        """Learn rows whose channels may stand in another order; return the samples that the swarm saw."""
        if tuple(channels) != self.channels:
            rows = rows[:, order_of(self.channels, channels)]
        self.samples += len(rows)
        seen = self.windows.push(rows)
        self.swarm.learn_many(seen)
        return seen

    def finish(self) -> np.ndarray:
        """At the end of a recording shorter than one window, learn what there is."""
        if self.swarm.samples or not self.samples:
            return np.empty((0, len(self.windows.channels)))
        seen = self.windows.describe(self.windows.waiting[None])
        self.swarm.learn_many(seen)
        return seen

    def snapshot(self) -> wire.Snapshot:
        self.stamp = self.stamp._replace(sequence=self.stamp.sequence + 1)
        summary = self.windows.with_resolution(summarise(self.swarm))
        return wire.Snapshot(self.stamp, self.samples, self.windows.channels, summary)
