"""Judges every sample of one stream, and turns what the kernel raises into alarms with a start, an end and a reason.

It gives the same answers however the stream is cut into blocks.
"""

import zlib
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging import kernel
from modeswarm_edge.judging.blame import blame_readings, blame_wear
from modeswarm_edge.judging.following_rules import RuleFollower, SwitchMemory
from modeswarm_edge.judging.layout import State
from modeswarm_edge.judging.moments import Moments
from modeswarm_edge.judging.state import all_norms, build_state
from modeswarm_edge.kernels.blocks import address_of
from modeswarm_edge.protocol.alarms import Alarm, Blame, Excerpt
from modeswarm_edge.protocol.baseline import Baseline, Norm
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.model import FleetModel
from modeswarm_edge.protocol.rules import ruled_modes

_EXCERPT_SAMPLES = 90
_LATE_SAMPLES = 30  # of an excerpt, which come after its alarm's start
_ALARMS = kernel.READINGS | kernel.STAY | kernel.STARTS
_WATCHES = kernel.READINGS, kernel.STAY, kernel.STARTS, kernel.WEAR


class Judgement(NamedTuple):
    """Holds the mode, the score and the state of alarm of each sample."""

    modes: np.ndarray
    scores: np.ndarray  # 1 is the edge of what is normal
    is_alarmed: np.ndarray


@dataclass(frozen=True)
class JudgeMemory:
    """Holds what the judge keeps through a new model or a restart."""

    drifts: dict[int, list[float]]  # by a checksum of the norm's centre
    visit: int = NO_MODE
    visit_seconds: float = 0.0
    anchors: dict[int, list[float]] = field(default_factory=dict)  # the drifts just after the last service
    serviced_at: float = 0.0
    slack: dict[int, list[float]] = field(default_factory=dict)  # by a checksum of all the norms
    relearned: dict[int, int] = field(default_factory=dict)  # samples since that service, of norms that need more
    switches: dict[str, SwitchMemory] = field(default_factory=dict)  # of the rules


