"""Picks the channels that may tell whether a machine runs, by their units and their names."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.units import shown_unit, words_of

# The kinds of load, the most trusted first. Each has the words of its names, and then its units.
_POWER = "power|watts?|leistung|[km]?w|kva", "[km]?w|kva"
_CURRENT = "current|amps?|amperes?|strom", "m?a"
_KINDS = [
    ("run|running|on", ""),
    _POWER,
    _CURRENT,
    (r"speed|\w{0,2}rpm|fan|drehzahl|velocity", "rpm|1/min"),
    ("(air|gas|mass|steam|water)?flow(rate)?|durchfluss", "(m3|m³|l)/(h|min|s)|gpm|cfm"),
    (r"\w{0,2}load|torque|duty|modulation|pwm|frequency|vibration|rate", "nm|mm/s"),
]
_NO_LOAD = re.compile(r"set|setpoint|sp|limit|target|factor|pf|reactive|wind|position|level|voltage|hours|soc|co2")
_TEMPERATURE = re.compile(r"temp\w*|t\d*")
_OUTDOORS = re.compile(r"(?i)weather|wetter|meteo|outdoor|outside|irradia|wind ?_?speed|(?<![a-z])rain")
_AIR = re.compile(r"(?i)ambient|humid|dew ?_?point")
_MOST_PAIRED = 12  # temperatures


def _words(channel: Channel) -> list[str]:
    return [word.lower() for word in words_of(channel.name)]


def is_temperature(channel: Channel) -> bool:
    words = _words(channel)
    is_in_celsius = len(words) > 1 and channel.name.endswith(("_c", "_degC"))
    return "°" in shown_unit(channel) or is_in_celsius or any(map(_TEMPERATURE.fullmatch, words))


def is_outdoors(channel: Channel) -> bool:
    return bool(_OUTDOORS.search(channel.name))


def is_weather_channel(channel: Channel) -> bool:
    return is_outdoors(channel) or bool(_AIR.search(channel.name))


def may_be_load(channel: Channel) -> bool:
    return (
        not is_temperature(channel)
        and not is_weather_channel(channel)
        and not any(map(_NO_LOAD.fullmatch, _words(channel)))
    )


def is_electric(channel: Channel) -> bool:
    return may_be_load(channel) and any(_is_of_kind(channel, *kind) for kind in (_POWER, _CURRENT))


def _is_of_kind(channel: Channel, words: str, units: str) -> bool:
    is_named_so = any(re.fullmatch(words, word) for word in _words(channel))
    return is_named_so or bool(units and re.fullmatch(units, shown_unit(channel).lower()))


def named_loads(channels: Sequence[Channel], usable: np.ndarray) -> Iterator[list[np.ndarray]]:
    """Yield, for each kind of load that is there, the weights of each of its channels and those of their sum."""
    own = np.eye(len(channels))
    candidates = [(place, each) for place, each in enumerate(channels) if usable[place] and may_be_load(each)]
    for kind in _KINDS:
        if places := [place for place, channel in candidates if _is_of_kind(channel, *kind)]:
            yield [*own[places], *([own[places].sum(axis=0)] if len(places) > 1 else [])]


def temperature_differences(channels: Sequence[Channel], usable: np.ndarray) -> list[np.ndarray]:
    """Return the weights of each difference of two, if the machine shows nothing but temperatures."""
    places, own = np.flatnonzero(usable).tolist(), np.eye(len(channels))
    if len(places) > _MOST_PAIRED or not all(is_temperature(channels[place]) for place in places):
        return []
    return [own[one] - own[other] for one, other in combinations(places, 2)]
