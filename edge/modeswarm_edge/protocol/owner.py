"""Says whose a group's model and baseline are, so that those of a stray host replace nothing."""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from enum import IntEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.model import FleetModel, decode_model, default_name
from modeswarm_edge.protocol.status import decode_json

Counter = Annotated[int, Meta(ge=0, lt=2**53)]


class Owner(Struct, frozen=True):
    version: Literal[1]
    lineage: Counter  # random, and kept for as long as the group's names and acceptance
    revision: Counter  # rises with each of the user's edits
    since: float  # when the lineage began
    host: Annotated[str, Meta(max_length=255)]  # the machine's name
    checksums: list[int]  # of the model and the baseline that go with this
    overrules: bool = False  # the user has chosen this lineage over any other

    def vouches_for(self, message: bytes | None) -> bool:
        return message is not None and checksum(message) in self.checksums


class Worth(IntEnum):
    """How much of the user's work a model holds."""

    NOTHING = 0
    NAMED = 1
    ACCEPTED = 2


def checksum(message: bytes) -> int:
    """An envelope ends with its own CRC, so the CRC of the whole would always be the same."""
    return zlib.crc32(message[:-4])


def worth_of(model: FleetModel | None) -> Worth:
    if model and len(model.baseline.mode):
        return Worth.ACCEPTED
    is_named = model and any(name != default_name(mode) for mode, name in model.names.items())
    return Worth.NAMED if is_named else Worth.NOTHING


def owner_in(messages: Mapping[str, bytes]) -> Owner | None:
    """`messages` are by kind."""
    with suppress(Refusal, KeyError):
        return decode_json(messages[topics.OWNER], Owner)
    return None


def model_in(messages: Mapping[str, bytes]) -> FleetModel | None:
    with suppress(Refusal, KeyError):
        return decode_model(messages[topics.MODEL])
    return None
