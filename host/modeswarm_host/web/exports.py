"""The fleet for spreadsheets and for Prometheus."""

from collections.abc import Callable, Iterable, Iterator
from datetime import tzinfo

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from modeswarm_edge.csv_text import csv_line
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.rows.zones import as_text
from modeswarm_host.history.usage import Usage
from modeswarm_host.views.devices import DeviceView
from modeswarm_host.views.group import GroupView
from modeswarm_host.views.host import HostView
from modeswarm_host.views.modes import ModeView


def _csv(rows: Iterable[list[object]]) -> bytes:
    text = "".join(csv_line(row, ending="\r\n") for row in rows)
    return text.encode("utf-8-sig")  # without the mark, Excel garbles °C


def modes_csv(group: GroupView) -> bytes:
    fields = ["id", "name", "description", "accepted", "share", "devices", "devices_now"]
    figures = [(channel.name, figure) for channel in group.channels for figure in ("centre", "spread")]
    rows = (
        [*(getattr(mode, field) for field in fields), *(getattr(mode, figure)[name] for name, figure in figures)]
        for mode in group.modes
    )
    return _csv([[*fields, *(f"{name} {figure}" for name, figure in figures)], *rows])


def devices_csv(group: GroupView, devices: list[DeviceView]) -> bytes:
    """The columns with the modes' names come last, where they move none of the first release's."""
    fields = ["id", "samples", "pooled", "online", "health", "mode", "unfamiliar"]
    modes = sorted(group.mode_ids)
    header: list[object] = [*fields, *(f"share in mode {mode}" for mode in modes)]
    header += ["mode name", *(f"share in {group.title_of(mode)}" for mode in modes)]
    rows = [header]
    for device in devices:
        shares = [device.shares.get(mode, 0) for mode in modes]
        name = "" if device.mode is None else group.title_of(device.mode)
        rows.append([*(getattr(device, field) for field in fields), *shares, name, *shares])
    return _csv(rows)


def usage_csv(group: GroupView, usage: list[Usage], zone: tzinfo | None) -> bytes:
    fields = ["seconds", "starts", "share", "usual_stay", "longest_stay", "energy_kwh", "estimated"]
    rows: list[list[object]] = [["device", "mode", "name", "start", "end", "hours", *fields]]
    for each in usage:
        period = as_text(each.start, zone), as_text(each.end, zone)
        figures = round(each.seconds / 3600, 4), *(getattr(each, field) for field in fields)
        rows.append([each.device, each.mode, group.title_of(each.mode), *period, *figures])
    return _csv(rows)


class Metrics:
    """A Prometheus collector."""

    def __init__(self, host: HostView, broker_connected: bool) -> None:
        self._host = host
        self._broker_connected = broker_connected

    def collect(self) -> Iterator[Metric]:
        host = self._host
        yield GaugeMetricFamily("modeswarm_broker_connected", "1 while the broker is reached", self._broker_connected)
        yield CounterMetricFamily(
            "modeswarm_refused_messages", "Messages refused since the start", host.refused_messages
        )
        yield self._by_group("modes", "The count", lambda group: len(group.mode_ids))
        yield self._by_group(
            "confidence", "How sure the count is, from 0 to 1", lambda g: g.count.confidence if g.count else 0
        )
        yield self._by_group("devices", "Devices known", lambda group: len(group.devices))
        yield self._by_group("devices_online", "Devices online", lambda group: group.online)
        yield self._by_group(
            "devices_unfamiliar", "Devices whose readings are unlike any accepted mode", lambda g: g.unfamiliar
        )
        yield self._by_group("samples", "Samples that the snapshots account for", lambda group: group.samples)
        yield self._by_group(
            "recount_seconds", "How long the last recount took", lambda g: host.recount_seconds.get(g.name, 0)
        )
        yield self._by_mode("share", "The mode's share of the time", lambda mode: mode.share)
        yield self._by_mode("devices", "Devices in it now", lambda mode: mode.devices_now)
        yield self._by_device("mode", "The id of the mode that it is in; -1 for none", lambda d: d.mode or NO_MODE)
        yield self._by_device("alarm", "1 in alarm, unless shelved", lambda d: d.unfamiliar and not d.shelved_until)
        yield self._by_device("online", "0 once it is known to be offline", lambda d: d.online is not False)
        yield self._by_device(
            "last_seen_seconds", "Unix time of its last snapshot or journal", lambda d: d.seen_at or 0
        )

    def _by_device(self, name: str, meaning: str, value: Callable[[DeviceView], float]) -> Metric:
        family = GaugeMetricFamily(f"modeswarm_device_{name}", meaning, labels=["group", "device"])
        for group in self._host.groups.values():
            for device in group.most_pressing:
                family.add_metric([group.name, device.id], value(device))
        return family

    def _by_group(self, name: str, meaning: str, value: Callable[[GroupView], float]) -> Metric:
        family = GaugeMetricFamily(f"modeswarm_{name}", meaning, labels=["group"])
        for group in self._host.groups.values():
            family.add_metric([group.name], value(group))
        return family

    def _by_mode(self, name: str, meaning: str, value: Callable[[ModeView], float]) -> Metric:
        family = GaugeMetricFamily(f"modeswarm_mode_{name}", meaning, labels=["group", "mode", "name"])
        for group in self._host.groups.values():
            for mode in group.modes:
                family.add_metric([group.name, str(mode.id), mode.name], value(mode))
        return family
