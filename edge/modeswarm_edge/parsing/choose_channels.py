"""Chooses the channels among a source's fields: by the rules, by what was learned before, and by the user's word."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing import roles
from modeswarm_edge.parsing.amounts import (
    added_up,
    as_meter,
    find_meters,
    finest,
    is_energy_of_row,
    rate_of,
    with_interval,
)
from modeswarm_edge.parsing.column import Column
from modeswarm_edge.parsing.numbers import split_prefix
from modeswarm_edge.parsing.schema import ChannelField
from modeswarm_edge.parsing.syntax import NoReadings
from modeswarm_edge.parsing.tariffs import are_tariffs, follow_each_other
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.energy import is_taken_in
from modeswarm_edge.protocol.roles import Told, fields_of
from modeswarm_edge.protocol.units import energy_unit, is_meter, kilowatts_in

T = TypeVar("T")

_LONGEST_NAME = 100
_LEAST_COVERED = 0.98  # of the rows, by a power that gives the energy in place of a meter
_MOST_OF_A_SUBMETER = 0.8  # of the power's energy
_MOST_COMPARED = 8  # meters
NEW = (
    "is not among the channels learned so far; give it a role, or pick with --channel, and learning then starts afresh"
)


class Situation(NamedTuple):
    """Holds what is known of a source beside its sample."""

    is_live: bool = False
    known: Sequence[Channel] = ()  # the channels of what was learned before
    units: Mapping[str, str] = {}  # by field, where the protocol gives them
    named: Mapping[str, str] = {}  # the registers or nodes of the settings, each with why it was refused, or ""
    is_partial: bool = False  # its table has only the fields that were heard so far
    is_timed: bool = False
    interval: float | None = None  # the usual one between its rows
    steady: Sequence[Channel] = ()  # the known channels that were in nearly every row, so one that is missing has gone
    told: Told = Told()
    times: np.ndarray | None = None  # of the sample's rows, where they are dates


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
    """Return the fields of the channels that were learned before, as the source names them."""
    sent_as = {new.casefold(): old for old, new in settings.rename.items()}
    dropped = {name.casefold() for name in settings.drop}
    fields = (sent_as.get(name.casefold(), name) for channel in known for name in fields_of(channel))
    return [name for name in fields if name.casefold() not in dropped]


class Chosen(NamedTuple):
    channels: tuple[ChannelField, ...]
    ignored: dict[str, str]  # why each other field is no channel
    compared: tuple[ChannelField, ...]


class Chooser:
    """Chooses the channels among a source's fields.

    The user's settings count first, then what the group was told, then what was learned, and the rules last.
    """

    def __init__(
        self, columns: dict[str, Column], spelling: Spelling, settings: config.Source, situation: Situation
    ) -> None:
        self._columns = columns
        self._spelling = spelling
        self._settings = settings
        self._situation = situation
        given = {
            spelling.of(old): new for old, new in settings.rename.items() if old in spelling or new not in spelling
        }
        told = {
            spelling.of(old): new
            for old, new in situation.told.names.items()
            if old in spelling and new not in spelling
        }
        self.unused_names = [old for old in settings.rename if old not in spelling]  # another file may have them
        self.inherited = {old: new for old, new in told.items() if old not in given}  # the names that its group gives
        self._names = self.inherited | given
        self._roles = self._by_field(situation.told.roles) | self._by_field(settings.roles, must_exist=True)
        self._roles |= {spelling.of(name): "meter" for name in settings.meters or ()}
        if settings.meters is not None:  # it lists them all
            listed = {name.casefold() for name in (*settings.meters, *settings.roles)}
            self._roles = {n: role for n, role in self._roles.items() if role != "meter" or n.casefold() in listed}
        self._units = dict(situation.units) | self._by_field(situation.told.units) | self._by_field(settings.units)

    def choose(self, given_reasons: dict[str, str], fields_may_come: bool) -> Chosen:
        """Return the channels, the reason why each other field is none, and the meters that are only compared.

        `given_reasons` name the fields that have another job, such as the time.
        """
        situation, settings = self._situation, self._settings
        reasons = {
            name: roles.why_no_channel(column, self._columns, self._units.get(name, ""), situation.is_live)
            for name, column in self._columns.items()
        }
        totals = [name for name, why in reasons.items() if why == roles.TOTAL and name not in given_reasons]
        reasons |= given_reasons
        reasons |= {name: why for name, why in situation.named.items() if reasons.get(name) == roles.NO_VALUE}
        meters = self._keep_learned(reasons, fields_may_come)
        self._follow_user(reasons)
        meters = [name for name in meters if name not in self._roles]
        meters += [name for name, role in self._roles.items() if role == "meter" and not reasons[name]]
        if meters and not situation.is_timed:
            raise Refusal("a meter's load needs times; name their column with --time, or give --rate")
        tariffs = self._tariffs([name for name, why in reasons.items() if not why or why == roles.TOTAL], totals)
        if not meters:
            meters = self._found_meters(reasons, totals)
            meters = tariffs if meters and {*meters} <= {*tariffs} and not settings.channels else meters
        reasons |= dict.fromkeys(meters, "")
        for last_resort in (roles.RADIO, roles.RISES, roles.TOTAL):  # they are better than nothing
            if all(reasons.values()):
                reasons = {name: "" if why == last_resort else why for name, why in reasons.items()}
        if all(reasons.values()):
            why = ", ".join(f"{name} {why}" for name, why in list(reasons.items())[:12])
            has_values = any(why != roles.NO_VALUE for name, why in reasons.items() if name not in given_reasons)
            raise NoReadings(f"no field is a channel ({why}){'; name some with --channel' * has_values}")

        fields = [self._field(name) for name, why in reasons.items() if not why]
        _check_names([each.channel for each in fields], settings)
        fields = [as_meter(each) if each.field in meters else self._with_interval(each, totals) for each in fields]
        unused = (as_meter(self._field(name)) for name in totals if reasons[name] and name not in self._roles)
        compared = [each for each in unused if kilowatts_in(each.channel) and situation.is_timed]
        return Chosen(
            added_up(fields, situation.known, tariffs),
            {name: why for name, why in reasons.items() if why},
            () if situation.is_live else tuple(compared[:_MOST_COMPARED]),
        )

    def _by_field(self, given: Mapping[str, T], must_exist: bool = False) -> dict[str, T]:
        """Key the settings by their field. The user may name a field as the source does, or as they have renamed it."""
        sent_as = {new.casefold(): old for old, new in self._names.items()}
        fields = {sent_as.get(name.casefold(), name): value for name, value in given.items()}
        return {self._spelling.of(name): each for name, each in fields.items() if must_exist or name in self._spelling}

    def _keep_learned(self, reasons: dict[str, str], fields_may_come: bool) -> list[str]:
        """Keep to the channels that were learned before, if the source still has them. Return their meters."""
        situation, settings, spelling = self._situation, self._settings, self._spelling
        learned = learned_fields(situation.known, settings)
        heard = [name in spelling for name in learned]
        steady = learned_fields(situation.steady, settings)
        has_lost_one = not situation.is_partial and any(name not in spelling for name in steady)
        if not any(heard) or not (all(heard) or (fields_may_come and not has_lost_one)):
            return []
        reasons |= {name: why if why or name in situation.named else NEW for name, why in reasons.items()}
        reasons |= {spelling.of(name, may_come=True): "" for name in learned}
        meters = learned_fields([*filter(is_meter, situation.known)], settings) if settings.meters is None else []
        return [spelling.of(name, may_come=True) for name in meters]

    def _follow_user(self, reasons: dict[str, str]) -> None:
        settings, spelling = self._settings, self._spelling
        for name, role in self._roles.items():
            if reasons.get(name) != roles.NO_VALUE and not reasons.get(name, "").startswith(("is the ", "names the ")):
                reasons[name] = roles.COUNTER if role == "counter" else ""
        if settings.channels:
            picked = [spelling.of(name, may_come=settings.period is not None) for name in settings.channels]
            if empty := [
                name for name in picked if reasons.get(name) == roles.NO_VALUE and not self._situation.is_live
            ]:
                raise Refusal(f'the column "{empty[0]}" is empty; pick another with --channel')
            reasons |= {name: why or "was not picked" for name, why in reasons.items()}
            reasons |= dict.fromkeys([*picked, *map(spelling.of, settings.meters or ())], "")
        reasons |= {spelling.of(name): "was dropped" for name in settings.drop}
        if "label" not in map(str.casefold, settings.channels):
            reasons |= {name: "is the label" for name in reasons if name.casefold() == "label"}

    def _found_meters(self, reasons: dict[str, str], totals: list[str]) -> list[str]:
        settings, situation = self._settings, self._situation
        if settings.meters is not None or not situation.is_timed:
            return []
        learned = {name.casefold() for name in learned_fields(situation.known, settings)}
        if settings.channels:  # a total of energy that was picked is a meter, unless it has been learned as it is
            picked = (name for name in totals if not reasons[name] and name.casefold() not in learned)
            return [name for name in picked if name not in self._roles and energy_unit(self._named(name))]
        if NEW in reasons.values() or any(not why and name.casefold() in learned for name, why in reasons.items()):
            return []
        free = {self._named(name): name for name in totals if reasons[name] == roles.TOTAL}
        moving = [channel for channel, name in free.items() if self._columns[name].rises]
        others = [name for name, why in reasons.items() if not why]
        blanked = [name for name in others if self._is_power_with_blanks(name)]

        def meters_beside(fields: list[str]) -> list[str]:
            found = find_meters(list(free), moving, list(map(self._named, fields)), situation.is_live)
            return [name for channel, name in free.items() if channel.name in found]

        meters = meters_beside([name for name in others if name not in blanked])
        meters = meters_beside(others) if meters and blanked and self._is_submeter(meters, blanked) else meters
        return [self._finest_like(meters[0], list(free.values()))] if len(meters) == 1 else meters

    def _finest_like(self, meter: str, totals: list[str]) -> str:
        alike = (name for name in totals if is_taken_in(self._named(name)) == is_taken_in(self._named(meter)))
        factors = {name: kilowatts_in(rate_of(self._named(name))) for name in alike}
        chosen = self._columns[meter]
        return finest({name: self._columns[name].used_between(chosen) * each for name, each in factors.items()}, meter)

    def _is_power_with_blanks(self, field: str) -> bool:
        """Tell whether it is a power that has no value for long, so that a meter may know more of the energy."""
        column = self._columns.get(field)
        return bool(column and kilowatts_in(self._named(field)) and column.covered_share < _LEAST_COVERED)

    def _is_submeter(self, meters: list[str], powers: list[str]) -> bool:
        """Tell whether the meters count far less than one of these powers, in the rows that have both."""
        if len({len(self._columns[name].all_cells) for name in (*meters, *powers)}) > 1:
            return False  # the tags of a long table have rows of their own
        rises = sum(self._columns[name].all_steps * kilowatts_in(rate_of(self._named(name))) for name in meters)
        kilowatts = np.fmax.reduce(
            [self._columns[name].all_values * kilowatts_in(self._named(name)) for name in powers]
        )
        rows, hours = (rises >= 0) & ~np.isnan(kilowatts), (self._situation.interval or 0) / 3600
        return bool(np.where(rows, rises, 0).sum() < _MOST_OF_A_SUBMETER * hours * kilowatts[rows].sum())

    def _tariffs(self, fields: list[str], totals: list[str]) -> list[str]:
        """Return those that were added up before, or else all the amounts of energy if only one counts at a time."""
        for channel in self._situation.known:
            if len(parts := learned_fields([channel], self._settings)) > 1:
                return [self._spelling.of(name, may_come=True) for name in parts]
        columns = [self._columns[name] for name in fields if name in self._columns]
        columns = [each for each in columns if energy_unit(own := self._named(each.name)) and is_taken_in(own)]
        amounts = [each.all_steps if each.name in totals else each.all_values for each in columns]
        times = self._situation.times
        if len(columns) < 2 or times is None:
            return []
        is_one = are_tariffs(amounts, times) or follow_each_other([each.all_values for each in columns])
        return [each.name for each in columns] if is_one else []

    def _named(self, field: str) -> Channel:
        return self._field(field).channel

    def _field(self, field: str) -> ChannelField:
        column, name = self._columns.get(field), self._names.get(field, field)[:_LONGEST_NAME]
        learned_unit = next((c.unit for c in self._situation.known if c.key == name.casefold()), "")
        unit, cell_unit = self._units.get(field, ""), column.unit if column else ""
        if cell_unit:
            cell_unit = next((each for each in (unit, learned_unit) if _same_base(each, cell_unit)), cell_unit)
        is_state = column is not None and not column.is_numeric and bool(column.texts)
        return ChannelField(field, Channel(name, unit or cell_unit), cell_unit, is_state)

    def _with_interval(self, field: ChannelField, totals: list[str]) -> ChannelField:
        """Give the energy of each row's own interval its unit. One that was learned keeps the unit that it had."""
        channel, role = field.channel, self._roles.get(field.field)
        known = (each for each in self._situation.known if channel.key in map(str.casefold, fields_of(each)))
        learned_unit = next(known, channel._replace(unit="")).unit
        if energy_unit(channel) and learned_unit.startswith(f"{energy_unit(channel)}/"):
            return replace(field, channel=channel._replace(unit=learned_unit))
        is_amount = role == "load" or (is_energy_of_row(channel) and not role and field.field not in totals)
        keeps_unit = learned_unit == channel.unit != "" and role != "load"
        interval = self._situation.interval
        return (
            with_interval(field, interval)
            if is_amount and interval and energy_unit(channel) and not keeps_unit
            else field
        )


def _same_base(unit: str, other: str) -> bool:
    one, two = split_prefix(unit), split_prefix(other)
    return bool(one and two and one.base.lower() == two.base.lower())


def _check_names(channels: list[Channel], settings: config.Source) -> None:
    listed = ", ".join(channel.name for channel in channels)
    keys = {channel.key for channel in channels}
    if len(keys) < len(channels):
        raise Refusal(f"two of the channels {listed} share a name; rename or drop one")
    keys |= {old.casefold() for old in settings.rename}
    if strays := [name for name in settings.units if name.casefold() not in keys]:
        raise Refusal(f'units names "{strays[0]}", which is no channel; the channels are {listed}')
