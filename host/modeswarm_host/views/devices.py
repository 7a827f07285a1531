"""A device."""

from dataclasses import dataclass

from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_host.fleet.devices import Counters
from modeswarm_host.fleet.group import Group


@dataclass(frozen=True, slots=True)
class DeviceView:
    """`mode` is null for none. `shares` maps mode ids to shares of its time. Times are Unix seconds.

    `status_since` is when the host heard that it went online or offline. `notices` say what its hours rest on.
    `version` is its gateway's, and `unjudged` says why its readings cannot be judged now.
    `counters` are those of /metrics: seconds, starts and kWh by mode.
    """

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
    status_since: float | None
    shelved_until: float | None
    notices: tuple[str, ...]
    version: str
    retired: bool
    unjudged: str
    counters: dict[int, Counters]


def device_view(group: Group, name: str) -> DeviceView:
    record = group.devices[name]
    snapshot = group.snapshot_of(name)
    verdict = group.verdict(name)
    row = group.row_of(name)
    shares = []
    if group.result and row is not None:
        shares = sorted(zip(group.mode_ids, group.shares.of_devices[row].tolist(), strict=True))
    return DeviceView(
        id=name,
        samples=snapshot.samples if snapshot else 0,
        pooled=row is not None,
        online=record.status.online,
        health=record.status.health,
        detail=record.status.detail,
        mode=None if verdict.mode == NO_MODE else verdict.mode,
        unfamiliar=verdict.unfamiliar,
        seen_at=record.seen_at,
        shares={mode: round(share, 6) for mode, share in shares if share},
        status_since=record.status_since,
        shelved_until=record.shelved_until or None,
        notices=record.status.notices,
        version=record.status.version,
        retired=record.is_retired,
        unjudged=next((alarm.rule for alarm in group.open_alarms.get(name, []) if alarm.kind == "unjudged"), ""),
        counters=record.counters,
    )
