"""The units of power and energy, as a channel's unit or its name gives them."""

import re
from functools import lru_cache

from modeswarm_edge.protocol.channels import RATE, Channel

_KILOWATTS = {"W": 1e-3, "kW": 1.0, "MW": 1e3}
_SPELLINGS = {
    "W": "[wW]|(?i:watts?)|Вт",
    "kW": "(?i:kw|kilowatts?|квт)",
    "MW": "MW|(?i:megawatts?)|МВт",  # mW is not MW
    "Wh": "(?i:wh(rs?)?|w(att)?hours?|втч)",
    "kWh": "(?i:kwhr?s?|k(w|ilowatt)hours?|квтч)",
    "MWh": "MW[hH]r?s?|МВтч",
}
_SECONDS = {"h": 3600, "min": 60, "s": 1}
_PER_INTERVAL = re.compile(r"([kM]?W)h/([\d.]+)(h|min|s)")
_RATIO = re.compile(
    r"(?i)(?<![a-z])per(?![a-z])|(?<![a-z])[km]?wh?/(?![\d.]+ ?(min|h)|h\b|d\b|day)|[(\[][^)\]]+/[km]?wh"
)
_BRACKETS = re.compile(r"[(\[]([^)\]]*)[)\]]")
_OTHER_UNIT = re.compile(r"(?i)%|°.*|[km]?(v|va|var|varh|hz|pa|bar)|rpm")
_OTHER_QUANTITY = {"current", "voltage", "volt", "volts", "amps", "temp", "temperature", "winding", "phase", "i", "u"}
_OF_POWER = {"power", "active", "real", "load", "demand", "consumption", "leistung"}
_TIMES_HOURS = re.compile(r"(?<![^\W_])((?i:(?:kilo)?watt|[km]?w|[км]?вт))[ _.*×·⋅•-](h|ч|(?i:hrs?|hours?))(?![^\W_])")
_OF_PLUGS = re.compile(r"(^|\.)(ENERGY\.Power(\.\d)?|apower)(\.mean)?$")  # Tasmota and Shelly send these in watts
_FEATURE = re.compile(r"\.(spread|peak|crest|kurtosis|band\d)$")


def words_of(name: str) -> list[str]:
    """Return the words of a channel's name, with their letter case. "TotalkWh_L1" has Total, kWh and L1."""
    bare = name.removesuffix(".mean").removesuffix(RATE)
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])(?<!kilo)|(?<=[a-z]{2})(?=kW)|(?<=[Ww][Hh])(?=\d)", " ", bare)
    joined = _TIMES_HOURS.sub(r"\1\2", spaced)
    return re.findall(r"[^\W_]+", re.sub(r"(?i)(?<![a-z])k[ _](?=wh?\b)", "k", joined))


def spelt_unit(word: str) -> str:
    """Return W, kW, MW, Wh, kWh or MWh, if the word is one of them."""
    word = _TIMES_HOURS.sub(r"\1\2", word)
    return next((unit for unit, spelling in _SPELLINGS.items() if re.fullmatch(spelling, word)), "")


@lru_cache(maxsize=1024)
def unit_in_name(name: str) -> str:
    """Return the unit of power or energy that stands anywhere in the name. A ratio such as W/m² has none."""
    if _RATIO.search(name) or any(_OTHER_UNIT.fullmatch(each.strip()) for each in _BRACKETS.findall(name)):
        return ""
    if _OF_PLUGS.search(name):
        return "W"
    words = words_of(name)
    units = [spelt_unit(word) for word in words if word not in "Ww"]
    if any(units):
        return next(filter(None, reversed(units)))
    lowered = {word.lower() for word in words}
    is_marked = not lowered.isdisjoint(_OF_POWER) or re.search(r"[(\[][Ww][)\]]", name)
    is_last = "".join(words[-1:]) in ("W", "w") and lowered.isdisjoint(_OTHER_QUANTITY)  # W is also the third phase
    return "W" if "w" in lowered and (is_marked or is_last) else ""


def shown_unit(channel: Channel) -> str:
    """Return the channel's own unit, or else the one in its name."""
    return channel.unit or unit_in_name(channel.name) or "".join(_BRACKETS.findall(channel.name)[-1:])


def energy_unit(channel: Channel) -> str:
    """Return Wh, kWh or MWh if the channel is an amount of energy, and otherwise nothing."""
    unit = spelt_unit(channel.unit) if channel.unit else unit_in_name(channel.name)
    return unit if unit.endswith("h") else ""


def kilowatts_in(channel: Channel) -> float:
    """Return the kW that one of the channel's units is; 0 unless it is a power, or the energy of an interval."""
    if _FEATURE.search(channel.name):
        return 0.0
    if seconds := interval_of(channel.unit):
        return _KILOWATTS[channel.unit.partition("h/")[0]] * 3600 / seconds
    return _KILOWATTS.get(spelt_unit(channel.unit) if channel.unit else unit_in_name(channel.name), 0.0)


def factor_between(name: str, other: str) -> float:
    """Return the factor that brings the power or energy in a name to the other's unit; 1 for any other quantity."""
    one, two = (_KILOWATTS.get(unit_in_name(each).removesuffix("h")) for each in (name, other))
    return one / two if one and two else 1.0


def per_interval(unit: str, seconds: float) -> str:
    """Return a unit such as kWh/15min."""
    name = next((name for name, size in _SECONDS.items() if seconds % size == 0), "s")
    return f"{unit}/{seconds / _SECONDS[name]:g}{name}"


def interval_of(unit: str) -> float:
    """Return the seconds in a unit such as kWh/15min, or 0 for any other."""
    match = _PER_INTERVAL.fullmatch(unit)
    return float(match[2]) * _SECONDS[match[3]] if match and re.fullmatch(r"\d+\.?\d*", match[2]) else 0.0


def is_meter(channel: Channel) -> bool:
    return channel.name.endswith(RATE) and (channel.unit.endswith("/h") or channel.unit in _KILOWATTS)
