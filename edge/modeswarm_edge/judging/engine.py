"""The one way from a device's samples to their labels and alarms. Gateways, uploads and `analyse` all use it."""

from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.following_rules import LimitWatch
from modeswarm_edge.judging.judge import Judge, JudgeMemory, Judgement
from modeswarm_edge.judging.narrowing import narrowed_baseline, narrowed_model
from modeswarm_edge.protocol.alarms import Alarm
from modeswarm_edge.protocol.baseline import Baseline
from modeswarm_edge.protocol.channels import Channel, renamed, shared_places
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.model import FleetModel
from modeswarm_edge.protocol.stays import lacks_others


class Findings(NamedTuple):
    """What the engine found in one block of samples."""

    judgement: Judgement
    alarms: list[Alarm]  # that it started; the engine goes on changing one until it has an end


class Engine:
    """The engine labels a sample by the channels that it has. How the stream is cut into blocks changes nothing."""

    def __init__(
        self,
        model: FleetModel,
        baseline: Baseline,
        memory: JudgeMemory | None = None,
        keeps_excerpts: bool = True,
        device: str = "",
    ) -> None:
        self.model = model
        self.clock_error = 0.0  # what must be added to the samples' times to get dates
        self._baseline = baseline
        self._memory = memory or JudgeMemory({})  # until there is a judge
        self._keeps_excerpts = keeps_excerpts
        self._device = device
        self._channels: tuple[Channel, ...] | None = None  # of the latest samples
        self._lacking: list[int] = []  # the places of those in which they have no value
        self._places: dict[int, int] = {}  # of the model's channels among those
        self._judge: Judge | None = None  # while there are any
        self._limit_watches: list[LimitWatch] = []
        self._latest_time = 0.0

    @property
    def is_alarmed(self) -> bool:
        return bool(self._judge and self._judge.is_alarmed) or any(watch.open for watch in self._limit_watches)

    @property
    def score(self) -> float:
        return self._judge.score if self._judge else 0.0

    def remember(self) -> JudgeMemory:
        """Return what must outlast a restart.

        A judge that lacks a channel has other norms and rules, so what is known of the whole ones is kept.
        """
        if not self._judge:
            return self._memory
        own, whole = self._judge.remember(), self._memory
        if len(self._places) == len(self.model.channels):
            return own
        names = "drifts", "anchors", "slack", "relearned", "switches"
        return replace(own, **{name: getattr(whole, name) | getattr(own, name) for name in names})

    def push(self, samples: Samples, channels: tuple[Channel, ...]) -> Findings:
        """Label and judge the samples. A sample may lack any of these channels, and has NaN there."""
        firsts = (1 + np.flatnonzero(lacks_others(samples.values))).tolist()
        if not firsts:
            return self._push_alike(samples, channels)
        runs = (samples.take(slice(*ends)) for ends in zip([0, *firsts], [*firsts, None], strict=True))
        judgements, alarms = zip(*(self._push_alike(run, channels) for run in runs), strict=True)
        return Findings(Judgement(*map(np.concatenate, zip(*judgements, strict=True))), list(chain(*alarms)))

    def _push_alike(self, samples: Samples, channels: tuple[Channel, ...]) -> Findings:
        """Label and judge samples that all lack the same channels."""
        lacking = (
            np.flatnonzero(np.isnan(samples.values[:1]).any(axis=0)).tolist() if len(samples.times) else self._lacking
        )
        if (channels, lacking) != (self._channels, self._lacking):
            self._channels, self._lacking = channels, lacking
            if (own := self._shared_places(self.model)) != self._places or not self._judge:
                self._fit(own)
        if not self._judge:
            return Findings(unjudged(len(samples.times)), [])
        if (places := list(self._places.values())) != list(range(len(channels))):
            samples = samples._replace(values=samples.values[:, places])
        judgement = self._see(self._judge, samples)
        started, self._judge.alarms = self._judge.alarms, []
        if len(samples.times):
            self._latest_time = float(samples.times[-1])
            for watch in self._limit_watches:
                is_alarmed, alarms = watch.push(samples, judgement.modes)
                judgement.is_alarmed[is_alarmed] = True
                started += alarms
        for alarm in started:
            alarm.lacking = [each.name for place, each in enumerate(self.model.channels) if place not in self._places]
        return Findings(judgement, started)

    def renew(self, model: FleetModel, baseline: Baseline) -> np.ndarray:
        """Go on with another model. Return the modes that it gives the latest samples, if their channels still fit."""
        places, has_same_channels = self._shared_places(model), model.channels == self.model.channels
        self.model, self._baseline = model, baseline
        if not (self._judge and has_same_channels and places == self._places):
            self._fit(places)
            return np.empty(0, int)
        own = narrowed_model(model, list(places))
        kept = {watch.limit: watch for watch in self._limit_watches}
        self._limit_watches = [kept.pop(limit) if limit in kept else LimitWatch(limit, own) for limit in own.limits]
        for watch in self._limit_watches:
            watch.model = own
        for watch in kept.values():
            watch.end(self._latest_time)
        return self._judge.renew(own, narrowed_baseline(baseline, list(places)))

    def end_alarms(self) -> None:
        if self._judge:
            self._judge.end_alarms()
        for watch in self._limit_watches:
            watch.end(self._latest_time)

    def _shared_places(self, model: FleetModel) -> dict[int, int]:
        places = shared_places(model.channels, renamed(self._channels or (), model.aliases))
        return {own: place for own, place in places.items() if place not in self._lacking}

    def _fit(self, places: dict[int, int]) -> None:
        """Make a judge for the model's channels at these places."""
        self.end_alarms()
        self._memory, self._places = self.remember(), places
        self._judge, self._limit_watches = None, []
        if places:
            model, baseline = narrowed_model(self.model, list(places)), narrowed_baseline(self._baseline, list(places))
            self._judge = Judge(model, baseline, self._memory, self._keeps_excerpts)
            self._limit_watches = [LimitWatch(limit, model) for limit in model.limits]

    def _see(self, judge: Judge, samples: Samples) -> Judgement:
        parts = []
        for serviced_at in sorted(self.model.services.get(self._device, ())):
            is_after = samples.times + self.clock_error >= serviced_at
            if serviced_at > judge.serviced_at and is_after.any():
                first = int(is_after.argmax())
                parts.append(judge.see(samples.take(slice(first))))
                samples = samples.take(slice(first, None))
                judge.relearn(serviced_at)
        last = judge.see(samples)
        return Judgement(*map(np.concatenate, zip(*parts, last, strict=True))) if parts else last


def unjudged(count: int) -> Judgement:
    return Judgement(np.full(count, NO_MODE, np.int32), np.zeros(count), np.zeros(count, bool))
