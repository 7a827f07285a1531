"""One device's way from rows to snapshots. The live agent and replay both use it."""

import functools
import logging
import secrets
from collections.abc import Sequence

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.agent.checkpoint import Checkpoint
from modeswarm_edge.errors import Refusal
from modeswarm_edge.features.silences import Silences
from modeswarm_edge.features.windows import Samples, Windows
from modeswarm_edge.learner.dsos import DSOS, fade_like, learn_timed
from modeswarm_edge.learner.summarising import summarise
from modeswarm_edge.protocol.channels import Channel, order_of
from modeswarm_edge.protocol.snapshot import Snapshot, Stamp, most_prototypes
from modeswarm_edge.rows.block import Block

log = logging.getLogger(__name__)

_FEWEST_PROTOTYPES = 8
_warn_once = functools.cache(log.warning)


class Device:
    def __init__(self, channels: Sequence[Channel], settings: config.Config) -> None:
        learner = settings.learner
        self.channels = tuple(channels)
        self.windows = Windows(channels, learner.window, learner.features)
        room = most_prototypes(self.windows.channels)
        if room < _FEWEST_PROTOTYPES:
            raise Refusal(f"{len(self.windows.channels)} channels do not fit in a snapshot; pick some with --channel")
        if room < learner.capacity:
            cause = (
                f"a snapshot of {len(self.windows.channels)} channels holds {room} prototypes, not {learner.capacity}"
            )
            _warn_once(f"{cause}, so fine differences may be lost; pick fewer channels with --channel")
        self._silences = Silences()
        self.swarm = DSOS(
            n_features=len(self.windows.channels),
            capacity=min(learner.capacity, room),
            ranges=_ranges(self.windows.channels, settings.source.ranges),
            half_life=learner.half_life,
        )
        self.samples = 0
        self.stamp = Stamp(lineage=secrets.randbits(64), boot=0, sequence=0)

    def resume(self, checkpoint: Checkpoint) -> None:
        fade_like(checkpoint.swarm, self.swarm)
        self.swarm = checkpoint.swarm
        self.samples = checkpoint.samples
        self.stamp = Stamp(checkpoint.stamp.lineage, boot=checkpoint.stamp.boot + 1, sequence=0)
        self.windows.push(checkpoint.waiting)

    def learn(self, block: Block, channels: Sequence[Channel]) -> Samples:
        """Learn usable rows whose channels may stand in another order; return their samples.

        A sample that lacks a channel is judged, but not learned.
        """
        rows = block.rows if tuple(channels) == self.channels else block.rows[:, order_of(self.channels, channels)]
        self.samples += len(rows)
        samples = self.windows.push_timed(rows, block.times, block.elapsed)
        whole = samples
        if (ends_silence := self._silences.ended_by(samples, self.windows.channels)).any():
            whole = whole._replace(elapsed=samples.elapsed * ~ends_silence)  # so that the gap makes no mode
        whole = whole.take(~np.isnan(samples.values).any(axis=1)) if np.isnan(samples.values.sum()) else whole
        learn_timed(self.swarm, whole.values, whole.elapsed)
        return samples

    def finish(self) -> None:
        """Learn what there is of a recording that is shorter than one window."""
        if len(self.windows.waiting) and not self.swarm.samples and not np.isnan(self.windows.waiting).any():
            self.swarm.learn_many(self.windows.describe_unfinished())

    def snapshot(self) -> Snapshot:
        self.stamp = self.stamp._replace(sequence=self.stamp.sequence + 1)
        summary = self.windows.with_resolution(summarise(self.swarm))
        return Snapshot(self.stamp, self.samples, self.windows.channels, summary)


def _ranges(channels: Sequence[Channel], given: dict[str, tuple[float, float]]) -> list[tuple[float, float]] | None:
    ranges = {name.casefold(): bounds for name, bounds in given.items()}
    if not ranges:
        return None
    if set(ranges) != {channel.key for channel in channels}:
        names = ", ".join(channel.name for channel in channels)
        raise Refusal(f"ranges must be given for every channel or for none; the channels are {names}")
    if not all(-np.inf < low < high < np.inf for low, high in ranges.values()):
        raise Refusal("a range must be two finite numbers, the lower first")
    return [ranges[channel.key] for channel in channels]
