"""Says whose a group's model and baseline are, so that those of a stray host replace nothing."""

from collections.abc import Mapping
from contextlib import suppress
from enum import IntEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.envelope import checksum
from modeswarm_edge.protocol.model import FleetModel, decode_model, default_name, with_rules
from modeswarm_edge.protocol.rules import decode_rules
from modeswarm_edge.protocol.status import decode_json

Counter = Annotated[int, Meta(ge=0, lt=2**53)]


class Owner(Struct, frozen=True):
    version: Literal[1]
    lineage: Counter  # random, and kept for as long as the group's names and acceptance
    revision: Counter  # rises with each of the user's edits
    since: float  # when the lineage began
    host: Annotated[str, Meta(max_length=255)]  # the machine's name
    checksums: list[int]  # of the model and the baseline that go with this, and of the rules if there are any
    overrules: bool = False  # the user has chosen this lineage over any other

    @property
    def has_rules(self) -> bool:
        return len(self.checksums) > 2

    def vouches_for(self, message: bytes | None) -> bool:
        return message is not None and checksum(message) in self.checksums


class Curation(IntEnum):
    """How much of the user's work a model holds."""

    NOTHING = 0
    NAMED = 1
    ACCEPTED = 2


def curation_of(model: FleetModel | None) -> Curation:
    if model and len(model.baseline.mode):
        return Curation.ACCEPTED
    is_named = model and any(name != default_name(mode) for mode, name in model.names.items())
    return Curation.NAMED if is_named else Curation.NOTHING


def owner_in(messages: Mapping[str, bytes]) -> Owner | None:
    """`messages` are by kind."""
    with suppress(Refusal, KeyError):
        return decode_json(messages[topics.OWNER], Owner)
    return None


def model_in(messages: Mapping[str, bytes]) -> FleetModel | None:
    """With its rules, if they are among the messages."""
    model = None
    with suppress(Refusal, KeyError):
        model = decode_model(messages[topics.MODEL])
        model = with_rules(model, messages[topics.MODEL], decode_rules(messages[topics.RULES]))
    return model
