"""Finds each channel's unit, and the fields that tell the energy where none tells the power."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.parsing import names, roles
from modeswarm_edge.parsing.column import Column
from modeswarm_edge.parsing.numbers import split_prefix
from modeswarm_edge.parsing.schema import ChannelField, Syntax
from modeswarm_edge.parsing.table import texts_of
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.energy import energy_unit, per_interval, power_weights

RATE = ".rate"  # ends the name of a meter's channel
_LONGEST_UNIT = 16


def units_of_columns(syntax: Syntax, columns: Mapping[str, Column]) -> tuple[dict[str, str], dict[str, str]]:
    """By field: the unit from a row of units or from the column after it; and that column, where its unit changes."""
    units = {name: unit for name, unit in zip(syntax.columns, syntax.units, strict=False) if unit}
    unit_fields: dict[str, str] = {}
    for (name, column), after in zip(columns.items(), list(columns.values())[1:], strict=False):
        if column.is_numeric and names.is_unit(after.name) and not after.is_numeric:
            units[name], changes = unit_in(after.cells)
            unit_fields |= {name: after.name} if changes else {}
    return units, unit_fields


def unit_in(cells: np.ndarray) -> tuple[str, bool]:
    """The unit that these cells name, and whether its prefix changes among them."""
    texts = sorted({text for text in texts_of(cells).tolist() if 0 < len(text) <= _LONGEST_UNIT})
    bases = {split.base if (split := split_prefix(text)) else text for text in texts}
    if len(texts) > 1 and len(bases) == 1:
        return bases.pop(), True
    return texts[0] if len(texts) == 1 else "", False


def find_meters(
    totals: Sequence[Channel], others: Sequence[Channel], settings: config.Source, is_live: bool
) -> list[str]:
    """Of the running totals, those whose steps are the load: all if there is nothing else, or the one of the energy.

    A live source keeps to its other channels, since the devices of its group may have been learned with only those.
    """
    if settings.meters is not None or settings.channels:
        return []
    of_energy = [channel.name for channel in totals if energy_unit(channel)]
    if not others:
        return of_energy[:1] or [channel.name for channel in totals]
    tells_energy = power_weights(others).weights is not None or any(map(_is_energy_of_row, others))
    return [] if tells_energy or is_live else of_energy[:1]


def as_meter(field: ChannelField) -> ChannelField:
    energy = energy_unit(field.channel)
    unit = energy.removesuffix("h") if energy else f"{field.channel.unit}/h"
    return replace(field, channel=Channel(field.channel.name + RATE, unit), is_meter=True)


def with_interval(field: ChannelField, column: Column | None, interval: float | None) -> ChannelField:
    """The energy of each row's own interval gets a unit such as kWh/15min, from which its power follows."""
    if not (interval and column and column.is_numeric and _is_energy_of_row(field.channel)) or roles.is_total(column):
        return field
    return replace(field, channel=field.channel._replace(unit=per_interval(energy_unit(field.channel), interval)))


def _is_energy_of_row(channel: Channel) -> bool:
    return bool(energy_unit(channel)) and not names.is_no_flow(channel.name) and "/" not in channel.unit
