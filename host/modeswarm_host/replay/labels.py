"""Runs the engine over recordings, and gives each row of their files its mode and its verdict."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.engine import Engine, unjudged
from modeswarm_edge.judging.judge import Judgement
from modeswarm_edge.judging.stays import StayCutter
from modeswarm_edge.protocol.alarms import Alarm
from modeswarm_edge.protocol.channels import Channel, renamed, shared_places
from modeswarm_edge.protocol.constants import NO_MODE, QUARTER
from modeswarm_edge.protocol.plan import Plan
from modeswarm_edge.protocol.stays import Stays
from modeswarm_edge.rows.block import Clock
from modeswarm_edge.rows.stopwatch import Unknown
from modeswarm_host.history.interpretation import Interpretation
from modeswarm_host.history.merging import uncovered
from modeswarm_host.history.totals import Totals
from modeswarm_host.replay.archived import Origin
from modeswarm_host.replay.merging import DeviceBlock
from modeswarm_host.replay.samples import Sampler


@dataclass(frozen=True)
class RowLabels:
    """Holds each row's mode and verdict, in the order in which the files have the rows."""

    times: np.ndarray
    modes: np.ndarray
    scores: np.ndarray
    is_alarmed: np.ndarray


@dataclass(frozen=True)
class Judged:
    """Holds what the engine found for one device.

    Without a clock, the times of its stays and alarms are row numbers.
    """

    device: str
    clock: Clock
    channels: tuple[Channel, ...]  # of its stays
    fits: bool  # it has all of the model's channels
    stays: Stays
    alarms: list[Alarm]
    samples: int
    alarmed_samples: int
    rows: RowLabels | None
    repeated_rows: int  # that another of its files has too
    notices: tuple[str, ...] = ()  # what its hours rest on
    unknown: tuple[Unknown, ...] = ()

    @property
    def totals(self) -> Totals:
        return Totals.of(self.stays, is_timed=self.clock != Clock.NONE)

    def read_by(self, terms: Interpretation) -> "Judged":
        """Return it with its stays in the group's terms, as a host reads them from its history."""
        stays = terms.read(self.channels, self.stays)
        if self.clock == Clock.NONE:
            stays = stays._replace(kilowatts=np.full(len(stays.start), np.nan))
        unknown = self.unknown
        if len(stays.start) < len(self.stays.start):
            untold, _ = uncovered(self.stays, stays.spans)
            causes = (f"{self.channels[place].name} had no value" for place in np.isnan(untold.means).argmax(axis=1))
            unknown += tuple(map(Unknown, untold.start.tolist(), untold.end.tolist(), causes))
        return replace(self, channels=terms.channels, stays=stays, unknown=unknown)


def judge_blocks(
    blocks: Iterable[DeviceBlock], settings: config.Config, plan_for: Callable[[str], Plan], keeps_rows: bool
) -> Iterator[Judged]:
    for device, own in groupby(blocks, key=lambda each: each.device):
        first = next(own)
        follower = _Follower(device, first.origin, settings.learner, plan_for(device), keeps_rows)
        for each in chain([first], own):
            follower.take(each)
        yield follower.finish()


