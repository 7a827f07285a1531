"""The fleet model: what the host has counted, for gateways to judge their samples by."""

import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.envelope import Format
from modeswarm_edge.protocol.fields import FieldReader, pack_channels, pack_table, pack_text, require

NO_MODE = -1
_HEADER = "<HHHH"


class Pieces(NamedTuple):
    """Modes as a few axis-aligned Gaussians each."""

    centres: np.ndarray  # (n, channels)
    spreads: np.ndarray
    mode: np.ndarray  # (n,), ids


@dataclass(frozen=True)
class FleetModel:
    channels: tuple[Channel, ...]
    gains: np.ndarray  # put the channels on a common scale; 0 for one that has no say in the mode
    names: dict[int, str]
    modes: Pieces  # as counted now
    baseline: Pieces  # the accepted modes, as they were when accepted


def default_name(mode: int) -> str:
    return f"Mode {mode}"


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
        _pack_pieces(model.modes),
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
