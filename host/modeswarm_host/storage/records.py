"""The JSON records in the database. Each is its class, field for field.

So the names of those fields are part of the stored format. A new field needs a default, and any other change a step in
`migrations`. The samples in tests/formats hold that.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from modeswarm_host.counting.settings import knowledge_from
from modeswarm_host.fleet.devices import DeviceRecord
from modeswarm_host.fleet.modes import ModeRegistry
from modeswarm_host.fleet.recordings import JudgedBy, Part
from modeswarm_host.history.totals import Totals

Judged = tuple[JudgedBy | None, Totals | None]

_ENCODER = msgspec.json.Encoder(enc_hook=lambda numbers: numbers.tolist())


def encode(record: ModeRegistry | DeviceRecord | Sequence[Part] | Judged) -> str:
    if isinstance(record, DeviceRecord):
        record = replace(record, behind=None, contested_at=None, instances=())
    return _ENCODER.encode(record).decode()


def _as_array(_: type, numbers: list) -> np.ndarray:
    return np.array(numbers)


def registry_from(plain: dict[str, Any]) -> ModeRegistry:
    registry = msgspec.convert(plain, ModeRegistry, dec_hook=_as_array, str_keys=True)
    registry.settings = replace(registry.settings, knowledge=knowledge_from(plain["settings"]["knowledge"]))
    return registry


def decode_registry(text: str) -> ModeRegistry:
    return registry_from(msgspec.json.decode(text))


decode_device = msgspec.json.Decoder(DeviceRecord).decode
decode_parts = msgspec.json.Decoder(tuple[Part, ...]).decode
decode_judged = msgspec.json.Decoder(Judged, dec_hook=_as_array).decode
