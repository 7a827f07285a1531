"""Finds what a device's readings show: from its recordings, from its gateway, or only from its stays' means."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.engine import Engine
from modeswarm_edge.judging.stays import StayCutter
from modeswarm_edge.judging.trying import Trial
from modeswarm_edge.protocol.channels import shared_places, widened
from modeswarm_edge.protocol.plan import Plan, encode_plan
from modeswarm_edge.protocol.questions import MOST_STRETCHES, Answer, Ask, Stretch, Tally, few_spans, is_within
from modeswarm_edge.protocol.readings import Readings
from modeswarm_edge.protocol.stays import Stays
from modeswarm_edge.protocol.summary import Summary
from modeswarm_edge.rows.block import Clock
from modeswarm_host.core.state import HostState
from modeswarm_host.counting.settings import Example
from modeswarm_host.fleet.kept import KeptSnapshot, on_channels, together
from modeswarm_host.history.interpretation import Interpretation
from modeswarm_host.history.merging import uncovered
from modeswarm_host.history.periods import Axis
from modeswarm_host.history.usage import without_channels
from modeswarm_host.readings.uploads import Uploads
from modeswarm_host.replay.samples import DeviceSamples
from modeswarm_host.runtime.host import Host
from modeswarm_host.views.group import GroupView
from modeswarm_host.views.readings import ReadingsSource

AT_ONCE = 20  # devices that are asked
ALL_TIME = -1e10, 1e11
_PLOT_SECONDS = 10.0  # for a gateway's answer
_ARCHIVE_SECONDS = 60.0  # the same, where it may have to go through all its archive
_ASKED_SECONDS = 90 * 86_400.0  # of a live feed, from which the questions are taken
_PARTS_OF_A_STAY = 0.05, 0.5, 0.95  # at which its means stand in for its readings
_MOST_HELD_VALUES = 50_000_000  # of one plot; more are thinned as they are read
_THINNED_ROWS = 2000  # of a block
_DRAWN_ROWS = 2000  # that stand for a marked stretch of which only the prototypes are known


class Found(NamedTuple):
    readings: Readings
    source: ReadingsSource
    axis: Axis
    stays: Stays
    is_unanswered: bool = False  # the gateway was asked for its readings, in vain


class Hours(NamedTuple):
    """The seconds in each mode, by the plan in force and by one that is tried."""

    before: Counter[int]
    after: Counter[int]
    relabelled_seconds: float  # that have their new modes only by their means


class ReadingsFinder:
    """Finds the readings of a group that has a plan, in uploads and on gateways. Any thread may use it."""

    def __init__(self, host: Host, uploads: Uploads, group: GroupView) -> None:
        if not group.model:
            raise Refusal(f'the group "{group.name}" has not been counted yet; try again in a moment')
        self._host = host
        self._uploads = uploads
        self._group = group
        self._model = group.model

    def find(self, device: str, start: float, end: float) -> Found:
        channels, (clock, recorded) = self._model.channels, self._recorded(device, start, end)
        if clock and not clock.is_unix:
            axis: Axis = "rows" if clock == Clock.NONE else "seconds"
            assert self._group.plan
            return Found(recorded, "recordings", axis, self._recorded_stays(device, self._group.plan))
        stays = self.stays(device, start, end)
        record = self._host.query(lambda state: state.existing(self._group.name).devices.get(device))
        is_asked = bool(record and record.status.online and record.status.has_readings)
        found: dict[ReadingsSource, Readings | None] = {
            "recordings": recorded,
            "gateway": self._fetch(device, start, end) if is_asked else None,
        }
        parts = {source: part for source, part in found.items() if part is not None and len(part.times)}
        # Means stand in before and after what is known better.
        first = min((part.times.min() for part in parts.values()), default=np.inf)
        last = max((part.times.max() for part in parts.values()), default=-np.inf)
        others = stays.take(((stays.end < first) | (stays.start > last)) & ~np.isnan(stays.means).all(axis=1))
        times = np.c_[others.start, others.end].ravel().clip(start, end)
        parts["means"] = Readings(channels, times, others.means.repeat(2, axis=0))
        source = max(parts, key=lambda source: len(parts[source].times))
        return Found(Readings.joined(list(parts.values())), source, "dates", stays, is_asked and not found["gateway"])

    def marked(self, examples: Sequence[Example]) -> Iterator[DeviceSamples]:
        """Yield the rows of each example, or rows that are spread as its gateway says they are."""
        for each in (example for example in examples if example.device in self._group.devices):
            found = self.find(each.device, each.start, each.end)
            _, times, values, is_thinned, _ = found.readings.between(each.start, each.end)
            is_whole = len(times) and found.source != "means" and not (is_thinned and found.source == "gateway")
            if not is_whole and (snapshot := self._learned(each.device, Ask(1, 0, each.start, each.end))):
                values = self._drawn_from(snapshot)
                times = np.full(len(values), each.start)
            yield DeviceSamples(each.device, Clock.DATED, Samples(values, times, times), last_seconds=0.0)

    def moments(self, devices: Sequence[str]) -> Iterator[DeviceSamples]:
        """Yield each device's samples: those of its recordings, and the means of the stays of its live feed."""
        for device in devices:
            yield from self._uploads.samples(self._group, device)
            stays = self._host.query(partial(self._stays_of_feed, device))
            stays = stays.take(~stays.is_sum & ~stays.is_estimate)
            times = np.ravel(stays.start[:, None] + np.outer(stays.end - stays.start, _PARTS_OF_A_STAY))
            parts = len(_PARTS_OF_A_STAY)
            samples = Samples(stays.means.repeat(parts, axis=0), times, stays.seconds.repeat(parts) / parts)
            yield DeviceSamples(device, Clock.DATED, samples, last_seconds=0.0)

    def _stays_of_feed(self, device: str, state: HostState) -> Stays:
        _, end = state.hours.extent(self._group.name, device, state.now) or (0.0, 0.0)
        return state.hours.stays(state.existing(self._group.name), device, end - _ASKED_SECONDS, end, of_feed=True)

    def summaries(self, periods: Sequence[Stretch], exceptions: Mapping[str, Sequence[Stretch]]) -> dict[str, Summary]:
        """Return what each device that has `exceptions`, if only empty ones, has learned from this time alone."""
        assert self._group.result
        channels, whole = self._model.channels, self._group.result.summaries[0]

        def summary_of(device: str) -> Summary | None:
            ask = Ask(1, 0, *ALL_TIME, periods=list(periods), exceptions=list(exceptions[device]))
            recorded = self._uploads.learn_within(self._group, device, periods, exceptions[device])
            parts = [
                each.with_aliases(self._model.aliases) for each in filter(None, [self._learned(device, ask), *recorded])
            ]
            parts = [part for part in parts if shared_places(channels, part.channels)]
            if not parts or device not in self._group.snapshots:
                return None
            own = self._group.snapshots[device]
            donor = on_channels(own, channels, whole) if shared_places(channels, own.channels) else whole
            return on_channels(together(parts, channels), channels, donor)

        devices = [name for name in exceptions if name in self._group.parts or self._group.devices[name].online]
        with ThreadPoolExecutor(AT_ONCE) as pool:
            return {name: each for name, each in zip(devices, pool.map(summary_of, devices), strict=True) if each}

    def tallies(
        self, device: str, plan: Plan, periods: Sequence[Stretch], exceptions: Sequence[Stretch]
    ) -> list[Tally]:
        """Return the alarms that this plan would raise in this time: in the recordings, and in the archive."""
        trial = Trial(plan)
        for each in self._uploads.samples(self._group, device):
            trial.push(each.samples.take(is_within(each.samples.times, periods, exceptions)), self._model.channels)
        ask = Ask(1, 0, *ALL_TIME, "alarms", list(periods), list(exceptions), encode_plan(plan))
        answer = self._ask(device, ask, _ARCHIVE_SECONDS) if self._has_archive(device) else None
        return [trial.tally, *([answer.tally] if isinstance(answer, Answer) and answer.tally else [])]

    def hours(self, device: str, plan: Plan) -> Hours:
        """Return the hours of its whole history: as they are, and as this plan would make them."""
        recorded, stays = self._recorded_stays(device, plan), self.stays(device, *ALL_TIME)
        after = Counter(recorded.totals)
        if recorded and not stays:  # its recordings have no dates
            assert self._group.plan
            return Hours(Counter(self._recorded_stays(device, self._group.plan).totals), after, 0.0)
        rest, _ = uncovered(stays, recorded.spans)
        if rest and self._has_archive(device):
            ask = Ask(1, 0, float(rest.start[0]), float(rest.end.max()), "hours", plan=encode_plan(plan))
            ask.exceptions = few_spans(recorded.spans, MOST_STRETCHES)
            if isinstance(answer := self._ask(device, ask, _ARCHIVE_SECONDS), Answer):
                after.update(answer.seconds)
                rest, _ = uncovered(rest, np.reshape(answer.spans, (-1, 2)))
        terms = Interpretation(plan.model.channels, edit=-1, model=plan.model)
        after.update(terms.read(plan.model.channels, rest).totals)
        return Hours(Counter(stays.totals), after, float(rest.seconds.sum()))

    def _recorded(self, device: str, start: float, end: float) -> tuple[Clock | None, Readings]:
        channels, clock, values = self._model.channels, None, 0
        parts = [Readings(channels, np.empty(0), np.empty((0, len(channels))))]
        for each in self._uploads.samples(self._group, device):
            clock, part = each.clock, Readings(channels, each.samples.times, each.samples.values).between(start, end)
            values += part.values.size
            parts.append(part if values <= _MOST_HELD_VALUES else part.at_most(_THINNED_ROWS))
        return clock, Readings.joined(parts)

    def _recorded_stays(self, device: str, plan: Plan) -> Stays:
        engine, cutter = Engine(plan.model.as_received(), plan.baseline, keeps_excerpts=False), StayCutter()
        parts, last_seconds = [Stays.empty(0)], 0.0
        for each in self._uploads.samples(self._group, device):
            modes, last_seconds = engine.push(each.samples, plan.model.channels).judgement.modes, each.last_seconds
            parts.append(without_channels(cutter.push(each.samples, modes, plan.model.channels)))
        return Stays.joined([*parts, without_channels(cutter.finish(last_seconds))]).in_order()

    def stays(self, device: str, start: float, end: float) -> Stays:
        def read(state: HostState) -> Stays:
            return state.hours.stays(state.existing(self._group.name), device, start, end)

        return self._host.query(read)

    def _has_archive(self, device: str) -> bool:
        view = self._group.devices[device]
        return bool(view.online) and view.archive_since is not None

    def _ask(self, device: str, ask: Ask, seconds: float) -> Readings | Answer | None:
        ask.start, ask.end = np.clip([ask.start, ask.end], *ALL_TIME).tolist()
        return self._host.fetcher.fetch(self._host.link, self._group.name, device, ask, seconds)

    def _fetch(self, device: str, start: float, end: float) -> Readings | None:
        if not isinstance(fetched := self._ask(device, Ask(1, 0, start, end), _PLOT_SECONDS), Readings):
            return None
        channels = self._model.channels
        values = widened(fetched.values, shared_places(channels, fetched.channels), len(channels))
        return fetched._replace(channels=channels, values=values)

    def _learned(self, device: str, ask: Ask) -> KeptSnapshot | None:
        """Return what the device's gateway learns of this time. Raises Refusal if it is there, and does not answer."""
        if not self._has_archive(device):
            return None
        ask.wants = "prototypes"
        if not isinstance(answer := self._ask(device, ask, _ARCHIVE_SECONDS), Answer):
            raise Refusal(f'the gateway of "{device}" did not answer, so nothing was changed; try again')
        return KeptSnapshot.decoded(answer.snapshot, answer.evidence) if answer.snapshot else None

    def _drawn_from(self, snapshot: KeptSnapshot) -> np.ndarray:
        summary, rng, channels = snapshot.summary, np.random.default_rng(0), self._model.channels
        count = min(_DRAWN_ROWS, snapshot.samples)
        rows = rng.choice(len(summary.weights), count, p=summary.weights / summary.weights.sum())
        drawn = (
            summary.prototypes[rows]
            + summary.spreads[rows] * rng.uniform(-1, 1, summary.prototypes[rows].shape) * 3**0.5
        )
        return widened(drawn, shared_places(channels, snapshot.channels), len(channels))
