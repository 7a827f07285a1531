"""Matches the channels of a device's files, where the logger was set up anew between them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.channels import Channel, shared_places, widened
from modeswarm_edge.protocol.energy import power_weights, successors
from modeswarm_edge.protocol.units import kilowatts_in


class Match(NamedTuple):
    """Says where a file has the device's channels."""

    places: dict[int, int]  # by the place among the device's
    factors: np.ndarray  # that bring the file's readings to the units of the device's channels
    heirs: dict[Channel, Channel]  # the device's power that each of these stands in for

    def rows(self, rows: np.ndarray) -> np.ndarray:
        return widened(rows, self.places, len(self.factors)) * self.factors


def match(wanted: Sequence[Channel], given: Sequence[Channel]) -> Match:
    """Match the channels by their names. A power may also come under another name, or in another unit."""
    places, factors = shared_places(wanted, given), np.ones(len(wanted))
    gone = [each for place, each in enumerate(wanted) if place not in places and kilowatts_in(each)]
    new = [each for place, each in enumerate(given) if place not in places.values() and kilowatts_in(each)]
    heirs = successors(gone, new)
    for heir, old in heirs.items():
        places[wanted.index(old)] = given.index(heir)
        factors[wanted.index(old)] = kilowatts_in(heir) / kilowatts_in(old)
    return Match(places, factors, heirs)


def energy_channels(channels: Sequence[Channel]) -> tuple[Channel, ...]:
    weights = power_weights(channels).weights
    return () if weights is None else tuple(channels[place] for place in np.flatnonzero(weights).tolist())


def device_channels(of_files: Iterable[tuple[Channel, ...]]) -> tuple[Channel, ...]:
    """Return the channels of the first file. If those give no energy, add the first that do."""
    first, *others = of_files
    if not others or energy_channels(first):
        return first
    keys = {channel.key for channel in first}
    gained = next(filter(None, map(energy_channels, dict.fromkeys(others))), ())
    return (*first, *(channel for channel in gained if channel.key not in keys))
