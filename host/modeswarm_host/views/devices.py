"""Presents one device's present state."""

from dataclasses import dataclass

from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_host.fleet.group import Group
from modeswarm_host.history.totals import Counters


@dataclass(frozen=True, slots=True)
class DeviceView:
    """Describes one device.

    `mode` is null for none. `shares` maps mode ids to shares of its time. Times are Unix seconds.

    `status_since` is when the host heard that it went online or offline. `notices` say what its hours rest on.
    `version` is its gateway's, and `unjudged` says why its readings cannot be judged now.
    `counters` are those of /metrics: seconds, starts and kWh by mode.
    Its gateway's archive holds the readings since `archive_since`, in `archive_bytes`. While the gateway goes through
    them after an edit, `reworked` is the share that is done. Before `exact_since`, some of its time is only relabelled.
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
    archive_since: float | None = None
    archive_bytes: int | None = None
    reworked: float | None = None
    exact_since: float | None = None


def device_view(group: Group, name: str) -> DeviceView:
    record = group.devices[name]
    snapshot = group.snapshot_of(name)
    verdict = group.verdict(name)
    row = group.row_of(name)
    progress, totals = record.progress, group.shares.totals.get(name)
    reworked = None
    if progress and group.judging and record.is_reworking(group.judging):
        reworked = progress.share if progress.judging == group.judging else 0.0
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
        archive_since=progress.oldest if progress else None,
        archive_bytes=progress.size if progress else None,
        reworked=reworked,
        exact_since=totals.exact_since if totals else None,
    )
