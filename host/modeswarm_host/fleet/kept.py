"""A device's messages as the host keeps them: as they came, which takes a quarter of the memory of their arrays."""

from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.channels import Channel, places_of
from modeswarm_edge.protocol.evidence import EvidenceMessage, decode_evidence
from modeswarm_edge.protocol.snapshot import Snapshot, Stamp, decode_snapshot
from modeswarm_edge.protocol.summary import Evidence, Summary
from modeswarm_host.fleet.result import durations


class KeptEvidence(NamedTuple):
    stamp: Stamp
    shape: tuple[int, ...]  # of its snapshot's prototypes
    payload: bytes

    @staticmethod
    def of(message: EvidenceMessage, payload: bytes) -> "KeptEvidence":
        return KeptEvidence(message.stamp, (len(message.evidence.seconds), len(message.evidence.suddenness)), payload)

    @property
    def evidence(self) -> Evidence:
        return decode_evidence(self.payload).evidence


class KeptSnapshot(NamedTuple):
    stamp: Stamp
    samples: int
    channels: tuple[Channel, ...]
    shape: tuple[int, ...]
    payload: bytes
    kept_evidence: KeptEvidence | None = None
    other: "KeptSnapshot | None" = None  # a device with a feed and uploads has two, and its summary is of both

    @staticmethod
    def of(snapshot: Snapshot, payload: bytes) -> "KeptSnapshot":
        shape = snapshot.summary.prototypes.shape
        return KeptSnapshot(snapshot.stamp, snapshot.samples, snapshot.channels, shape, payload)

    @staticmethod
    def decoded(snapshot: bytes, evidence: bytes | None) -> "KeptSnapshot":
        kept = KeptSnapshot.of(decode_snapshot(snapshot), snapshot)
        return kept.with_evidence(KeptEvidence.of(decode_evidence(evidence), evidence) if evidence else None) or kept

    @property
    def summary(self) -> Summary:
        """It is decoded each time."""
        summary = decode_snapshot(self.payload).summary
        if self.kept_evidence:
            summary = summary._replace(evidence=self.kept_evidence.evidence)
        places = self.other and places_of(self.channels, self.other.channels)
        return _joined(summary, self.other.summary.of_channels(places)) if self.other and places else summary

    def with_recorded(self, recorded: "KeptSnapshot") -> "KeptSnapshot":
        """On the channels of whichever has fewer; this one alone if neither has all of the other's."""
        for first, second in ((self, recorded), (recorded, self)):
            if places_of(first.channels, second.channels):
                return first._replace(samples=self.samples + recorded.samples, other=second)
        return self

    def with_evidence(self, evidence: KeptEvidence | None) -> "KeptSnapshot | None":
        """None unless it is this snapshot's."""
        is_own = evidence and (evidence.stamp, evidence.shape) == (self.stamp, self.shape)
        return self._replace(kept_evidence=evidence) if is_own else None


def _joined(first: Summary, second: Summary) -> Summary:
    """The prototypes of both. The latest sample is the first's, and the channels' habits are the heavier one's."""
    heavier = max(first, second, key=lambda summary: summary.weights.sum())
    evidence = heavier.evidence
    if evidence:
        hops = [(each.evidence, offset) for each, offset in ((first, 0), (second, len(first.weights))) if each.evidence]
        evidence = evidence._replace(
            seconds=durations([first, second]),
            hop_pairs=np.vstack([own.hop_pairs.astype(int) + offset for own, offset in hops]),
            hop_counts=np.concatenate([own.hop_counts for own, _ in hops]),
        )
    return heavier._replace(
        prototypes=np.vstack([first.prototypes, second.prototypes]),
        spreads=np.vstack([first.spreads, second.spreads]),
        weights=np.r_[first.weights, second.weights],
        leaps=np.r_[first.leaps, second.leaps],
        current=first.current,
        evidence=evidence,
    )
