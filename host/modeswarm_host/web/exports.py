"""The fleet for spreadsheets and for Prometheus."""

import csv
import io
from collections.abc import Iterable, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from modeswarm_edge.probing import spreadsheet_text
from modeswarm_host import views
from modeswarm_host.fleet.group import Group
from modeswarm_host.service import Host


def _csv(rows: Iterable[list[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([spreadsheet_text(c) if isinstance(c, str) else c for c in row] for row in rows)
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles °C


def modes_csv(group: Group) -> bytes:
    fields = ["id", "name", "description", "accepted", "share", "devices", "devices_now"]
    figures = [(c.name, figure) for c in group.ledger.channels for figure in ("centre", "spread")]
    rows = (
        [*(getattr(mode, field) for field in fields), *(getattr(mode, figure)[name] for name, figure in figures)]
        for mode in views.modes(group)
    )
    return _csv([[*fields, *(f"{name} {figure}" for name, figure in figures)], *rows])


def devices_csv(group: Group) -> bytes:
    fields, ids = ["id", "samples", "pooled", "online", "health", "mode", "unfamiliar"], sorted(group.ids)
    devices = (views.device(group, name) for name in views.select(group))
    rows = ([*(getattr(d, field) for field in fields), *(d.shares.get(mode, 0) for mode in ids)] for d in devices)
    return _csv([[*fields, *(f"share in mode {mode}" for mode in ids)], *rows])


class Metrics:
    """A Prometheus collector. There is no series for each device, of which a host may have 50,000."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def collect(self) -> Iterator[Metric]:
        host = self._host
        yield GaugeMetricFamily("modeswarm_broker_connected", "1 while the broker is reached", host.link.connected)
        yield CounterMetricFamily("modeswarm_refused_messages", "Messages refused since the start", host.refused)
        modes, confidence, devices, online, unfamiliar, samples, seconds = by_group = [
            GaugeMetricFamily(f"modeswarm_{name}", meaning, labels=["group"])
            for name, meaning in {
                "modes": "The count",
                "confidence": "How sure the count is, from 0 to 1",
                "devices": "Devices known",
                "devices_online": "Devices online",
                "devices_unfamiliar": "Devices whose readings are unlike any accepted mode",
                "samples": "Samples that the snapshots account for",
                "recount_seconds": "How long the last recount took",
            }.items()
        ]
        share, present = by_mode = [
            GaugeMetricFamily(f"modeswarm_mode_{name}", meaning, labels=["group", "mode", "name"])
            for name, meaning in {"share": "The mode's share of the samples", "devices": "Devices in it now"}.items()
        ]
        for name, group in host.groups.items():
            active = [device for device, member in group.members.items() if member.status.online is not False]
            modes.add_metric([name], len(group.ids))
            confidence.add_metric([name], group.survey.count.confidence if group.survey else 0)
            devices.add_metric([name], len(group.members))
            online.add_metric([name], sum(member.status.online is True for member in group.members.values()))
            unfamiliar.add_metric([name], sum(group.verdict(device).unfamiliar for device in active))
            samples.add_metric([name], sum(snapshot.samples for snapshot in group.snapshots.values()))
            seconds.add_metric([name], host.recount_seconds.get(name, 0))
            for mode in views.modes(group):
                share.add_metric([name, str(mode.id), mode.name], mode.share)
                present.add_metric([name, str(mode.id), mode.name], mode.devices_now)
        yield from by_group + by_mode
