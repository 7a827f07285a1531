"""A group at a glance: its views put together, and what needs attention."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from modeswarm_edge.agent.health import FINISHED, OK
from modeswarm_host import views
from modeswarm_host.fleet.group import Group

_MOST_CONCERNS = 50


@dataclass
class Concern:
    """`kind` is host, refused, unfamiliar, mismatch, twin, health, offline, new_mode, no_baseline or unsure."""

    kind: str
    text: str
    device: str | None = None
    mode: int | None = None


@dataclass
class Totals:
    """`selected` is how many devices pass the request's filters."""

    devices: int
    selected: int
    online: int
    samples: int


@dataclass
class FleetView:
    """`attention` holds the 50 most pressing concerns. `join` is the command that adds a device."""

    group: str
    channels: list[views.ChannelView]
    count: views.CountView | None
    counted_at: float | None
    modes: list[views.ModeView]
    past_modes: list[views.ModeView]
    totals: Totals
    devices: list[views.DeviceView]
    attention: list[Concern]
    groups: list[str] = field(default_factory=list)
    join: str = ""


def overview(group: Group, selected: list[str], page: slice = slice(None), first: Sequence[Concern] = ()) -> FleetView:
    online = sum(member.status.online is True for member in group.members.values())
    samples = sum(snapshot.samples for snapshot in group.snapshots.values())
    devices = sorted(_device_concerns(group), key=lambda concern: concern.kind != "unfamiliar")
    offline = (
        Concern("offline", "is offline", name)
        for name, member in group.members.items()
        if member.status.online is False and member.status.health != FINISHED
    )
    return FleetView(
        group.name,
        views.channels(group),
        views.count(group),
        group.counted_at,
        views.modes(group),
        views.past_modes(group),
        Totals(len(group.members), len(selected), online, samples),
        [views.device(group, name) for name in selected[page]],
        list(islice(chain(first, devices, _mode_concerns(group), offline), _MOST_CONCERNS)),
    )


def _device_concerns(group: Group) -> Iterator[Concern]:
    for name, member in group.members.items():
        status = member.status
        if status.online is not False and group.verdict(name).unfamiliar:
            yield Concern("unfamiliar", "has readings unlike any accepted mode", name)
        if not group.matches(name):
            theirs, ours = (
                ", ".join(f"{c.name} ({c.unit})" if c.unit else c.name for c in channels[:12])
                for channels in (group.snapshots[name].channels, group.ledger.channels)
            )
            cure = "give it the same --window and channels, or another group"
            yield Concern("mismatch", f"is not pooled: it has {theirs}, but the group has {ours}; {cure}", name)
        if member.contested:
            yield Concern("twin", "seems to be the id of two devices; give each its own with --id", name)
        if status.online and status.health not in (OK, "unknown"):
            yield Concern("health", f"is {status.health}: {status.detail}".rstrip(": "), name)


def _mode_concerns(group: Group) -> Iterator[Concern]:
    if not group.survey:
        return
    if any(mode.baseline for mode in group.ledger.comparable):
        new = (mode for mode in group.ledger.live if not mode.baseline)
        yield from (
            Concern("new_mode", f"{m.title} is not accepted; accept it if it is normal", mode=m.id) for m in new
        )
    else:
        yield Concern("no_baseline", "Accept the modes that are normal, and devices will flag anything else")
    if group.survey.count.unsure:
        yield Concern("unsure", "The count is unsure: there is little data yet, or the modes overlap")