class _Follower:
    def __init__(self, device: str, origin: Origin, learner: config.Learner, plan: Plan, keeps_rows: bool) -> None:
        self._device = device
        self._plan = plan
        self._engine = Engine(plan.model, plan.baseline, device=device)
        self._cutter = StayCutter()
        self._clock = origin.clock
        self._sampler = Sampler(origin, learner)
        self._windows = self._sampler.windows
        self._shared = shared_places(plan.model.channels, renamed(self._windows.channels, plan.model.aliases))
        self._stays = [Stays.empty(len(self._windows.channels))]
        self._alarms: list[Alarm] = []
        self._samples = 0
        self._repeated_rows = 0
        self._alarmed_samples = 0
        self._rows = _RowKeeper() if keeps_rows else None

    def take(self, each: DeviceBlock) -> None:
        if self._rows:
            self._rows.note(each)
        if each.is_repeat:
            self._repeated_rows += int(each.block.usable.sum())
        else:
            self._see(self._sampler.push(each))

    def finish(self) -> Judged:
        if not self._samples and len(self._windows.waiting):
            self._see(Samples(self._windows.describe_unfinished(), times=np.zeros(1), elapsed=np.zeros(1)))
        stays = (
            Stays.joined([*self._stays, *filter(None, [self._cutter.finish(self._sampler.last_seconds)])])
            .whole(QUARTER)
            .in_order()
        )
        return Judged(
            self._device,
            self._clock,
            self._windows.channels,
            fits=len(self._shared) == len(self._plan.model.channels),
            stays=stays._replace(edit=np.full(len(stays.start), self._plan.edit)),
            alarms=self._alarms,
            samples=self._samples,
            alarmed_samples=self._alarmed_samples,
            rows=self._rows.labels(self._windows.size) if self._rows else None,
            repeated_rows=self._repeated_rows,
        )

    def _see(self, samples: Samples) -> None:
        judgement, alarms = self._engine.push(samples, self._windows.channels)
        self._samples += len(samples.times)
        self._alarms += alarms
        self._alarmed_samples += int(judgement.is_alarmed.sum())
        if self._shared:  # another kind of machine has no hours in these modes
            self._stays.append(self._cutter.push(samples, judgement.modes, self._windows.channels))
        if self._rows:
            self._rows.judgements.append(judgement)


class _RowKeeper:
    def __init__(self) -> None:
        self.judgements: list[Judgement] = [unjudged(0)]
        self._file_numbers: dict[str, int] = {}  # by address
        self._notes: list[tuple[np.ndarray, ...]] = []
        self._positions: list[np.ndarray] = []  # of the rows in their files

    def note(self, each: DeviceBlock) -> None:
        block, origin = each.block, each.origin
        number = self._file_numbers.setdefault(origin.address, len(self._file_numbers))
        lines = np.zeros_like(block.lines) if origin.is_long else block.lines  # a long table's rows stay in time order
        self._notes.append((block.times, block.usable, np.full(len(lines), each.is_repeat)))
        self._positions.append(number * 2**40 + lines)

    def labels(self, window: int) -> RowLabels:
        times, usable, is_repeat = map(np.concatenate, zip(*self._notes, strict=True))
        verdicts = Judgement(*map(np.concatenate, zip(*self.judgements, strict=True)))
        if window > 1 or len(verdicts.modes) != len(times):
            verdicts = _of_each_row(verdicts, times, usable, is_repeat, window)
        order = slice(None) if _is_sorted(self._positions) else np.argsort(np.hstack(self._positions), kind="stable")
        return RowLabels(times[order], *(each[order] for each in verdicts))


def _of_each_row(
    verdicts: Judgement, times: np.ndarray, usable: np.ndarray, is_repeat: np.ndarray, window: int
) -> Judgement:
    """Give each row the verdict of its sample.

    Rows after the last whole window have its verdict. An unusable row has no mode, but an alarm goes on.
    """
    modes, scores, is_alarmed = map(np.concatenate, zip(unjudged(1), verdicts, strict=True))
    is_judged = usable & ~is_repeat
    judged_so_far = np.cumsum(is_judged)
    # A repeated moment has the verdict of the row that counted for it.
    judged_so_far[is_repeat] = np.searchsorted(times[is_judged], times[is_repeat], "right")
    samples = np.minimum((judged_so_far + window - 1) // window, len(modes) - 1)
    return Judgement(np.where(usable, modes[samples], NO_MODE), scores[samples], is_alarmed[samples])


def _is_sorted(parts: list[np.ndarray]) -> bool:
    """Tell whether the numbers never fall, without making one array of them."""
    ends = np.concatenate([edge for part in parts for edge in (part[:1], part[-1:])])
    return all((each[1:] >= each[:-1]).all() for each in (ends, *parts))
