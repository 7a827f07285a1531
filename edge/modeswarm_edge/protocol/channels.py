"""Channels, and how two lists of them are matched."""

from collections.abc import Sequence
from typing import NamedTuple


class Channel(NamedTuple):
    name: str
    unit: str = ""

    @property
    def key(self) -> str:
        """Letter case does not make another channel."""
        return self.name.casefold()

    def __str__(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name


def order_of(wanted: Sequence[Channel], given: Sequence[Channel]) -> list[int] | None:
    """Where each wanted channel stands among the given ones; None if they are not the same channels."""
    return places_of(wanted, given) if len(wanted) == len(given) else None


def places_of(wanted: Sequence[Channel], given: Sequence[Channel]) -> list[int] | None:
    """Where each wanted channel stands among the given ones; None if one is lacking or has another unit."""
    place_by_key = {channel.key: place for place, channel in enumerate(given)}
    places = []
    for channel in wanted:
        place = place_by_key.get(channel.key)
        if place is None or (channel.unit and given[place].unit not in ("", channel.unit)):
            return None
        places.append(place)
    return places
