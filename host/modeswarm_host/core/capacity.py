"""The limits on what one host takes in, so that a flood of made-up devices cannot fill its memory."""

from collections.abc import Mapping
from math import prod

from modeswarm_edge.protocol.snapshot import Snapshot
from modeswarm_host.fleet.group import DeviceMessage, Group

MOST_GROUPS = 100
MOST_POOLED = 1000  # devices of a group; a larger one is counted by a panel
MOST_DEVICES = 200_000
MOST_VALUES = 210_000_000  # prototypes × channels, over all devices


class Capacity:
    def __init__(self, groups: Mapping[str, Group]) -> None:
        self._groups = groups
        self.values = sum(values_of(group, device) for group in groups.values() for device in group.learned.latest)

    @property
    def has_room_for_group(self) -> bool:
        return len(self._groups) < MOST_GROUPS

    def limit_passed(self, name: str, device: str, message: DeviceMessage | None = None) -> str | None:
        """Return the limit that this device or its message would pass, and the cure."""
        group = self._groups.get(name)
        if not group and not self.has_room_for_group:
            return f"{MOST_GROUPS} groups; forget one"
        is_new = not group or device not in group.devices
        if is_new and sum(len(each.devices) for each in self._groups.values()) >= MOST_DEVICES:
            return f"{MOST_DEVICES} devices; forget some"
        added = message.summary.prototypes.size if isinstance(message, Snapshot) else 0
        if self.values - (values_of(group, device) if group else 0) + added > MOST_VALUES:
            return f"{MOST_VALUES} prototype values; forget some devices"
        return None


def values_of(group: Group, device: str) -> int:
    """Return the size of the device's latest snapshot."""
    snapshot = group.learned.latest.get(device)
    return prod(snapshot.shape) if snapshot else 0
