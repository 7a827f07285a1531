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
    names = {name.casefold().removesuffix(RATE): old.removesuffix(RATE) for name, old in aliases.items()}
    names |= {name + RATE: old + RATE for name, old in names.items()}  # a field may become a meter, or cease to be one
    names |= {name.casefold(): old for name, old in aliases.items()}
    taken = {channel.key for channel in channels}
    result = []
    for channel in channels:
        name = names.get(channel.key, channel.name)
        result.append(channel if name.casefold() in taken else channel._replace(name=name))
        taken.add(name.casefold())
    return tuple(result)


def with_units_of(channels: Sequence[Channel], known: Sequence[Channel]) -> tuple[Channel, ...]:
    """Give each channel that names no unit the one that it has among the known ones."""
    units = {channel.key: channel.unit for channel in known}
    return tuple(each if each.unit else each._replace(unit=units.get(each.key, "")) for each in channels)


def widened(values: np.ndarray, places: Mapping[int, int], width: int) -> np.ndarray:
    """Return the rows on the wanted channels, with NaN in those that lack. `places` come from `shared_places`."""
    rows = np.full((len(values), width), np.nan)
    rows[:, list(places)] = values[:, list(places.values())]
    return rows
