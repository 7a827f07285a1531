"""Finds the fields that give amounts in place of a load: running totals, and the energy of each row's interval."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from modeswarm_edge.parsing import names
from modeswarm_edge.parsing.schema import ChannelField
from modeswarm_edge.protocol.channels import RATE, Channel
from modeswarm_edge.protocol.energy import Parts, plausible_parts, power_weights
from modeswarm_edge.protocol.roles import SUM
from modeswarm_edge.protocol.units import energy_unit, interval_of, kilowatts_in, per_interval, shown_unit

_LONGEST_NAME = 100
_AGREEMENT = 0.005  # of the energy, between two meters of one load
_FINER = 1.25  # times as many rises, that make another total the better one


def find_meters(
    totals: Sequence[Channel], moving: Sequence[Channel], others: Sequence[Channel], is_live: bool
) -> list[str]:
    """Return the totals whose steps are the load: those of the energy, or all if there is nothing else.

    `moving` are the totals that rise, and `others` the source's other channels. A live source keeps to those, since a
    coarse meter would hold its rows back.
    """
    tells_energy = power_weights(others).weights is not None or any(map(is_energy_of_row, others))
    if others and (tells_energy or is_live):
        return []
    best = of_energy(moving) or of_energy(totals)
    return best if best or others else [each.name for each in totals]


def of_energy(totals: Sequence[Channel]) -> list[str]:
    """Return the totals that add up to the energy that is used."""
    loads = [rate_of(each) for each in totals]
    ranked = plausible_parts(loads, [place for place, each in enumerate(loads) if kilowatts_in(each)])
    return [totals[place].name for place in ranked[0].places] if ranked else []


def finest(steps: Mapping[str, np.ndarray], chosen: str) -> str:
    """Return the chosen total, unless another counts the same energy in far finer steps.

    `steps` are in kWh, and all between the same lines.
    """
    own, rises = steps[chosen], {name: np.count_nonzero(each) for name, each in steps.items()}
    leeway = min(2 * own[own > 0].min(initial=np.inf) + _AGREEMENT * own.sum(), own.sum() / 10)
    alike = [name for name, each in steps.items() if np.abs(np.cumsum(each - own)).max(initial=0) < leeway]
    return max((name for name in alike if rises[name] > _FINER * rises[chosen]), key=rises.__getitem__, default=chosen)


def rate_of(total: Channel) -> Channel:
    """Return the channel that is how fast this total rises. A total that claims to be in kW is in kWh."""
    is_power = kilowatts_in(total) and not interval_of(total.unit)
    unit = shown_unit(total) if is_power else energy_unit(total).removesuffix("h")
    return Channel(total.name + RATE, unit or f"{total.unit}/h")


def as_meter(field: ChannelField) -> ChannelField:
    return replace(field, channel=rate_of(field.channel), is_meter=True)


def with_interval(field: ChannelField, interval: float) -> ChannelField:
    """Give the energy of each row's interval a unit such as kWh/15min, from which its power follows."""
    return replace(field, channel=field.channel._replace(unit=per_interval(energy_unit(field.channel), interval)))


def is_energy_of_row(channel: Channel) -> bool:
    return bool(energy_unit(channel)) and not names.is_no_flow(channel.name)


def added_up(
    fields: Sequence[ChannelField], known: Sequence[Channel], tariffs: Collection[str]
) -> tuple[ChannelField, ...]:
    """Make one channel of a meter's phases or tariffs. Apart, a machine would have other modes by night than by day.

    `tariffs` are the fields whose values show them to be such.
    """
    channels = [each.channel for each in fields]
    amounts = [place for place, each in enumerate(fields) if each.is_meter or interval_of(each.channel.unit)]
    found = plausible_parts(channels, [place for place in amounts if kilowatts_in(channels[place])])
    shown = [place for place in amounts if fields[place].field in tariffs]
    if found and len(shown) > 1 and {*found[0].places} <= {*shown}:
        found = [Parts(shown, are_tariffs=True)]
    for parts in found[:1]:
        first, *others = own = [fields[place] for place in parts.places]
        name = SUM.join(each.channel.name.removesuffix(RATE) for each in own) + RATE * first.is_meter
        is_one = (first.is_meter or parts.are_tariffs) and len({each.channel.unit for each in own}) == 1
        were_apart = first.channel.key in [each.key for each in known]
        if others and is_one and not (parts.is_doubtful or were_apart) and len(name) <= _LONGEST_NAME:
            whole = replace(first, channel=first.channel._replace(name=name), added=tuple(others))
            return tuple(whole if each is first else each for each in fields if each not in others)
    return tuple(fields)
