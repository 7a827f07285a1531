"""Tells that a column without a unit is a power in watts, from the voltage and the current beside it."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from modeswarm_edge.parsing.column import Column
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.energy import is_taken_in
from modeswarm_edge.protocol.units import shown_unit, spelt_unit

_MAINS_VOLTS = 90, 700
_POWER_FACTORS = 0.3, 1.1  # between which a power lies, as a share of the voltage times the current


def fields_in_watts(columns: Mapping[str, Column], units: Mapping[str, str], known: Sequence[Channel]) -> list[str]:
    """Return the fields that are taken to be in watts. There are none if any field has a unit of power or energy.

    A field that was learned in watts stays so, as its machine may just be off.
    """

    def named(pattern: str) -> list[Column]:
        return [each for name, each in columns.items() if each.is_numeric and re.search(pattern, name, re.I)]

    volts = [each for each in named("volt") if _MAINS_VOLTS[0] < np.median(each.values) < _MAINS_VOLTS[1]]
    shown = {name: shown_unit(Channel(name, units.get(name) or each.unit)) for name, each in columns.items() if volts}
    if not volts or any(map(spelt_unit, shown.values())):
        return []
    apparent = [volts[0].all_values * each.all_values for each in named("current|amps")]
    return [
        each.name
        for each in named("power(?!.*(factor|%|percent))")
        if not shown[each.name] and is_taken_in(Channel(each.name))
        if Channel(each.name, "W") in known or any(_is_share_of(each.all_values, own) for own in apparent)
    ]


def _is_share_of(power: np.ndarray, apparent: np.ndarray) -> bool:
    rows = (apparent > np.fmax.reduce(apparent, initial=0) / 2) & ~np.isnan(power)
    return rows.any() and bool(_POWER_FACTORS[0] < np.median(power[rows] / apparent[rows]) < _POWER_FACTORS[1])
