"""Judges by its name and its values whether a field is a channel."""

import re
from collections.abc import Collection

import numpy as np

from modeswarm_edge.parsing import find_time, names
from modeswarm_edge.parsing.column import Column
from modeswarm_edge.parsing.states import LONGEST_STATE, is_switch_word

NO_VALUE = "has no value"
RISES = "only counts up"
TOTAL = "is a running total"
RADIO = "describes the radio link"

_MOST_WORDS = 12  # that a state shows in a sample; more is free text
_METER_NUMBER = 1e8  # a constant whole number this large names something
_RTL_433_FIELDS = {"protocol", "channel", "freq", "freq1", "freq2", "noise", "mic", "mod"}
_LORAWAN_PAYLOAD = re.compile(r"(^|\.)(decoded_payload|payload_fields|object)\.")


def why_no_channel(column: Column, all_names: Collection[str], is_live: bool) -> str:
    """The reason, as it reads after the field's name; empty for a channel."""
    if not len(column.cells):
        return NO_VALUE
    if _describes_radio(column.name, all_names):
        return RADIO
    if find_time.spelling_of(column):
        return "is a date or a time of day"
    if column.is_numeric:
        return _why_no_measurement(column)
    return "" if is_state(column, is_live) else "is text"


def is_state(column: Column, is_live: bool) -> bool:
    """A few words that recur. A live source's first seconds may show only one of them."""
    words = column.texts
    if column.is_numeric or column.is_label or not 0 < len(words) <= _MOST_WORDS:
        return False
    if all(map(is_switch_word, words)):
        return True
    if names.is_id(column.name) or names.is_remark(column.name) or names.is_unit(column.name):
        return False
    if max(map(len, words)) > LONGEST_STATE or any(word[0].isdigit() for word in words):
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


def _why_no_measurement(column: Column) -> str:
    name = column.name
    if find_time.dated_format(column) or find_time.is_elapsed(column):
        return "is a time"
    if (names.is_time(name) and column.is_whole) or (names.is_calendar_part(name) and _goes_round(column)):
        return "is a date or a time of day"
    if column.is_whole and column.values.min() >= 0:
        if names.is_id(name) or (column.distinct == 1 and column.values[0] >= _METER_NUMBER):
            return "is an id"
        if names.is_counter(name):
            return "is a counter"
    if is_total(column):
        return TOTAL
    return RISES if _only_counts_up(column) else ""


def _goes_round(column: Column) -> bool:
    return column.is_whole or column.is_ordered


def is_total(column: Column) -> bool:
    """The less its name says, the more its values must show. A total may start again, as a daily one does."""
    if names.is_measured(column.name) or column.values.min() < 0:
        return False
    hardly_falls = column.falls <= column.rises // 8  # an hourly reading of a day's yield falls every night
    if names.is_total(column.name):
        return hardly_falls
    if names.may_be_total(column.name) or re.search(r"[km]?wh\b", column.name.lower()):
        return hardly_falls and column.rises >= 5
    return not column.falls and column.rises >= 100 and not column.is_steady


def _only_counts_up(column: Column) -> bool:
    if names.is_unnamed(column.name):
        return column.is_rising and column.is_steady and (column.place == 0 or column.counts_rows)
    if (names.may_be_counter(column.name) or names.may_be_time(column.name)) and not names.is_measured(column.name):
        return column.is_rising and (column.is_whole or names.may_be_time(column.name))
    return column.counts_rows and np.size(column.values) > (10 if column.place == 0 else 100)
