"""Judges by its name and its values whether a field is a channel."""

import re
from collections.abc import Collection

import numpy as np

from modeswarm_edge.parsing import find_time, names
from modeswarm_edge.parsing.column import Column
from modeswarm_edge.parsing.states import LONGEST_STATE, is_switch_word
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.units import energy_unit, shown_unit

NO_VALUE = "has no value"
COUNTER = "is a counter"
RISES = "only counts up or down"
TOTAL = "is a running total"
RADIO = "describes the radio link"

_RISES_OF_A_TOTAL = 50  # that make a total of a column whose name and unit say nothing
_RISES_OF_A_METER = 20  # of a column in kWh, after which it may start again often, or run backwards for a while
_FEW_FALLS = 200  # that a sample may show where it skips lines
_FEW_FAILURES = 0.02  # of a total's readings, which may be codes such as -1
_NO_AMOUNT = re.compile(r"(?i)%.*|°.*|deg.*|[cfk]|[km]?(v|a|hz|pa|bar)|psi|rpm|nm|mm|.*/[hs]")  # units
_MOST_WORDS = 12  # that a state shows in a sample; more is free text
_METER_NUMBER = 1e8  # a constant whole number this large names something
_RTL_433_FIELDS = {"protocol", "channel", "freq", "freq1", "freq2", "noise", "mic", "mod"}
_LORAWAN_PAYLOAD = re.compile(r"(^|\.)(decoded_payload|payload_fields|object)\.")


def why_no_channel(column: Column, all_names: Collection[str], unit: str, is_live: bool) -> str:
    """Return the reason, as it reads after the field's name; empty for a channel."""
    if not len(column.cells):
        return NO_VALUE
    if _describes_radio(column.name, all_names):
        return RADIO
    if find_time.spelling_of(column):
        return "is a date or a time of day"
    if column.is_numeric:
        return _why_no_measurement(column, unit)
    return "" if is_state(column, is_live) else "is text"


def is_state(column: Column, is_live: bool) -> bool:
    """Tell whether the column holds a few words that recur. A live source may at first show only one of them."""
    words = column.texts
    if column.is_numeric or column.is_label or not 0 < len(words) <= _MOST_WORDS:
        return False
    if all(map(is_switch_word, words)):
        return True
    if names.is_id(column.name) or names.is_remark(column.name) or names.is_unit(column.name):
        return False
    if max(map(len, words)) > LONGEST_STATE or any(re.match(r"\W*\d", word) for word in words):
        return False
    if len(words) == 1:
        return is_live and names.is_state(column.name)
    recurs = 2 * len(words) <= words.total()
    return recurs and (column.present.mean() >= 0.5 or names.is_state(column.name))


def _describes_radio(name: str, all_names: Collection[str]) -> bool:
    if any(map(_LORAWAN_PAYLOAD.search, all_names)) and any("rx" in other.lower() for other in all_names):
        return not _LORAWAN_PAYLOAD.search(name)
    from_rtl_433 = "model" in all_names and "time" in all_names
    return names.is_radio(name) or name.lower().startswith("wifi.") or (from_rtl_433 and name in _RTL_433_FIELDS)


def _why_no_measurement(column: Column, unit: str) -> str:
    name = column.name
    if find_time.dated_format(column) or find_time.is_elapsed(column):
        return "is a time"
    if (names.is_time(name) and column.is_whole) or (names.is_calendar_part(name) and _goes_round(column)):
        return "is a date or a time of day"
    if column.is_whole and column.values.min() >= 0:
        if names.is_id(name) or (column.distinct == 1 and column.values[0] >= _METER_NUMBER):
            return "is an id"
        if names.is_counter(name):
            return COUNTER
    if is_total(column, unit):
        return TOTAL
    return RISES if _only_counts_up(column) else ""


def _goes_round(column: Column) -> bool:
    return column.is_whole or column.is_ordered


def is_total(column: Column, unit: str = "") -> bool:
    """Tell whether the column never falls, except at resets. With a name or a unit of energy, fewer rows prove it."""
    unit = shown_unit(Channel(column.name, unit or column.unit))
    is_signed = np.mean(column.values < 0) > _FEW_FAILURES
    if is_signed or _NO_AMOUNT.fullmatch(unit) or (column.counts_rows and column.is_whole and not unit):
        return False
    is_energy = bool(energy_unit(Channel("", unit)))
    says_total = names.is_total(column.name) and not names.is_power(column.name)
    if not is_energy and column.falls > column.rises / 2 + _FEW_FALLS:  # as most columns do, which is quick to see
        return False
    (resets, slips, others), rises = column.setbacks, column.rises
    if is_energy and rises >= _RISES_OF_A_METER:  # the energy of each row's interval falls as often as it rises
        starts_again = resets <= min(rises / 2.5, column.standstills) and slips + others <= (rises + 10) // 20
        if starts_again or column.only_creeps:
            return True
    if says_total or is_energy or names.may_be_total(column.name):
        # An hourly reading of a day's yield falls every night, and a meter that stands has no rise at all.
        is_shown = rises >= 5 or (not column.falls if is_energy else says_total)
        return is_shown and resets <= rises // 8 and slips + others <= (rises + 10) // 20
    is_ramp = column.is_steady and np.ptp(column.values) > column.values.min()
    return rises >= _RISES_OF_A_TOTAL and not others and resets + slips <= rises // 100 and not is_ramp


def _only_counts_up(column: Column) -> bool:
    if names.is_unnamed(column.name):
        is_moving = column.is_rising or (column.counts_rows and len(column.values) > 3)
        return is_moving and column.is_steady and (column.place == 0 or column.counts_rows)
    if column.is_rising and (names.may_be_time(column.name) or (names.may_be_counter(column.name) and column.is_whole)):
        return not re.match(r"T(?![iI])", column.name)  # a capital T is a temperature
    return column.counts_rows and len(column.values) > (10 if column.place == 0 else 100)
