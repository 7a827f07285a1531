"""A device's messages as the host keeps them: as they came, which takes a quarter of the memory of their arrays."""

from typing import NamedTuple

from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.evidence import EvidenceMessage, decode_evidence
from modeswarm_edge.protocol.snapshot import Snapshot, Stamp, decode_snapshot
from modeswarm_edge.protocol.summary import Evidence, Summary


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

    @staticmethod
    def of(snapshot: Snapshot, payload: bytes) -> "KeptSnapshot":
        shape = snapshot.summary.prototypes.shape
        return KeptSnapshot(snapshot.stamp, snapshot.samples, snapshot.channels, shape, payload)

    @property
    def summary(self) -> Summary:
        """It is decoded each time."""
        summary = decode_snapshot(self.payload).summary
        return summary._replace(evidence=self.kept_evidence.evidence) if self.kept_evidence else summary

    def with_evidence(self, evidence: KeptEvidence | None) -> "KeptSnapshot | None":
        """None unless it is this snapshot's."""
        is_own = evidence and (evidence.stamp, evidence.shape) == (self.stamp, self.shape)
        return self._replace(kept_evidence=evidence) if is_own else None
