"""The evidence that goes with a snapshot. It is a message of its own, so that older hosts still read the snapshot."""

import struct
from dataclasses import dataclass

import numpy as np

from modeswarm_edge.protocol.envelope import Format
from modeswarm_edge.protocol.fields import FieldReader, pack_correlation, require
from modeswarm_edge.protocol.snapshot import Snapshot, Stamp
from modeswarm_edge.protocol.summary import Evidence

_HEADER = "<QIIHHHB"
_LEVELS_AN_OCTAVE = 8  # a count of hops is one byte on a logarithmic scale
_LEVEL_OF_ONE = 32


@dataclass(frozen=True)
class EvidenceMessage:
    stamp: Stamp  # of its snapshot
    evidence: Evidence


def encode_evidence(snapshot: Snapshot) -> bytes:
    evidence = snapshot.summary.evidence
    assert evidence
    levels = _LEVEL_OF_ONE + _LEVELS_AN_OCTAVE * np.log2(evidence.hop_counts)
    sizes = len(evidence.suddenness), len(evidence.seconds), len(levels)
    parts = [
        struct.pack(_HEADER, *snapshot.stamp, *sizes, round(255 * evidence.restlessness)),
        (evidence.suddenness * 255).round().astype("u1").tobytes(),
        evidence.seconds.astype("<f4").tobytes(),
        np.c_[evidence.hop_pairs, levels.round().clip(0, 255)].astype("u1").tobytes(),
    ]
    if evidence.wander is not None:
        parts.append((evidence.wander * 255).round().astype("u1").tobytes())
        parts.append(pack_correlation(evidence.relations, "i1"))
    return EVIDENCE.seal(b"".join(parts))


def _decode_version_1(body: bytes) -> EvidenceMessage:
    fields = FieldReader(body)
    lineage, boot, sequence, width, rows, pairs, restlessness = fields.numbers(_HEADER)
    suddenness = fields.array("u1", width) / 255
    seconds = fields.reals("<f4", rows)
    hops = fields.array("u1", pairs, 3)
    require((hops[:, :2] < rows).all(), "a hop names no prototype")
    is_a_boards = fields.is_at_end
    wander = None if is_a_boards else fields.array("u1", width) / 255
    relations = None if is_a_boards else fields.correlation(width, "i1")
    fields.finish()
    counts = 2.0 ** ((hops[:, 2].astype(np.float32) - _LEVEL_OF_ONE) / _LEVELS_AN_OCTAVE)
    evidence = Evidence(suddenness, seconds, hops[:, :2], counts, restlessness / 255, wander, relations)
    return EvidenceMessage(Stamp(lineage, boot, sequence), evidence)


EVIDENCE = Format("evidence", b"MSEV", decoders={1: _decode_version_1})
decode_evidence = EVIDENCE.decode
