"""The slow part of a recount. It holds only values that never change, so any thread may run it."""

import heapq
from collections import Counter
from dataclasses import dataclass

from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.summary import Summary
from modeswarm_host.counting.parameters import DEFAULTS, Parameters
from modeswarm_host.counting.settings import CountSettings
from modeswarm_host.fleet.census import Census, PanelCount, count_by_panel
from modeswarm_host.fleet.context import context_donors, with_context
from modeswarm_host.fleet.devices import elect_channels, places_if_pooled
from modeswarm_host.fleet.kept import KeptSnapshot
from modeswarm_host.fleet.result import CountResult, count_group

_FULL_VOTE_SAMPLES = 100  # a stray note that reads as one row must not outvote a recording
_MOST_PEERS = 20  # that help to guess the values of a dropped channel

Counted = CountResult | PanelCount | None


@dataclass(frozen=True)
class CountJob:
    """A group with more than `most_pooled` devices is counted by a panel."""

    snapshots: dict[str, KeptSnapshot]
    known_channels: list[tuple[Channel, ...]]
    is_settled: bool
    settings: CountSettings
    previous_count: int
    census: Census | None
    most_pooled: float

    def run(self, parameters: Parameters = DEFAULTS) -> Counted:
        if not self.snapshots:
            return None
        # So that the order in which devices came plays no part. A panel is sorted by itself.
        snapshots = dict(sorted(self.snapshots.items())) if len(self.snapshots) <= self.most_pooled else self.snapshots
        context = self.settings.knowledge.context_channels
        if donors := context_donors(snapshots.values(), context):
            snapshots = {device: with_context(each, donors, context) for device, each in snapshots.items()}
        votes: Counter[tuple[Channel, ...]] = Counter()
        for snapshot in snapshots.values():
            votes[snapshot.channels] += min(1 + snapshot.samples, _FULL_VOTE_SAMPLES)
        channels = elect_channels(votes, self.known_channels, self.is_settled)
        orders = {own: places_if_pooled(channels, own) for own in votes}
        if not all(orders.values()):
            snapshots = {device: snapshot for device, snapshot in snapshots.items() if orders[snapshot.channels]}

        peers = heapq.nlargest(_MOST_PEERS, snapshots.values(), key=lambda snapshot: snapshot.samples)
        peers += donors.values()
        ignored = self.settings.knowledge.ignored_keys

        def summary_of(snapshot: KeptSnapshot) -> Summary:
            summary = snapshot.summary_among(peers, ignored)
            order = None if snapshot.channels == channels else orders[snapshot.channels]
            return summary.of_channels(order) if order else summary

        def count(summaries: dict[str, Summary]) -> CountResult:
            return count_group(channels, summaries, self.settings, self.previous_count, parameters)

        if len(snapshots) > self.most_pooled:
            return count_by_panel(channels, snapshots, summary_of, count, self.census)
        return count({device: summary_of(snapshot) for device, snapshot in snapshots.items()})
