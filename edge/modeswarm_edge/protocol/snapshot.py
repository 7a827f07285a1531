"""A snapshot is a device's whole state, not a change, so a lost, late or repeated one does no harm."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.envelope import LARGEST_MESSAGE, Format
from modeswarm_edge.protocol.fields import FieldReader, pack_channels, pack_table, require
from modeswarm_edge.protocol.summary import Summary

_HEADER = "<QIIQHHH"


class Stamp(NamedTuple):
    """Orders one device's snapshots without a clock."""

    lineage: int  # random, and kept for as long as what was learned
    boot: int
    sequence: int


@dataclass(frozen=True)
class Snapshot:
    stamp: Stamp
    samples: int
    channels: tuple[Channel, ...]
    summary: Summary


def most_prototypes(channels: Sequence[Channel]) -> int:
    """Return how many prototypes of these channels fit in one message."""
    fixed_bytes = 64 + len(pack_channels(channels)) + 20 * len(channels)
    bytes_a_prototype = 4 * len(channels) + 5
    return (LARGEST_MESSAGE - fixed_bytes) // bytes_a_prototype


def encode_snapshot(snapshot: Snapshot) -> bytes:
    summary = snapshot.summary
    sizes = len(snapshot.channels), len(summary.weights)
    parts = [
        struct.pack(_HEADER, *snapshot.stamp, snapshot.samples, *sizes, summary.current),
        pack_channels(snapshot.channels),
        summary.jitters.astype("<f4").tobytes(),
        summary.steps.astype("<f4").tobytes(),
        pack_table(summary.prototypes, summary.spreads),
        summary.weights.astype("<f4").tobytes(),
        (summary.leaps * 255).round().astype("u1").tobytes(),
    ]
    return SNAPSHOT.seal(b"".join(parts))


def _decode_version_1(body: bytes) -> Snapshot:
    fields = FieldReader(body)
    lineage, boot, sequence, samples, width, rows, current = fields.numbers(_HEADER)
    channels = fields.channels(width)
    jitters = fields.reals("<f4", width)
    steps = fields.reals("<f4", width)
    prototypes, spreads = fields.table(rows, width)
    weights = fields.reals("<f4", rows, lowest=1e-30)
    leaps = fields.array("u1", rows) / 255
    require(current < rows and samples < 2**63, "a count is out of range")
    fields.finish()
    summary = Summary(prototypes, spreads, weights, leaps, jitters, steps, current)
    return Snapshot(Stamp(lineage, boot, sequence), samples, channels, summary)


SNAPSHOT = Format("snapshot", b"MSSN", decoders={1: _decode_version_1})
decode_snapshot = SNAPSHOT.decode
