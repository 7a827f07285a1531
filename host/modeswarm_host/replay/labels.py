"""The second pass over the recordings, in which the gateway's judge gives each row its mode and its verdict."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.features.windows import Samples, Windows
from modeswarm_edge.judging.judge import Judge, Judgement
from modeswarm_edge.judging.stays import StayCutter
from modeswarm_edge.protocol.baseline import Baseline
from modeswarm_edge.protocol.channels import order_of, places_of
from modeswarm_edge.protocol.journal import Alarm
from modeswarm_edge.protocol.model import NO_MODE, FleetModel
from modeswarm_edge.rows.track import Clock
from modeswarm_host.history.stays import Stays
from modeswarm_host.replay.reading import DeviceBlock
from modeswarm_host.replay.spooling import Origin


@dataclass(frozen=True)
class RowLabels:
    """In the order in which the files have the rows."""

    times: np.ndarray
    modes: np.ndarray
    scores: np.ndarray
    is_alarmed: np.ndarray


@dataclass(frozen=True)
class Judged:
    """One device. Where it has no clock, the times of its stays and alarms are row numbers."""

    device: str
    clock: Clock
    fits: bool  # it has the model's channels
    stays: Stays
    alarms: list[Alarm]
    samples: int
    alarmed_samples: int
    rows: RowLabels | None


def judge_blocks(
    blocks: Iterable[DeviceBlock],
    settings: config.Config,
    model: FleetModel,
    baseline_of: Callable[[str], Baseline],
    keeps_rows: bool,
) -> Iterator[Judged]:
    # Without --device-by, a device's blocks follow each other, so only one device's labels are in memory.
    batches: Iterable[Iterable[DeviceBlock]] = [blocks]
    if not settings.source.device_by:
        batches = (batch for _, batch in groupby(blocks, key=lambda each: each.device))
    for batch in batches:
        followers: dict[str, _Follower] = {}
        for each in batch:
            if each.device not in followers:
                judge = Judge(model, baseline_of(each.device))
                followers[each.device] = _Follower(each.origin, settings.learner, model, judge, keeps_rows)
            followers[each.device].take(each)
        yield from (follower.finish(device) for device, follower in followers.items())


class _Follower:
    def __init__(
        self, origin: Origin, learner: config.Learner, model: FleetModel, judge: Judge, keeps_rows: bool
    ) -> None:
        self._judge = judge
        self._cutter = StayCutter()
        self._clock = origin.clock
        self._channels = origin.channels
        self._windows = Windows(origin.channels, learner.window, learner.features)
        self._places = places_of(model.channels, self._windows.channels)
        self._width = len(model.channels)
        self._stays: list[Stays] = []
        self._rows_seen = 0
        self._samples = 0
        self._alarmed_samples = 0
        self._rows = _RowKeeper() if keeps_rows else None

    def take(self, each: DeviceBlock) -> None:
        block = each.block
        if self._rows:
            self._rows.note(each)
        if self._clock == Clock.NONE:
            block = block._replace(
                times=self._rows_seen + np.arange(len(block.rows), dtype=float), elapsed=np.ones(len(block.rows))
            )
        self._rows_seen += len(block.rows)
        block = block.only_usable()
        rows = block.rows[:, order_of(self._channels, each.origin.channels)]
        self._see(self._windows.push_timed(rows, block.times, block.elapsed))

    def finish(self, device: str) -> Judged:
        if not self._samples and len(self._windows.waiting):
            self._see(Samples(self._windows.describe_unfinished(), times=np.zeros(1), elapsed=np.zeros(1)))
        last = self._cutter.finish()
        return Judged(
            device,
            self._clock,
            fits=bool(self._places),
            stays=Stays.joined([*self._stays, Stays.of(last, self._width)]),
            alarms=self._judge.alarms,
            samples=self._samples,
            alarmed_samples=self._alarmed_samples,
            rows=self._rows.labels(self._windows.size) if self._rows else None,
        )

    def _see(self, samples: Samples) -> None:
        count = len(samples.times)
        self._samples += count
        judgement = Judgement(np.full(count, NO_MODE), np.zeros(count), np.zeros(count, bool))
        if self._places:
            samples = samples._replace(values=samples.values[:, self._places])
            judgement = self._judge.see(samples)
            self._stays.append(Stays.of(self._cutter.push(samples, judgement.modes), self._width))
        self._alarmed_samples += int(judgement.is_alarmed.sum())
        if self._rows:
            self._rows.judgements.append(judgement)


class _RowKeeper:
    def __init__(self) -> None:
        self.judgements: list[Judgement] = []
        self._addresses: list[str] = []
        self._times: list[np.ndarray] = []
        self._usable: list[np.ndarray] = []
        self._positions: list[np.ndarray] = []

    def note(self, each: DeviceBlock) -> None:
        block, origin = each.block, each.origin
        if origin.address not in self._addresses[-1:]:
            self._addresses.append(origin.address)
        self._times.append(block.times)
        self._usable.append(block.usable)
        # A long table's rows are no lines, so they stay in time order.
        self._positions.append(len(self._addresses) * 2**40 + block.lines * (not origin.is_long))

    def labels(self, window: int) -> RowLabels:
        """Rows after the last whole window have its verdict. An unusable row has no mode, but an alarm goes on."""
        usable = np.concatenate(self._usable)
        none = Judgement(np.array([NO_MODE]), np.zeros(1), np.zeros(1, bool))
        modes, scores, is_alarmed = map(np.concatenate, zip(none, *self.judgements, strict=True))
        samples = np.minimum((np.cumsum(usable) + window - 1) // window, len(modes) - 1)
        order = np.argsort(np.concatenate(self._positions), kind="stable")
        samples = samples[order]
        return RowLabels(
            times=np.concatenate(self._times)[order],
            modes=np.where(usable[order], modes[samples], NO_MODE),
            scores=scores[samples],
            is_alarmed=is_alarmed[samples],
        )
