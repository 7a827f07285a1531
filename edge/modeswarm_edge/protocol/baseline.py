"""The baseline: what is normal, for gateways to raise alarms by. It goes beside the fleet model."""

import struct
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.envelope import Format
from modeswarm_edge.protocol.fields import FieldReader, pack_channels, pack_correlation, require

_HEADER = "<HHHHHf"
_RHYTHM = "<Iff"
_NORM = "<if"


class Norm(NamedTuple):
    """A part of an accepted mode, as one Gaussian. Each array has a figure for each channel."""

    mode: int
    samples: float  # that it was made from
    centre: np.ndarray
    scale: np.ndarray  # the standard deviation
    band: np.ndarray  # scales that the smoothed reading may lie from the centre
    relation_band: np.ndarray  # the same for what the other channels leave unexplained, in its own deviations
    tracking: np.ndarray  # scales a sample by which the centre may follow the readings
    wanders: np.ndarray  # it drifted in the baseline already, so more drift is no sign of wear
    correlation: np.ndarray | None


class Rhythm(NamedTuple):
    """A mode's limits in time; 0 for none."""

    longest_stay: float = 0.0
    shortest_cycle: float = 0.0  # from one start to the next, on average over a few


@dataclass(frozen=True)
class Baseline:
    channels: tuple[Channel, ...]
    norms: list[Norm] = field(default_factory=list)
    rhythms: dict[int, Rhythm] = field(default_factory=dict)  # by mode
    unaccepted: tuple[int, ...] = ()  # modes
    context: tuple[int, ...] = ()  # places of the channels that explain others, and never alarm
    sensitivity: float = 1.0


def norm_size(width: int, is_related: bool) -> int:
    """Return the bytes that a norm takes."""
    return 9 + 21 * width + width * (width - 1) * is_related


def _pack_norm(norm: Norm) -> bytes:
    arrays = (
        norm.centre.astype("<f8"),
        norm.scale.astype("<f4"),
        norm.band.astype("<f2"),
        norm.relation_band.astype("<f2"),
        norm.tracking.astype("<f4"),
        norm.wanders.astype("u1"),
    )
    head = struct.pack(_NORM, norm.mode, norm.samples)
    return head + b"".join(array.tobytes() for array in arrays) + pack_correlation(norm.correlation, "<i2")


def _read_norm(fields: FieldReader, width: int) -> Norm:
    mode, samples = fields.numbers(_NORM)
    require(1 <= samples < np.inf, "a norm has no samples")
    return Norm(
        mode,
        samples,
        centre=fields.reals("<f8", width, lowest=-1e36),
        scale=fields.reals("<f4", width, lowest=1e-35),
        band=fields.reals("<f2", width, lowest=0.01),
        relation_band=fields.reals("<f2", width, lowest=0.01),
        tracking=fields.reals("<f4", width),
        wanders=fields.array("u1", width) > 0,
        correlation=fields.correlation(width, "<i2"),
    )


def encode_baseline(baseline: Baseline) -> bytes:
    lists = baseline.channels, baseline.norms, baseline.rhythms, baseline.unaccepted, baseline.context
    parts = [
        struct.pack(_HEADER, *map(len, lists), baseline.sensitivity),
        pack_channels(baseline.channels),
        *map(_pack_norm, baseline.norms),
        *(struct.pack(_RHYTHM, mode, *rhythm) for mode, rhythm in baseline.rhythms.items()),
        np.array(baseline.unaccepted, "<u4").tobytes(),
        np.array(baseline.context, "<u2").tobytes(),
    ]
    return BASELINE.seal(b"".join(parts))


def _decode_version_1(body: bytes) -> Baseline:
    fields = FieldReader(body)
    width, norms, rhythms, unaccepted, context, sensitivity = fields.numbers(_HEADER)
    baseline = Baseline(
        channels=fields.channels(width),
        norms=[_read_norm(fields, width) for _ in range(norms)],
        rhythms={mode: Rhythm(*limits) for mode, *limits in (fields.numbers(_RHYTHM) for _ in range(rhythms))},
        unaccepted=tuple(fields.array("<u4", unaccepted).tolist()),
        context=tuple(fields.array("<u2", context).tolist()),
        sensitivity=sensitivity,
    )
    require(0.01 <= sensitivity <= 100, "its sensitivity is out of range")
    require(all(place < width for place in baseline.context), "it names a channel that it does not have")
    fields.finish()
    return baseline


BASELINE = Format("baseline", b"MSBL", decoders={1: _decode_version_1})
decode_baseline = BASELINE.decode


def with_own_norms(baseline: Baseline, own: Baseline | None) -> Baseline:
    """Return the baseline with a machine's own norms in place of the fleet's. What the user has taught stays."""
    if not own or own.channels != baseline.channels:
        return baseline
    modes = {norm.mode for norm in own.norms} & {norm.mode for norm in baseline.norms}
    kept = [norm for norm in baseline.norms if norm.mode not in modes or norm.correlation is None]
    return replace(baseline, norms=[norm for norm in own.norms if norm.mode in modes] + kept)