class Judge:
    """Judges one stream, and adds each alarm to `alarms` as it starts. It changes an alarm until that has an end."""

    def __init__(
        self, model: FleetModel, baseline: Baseline, memory: JudgeMemory | None = None, keeps_excerpts: bool = True
    ) -> None:
        self._keeps_excerpts = keeps_excerpts
        self.alarms: list[Alarm] = []
        self._open: dict[int, Alarm] = {}  # by watch
        self._recent = Samples(np.empty((0, len(model.channels))), np.empty(0), np.empty(0))
        self._moments: Moments | None = None  # of the samples in the open alarm of readings
        self._awaited = 0  # samples that its excerpt still lacks
        self._explained = 0.0  # the loudness of the sample that its reason quotes
        self._worst_mode = NO_MODE  # of that sample
        self._causes_since = 0  # as the stream had it, when it started
        self._slack = np.empty(0)  # likewise
        self._known: set[str] = set()  # the channels that were wrong before that
        memory = memory or JudgeMemory({})
        self._rules = RuleFollower(model.rules, memory.switches)
        self._take(model, baseline, memory)

    @property
    def is_alarmed(self) -> bool:
        return bool(self._stream["raised"] & _ALARMS)

    @property
    def score(self) -> float:
        return float(self._stream["score"])

    def remember(self) -> JudgeMemory:
        visit = self._stream["visit"]
        return JudgeMemory(
            drifts=dict(zip(map(_checksum, self._norms), self._state.drifts.tolist(), strict=True)),
            visit=NO_MODE if visit == NO_MODE else int(self._state.modes["id"][visit]),
            visit_seconds=float(self._stream["visit_seconds"]),
            anchors={
                _checksum(norm): row.tolist()
                for norm, row in zip(self._norms, self._state.anchors, strict=True)
                if row.any()
            },
            serviced_at=self.serviced_at,
            slack={_checksum(*self._norms): slack.tolist()} if (slack := self._state.slack.T.ravel()).any() else {},
            relearned={
                _checksum(norm): samples
                for norm, samples in zip(self._norms, self._state.relearned.tolist(), strict=True)
                if samples >= 0
            },
            switches=self._rules.remember(),
        )

    def renew(self, model: FleetModel, baseline: Baseline) -> np.ndarray:
        """Take another model of the same channels, and judge the latest samples again by it. Return their modes.

        An alarm that this ends, ends now. One that it would raise starts with the next samples, if they bear it out.
        """
        memory, old = self.remember(), self._state
        self._take(model, baseline, replace(memory, visit=NO_MODE))
        recent = self._recent
        follower = RuleFollower(model.rules, {})
        judgement = _empty_judgement(self._state, follower.push(recent))
        self._rules = RuleFollower(model.rules, follower.remember() | memory.switches)
        done = 0
        while done < len(recent.times):
            done += self._run(recent, judgement, done, len(recent.times))
        self._restore(memory)
        _keep_rhythm(old, self._state)
        for watch in [watch for watch in self._open if not self._stream["raised"] & watch]:
            self._end(watch)
        self._stream["raised"] &= sum(self._open)
        self._causes_since = int(self._stream["causes_since"])
        self._slack = self._state.slack.copy()
        return judgement.modes

    def relearn(self, serviced_at: float) -> None:
        """Take the levels of each mode from the next samples, since the machine has been serviced."""
        self.end_alarms()
        self.serviced_at = serviced_at
        self._state.relearned[:] = self._state.slack[:] = self._state.shifts[:] = self._state.shifted_samples[:] = 0
        self._state.smoothed[:] = self._state.trends[:] = self._state.unrest[:] = self._stream["raised"] = 0

    def end_alarms(self) -> None:
        for watch in list(self._open):
            self._end(watch)

    def see(self, samples: Samples) -> Judgement:
        count = len(samples.times)
        samples = Samples(*(np.require(each, float, ("C", "A")) for each in samples))
        judgement = _empty_judgement(self._state, self._rules.push(samples))
        done = 0
        while done < count:
            before = int(self._stream["raised"])
            stop = min(count, done + self._awaited) if self._awaited else count
            rows = slice(done, done + self._run(samples, judgement, done, stop))
            done = rows.stop
            judgement.is_alarmed[rows] = before & _ALARMS
            judgement.is_alarmed[done - 1] = self.is_alarmed
            self._follow(samples.take(rows), judgement.modes[rows], before)
        return judgement

    def _take(self, model: FleetModel, baseline: Baseline, memory: JudgeMemory) -> None:
        self._channels = model.channels
        self._norms = all_norms(model, baseline)
        self._block, self._state = build_state(model, baseline, self._norms)
        own_modes = np.array([norm.mode for norm in self._norms], int)
        self._state.norm_modes[:] = ruled_modes(model.rules, self._state.centres, otherwise=own_modes)
        self._stream = self._state.stream[0]
        self._restore(memory)

    def _restore(self, memory: JudgeMemory) -> None:
        self.serviced_at = memory.serviced_at
        self._state.slack.T.flat[:] = memory.slack.get(_checksum(*self._norms), 0)
        self._state.relearned[:] = [memory.relearned.get(_checksum(norm), -1) for norm in self._norms]
        for drifts, anchors, norm in zip(self._state.drifts, self._state.anchors, self._norms, strict=True):
            drifts[:] = memory.drifts.get(_checksum(norm), 0)
            anchors[:] = memory.anchors.get(_checksum(norm), 0)
        for row in np.flatnonzero(self._state.modes["id"] == memory.visit):
            self._stream["visit"] = row
            self._stream["visit_seconds"] = memory.visit_seconds

    def _run(self, samples: Samples, judgement: Judgement, start: int, stop: int) -> int:
        rows = slice(start, stop)
        given = samples.values[rows], samples.elapsed[rows]
        return _judge_rows(self._block, self._state, *given, judgement.modes[rows], judgement.scores[rows])

    def _follow(self, judged: Samples, modes: np.ndarray, before: int) -> None:
        """Start, lengthen and end the alarms. Of these samples, only the last can have started or ended one."""
        last = judged.take(slice(-_EXCERPT_SAMPLES, None))
        self._recent = Samples(*map(np.concatenate, zip(self._recent, last, strict=True)))
        self._recent = self._recent.take(slice(-_EXCERPT_SAMPLES, None))
        raised = int(self._stream["raised"])
        if alarm := self._open.get(kernel.READINGS):
            self._lengthen(alarm, judged, modes)
            if self._stream["causes_since"] != self._causes_since:  # one alarm has one set of causes
                self._end(kernel.READINGS)
                self._known = {blame.name for blame in alarm.channels}
                before &= ~kernel.READINGS
        if stay := self._open.get(kernel.STAY):
            stay.seconds += float(judged.elapsed.sum())
        for watch in _WATCHES:
            if raised & ~before & watch:
                self._open[watch] = self._start(watch, int(modes[-1]))
                self.alarms.append(self._open[watch])
            elif not raised & watch and watch in self._open:
                self._end(watch)

    def _lengthen(self, alarm: Alarm, judged: Samples, modes: np.ndarray) -> None:
        assert self._moments
        if self._stream["causes_since"] == self._causes_since and self._stream["worst_loudness"] > self._explained:
            self._explain_readings(alarm)
        self._moments.add(judged.values, modes)
        self._moments.describe(alarm, (alarm.mode, self._worst_mode, NO_MODE))
        if self._awaited:
            self._awaited -= len(judged.times)
            self._early = self._recent
        alarm.excerpt = self._excerpt(alarm)

    def _start(self, watch: int, latest_mode: int) -> Alarm:
        now, state, stream = float(self._recent.times[-1]), self._state, self._stream
        if watch == kernel.STAY:
            mode = state.modes[stream["visit"]]
            seconds, limit = float(stream["visit_seconds"]), float(mode["longest_stay"])
            return Alarm("stay", now, int(mode["id"]), seconds=seconds, limit=limit)
        if watch == kernel.STARTS:
            mode = state.modes[stream["hurried_mode"]]
            return Alarm(
                "starts", now, int(mode["id"]), seconds=float(mode["cycle"]), limit=float(mode["shortest_cycle"])
            )
        if watch == kernel.WEAR:
            worn_mode = int(state.norm_modes[stream["worn_norm"]])
            return Alarm("wear", now, worn_mode, channels=blame_wear(state, self._channels))
        alarm = Alarm("reading", now, NO_MODE)
        self._explain_readings(alarm)
        self._early = self._recent  # the samples around its start
        self._causes_since = int(stream["causes_since"])
        self._slack = state.slack.copy()
        alarm.excerpt = self._excerpt(alarm)
        self._moments = Moments(self._recent.values[-1])
        self._moments.add(self._recent.values[-1:], np.array([latest_mode]))
        self._moments.describe(alarm, (alarm.mode, self._worst_mode, NO_MODE))
        self._awaited = _LATE_SAMPLES
        return alarm

    def _end(self, watch: int) -> None:
        alarm = self._open.pop(watch)
        alarm.end = max(alarm.start, float(self._recent.times[-1]))  # the source's clock may have stepped back
        if watch == kernel.READINGS:
            self._moments = None
            self._awaited = 0
            self._known = set()
            alarm.has_settled = any(map(self._has_settled, alarm.channels[:1]))

    def _has_settled(self, blame: Blame) -> bool:
        """Say whether the limit of a channel's reading, or of its relation, has moved out since the alarm started."""
        tests = slice([channel.name for channel in self._channels].index(blame.name), None, len(self._channels))
        side = int(blame.value > blame.expected)
        return bool((self._state.slack[side, tests] > self._slack[side, tests]).any())

    def _explain_readings(self, alarm: Alarm) -> None:
        state, stream = self._state, self._stream
        self._explained = float(stream["worst_loudness"])
        alarm.kind, alarm.channels = blame_readings(state, self._channels, self._known)
        alarm.mode = int(state.norm_modes[stream["worst_norm"]])
        self._worst_mode = NO_MODE if stream["worst_mode"] == NO_MODE else int(state.modes["id"][stream["worst_mode"]])
        if self._worst_mode != NO_MODE and state.modes["is_unaccepted"][stream["worst_mode"]]:
            alarm.kind = "mode"
            alarm.mode = self._worst_mode
        alarm.rule = ""
        if alarm.kind != "mode" and len(self._channels) >= kernel.FEWEST_ZEROS and not state.worst_sample.any():
            alarm.kind, alarm.channels = "reading", []
            alarm.rule = "every channel reads 0, as when a logger has no readings"

    def _excerpt(self, alarm: Alarm) -> Excerpt | None:
        if not self._keeps_excerpts:
            return None
        names = [channel.name for channel in self._channels]
        columns = (self._early.values[:, names.index(blame.name)] for blame in alarm.channels)
        return Excerpt(
            seconds=(self._early.times - alarm.start).round(3).tolist(),
            values=[[float(f"{value:.7g}") for value in column] for column in columns],
        )


