"""The fleet for spreadsheets and for Prometheus."""

from collections.abc import Callable, Iterable, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from modeswarm_edge.cli.csv_text import csv_line
from modeswarm_host.views.group import GroupView
from modeswarm_host.views.host import HostView
from modeswarm_host.views.modes import ModeView


def _csv(rows: Iterable[list[object]]) -> bytes:
    return "".join(csv_line(row, ending="\r\n") for row in rows).encode(
        "utf-8-sig"
    )  # without the mark, Excel garbles °C


def modes_csv(group: GroupView) -> bytes:
    fields = ["id", "name", "description", "accepted", "share", "devices", "devices_now"]
    figures = [(channel.name, figure) for channel in group.channels for figure in ("centre", "spread")]
    rows = (
        [*(getattr(mode, field) for field in fields), *(getattr(mode, figure)[name] for name, figure in figures)]
        for mode in group.modes
    )
    return _csv([[*fields, *(f"{name} {figure}" for name, figure in figures)], *rows])


def devices_csv(group: GroupView) -> bytes:
    fields = ["id", "samples", "pooled", "online", "health", "mode", "unfamiliar"]
    modes = sorted(group.mode_ids)
    rows = (
        [*(getattr(device, field) for field in fields), *(device.shares.get(mode, 0) for mode in modes)]
        for device in group.devices.values()
    )
    return _csv([[*fields, *(f"share in mode {mode}" for mode in modes)], *rows])


def _unfamiliar_devices(group: GroupView) -> int:
    return sum(device.unfamiliar for device in group.devices.values() if device.online is not False)


class Metrics:
    """A Prometheus collector. There is no series for each device, of which a host may have 50,000."""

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
            "devices_unfamiliar", "Devices whose readings are unlike any accepted mode", _unfamiliar_devices
        )
        yield self._by_group("samples", "Samples that the snapshots account for", lambda group: group.samples)
        yield self._by_group(
            "recount_seconds", "How long the last recount took", lambda g: host.recount_seconds.get(g.name, 0)
        )
        yield self._by_mode("share", "The mode's share of the time", lambda mode: mode.share)
        yield self._by_mode("devices", "Devices in it now", lambda mode: mode.devices_now)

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
