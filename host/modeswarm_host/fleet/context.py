"""Channels that explain a machine's readings, and are not the machine's own, such as the weather."""

from collections.abc import Collection, Iterable, Sequence

from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.energy import power_weights
from modeswarm_host.counting.loads import is_weather_channel


def is_weather(file_name: str, channels: Sequence[Channel]) -> bool:
    """Whether a recording seems to be a weather station's: it has no power, and its name or its channels say so."""
    named = sum(map(is_weather_channel, channels))
    return power_weights(channels).weights is None and (
        is_weather_channel(Channel(file_name)) or 2 * named >= len(channels)
    )


def named_among(channels: Iterable[Channel], names: Collection[str]) -> list[str]:
    """Return the channels that have these names, or are features of windows of them."""
    keys = {name.casefold() for name in names}
    return [each.name for each in channels if each.key in keys or each.key.rpartition(".")[0] in keys]
