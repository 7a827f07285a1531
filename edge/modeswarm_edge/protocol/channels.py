"""Channels, and how two lists of them are matched."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

RATE = ".rate"  # ends the name of a meter's channel, which is how fast its total rises


class Channel(NamedTuple):
    name: str
    unit: str = ""

    @property
    def key(self) -> str:
        """The name by which channels are matched, in which letter case makes no difference."""
        return self.name.casefold()

    def __str__(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name


def order_of(wanted: Sequence[Channel], given: Sequence[Channel]) -> list[int] | None:
    """Return where each wanted channel stands among the given ones; None if they are not the same channels."""
    return places_of(wanted, given) if len(wanted) == len(given) else None


def places_of(wanted: Sequence[Channel], given: Sequence[Channel]) -> list[int] | None:
    """Return where each wanted channel stands among the given ones; None if one is lacking or has another unit."""
    places = shared_places(wanted, given)
    return list(places.values()) if len(places) == len(wanted) else None


def shared_places(wanted: Sequence[Channel], given: Sequence[Channel]) -> dict[int, int]:
    """Map the place of each wanted channel to its place among the given ones, if it is there with its unit."""
    place_by_key = {channel.key: place for place, channel in enumerate(given)}
    found = ((own, channel.unit, place_by_key.get(channel.key)) for own, channel in enumerate(wanted))
    return {
        own: place for own, unit, place in found if place is not None and (not unit or given[place].unit in ("", unit))
    }


def renamed(channels: tuple[Channel, ...], aliases: Mapping[str, str]) -> tuple[Channel, ...]:
    """Give each channel the name of the one that the user says it is, unless that one is there too."""
    if not aliases:
        return channels
    names, taken = {name.casefold(): old for name, old in aliases.items()}, {channel.key for channel in channels}
    result = []
    for channel in channels:
        name = _alias_of(channel.key, names) or channel.name
        result.append(channel if name.casefold() in taken else channel._replace(name=name))
        taken.add(name.casefold())
    return tuple(result)


def _alias_of(key: str, names: Mapping[str, str]) -> str:
    """Return the channel's other name, if it has one. That holds on when a field becomes a meter, or ceases to be."""
    field = key.removesuffix(RATE)
    of_field = (names.get(field) or names.get(field + RATE, "")).removesuffix(RATE)
    return names.get(key) or (of_field and of_field + key.removeprefix(field))


def with_units_of(channels: Sequence[Channel], known: Sequence[Channel]) -> tuple[Channel, ...]:
    """Give each channel that names no unit the one that it has among the known ones."""
    units = {channel.key: channel.unit for channel in known}
    return tuple(each if each.unit else each._replace(unit=units.get(each.key, "")) for each in channels)


def widened(values: np.ndarray, places: Mapping[int, int], width: int) -> np.ndarray:
    """Return the rows on the wanted channels, with NaN in those that lack. `places` come from `shared_places`."""
    rows = np.full((len(values), width), np.nan)
    rows[:, list(places)] = values[:, list(places.values())]
    return rows
