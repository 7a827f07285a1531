"""The user's rules, which go beside the fleet model. They are a message of their own, so older gateways read on."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.envelope import Format
from modeswarm_edge.protocol.fields import FieldReader, require

COMPARISONS = "<", "<=", ">", ">="
_HEADER = "<IHH"
_RULE = "<IH"
_CONDITION = "<HBd"


class Condition(NamedTuple):
    channel: int  # its place in the model
    comparison: str
    limit: float

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and the highest value for which it holds."""
        is_strict = not self.comparison.endswith("=")
        if self.comparison.startswith("<"):
            return -np.inf, np.nextafter(self.limit, -np.inf) if is_strict else self.limit
        return np.nextafter(self.limit, np.inf) if is_strict else self.limit, np.inf


class ModeRule(NamedTuple):
    """A sample for which all the conditions hold is in this mode."""

    mode: int
    conditions: tuple[Condition, ...]


class RulesMessage(NamedTuple):
    model_checksum: int  # of the model that these go with
    piece_modes: np.ndarray  # for each piece of that model, the mode of its samples for which no rule holds
    rules: tuple[ModeRule, ...]


def all_hold(conditions: Sequence[Condition], points: np.ndarray) -> np.ndarray:
    holds = np.ones(len(points), bool)
    for condition in conditions:
        low, high = condition.bounds
        holds &= (points[:, condition.channel] >= low) & (points[:, condition.channel] <= high)
    return holds


def ruled_modes(rules: Sequence[ModeRule], points: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """For each point, the mode of the first rule that holds."""
    modes = otherwise.copy()
    for rule in reversed(rules):
        modes[all_hold(rule.conditions, points)] = rule.mode
    return modes


def encode_rules(message: RulesMessage) -> bytes:
    parts = [struct.pack(_HEADER, message.model_checksum, len(message.piece_modes), len(message.rules))]
    parts.append(message.piece_modes.astype("<i4").tobytes())
    for rule in message.rules:
        parts.append(struct.pack(_RULE, rule.mode, len(rule.conditions)))
        for channel, comparison, limit in rule.conditions:
            parts.append(struct.pack(_CONDITION, channel, COMPARISONS.index(comparison), limit))
    return RULES.seal(b"".join(parts))


def _read_rule(fields: FieldReader) -> ModeRule:
    mode, count = fields.numbers(_RULE)
    require(count, "a rule has no condition")
    conditions = []
    for channel, comparison, limit in (fields.numbers(_CONDITION) for _ in range(count)):
        require(comparison < len(COMPARISONS) and not np.isnan(limit), "a condition cannot be read")
        conditions.append(Condition(channel, COMPARISONS[comparison], limit))
    return ModeRule(mode, tuple(conditions))


def _decode_version_1(body: bytes) -> RulesMessage:
    fields = FieldReader(body)
    model_checksum, pieces, count = fields.numbers(_HEADER)
    require(count, "it has no rule")
    piece_modes = fields.array("<i4", pieces).astype(int)
    rules = tuple(_read_rule(fields) for _ in range(count))
    fields.finish()
    return RulesMessage(model_checksum, piece_modes, rules)


RULES = Format("list of rules", b"MSRU", decoders={1: _decode_version_1})
decode_rules = RULES.decode
