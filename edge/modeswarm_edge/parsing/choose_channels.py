"""Chooses the channels among a source's fields: by the rules, by what was learned before, and by the user's word."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing import roles, units
from modeswarm_edge.parsing.column import Column
from modeswarm_edge.parsing.numbers import split_prefix
from modeswarm_edge.parsing.schema import ChannelField
from modeswarm_edge.parsing.syntax import NoReadings
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.energy import energy_unit

_LONGEST_NAME = 100
NEW = "is not among the channels learned so far; --channel picks others, and learning then starts afresh"


class Situation(NamedTuple):
    """What is known of a source beside its sample."""

    is_live: bool = False
    known: Sequence[Channel] = ()  # the channels of what was learned before
    units: Mapping[str, str] = {}  # by field, where the protocol gives them
    named: Mapping[str, str] = {}  # the registers or nodes of the settings, each with why it was refused, or ""
    is_partial: bool = False  # its table has only the fields that were heard so far
    is_timed: bool = False
    interval: float | None = None  # between its rows, if that is even
    steady: Sequence[Channel] = ()  # the known channels that were in nearly every row, so one that is missing has gone


class Spelling:
    """Finds the field that the user means, in whatever letter case."""

    def __init__(self, fields: Sequence[str], others_may_come: bool = False) -> None:
        self._fields = {name.casefold(): name for name in fields}
        self._others_may_come = others_may_come

    def __contains__(self, name: str) -> bool:
        return name.casefold() in self._fields

    def of(self, name: str, may_come: bool = False) -> str:
        if name not in self and not may_come and not self._others_may_come:
            raise Refusal(f'there is no field "{name}"; the fields are {", ".join(list(self._fields.values())[:40])}')
        return self._fields.get(name.casefold(), name)


def learned_fields(known: Sequence[Channel], settings: config.Source) -> list[str]:
    """The channels that were learned before, as the source names them."""
    sent_as = {new.casefold(): old for old, new in settings.rename.items()}
    dropped = {name.casefold() for name in settings.drop}
    names = (channel.name.removesuffix(units.RATE) if _is_meter(channel) else channel.name for channel in known)
    fields = (sent_as.get(name.casefold(), name) for name in names)
    return [name for name in fields if name.casefold() not in dropped]


def _is_meter(channel: Channel) -> bool:
    """By the name and the unit that `units.as_meter` gives."""
    return channel.name.endswith(units.RATE) and (channel.unit.endswith("/h") or channel.unit in ("W", "kW", "MW"))


def choose_channels(
    columns: dict[str, Column],
    reasons: dict[str, str],
    spelling: Spelling,
    settings: config.Source,
    situation: Situation,
    fields_may_come: bool,
) -> tuple[tuple[ChannelField, ...], dict[str, str]]:
    """The channels, and why each other field is none. `reasons` has those of the fields with another role."""
    reasons = {name: roles.why_no_channel(c, columns, situation.is_live) for name, c in columns.items()} | reasons
    reasons |= {name: why for name, why in situation.named.items() if reasons.get(name) == roles.NO_VALUE}
    meters = {spelling.of(name) for name in settings.meters or ()} or _found_meters(reasons, settings, situation)
    if meters and not situation.is_timed:
        raise Refusal("a meter's load needs times; name their column with --time, or give --rate")
    reasons |= dict.fromkeys(meters, "")
    for last_resort in (roles.RADIO, roles.RISES, roles.TOTAL):  # they are better than nothing
        if all(reasons.values()):
            reasons = {name: "" if why == last_resort else why for name, why in reasons.items()}

    learned = learned_fields(situation.known, settings)
    heard = [name in spelling for name in learned]
    has_lost_one = not situation.is_partial and any(
        name not in spelling for name in learned_fields(situation.steady, settings)
    )
    if any(heard) and (all(heard) or (fields_may_come and not has_lost_one)):
        reasons = {name: why if why or name in situation.named else NEW for name, why in reasons.items()}
        reasons |= {spelling.of(name, may_come=True): "" for name in learned}
        meters = meters if settings.meters else set()
        meters |= {spelling.of(name, True) for name in learned_fields([*filter(_is_meter, situation.known)], settings)}
    if settings.channels:
        picked = [spelling.of(name, may_come=settings.period is not None) for name in settings.channels]
        reasons = {name: why or "was not picked" for name, why in reasons.items()} | dict.fromkeys(
            [*picked, *meters], ""
        )
    reasons |= {spelling.of(name): "was dropped" for name in settings.drop}
    if "label" not in map(str.casefold, settings.channels):
        reasons |= {name: "is the label" for name in reasons if name.casefold() == "label"}

    kept = [name for name, why in reasons.items() if not why]
    if not kept:
        why = ", ".join(f"{name} {why}" for name, why in list(reasons.items())[:12])
        raise NoReadings(f"no field is a channel ({why}); name some with --channel")
    renamed = {spelling.of(old): new for old, new in settings.rename.items()}
    channels = tuple(
        _channel_field(name, renamed.get(name, name), columns.get(name), settings, situation) for name in kept
    )
    _check_names([each.channel for each in channels], settings)
    channels = tuple(units.as_meter(each) if each.field in meters else each for each in channels)
    return channels, {name: why for name, why in reasons.items() if why}


def _found_meters(reasons: dict[str, str], settings: config.Source, situation: Situation) -> set[str]:
    dropped = {name.casefold() for name in settings.drop}

    def having(reason: str) -> list[Channel]:
        fields = (name for name, why in reasons.items() if why == reason and name.casefold() not in dropped)
        return [Channel(name, situation.units.get(name, "")) for name in fields if name.casefold() != "label"]

    found = units.find_meters(having(roles.TOTAL), having(""), settings, situation.is_live)
    return set(found if situation.is_timed else ())


def _channel_field(
    field: str, name: str, column: Column | None, settings: config.Source, situation: Situation
) -> ChannelField:
    name = name[:_LONGEST_NAME]
    given_units = {given.casefold(): unit for given, unit in settings.units.items()}
    learned_unit = next((c.unit for c in situation.known if c.key == name.casefold()), "")
    unit = given_units.get(name.casefold(), situation.units.get(field, ""))
    cell_unit = column.unit if column else ""
    if cell_unit:
        cell_unit = next((each for each in (unit, learned_unit) if _same_base(each, cell_unit)), cell_unit)
    is_state = column is not None and not column.is_numeric and bool(column.texts)
    found = ChannelField(field, Channel(name, unit or cell_unit), cell_unit, is_state)
    if learned_unit.startswith(f"{energy_unit(found.channel)}/") and not situation.interval:
        return replace(found, channel=Channel(name, learned_unit))
    keeps_unit = learned_unit == found.channel.unit != "" or field.casefold() in map(
        str.casefold, settings.meters or ()
    )
    return found if keeps_unit else units.with_interval(found, column, situation.interval)


def _same_base(unit: str, other: str) -> bool:
    one, two = split_prefix(unit), split_prefix(other)
    return bool(one and two and one.base.lower() == two.base.lower())


def _check_names(channels: list[Channel], settings: config.Source) -> None:
    listed = ", ".join(channel.name for channel in channels)
    keys = {channel.key for channel in channels}
    if len(keys) < len(channels):
        raise Refusal(f"two of the channels {listed} share a name; rename or drop one")
    if strays := [name for name in settings.units if name.casefold() not in keys]:
        raise Refusal(f'units names "{strays[0]}", which is no channel; the channels are {listed}')