def assign(points: np.ndarray, model: FleetModel) -> np.ndarray:
    """Return the id of the mode in which each point lies, or NO_MODE."""
    block, state = build_state(model, Baseline(model.channels), norms=[])
    judgement = _empty_judgement(state, ruled_modes(model.rules, points, otherwise=np.full(len(points), NO_MODE)))
    _judge_rows(block, state, np.require(points, float, ("C", "A")), np.zeros(len(points)), *judgement[:2])
    return judgement.modes.astype(int)


def _judge_rows(
    block: np.ndarray, state: State, samples: np.ndarray, elapsed: np.ndarray, modes: np.ndarray, scores: np.ndarray
) -> int:
    count = len(samples)
    return kernel.judge_rows.run(
        address_of(block, np.int64, block.shape, is_written=True),
        count,
        address_of(samples, np.float64, (count, len(state.residuals))),
        address_of(elapsed, np.float64, (count,)),
        address_of(modes, np.int32, (count,), is_written=True),
        address_of(scores, np.float64, (count,), is_written=True),
    )


def _keep_rhythm(old: State, new: State) -> None:
    """Take over how often each mode starts, since the latest samples are too few to tell that."""
    stream, modes = new.stream[0], new.modes
    stream["seconds"] = old.stream["seconds"][0]
    for mode in modes:
        same = (old.modes["id"] == mode["id"]) & (old.modes["shortest_cycle"] == mode["shortest_cycle"])
        mode["started_at"] = old.modes["started_at"][same].max(initial=-np.inf)
        mode["cycle"] = old.modes["cycle"][same].min(initial=4 * mode["shortest_cycle"])
    is_hurried = modes["cycle"] < modes["shortest_cycle"]
    is_too_long = stream["visit_seconds"] > modes["longest_stay"][stream["visit"]]
    stream["hurried_mode"] = is_hurried.argmax()
    stream["raised"] &= kernel.READINGS | kernel.WEAR
    stream["raised"] |= kernel.STAY * is_too_long | kernel.STARTS * is_hurried.any()


def _empty_judgement(state: State, ruled: np.ndarray) -> Judgement:
    """Return a judgement for the kernel to fill. `ruled` has the mode that a rule gives each sample, or NO_MODE."""
    rows, has_rule = ruled.astype(np.int32), ruled != NO_MODE
    rows[has_rule] = np.searchsorted(state.modes["id"], ruled[has_rule])
    return Judgement(rows, np.empty(len(rows)), np.empty(len(rows), bool))


def _checksum(*norms: Norm) -> int:
    return zlib.crc32(b"".join(sorted(norm.centre.tobytes() for norm in norms)))
