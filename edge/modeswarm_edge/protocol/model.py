"""The fleet model: what the host has counted, for gateways to judge their samples by."""

import struct
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.envelope import Format
from modeswarm_edge.protocol.fields import FieldReader, pack_channels, pack_table, pack_text, require
from modeswarm_edge.protocol.rules import ModeRule

_HEADER = "<HHHH"


class Pieces(NamedTuple):
    """Modes as a few axis-aligned Gaussians each."""

    centres: np.ndarray  # (n, channels)
    spreads: np.ndarray
    mode: np.ndarray  # (n,), ids


class Load(NamedTuple):
    """Tells rest from running: the machine runs where the weighted sum of some channels is over the limit.

    The sum is that of the readings' sizes, as a motor may turn both ways. With a negative weight it is a difference.
    """

    weights: tuple[float, ...]
    limit: float

    @property
    def is_difference(self) -> bool:
        return min(self.weights) < 0

    @property
    def places(self) -> list[int]:
        return [place for place, weight in enumerate(self.weights) if weight]

    def of(self, rows: np.ndarray) -> np.ndarray:
        own = rows[:, self.places]
        return (own if self.is_difference else np.abs(own)) @ np.take(self.weights, self.places)

    def runs_at(self, rows: np.ndarray) -> np.ndarray:
        return self.of(rows) > self.limit


@dataclass(frozen=True)
class FleetModel:
    """A sample is in the mode of the first rule that holds for it.

    Otherwise it is in that of the nearest piece, among those on its own side of the load's limit.
    """

    channels: tuple[Channel, ...]
    gains: np.ndarray  # put the channels on a common scale; 0 for one that has no say in the mode
    names: dict[int, str]
    modes: Pieces  # as counted; those of a mode that the rules have taken over have the id NO_MODE
    baseline: Pieces  # the accepted modes, as they were when accepted
    rules: tuple[ModeRule, ...] = ()
    limits: tuple[ModeRule, ...] = ()
    services: dict[str, list[float]] = field(default_factory=dict)  # by device: from when its levels are learned again
    aliases: dict[str, str] = field(default_factory=dict)  # the channel that each renamed one is, by its new name
    load: Load | None = None

    @cached_property
    def fingerprint(self) -> int:
        """A checksum of all that decides a sample's mode, which names and acceptance do not.

        It is never 0, which stands for unknown.
        """
        pieces = self.modes
        # A spread is decoded by a power, whose last bits may differ between machines.
        arrays = self.gains, pieces.centres, pieces.spreads.astype("<f4"), pieces.mode.astype("<i4")
        further = *sorted(self.aliases.items()), *filter(None, [self.load])
        words = repr(([channel.key for channel in self.channels], self.rules, *further)).encode()
        return zlib.crc32(words + b"".join(array.tobytes() for array in arrays)) or 1

    def as_received(self) -> "FleetModel":
        """Return the model with the rounding of the wire, so that the host labels a sample as a gateway does."""
        gains = self.gains.astype("<f4").astype(float)
        return replace(self, gains=gains, modes=_rounded(self.modes), baseline=_rounded(self.baseline))


def default_name(mode: int) -> str:
    return f"Mode {mode}"


def _rounded(pieces: Pieces) -> Pieces:
    table = FieldReader(pack_table(pieces.centres, pieces.spreads)).table(*pieces.centres.shape)
    return Pieces(*table, pieces.mode)


def _with_named_modes(model: FleetModel) -> Pieces:
    """Return the pieces with ids that the format can hold. A plan's rules give them their own again."""
    return model.modes._replace(mode=np.where(model.modes.mode == NO_MODE, min(model.names), model.modes.mode))


def _pack_pieces(pieces: Pieces) -> bytes:
    return pack_table(pieces.centres, pieces.spreads) + pieces.mode.astype("<u4").tobytes()


def _read_pieces(fields: FieldReader, rows: int, width: int) -> Pieces:
    centres, spreads = fields.table(rows, width)
    return Pieces(centres, spreads, mode=fields.array("<u4", rows).astype(int))


def encode_model(model: FleetModel) -> bytes:
    parts = [
        struct.pack(_HEADER, len(model.channels), len(model.names), len(model.modes.mode), len(model.baseline.mode)),
        pack_channels(model.channels),
        model.gains.astype("<f4").tobytes(),
        *(struct.pack("<I", mode) + pack_text(name) for mode, name in model.names.items()),
        _pack_pieces(_with_named_modes(model)),
        _pack_pieces(model.baseline),
    ]
    return MODEL.seal(b"".join(parts))


def _decode_version_1(body: bytes) -> FleetModel:
    fields = FieldReader(body)
    width, name_count, mode_rows, baseline_rows = fields.numbers(_HEADER)
    channels = fields.channels(width)
    gains = fields.reals("<f4", width)
    names = {fields.numbers("<I")[0]: fields.text() for _ in range(name_count)}
    modes = _read_pieces(fields, mode_rows, width)
    baseline = _read_pieces(fields, baseline_rows, width)
    require(mode_rows and set(modes.mode.tolist()) <= set(names), "it has no modes, or one without a name")
    fields.finish()
    return FleetModel(channels, gains, names, modes, baseline)


MODEL = Format("fleet model", b"MSFM", decoders={1: _decode_version_1})
decode_model = MODEL.decode
