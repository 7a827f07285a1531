"""A group as people and programs see it. The API, the page, the report and replay's output all use these."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modeswarm_edge.recognise import NO_MODE
from modeswarm_host.fleet.group import Group
from modeswarm_host.fleet.modes import Event, Mode
from modeswarm_host.fleet.wording import describe

_VISITED = 0.005  # of a device's time, before a mode counts it among its devices


@dataclass
class ChannelView:
    name: str
    unit: str


@dataclass
class CountView:
    """`plausible` maps counts to their chances. `level`, `fixed` and `min_share` are what the user asked for."""

    modes: int
    confidence: float
    unsure: bool
    plausible: dict[int, float]
    level: int
    fixed: int | None
    min_share: float | None
    has_coarser: bool
    has_finer: bool


@dataclass
class ModeView:
    """`centre` and `spread` are in physical units, by channel. `devices` have been in it; `devices_now` are."""

    id: int
    name: str
    description: str
    colour: int
    accepted: bool
    share: float
    devices: int
    devices_now: int
    centre: dict[str, float]
    spread: dict[str, float]


@dataclass
class DeviceView:
    """`mode` is null for none. `shares` maps mode ids to shares of its samples. `seen_at` is in Unix seconds."""

    id: str
    samples: int
    pooled: bool
    online: bool | None
    health: str
    detail: str
    mode: int | None
    unfamiliar: bool
    seen_at: float | None
    shares: dict[int, float]


@dataclass
class MapView:
    """Pooled prototypes in physical units. A point's principal components are `axes @ (point - origin)`."""

    points: list[list[float]]
    weights: list[float]
    modes: list[int | None]
    origin: list[float]
    axes: list[list[float]]
    explained: list[float]


@dataclass
class Lane:
    """A device is in `modes[i]` from `starts[i]` to the next start or the `end`. -1 is no mode, null offline."""

    device: str
    starts: list[float]
    modes: list[int | None]
    end: float


@dataclass
class EventView:
    """A mode `appeared`, `vanished`, `split` from or `merged` into the `other`; or a device turned `unfamiliar`."""

    at: float
    kind: str
    mode: int
    other: int | None
    device: str | None
    text: str


@dataclass
class TimelineView:
    lanes: list[Lane]
    events: list[EventView]


def channels(group: Group) -> list[ChannelView]:
    return [ChannelView(*channel) for channel in group.ledger.channels]


def count(group: Group) -> CountView | None:
    if not group.survey:
        return None
    found, wish = group.survey.count, group.ledger.wish
    sureness = found.confidence, found.unsure, found.plausible
    asked = found.level, wish.modes, wish.min_share
    return CountView(found.modes, *sureness, *asked, found.modes > 1, found.modes < found.finest)


def modes(group: Group) -> list[ModeView]:
    live = group.ledger.live
    visitors = dict(zip(group.ids, (group.survey.shares >= _VISITED).sum(axis=0), strict=True)) if group.survey else {}
    present = Counter(member.mode for member in group.members.values())
    words = describe(group.ledger.channels, [mode.shape for mode in live])
    return [_mode(m, w, int(visitors.get(m.id, 0)), present[m.id]) for m, w in zip(live, words, strict=True)]


def past_modes(group: Group) -> list[ModeView]:
    """Those that the count no longer has, but that may return."""
    return [_mode(mode, "", 0, 0) for mode in group.ledger.modes.values() if not mode.live]


def _mode(mode: Mode, description: str, devices: int, devices_now: int) -> ModeView:
    names, shape = [channel.name for channel in mode.channels], mode.shape
    centre, spread = (dict(zip(names, values.tolist(), strict=True)) for values in (shape.centre, shape.spread))
    accepted, share = mode.baseline is not None, shape.share * mode.live
    return ModeView(
        mode.id, mode.title, description, mode.colour, accepted, share, devices, devices_now, centre, spread
    )


def select(group: Group, search: str = "", mode: int | None = None) -> list[str]:
    """Device ids in order: those that contain `search`, and have been in `mode`."""
    found = sorted(device for device in group.members if search.casefold() in device.casefold())
    if mode is None:
        return found
    if not group.survey or mode not in group.ids:
        return []
    rows, visited = group.survey.rows, group.survey.shares[:, group.ids.index(mode)] >= _VISITED
    return [device for device in found if device in rows and visited[rows[device]]]


def device(group: Group, name: str) -> DeviceView:
    member, snapshot, verdict = group.members[name], group.snapshots.get(name), group.verdict(name)
    row = group.survey.rows.get(name) if group.survey else None
    shares = zip(group.ids, group.survey.shares[row].tolist(), strict=True) if group.survey and row is not None else ()
    return DeviceView(
        name,
        snapshot.samples if snapshot else 0,
        row is not None,
        member.status.online,
        member.status.health,
        member.status.detail,
        None if verdict.mode == NO_MODE else verdict.mode,
        verdict.unfamiliar,
        member.seen_at,
        {mode: round(share, 6) for mode, share in sorted(shares) if share},
    )


def prototype_map(group: Group) -> MapView:
    if not group.survey:
        return MapView([], [], [], [], [], [])
    cloud, ids = group.survey.count.cloud, [*group.ids, None]
    inside = cloud.weights * (group.survey.count.labels >= 0)  # outliers must not turn the picture
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(cloud.points.T, aweights=inside, bias=True)))
    variances, axes = variances[::-1].clip(0), axes.T[::-1][:2]
    axes = axes * np.sign(axes[range(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]  # the same way up each time
    grain = 10 ** np.floor(np.log10(cloud.unit) - 3)
    points = np.where(
        cloud.spreads > 0, np.round((cloud.origin + cloud.points * cloud.unit) / grain) * grain, cloud.origin
    )
    return MapView(
        points.tolist(),
        cloud.weights.round(2).tolist(),
        [ids[label] for label in group.survey.count.labels],
        cloud.origin.tolist(),
        (axes / cloud.unit).tolist(),
        (variances[:2] / (variances.sum() or 1)).tolist(),
    )


def events(group: Group, records: Sequence[tuple[float, Event]]) -> list[EventView]:
    def title(mode: int | None) -> str:
        return group.ledger.modes[mode].title if mode in group.ledger.modes else f"Mode {mode}"

    def told(event: Event) -> str:
        if event.device:
            return f"{event.device} turned unfamiliar"
        if event.other:
            verb = "split from" if event.kind == "split" else "merged into"
            return f"{title(event.mode)} {verb} {title(event.other)}"
        return f"{title(event.mode)} {event.kind}"

    return [EventView(at, *event, told(event)) for at, event in records]
