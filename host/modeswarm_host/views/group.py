"""Presents a group at one moment. It never changes once it is made, so any thread may read it."""

import heapq
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from tzlocal import get_localzone_name

from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.energy import Power
from modeswarm_edge.protocol.model import FleetModel, default_name
from modeswarm_edge.protocol.plan import Plan
from modeswarm_edge.protocol.status import Health
from modeswarm_edge.protocol.version import VERSION
from modeswarm_host.alarms.worth import Worth
from modeswarm_host.counting.settings import Knowledge, Step
from modeswarm_host.fleet.group import Group
from modeswarm_host.fleet.kept import KeptSnapshot
from modeswarm_host.fleet.recordings import JudgedBy, Part
from modeswarm_host.fleet.result import CountResult
from modeswarm_host.fleet.sides import running_kilowatts
from modeswarm_host.fleet.uploading import unjudged, unlearned
from modeswarm_host.history.interpretation import Interpretation
from modeswarm_host.history.sides import Line
from modeswarm_host.views.concerns import MOST_CONCERNS, Concern, device_concerns, group_concerns
from modeswarm_host.views.devices import DeviceView, device_view
from modeswarm_host.views.modes import (
    VISITED_SHARE,
    ChannelView,
    CountView,
    ModeView,
    channel_views,
    count_view,
    current_modes,
    past_modes,
)

_MOST_PRESSING = 1000  # devices that get series of their own in /metrics


@dataclass(frozen=True)
class Totals:
    """Counts a group's devices and samples. `selected` is how many devices pass the request's filters."""

    devices: int
    selected: int
    online: int
    samples: int


@dataclass(frozen=True)
class FleetView:
    """Holds the answer of /api/fleet.

    `attention` holds the 50 most pressing concerns. `join` is the command that adds a device.

    While `pending`, the figures are still being worked out after an upload or an edit. `model` is the number
    of the edit that they are for, or 0. `reworked` is the share of that work which the gateways have done.
    `energy` says which channels give the energy, or why none does.
    `timezone` is the plant's, or else the host's.
    """

    group: str
    channels: list[ChannelView]
    count: CountView | None
    knowledge: Knowledge
    counted_at: float | None
    modes: list[ModeView]
    past_modes: list[ModeView]
    totals: Totals
    devices: list[DeviceView]
    attention: list[Concern]
    groups: list[str]
    join: str
    pending: bool
    model: int
    energy: str
    timezone: str
    version: str
    reworked: float | None
    exact_since: float | None  # before it, some time has its mode only by its means
    worth: Worth | None  # of the baseline
    false_alarms: str  # the same in words
    can_undo_normal: bool
    has_recordings: bool
    steps: tuple[Step, ...]  # the merges and splits, in their order


