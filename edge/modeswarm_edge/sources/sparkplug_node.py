"""Follows the state of one Sparkplug edge node and its devices. It is told the time, on a steady clock."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from modeswarm_edge.parsing.table import MOST_FIELDS, Table
from modeswarm_edge.sources.held_values import HeldValues
from modeswarm_edge.sources.sparkplug_payload import READABLE_TYPES, TABLE_TYPES, Metric, Payload

_HOUSEKEEPING = re.compile(r"bdSeq$|(Node Control|Device Control|Properties|Node Info)/")
_SEQUENCES = 256
_CLOCK_GRAIN = 1.0  # seconds; less is the network's jitter
_MOST_DEVICES = 10_000
_MOST_METRICS = MOST_FIELDS - 1  # of a device, beside its time


@dataclass
class _Device:
    held: HeldValues
    names: dict[int, str] = field(default_factory=dict)  # by alias
    datatypes: dict[str, int] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    has_birth: bool = False
    dies_at: float | None = None  # on the node's clock

    def name_of(self, metric: Metric) -> str:
        """Return the metric's name, or "" for an alias that no birth has explained."""
        if not metric.name:
            return self.names.get(-1 if metric.alias is None else metric.alias, "")
        if member := re.fullmatch(r"#(\d{1,20})(/.*)", metric.name):
            instance = self.names.get(int(member[1]))
            return instance + member[2] if instance else ""
        return metric.name


class Node:
    """Holds its devices' values, and its own under the device "". Of too many metrics, it keeps the `wanted` first."""

    def __init__(self, interval: float, reorder_seconds: float, wanted: Sequence[str] = ()) -> None:
        self.devices: dict[str, _Device] = {}
        self.lacks_birth = False
        self.left_out: dict[str, str] = {}  # a remark on each kind of metric that was
        self._wanted = {name.casefold() for name in wanted}
        self._interval = interval
        self._reorder_seconds = reorder_seconds
        self._session: object = None  # the bdSeq of its birth
        self._next_sequence: int | None = None
        self._missing: dict[int, float] = {}  # sequence numbers, and since when
        self._clock_offset: float | None = None

    def take(self, kind: str, device: str, payload: Payload, now: float) -> None:
        session = next((metric.raw_value for metric in payload.metrics if metric.name == "bdSeq"), None)
        if kind == "NDEATH":  # a last will: its time is that of the connecting, and it may be an earlier session's
            if self._session is None or session == self._session:
                self.die(now)
            return
        error = (payload.time or now) - now
        if self._clock_offset is None or (payload.time and abs(error - self._clock_offset) > _CLOCK_GRAIN):
            self._clock_offset = error
        time = payload.time or self._time(now)
        if kind == "NBIRTH":
            self.die(now)
            self._session, self._next_sequence, self._missing, self.lacks_birth = session, None, {}, False
        self._follow_sequence(payload.sequence, now)
        if kind == "DDEATH":
            if device in self.devices:
                self.devices[device].dies_at = time
        elif kind.endswith("BIRTH"):
            self._take_birth(device, payload.metrics, time)
        else:
            self._take_data(device, payload.metrics, time)

    def die(self, now: float) -> None:
        for device in self.devices.values():
            device.dies_at = device.dies_at or self._time(now)

    def has_lost_messages(self, now: float) -> bool:
        """Return True once for each loss of messages."""
        has_lost = any(now - since >= self._reorder_seconds for since in self._missing.values())
        self._missing = {} if has_lost else self._missing
        return has_lost

    def rows(self, now: float) -> Iterator[tuple[str, Table]]:
        """Yield the rows that no late message can change any more."""
        for name, device in self.devices.items():
            settled = self._time(now) - self._reorder_seconds
            yield name, device.held.rows_until(min(settled, device.dies_at or settled))

    def _time(self, now: float) -> float:
        return now + (self._clock_offset or 0)

    def _follow_sequence(self, sequence: int | None, now: float) -> None:
        if sequence is None or self._missing.pop(sequence, None) is not None:
            return
        skipped = 0 if self._next_sequence is None else (sequence - self._next_sequence) % _SEQUENCES
        self._missing |= {(sequence - back) % _SEQUENCES: now for back in range(1, skipped + 1)}
        self._next_sequence = (sequence + 1) % _SEQUENCES

    def _revive(self, name: str, time: float) -> _Device | None:
        """Start the device anew. One that was dead only for a moment, as in a rebirth, keeps the rows that it owes."""
        old = self.devices.get(name)
        if not old and len(self.devices) >= _MOST_DEVICES:
            return None
        goes_on = old and time - (old.dies_at or time) < self._interval + _CLOCK_GRAIN
        self.devices[name] = _Device(old.held if old and goes_on else HeldValues(self._interval, time))
        return self.devices[name]

    def _take_birth(self, name: str, metrics: list[Metric], time: float) -> None:
        if device := self._revive(name, time):
            device.has_birth = True
            device.names = {metric.alias: metric.name for metric in metrics if metric.alias is not None}
            if len(metrics) > _MOST_METRICS:
                metrics = sorted(metrics, key=lambda metric: metric.name.casefold() not in self._wanted)
                self.left_out["excess"] = (
                    f"only {_MOST_METRICS:,} of a device's {len(metrics):,} metrics are read; "
                    "name those that you need in `channels`"
                )
            for metric in metrics[:_MOST_METRICS]:
                device.datatypes[metric.name] = metric.datatype
                device.units[metric.name] = metric.unit
                self._change(device, metric.name, metric._replace(time=None), time)

    def _take_data(self, name: str, metrics: list[Metric], time: float) -> None:
        """Take the changed metrics. Without a birth, those that carry their names are still used."""
        device = self.devices.get(name)
        if not device or device.dies_at:
            self.lacks_birth = True
            old, device = device, self._revive(name, time)
            if old and device:  # but not its aliases, which a missed birth may have dealt anew
                device.datatypes, device.units = old.datatypes, old.units
        if not device:
            return
        for metric in metrics:
            known = device.name_of(metric)
            if not known:
                self.lacks_birth = True
            elif known in device.datatypes or len(device.datatypes) < _MOST_METRICS:
                device.datatypes.setdefault(known, metric.datatype)
                self._change(device, known, metric, time)

    def _change(self, device: _Device, name: str, metric: Metric, time: float) -> None:
        datatype = device.datatypes[name]
        if datatype in TABLE_TYPES:
            self.left_out.setdefault("tables", f"datasets and arrays, such as {name[:100]!r}, are left out")
        if metric.is_historical:
            self.left_out["history"] = "historical metrics are left out: that time stays unknown"
        elif name and datatype in READABLE_TYPES and not _HOUSEKEEPING.match(name):
            device.held.change(name, metric.value(datatype), min(metric.time or time, time))
