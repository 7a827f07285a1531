"""What each device of a group has learned: from its feed, from before that began afresh, and from its uploads."""

from collections.abc import Iterator, Mapping, Sequence

from modeswarm_edge.protocol.channels import Channel, renamed
from modeswarm_host.fleet.kept import KeptEvidence, KeptSnapshot, together

_MOST_FORMER = 8  # snapshots of a device; the lightest is dropped


class Learned:
    """The snapshots of each device. The former ones are counted too, so a new card or a new channel costs no mode."""

    def __init__(self) -> None:
        self.latest: dict[str, KeptSnapshot] = {}
        self.evidence: dict[str, KeptEvidence] = {}
        self.countable: dict[str, KeptSnapshot] = {}  # the latest that has its evidence, if its device sends any
        self.former: dict[str, tuple[KeptSnapshot, ...]] = {}
        self.recorded: dict[str, tuple[KeptSnapshot, ...]] = {}  # one for each set of channels, the newest first

    def pair_with_evidence(self, device: str) -> bool:
        """Return whether there is something new to count.

        The two messages come apart. Until both have come, the last whole pair of the same run is counted.
        """
        snapshot, counted = self.latest.get(device), self.countable.get(device)
        if not snapshot:
            return False
        paired = snapshot.with_evidence(self.evidence.get(device))
        if not paired and counted and counted.kept_evidence and counted.stamp[:2] == snapshot.stamp[:2]:
            return False
        self.countable[device] = paired or snapshot
        return True

    def set_aside(self, device: str, successor: KeptSnapshot) -> None:
        """Keep the device's present snapshot, since its successor lacks much of what that holds."""
        kept = [
            each
            for each in (*self.former.get(device, ()), self.countable[device])
            if each.stamp.lineage != successor.stamp.lineage or each.samples > successor.samples
        ]
        self.former[device] = tuple(sorted(kept, key=lambda each: -each.samples)[:_MOST_FORMER])

    def forget_feed(self, device: str) -> None:
        for by_device in (self.latest, self.evidence, self.countable, self.former):
            by_device.pop(device, None)

    def present_of(self, device: str, aliases: Mapping[str, str]) -> KeptSnapshot | None:
        """Return the snapshot that has the device's newest channels."""
        snapshot = self.latest.get(device) or next(iter(self.recorded.get(device, ())), None)
        return snapshot and snapshot.with_aliases(aliases)

    def channels_to_count(self, aliases: Mapping[str, str]) -> Iterator[tuple[Channel, ...]]:
        """Yield each device's newest channels."""
        for device in self.countable.keys() | self.recorded.keys():
            newest = self.countable.get(device) or next(iter(self.recorded[device]), None)
            if newest:
                yield renamed(newest.channels, aliases)

    def whole_of(
        self, device: str, feeds: Mapping[str, KeptSnapshot], settled: Sequence[Channel], aliases: Mapping[str, str]
    ) -> KeptSnapshot | None:
        """Return one snapshot of all its parts. Its samples are those of its feed as it is now, and of its uploads."""
        present = [*filter(None, [feeds.get(device)]), *self.recorded.get(device, ())]
        parts = [each.with_aliases(aliases) for each in (*present, *self.former.get(device, ()))]
        if len(parts) < 2:
            return next(iter(parts), None)
        return together(parts, settled)._replace(samples=sum(each.samples for each in present))

    def wholes(
        self, feeds: Mapping[str, KeptSnapshot], settled: Sequence[Channel], aliases: Mapping[str, str]
    ) -> dict[str, KeptSnapshot]:
        devices = {*self.recorded, *self.former, *(feeds if aliases else ())}
        wholes = {device: self.whole_of(device, feeds, settled, aliases) for device in sorted(devices)}
        return dict(feeds) | {device: whole for device, whole in wholes.items() if whole}
