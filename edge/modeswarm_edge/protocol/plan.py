"""The plan holds all that decides a label or an alarm in a group. A gateway takes it whole or not at all."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.alarms import ModeId, Time, Value
from modeswarm_edge.protocol.baseline import Baseline, decode_baseline, encode_baseline
from modeswarm_edge.protocol.conditions import parse_condition
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.envelope import LARGEST_MESSAGE, Corrupt, Format, from_msgpack
from modeswarm_edge.protocol.fields import require
from modeswarm_edge.protocol.journal import Checksum, Counter
from modeswarm_edge.protocol.model import FleetModel, Load, decode_model, default_name, encode_model
from modeswarm_edge.protocol.roles import Told
from modeswarm_edge.protocol.rules import MOST_RULES, ModeRule

Conditions = Annotated[list[tuple[ModeId, str]], Meta(max_length=MOST_RULES)]


class Owner(Struct, frozen=True):
    """Tells a group's plan from that of a stray host, and from an older copy."""

    lineage: Counter = 0  # random, and kept for as long as the group's names and acceptance
    revision: Counter = 0  # rises with each of the user's edits
    since: float = 0.0  # when the lineage began
    overrules: bool = False  # the user has chosen this lineage over any other
    host: Annotated[str, Meta(max_length=255)] = ""  # the machine's name


class Curation(IntEnum):
    """How much of the user's work a plan holds."""

    NOTHING = 0
    NAMED = 1
    ACCEPTED = 2


@dataclass(frozen=True)
class Plan:
    model: FleetModel
    baseline: Baseline
    owner: Owner = field(default_factory=Owner)
    edit: int = 0  # changes when the past would be labelled differently, but not when the modes only drift
    judging: int = 0  # changes with the edit, and with anything else that decides an alarm
    own_norms: dict[str, int] = field(default_factory=dict)  # by device: the checksum of the norms that go with this
    energy: str = ""  # the user's choice of the channel that gives it
    told: Told = field(default_factory=Told)  # the roles and units that the user has given
    unnamed: tuple[int, ...] = ()  # the modes whose names the host has made up

    @property
    def curation(self) -> Curation:
        if len(self.model.baseline.mode):
            return Curation.ACCEPTED
        return Curation.NAMED if any(map(self.is_named, self.model.names)) else Curation.NOTHING

    def is_named(self, mode: int) -> bool:
        """Whether the user has given the mode its name."""
        return mode not in self.unnamed and self.model.names.get(mode, "") not in ("", default_name(mode))


class Rules(Struct):
    """The user's word, which the model's own format has no room for."""

    piece_modes: list[ModeId]  # for each piece of the model, the mode of its samples for which no rule holds
    rules: Conditions
    limits: Conditions = []
    services: dict[str, list[Time]] = {}
    aliases: dict[str, str] = {}
    load: tuple[tuple[Value, ...], Value] | None = None


class _Body(Struct):
    owner: Owner
    edit: Checksum
    judging: Checksum
    model: bytes
    rules: Rules
    baseline: bytes
    own_norms: dict[str, Checksum] = {}
    energy: str = ""
    told: Told = msgspec.field(default_factory=Told)
    unnamed: tuple[ModeId, ...] = ()


def encode_plan(plan: Plan) -> bytes:
    model = plan.model
    rules, limits = ([(each.mode, each.condition.text) for each in own] for own in (model.rules, model.limits))
    told = Rules(model.modes.mode.tolist(), rules, limits, model.services, model.aliases, model.load)
    parts = encode_model(model), told, encode_baseline(plan.baseline)
    body = _Body(plan.owner, plan.edit, plan.judging, *parts, plan.own_norms, plan.energy, plan.told, plan.unnamed)
    return PLAN.seal(msgspec.msgpack.encode(body))


def with_rules(model: FleetModel, told: Rules) -> FleetModel:
    """Return the model with these rules.

    Raises Corrupt unless the rules are this model's, and Refusal for one that cannot be read.
    """
    require(len(told.piece_modes) == len(model.modes.mode), "its rules are not its model's")
    modes = {*told.piece_modes, *(mode for mode, _ in told.rules)}
    require(modes <= {NO_MODE, *model.names} and all(mode >= 0 for mode, _ in told.rules), "a rule has no mode")
    names = [channel.name for channel in model.channels]
    rules, limits = (
        tuple(ModeRule(mode, parse_condition(text, names)) for mode, text in own) for own in (told.rules, told.limits)
    )
    pieces = model.modes._replace(mode=np.array(told.piece_modes))
    load = Load(*told.load) if told.load else None
    require(not load or (len(load.weights) == len(names) and load.places), "its load is not its model's")
    model = replace(model, modes=pieces, rules=rules, limits=limits, load=load)
    return replace(model, services=told.services, aliases=told.aliases)


def _decode_version_1(content: bytes) -> Plan:
    body = from_msgpack(content, _Body)
    try:
        model, baseline = with_rules(decode_model(body.model), body.rules), decode_baseline(body.baseline)
    except Refusal as error:
        raise Corrupt(error) from error
    require(baseline.channels == model.channels, "its baseline has other channels than its model")
    further = body.own_norms, body.energy, body.told, body.unnamed
    return Plan(model, baseline, body.owner, body.edit, body.judging, *further)


PLAN = Format("plan", b"MSPL", decoders={1: _decode_version_1}, largest=2 * LARGEST_MESSAGE)
decode_plan = PLAN.decode


def in_halves(message: bytes) -> Sequence[bytes]:
    """Return the payloads of a plan's two topics. Only a plan of many channels needs the second."""
    return message[:LARGEST_MESSAGE], message[LARGEST_MESSAGE:]


class Halves:
    """Puts a plan together again. Its checksum keeps the halves of two plans from passing for one."""

    def __init__(self) -> None:
        self._payloads = [b"", b""]

    def take(self, place: int, payload: bytes) -> tuple[Plan, bytes] | None:
        """Return the plan and its bytes once it is whole. Raises Refusal for one that is damaged."""
        self._payloads[place] = payload
        first, second = self._payloads
        if len(first) < LARGEST_MESSAGE:
            return (decode_plan(first), first) if place == 0 else None
        for message in (first + second, first):
            if PLAN.is_whole(message):
                return decode_plan(message), message
        return None
