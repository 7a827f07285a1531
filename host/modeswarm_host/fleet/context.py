"""Channels that explain a machine's readings, and are not the machine's own, such as the weather."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from modeswarm_edge.protocol.channels import Channel, places_of
from modeswarm_edge.protocol.energy import power_weights
from modeswarm_host.counting.loads import is_weather_channel
from modeswarm_host.fleet.kept import KeptSnapshot


def is_weather(file_name: str, channels: Sequence[Channel]) -> bool:
    """Whether a recording seems to be a weather station's: it has no power, and its name or its channels say so."""
    named = sum(map(is_weather_channel, channels))
    return power_weights(channels).weights is None and (
        is_weather_channel(Channel(file_name)) or 2 * named >= len(channels)
    )


def context_donors(snapshots: Iterable[KeptSnapshot], names: Collection[str]) -> dict[frozenset[str], KeptSnapshot]:
    """Return a snapshot with the most context for each kind of machine, by the keys of the machine's own channels."""
    donors = {}
    for each in sorted(snapshots, key=lambda each: len(each.channels)) if names else ():
        if len(own := _own_keys(each.channels, tuple(names))) < len(each.channels):
            donors[own] = each
    return donors


def with_context(
    snapshot: KeptSnapshot, donors: Mapping[frozenset[str], KeptSnapshot], names: Collection[str]
) -> KeptSnapshot:
    """Give a machine that lacks the context, as a live one does, the channels of one that has it.

    Context makes no mode, so its values can be guessed.
    """
    donor = donors.get(_own_keys(snapshot.channels, tuple(names)))
    if not donor or len(donor.channels) == len(snapshot.channels) or not places_of(snapshot.channels, donor.channels):
        return snapshot
    return snapshot._replace(channels=donor.channels, parts=snapshot.parts or (snapshot,))


@lru_cache(maxsize=64)
def _own_keys(channels: tuple[Channel, ...], context: tuple[str, ...]) -> frozenset[str]:
    return frozenset(each.key for each in channels) - {name.casefold() for name in named_among(channels, context)}


def named_among(channels: Iterable[Channel], names: Collection[str]) -> list[str]:
    """Return the channels that have these names, or are features of windows of them."""
    keys = {name.casefold() for name in names}
    return [each.name for each in channels if each.key in keys or each.key.rpartition(".")[0] in keys]
