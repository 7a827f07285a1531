"""What each channel is to its machine, and what a group's readers are told of that."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from modeswarm_edge.protocol.channels import RATE, Channel
from modeswarm_edge.protocol.units import interval_of, is_meter

# A load is how hard the machine works, and a meter a running total whose steps are that. A counter is left out.
Role = Literal["load", "meter", "state", "counter", "context", "reading"]
MOST_STATES = 30  # words of a state, beside the switch words. A wider range of codes would dwarf the step from 0 to 1.
SUM = " + "  # joins the names of the fields that one channel adds up


class Told(Struct, frozen=True, omit_defaults=True):
    """How a group's fields are read. Each is by the field's name, and counts only where a source has that field."""

    roles: dict[str, Role] = {}
    units: dict[str, str] = {}
    names: dict[str, str] = {}  # that the group's earlier files were given for these fields

    def also_under(self, aliases: Mapping[str, str]) -> "Told":
        """Add the same for each field that is one of these under another name, as on a like machine."""
        pairs = [(own.removesuffix(RATE), name.removesuffix(RATE)) for own, name in aliases.items()]
        roles = {own: self.roles[name] for own, name in pairs if name in self.roles}
        return Told(
            self.roles | roles, self.units | {own: self.units[name] for own, name in pairs if name in self.units}
        )

    def beside(self, channels: Sequence[Channel]) -> "Told":
        """Add what the group's channels show: which are meters, and which the energy of an interval."""
        roles: dict[str, Role] = {name: "meter" for each in channels if is_meter(each) for name in fields_of(each)}
        units = {name: each.unit for each in channels if interval_of(each.unit) for name in fields_of(each)}
        told = {name.casefold() for name in (*self.roles, *self.units)}
        return Told(
            {name: role for name, role in roles.items() if name.casefold() not in map(str.casefold, self.roles)}
            | self.roles,
            {name: unit for name, unit in units.items() if name.casefold() not in told} | self.units,
        )


def fields_of(channel: Channel) -> list[str]:
    """Return the names of the fields that a channel is made of."""
    if is_meter(channel):
        return channel.name.removesuffix(RATE).split(SUM)
    return channel.name.split(SUM) if interval_of(channel.unit) else [channel.name]


def role_of(channel: Channel, gives_energy: bool, is_state: bool, told: dict[str, Role]) -> Role:
    """Return the role that the user has given the channel, or else the one that it has been found to have."""
    if is_meter(channel):
        return "meter"
    role = told_role(channel, told)
    if role and role not in ("meter", "counter"):
        return role
    return "load" if gives_energy else "state" if is_state else "reading"


def told_role(channel: Channel, told: Mapping[str, Role]) -> Role | None:
    """Return the role that the user has given one of the channel's fields."""
    fields = {name.casefold().removesuffix(".mean") for name in (channel.name, *fields_of(channel))}
    return next((role for name, role in told.items() if name.casefold() in fields), None)