@dataclass(frozen=True)
class GroupView:
    name: str
    channels: list[ChannelView]
    count: CountView | None
    knowledge: Knowledge
    counted_at: float | None
    modes: list[ModeView]
    past_modes: list[ModeView]
    devices: dict[str, DeviceView]  # in the order of their ids
    concerns: list[Concern]
    device_concerns: dict[str, list[Concern]]
    snapshots: dict[str, KeptSnapshot]
    result: CountResult | None
    mode_ids: list[int]  # of the result's labels
    counted_ids: list[int]  # the same before the rules
    plan: Plan | None
    interpretation: Interpretation
    parts: dict[str, tuple[Part, ...]]  # the uploaded recordings, by device
    unlearned: list[str]  # devices whose recordings wait for that
    unjudged: dict[str, JudgedBy]
    awaits_count: bool
    awaits_shares: bool
    power: Power
    running_kilowatts: float  # NaN unless the power tells rest from running
    hour_sums: np.ndarray  # each channel's readings times their hours, if the energy is in doubt
    own_norms: dict[str, bytes]  # by device
    worth: Worth | None
    can_undo_normal: bool
    steps: tuple[Step, ...]

    @staticmethod
    def of(group: Group, last: "GroupView | None" = None, changed: Collection[str] = ()) -> "GroupView":
        """Make the group's view. With the `last` view, only the `changed` devices are looked at."""
        devices = dict(last.devices) if last else {}
        of_devices = dict(last.device_concerns) if last else {}
        has_new = False
        for name in changed if last else group.devices:
            of_devices.pop(name, None)
            if name in group.devices:
                has_new |= name not in devices
                devices[name] = device_view(group, name)
                of_devices |= {name: found} if (found := list(device_concerns(group, devices[name]))) else {}
            else:
                devices.pop(name, None)
        if has_new:
            devices = {name: devices[name] for name in sorted(devices, key=_natural_order)}
        in_order = (concern for name in sorted(of_devices, key=_natural_order) for concern in of_devices[name])
        plan, power, width = group.plan(), group.registry.power, len(group.registry.channels)
        return GroupView(
            name=group.name,
            channels=channel_views(group),
            count=count_view(group),
            knowledge=group.registry.settings.knowledge,
            counted_at=group.counted_at,
            modes=current_modes(group),
            past_modes=past_modes(group),
            devices=devices,
            concerns=group_concerns(group, devices.values(), in_order),
            device_concerns=of_devices,
            snapshots=group.whole_snapshots(group.learned.latest),
            result=group.result,
            mode_ids=list(group.mode_ids),
            counted_ids=group.registry.counted_ids,
            plan=plan,
            interpretation=group.registry.interpretation,
            parts={device: own.parts for device, own in group.recordings.items()},
            unlearned=unlearned(group),
            unjudged=unjudged(group, plan),
            awaits_count=group.awaits_count,
            awaits_shares=bool(group.labelling and group.shares.awaited),
            power=power,
            running_kilowatts=running_kilowatts(group.registry),
            hour_sums=group.shares.of_group(width).hour_sums if power.others else np.zeros(width),
            own_norms=dict(group.own_norms),
            worth=group.registry.worth,
            can_undo_normal=bool(group.registry.former_normals),
            steps=group.registry.settings.steps,
        )

    @cached_property
    def model(self) -> FleetModel | None:
        return self.plan.model.as_received() if self.plan else None

    @property
    def is_pending(self) -> bool:
        is_working = self.unlearned or self.unjudged or self.awaits_count or self.awaits_shares
        return bool(is_working) or self.reworked is not None

    @cached_property
    def reworked(self) -> float | None:
        """Return the share of their archives that the gateways have reworked since an edit, or None once all have."""
        shares = [each.reworked for each in self.devices.values() if each.online and each.archive_bytes is not None]
        is_done = all(share is None for share in shares)
        return None if is_done else round(sum(1 if share is None else share for share in shares) / len(shares), 3)

    @cached_property
    def exact_since(self) -> float | None:
        return max(filter(None, (each.exact_since for each in self.devices.values())), default=None)

    @property
    def timezone(self) -> str:
        return (self.knowledge.timezone or get_localzone_name() or "UTC").replace("Etc/UTC", "UTC")

    @cached_property
    def resting(self) -> frozenset[int]:
        """Return the ids of the modes in which the machines rest."""
        return frozenset(mode.id for mode in (*self.modes, *self.past_modes) if mode.resting)

    @cached_property
    def line(self) -> Line:
        return Line(self.resting, self.running_kilowatts)

    @cached_property
    def online(self) -> int:
        return sum(device.online is True for device in self.devices.values())

    @cached_property
    def samples(self) -> int:
        return sum(device.samples for device in self.devices.values())

    @cached_property
    def unfamiliar(self) -> int:
        return sum(device.unfamiliar for device in self.devices.values() if device.online is not False)

    @cached_property
    def most_pressing(self) -> list[DeviceView]:
        """Return the devices that still run: those in alarm first, and then those that are not online."""
        running = (device for device in self.devices.values() if device.health != Health.FINISHED)
        return heapq.nsmallest(_MOST_PRESSING, running, key=lambda each: (not each.unfamiliar, bool(each.online)))

    def energy_account(self, cure: str = "") -> str:
        """Say which channels give the energy and, where others are plausible too, what each would give."""
        if self.power.weights is None:  # a machine may have gained a meter since its modes were found
            added = {part.channels for snapshot in self.snapshots.values() for part in snapshot.parts}
            if power := next((each for each in map(self.knowledge.power, added) if each.weights is not None), None):
                return f"{power.account} Other times have none."
        return self.power.told(self.hour_sums, cure).strip()

    def title_of(self, mode: int) -> str:
        titles = (each.name for each in (*self.modes, *self.past_modes) if each.id == mode)
        return next(titles, "No mode" if mode == NO_MODE else default_name(mode))

    def select(self, search: str = "", mode: int | None = None, device: str = "") -> list[DeviceView]:
        """Return the devices whose id contains `search`, and that have been in `mode`; or only the one `device`."""
        if device:
            return [self.devices[device]] if device in self.devices else []
        text = search.strip().casefold()
        found = (
            [each for each in self.devices.values() if text in each.id.casefold()] if text else self.devices.values()
        )
        return list(found) if mode is None else [each for each in found if each.shares.get(mode, 0) >= VISITED_SHARE]

    def fleet(
        self,
        selected: list[DeviceView],
        page: slice = slice(None),
        *,
        host_concerns: Sequence[Concern] = (),
        groups: Sequence[str] = (),
        join: str = "",
    ) -> FleetView:
        return FleetView(
            group=self.name,
            channels=self.channels,
            count=self.count,
            knowledge=self.knowledge,
            counted_at=self.counted_at,
            modes=self.modes,
            past_modes=self.past_modes,
            totals=Totals(devices=len(self.devices), selected=len(selected), online=self.online, samples=self.samples),
            devices=selected[page],
            attention=[*host_concerns, *self.concerns][:MOST_CONCERNS],
            groups=list(groups),
            join=join,
            pending=self.is_pending,
            model=self.plan.edit if self.plan else 0,
            energy=self.energy_account(),
            timezone=self.timezone,
            version=VERSION,
            reworked=self.reworked,
            exact_since=self.exact_since,
            worth=self.worth,
            false_alarms=self.worth.sentence if self.worth else "",
            can_undo_normal=self.can_undo_normal,
            has_recordings=bool(self.parts),
            steps=self.steps,
        )


@lru_cache(maxsize=1 << 18)
def _natural_order(name: str) -> str:
    """Return a key by which pump2 comes before pump10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name)
