"""Gives Prometheus the figures of each group, mode and device."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_host.history.totals import Counters
from modeswarm_host.views.devices import DeviceView
from modeswarm_host.views.group import GroupView
from modeswarm_host.views.host import HostView
from modeswarm_host.views.modes import ModeView

_MOST_COUNTED = 1000  # devices of a group that have counters


class Metrics:
    """Collects the series of one view of the host."""

    def __init__(self, host: HostView, broker_connected: bool) -> None:
        self._host = host
        self._broker_connected = broker_connected

    def collect(self) -> Iterator[Metric]:
        host = self._host
        yield GaugeMetricFamily("modeswarm_broker_connected", "1 while the broker is reached", self._broker_connected)
        yield CounterMetricFamily(
            "modeswarm_refused_messages", "Messages refused since the start", host.refused_messages
        )
        yield self._by_group("modes", "The number of modes", lambda group: len(group.mode_ids))
        yield self._by_group(
            "confidence", "How sure that number is, from 0 to 1", lambda g: g.count.confidence if g.count else 0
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
            "last_seen_seconds", "Unix time of its last snapshot or journal", lambda d: d.seen_at or d.status_since or 0
        )
        yield self._by_device(
            "judged", "0 while it is online and its readings cannot be judged", lambda d: not d.unjudged
        )
        yield self._counter("seconds", "Seconds in the mode", lambda each: each.seconds)
        yield self._counter("starts", "Starts of the mode", lambda each: each.starts)
        yield self._counter("energy_kwh", "Energy used in the mode", lambda each: each.energy_kwh)

    def _counter(self, name: str, meaning: str, value: Callable[[Counters], float]) -> Metric:
        """Return a counter for each device and mode. Time stays booked as it was first labelled, so none falls."""
        family = CounterMetricFamily(
            f"modeswarm_device_mode_{name}", meaning, labels=["group", "device", "mode", "name"]
        )
        for group in self._host.groups.values():
            titles = cache(group.title_of)
            for device in islice(group.devices.values(), _MOST_COUNTED):
                for mode, counters in device.counters.items():
                    family.add_metric([group.name, device.id, str(mode), titles(mode)], value(counters))
        return family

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
