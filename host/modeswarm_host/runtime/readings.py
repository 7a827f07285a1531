"""A device's readings, from wherever they can be had: its recordings, its gateway, or the means of its stays."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.engine import Engine
from modeswarm_edge.protocol.baseline import Baseline
from modeswarm_edge.protocol.channels import places_of
from modeswarm_edge.protocol.model import FleetModel
from modeswarm_edge.protocol.readings import Readings
from modeswarm_edge.rows.track import Clock
from modeswarm_host.counting.settings import Example
from modeswarm_host.history.stays import Stays
from modeswarm_host.replay.samples import DeviceSamples
from modeswarm_host.runtime.host import Host
from modeswarm_host.runtime.state import HostState
from modeswarm_host.runtime.uploads import Uploads
from modeswarm_host.views.group import GroupView
from modeswarm_host.views.history import Axis
from modeswarm_host.views.readings import ReadingsSource


class Found(NamedTuple):
    readings: Readings
    source: ReadingsSource
    axis: Axis
    stays: Stays


class ReadingsFinder:
    """For one group that has a model. Any thread may use it."""

    def __init__(self, host: Host, uploads: Uploads, group: GroupView) -> None:
        if not group.model:
            raise Refusal(f'the group "{group.name}" has not been counted yet; try again in a moment')
        self._host = host
        self._uploads = uploads
        self._group = group
        self._model = group.model

    def find(self, device: str, start: float, end: float) -> Found:
        channels, recorded = self._model.channels, self._uploads.samples(self._group, device)
        if recorded and not recorded.clock.is_unix:
            readings = Readings(channels, recorded.samples.times, recorded.samples.values)
            axis: Axis = "rows" if recorded.clock == Clock.NONE else "seconds"
            return Found(readings, "recordings", axis, stays_of(recorded.samples, self._model))
        stays = self._stays(device, start, end)
        parts: dict[ReadingsSource, Readings] = {}
        if recorded:
            parts["recordings"] = Readings(channels, recorded.samples.times, recorded.samples.values).between(
                start, end
            )
        if fetched := self._fetch(device, start, end):
            parts["gateway"] = fetched
        parts = {source: part for source, part in parts.items() if len(part.times)}
        # Means stand in before and after what is known better.
        first = min((part.times.min() for part in parts.values()), default=np.inf)
        last = max((part.times.max() for part in parts.values()), default=-np.inf)
        others = stays.take(((stays.end < first) | (stays.start > last)) & ~np.isnan(stays.means).any(axis=1))
        times = np.c_[others.start, others.end].ravel().clip(start, end)
        parts["means"] = Readings(channels, times, others.means.repeat(2, axis=0))
        times, values = (np.concatenate([part[field] for part in parts.values()]) for field in (1, 2))
        order = np.argsort(times, kind="stable")
        readings = Readings(channels, times[order], values[order], any(part.is_thinned for part in parts.values()))
        return Found(readings, max(parts, key=lambda source: len(parts[source].times)), "dates", stays)

    def marked(self, examples: Sequence[Example]) -> Iterator[DeviceSamples]:
        for each in examples:
            if each.device in self._group.devices:
                readings = self.find(each.device, each.start, each.end).readings.between(each.start, each.end)
                yield DeviceSamples(each.device, Clock.DATED, Samples(readings.values, readings.times, readings.times))

    def seconds_by_mode(self, device: str, model: FleetModel) -> dict[int, float]:
        """Of its whole history, as this model would label it: its recordings' rows, and its other stays' means."""
        recorded = self._uploads.samples(self._group, device)
        stays = stays_of(recorded.samples, model) if recorded else Stays.of([], len(model.channels))
        if not recorded or recorded.clock.is_unix:
            stays = stays.laid_over(self._stays(device, 0, 1e11).labelled_by(model, heirs={}))
        return stays.totals

    def _stays(self, device: str, start: float, end: float) -> Stays:
        def read(name: str, state: HostState) -> Stays:
            return state.hours.stays(state.existing(name), device, start, end)

        return self._host.query(partial(read, self._group.name))

    def _fetch(self, device: str, start: float, end: float) -> Readings | None:
        name = self._group.name
        record = self._host.query(lambda state: state.existing(name).devices.get(device))
        if not record or not (record.status.online and record.status.has_readings):
            return None
        fetched = self._host.fetcher.fetch(self._host.link, name, device, start, end)
        places = fetched and places_of(self._model.channels, fetched.channels)
        return fetched._replace(values=fetched.values[:, places]) if fetched and places else None


def stays_of(samples: Samples, model: FleetModel) -> Stays:
    engine = Engine(model, Baseline(model.channels), keeps_excerpts=False)
    findings = engine.push(samples, model.channels)
    return Stays.of([*(findings.stays if findings else []), *engine.finish()], len(model.channels))
