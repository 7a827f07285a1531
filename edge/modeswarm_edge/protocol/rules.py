"""The user's word, which goes beside the fleet model. It is a message of its own, so older gateways read on."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct

from modeswarm_edge.protocol.conditions import Condition
from modeswarm_edge.protocol.envelope import Corrupt, Format
from modeswarm_edge.protocol.journal import ModeId, Time

MOST_RULES = 100  # and as many limits


class ModeRule(NamedTuple):
    """As a rule, a sample for which the condition holds is in this mode.

    As a limit, such a sample raises an alarm if it is in this mode; or in any, for NO_MODE.
    """

    mode: int
    condition: Condition


class RulesMessage(Struct):
    model_checksum: int  # of the model that these go with
    piece_modes: list[ModeId]  # for each piece of that model, the mode of its samples for which no rule holds
    rules: Annotated[list[tuple[ModeId, str]], Meta(max_length=MOST_RULES)]
    limits: Annotated[list[tuple[ModeId, str]], Meta(max_length=MOST_RULES)] = []
    services: dict[str, list[Time]] = {}  # by device


def ruled_modes(rules: Sequence[ModeRule], points: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """For each point, the mode of the first rule that holds. A point has no past, so `until` and `for` play no part."""
    modes = otherwise.copy()
    for rule in reversed(rules):
        modes[rule.condition.begins.on(points)] = rule.mode
    return modes


def encode_rules(message: RulesMessage) -> bytes:
    return RULES.seal(msgspec.json.encode(message))


def _decode_version_1(body: bytes) -> RulesMessage:
    try:
        return msgspec.json.decode(body, type=RulesMessage)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise Corrupt(error) from error


RULES = Format("list of rules", b"MSRU", decoders={1: _decode_version_1})
decode_rules = RULES.decode
