"""Matches the channels of a device's files, where the logger was set up anew between them."""

from collections.abc import Iterable, Sequence
from functools import reduce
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


def gained_energy(known: Sequence[Channel], later: Sequence[Channel]) -> tuple[Channel, ...]:
    """Return the channels by which a later file adds to the energy: a first power, or a further phase."""
    before, after = ({each.key: each for each in energy_channels(own)} for own in (known, later))
    keys = {channel.key for channel in known}
    return tuple(each for key, each in after.items() if key not in keys) if before.keys() < after.keys() else ()


def with_later_file(known: tuple[Channel, ...], later: tuple[Channel, ...]) -> tuple[Channel, ...]:
    """Return the known channels, and those by which a later file of the same sensor adds to their energy."""
    if later == known or {each.key for each in known}.isdisjoint(each.key for each in later):
        return known
    return known + gained_energy(known, later)


def device_channels(of_files: Iterable[tuple[Channel, ...]]) -> tuple[Channel, ...]:
    """Return the channels of the first file, and those by which the others add to its energy."""
    return reduce(with_later_file, dict.fromkeys(of_files))
