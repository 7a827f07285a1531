"""What channels' names and units say of power. docs/hours.md has the rules."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.channels import Channel

_KILOWATTS = {"w": 1e-3, "watt": 1e-3, "watts": 1e-3, "kw": 1.0, "kilowatts": 1.0, "MW": 1e3}  # mW is not MW
_ENERGIES = {"wh": "Wh", "kwh": "kWh", "MWh": "MWh", "MWH": "MWh"}
_SECONDS = {"h": 3600, "min": 60, "s": 1}
_PER_INTERVAL = re.compile(r"([kM]?W)h/([\d.]+)(h|min|s)")
_NO_READING = {"limit", "max", "maximum", "min", "setpoint", "set", "sp", "rated", "nominal", "target", "capacity"}
_NO_READING |= {"peak", "forecast", "reactive", "apparent", "theoretical", "expected", "available"}
_OTHER_QUANTITY = {"current", "voltage", "volt", "volts", "amps", "temp", "temperature", "winding", "phase", "i", "u"}
_TOTAL = {"total", "tot", "sum", "all", "sys", "system", "overall", "gesamt"}
_PHASE = re.compile(r"(l|p|ph|phase)?[123]|[abc]|[rst]")


class Power(NamedTuple):
    weights: np.ndarray | None  # turn a row into kW
    account: str  # which channels those are, or why there are none


def energy_unit(channel: Channel) -> str:
    """Wh, kWh or MWh, by its unit or by the last word of its name; else empty."""
    word = channel.unit or _words(channel.name)[-1]
    return _ENERGIES.get(word) or _ENERGIES.get(word.lower(), "")


def per_interval(unit: str, seconds: float) -> str:
    name = next((name for name, size in _SECONDS.items() if seconds % size == 0), "s")
    return f"{unit}/{seconds / _SECONDS[name]:g}{name}"


def power_weights(channels: Sequence[Channel], choice: str = "") -> Power:
    """`choice` is the user's: a channel's name, such as "Power", perhaps with its unit, as in "Power in W"."""
    weights = np.zeros(len(channels))
    if choice:
        place, factor = _chosen(channels, choice)
        weights[place] = factor
        return Power(weights, f"The energy is that of {choice}, as you chose.")
    factors = {place: size for place, each in enumerate(channels) if (size := _kilowatts(each, channels))}
    words = {place: [word.lower() for word in _words(channels[place].name)] for place in factors}
    readings = [place for place in factors if _NO_READING.isdisjoint(words[place])]
    if not readings:
        return Power(None, "There is no energy, as no channel is a reading in W, kW or MW, or kWh at even intervals.")
    best = max(readings, key=lambda place: (not _TOTAL.isdisjoint(words[place]), "dc" not in words[place]))
    stems = {place: [word for word in words[place] if not _PHASE.fullmatch(word)] for place in readings}
    phases = [place for place in readings if stems[place] == stems[best]]
    whole = [place for place in phases if stems[place] == words[place]]
    used = whole[:1] or (phases if len(phases) == 3 else [best])
    weights[used] = [factors[place] for place in used]
    return Power(weights, f"The energy is that of {' + '.join(channels[place].name for place in used)}.")


def weights_of_past(channels: Sequence[Channel], choice: str) -> np.ndarray:
    """Return the weights of stored channels. If the chosen one is not among them, they keep their own energy."""
    try:
        weights = power_weights(channels, choice).weights
    except Refusal:
        weights = power_weights(channels).weights
    return np.zeros(len(channels)) if weights is None else weights


def _chosen(channels: Sequence[Channel], choice: str) -> tuple[int, float]:
    keys = [channel.key.removesuffix(".mean") for channel in channels]
    name, _, unit = (choice, "", "") if choice.casefold().removesuffix(".mean") in keys else choice.rpartition(" in ")
    key = name.casefold().removesuffix(".mean")
    if key not in keys:
        raise Refusal(f'there is no channel "{name or choice}"; the channels are {", ".join(map(str, channels[:40]))}')
    channel = channels[keys.index(key)]
    factor = _kilowatts(channel._replace(unit=unit or channel.unit), ())
    if not factor:
        raise Refusal(f'"{choice}" has no unit of power; write "{name} in W", or kW, MW or kWh/15min')
    return keys.index(key), factor


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[a-z]{2})(?=kW)", " ", name.removesuffix(".mean"))
    return re.findall(r"[^\W_]+", spaced) or [""]


def _kilowatts(channel: Channel, others: Sequence[Channel]) -> float | None:
    """In one of its units."""
    if re.search(r"\.(spread|peak|crest|kurtosis|band\d)$", channel.name):
        return None
    if match := _PER_INTERVAL.fullmatch(channel.unit):
        return _factor(match[1]) * 3600 / (float(match[2]) * _SECONDS[match[3]] or np.inf)
    if channel.unit:
        return _factor(channel.unit)
    *stem, last = _words(channel.name)
    said = {word.lower() for word in stem}
    has_other_phases = any(_words(other.name) == [*stem, phase] for other in others for phase in "Uu")
    is_phase = last in ("W", "w") and not re.search(r"[(\[]", channel.name)
    if is_phase and "power" not in said and (has_other_phases or said & _OTHER_QUANTITY):
        return None
    return _factor(last) or _factor(stem[0] if stem and len(stem[0]) > 1 else "")


def _factor(unit: str) -> float:
    return _KILOWATTS.get(unit) or _KILOWATTS.get(unit.lower(), 0.0)
