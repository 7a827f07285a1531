"""Answers the host's questions from the archive. An answer is worked out in steps, and the last gives its bytes."""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.agent.device import Device
from modeswarm_edge.archive.archive import Archive
from modeswarm_edge.archive.chunks import Chunk, Filed, Head, Timing, readable
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.engine import Engine
from modeswarm_edge.judging.stays import StayCutter
from modeswarm_edge.judging.trying import Trial
from modeswarm_edge.protocol.channels import renamed, shared_places, widened
from modeswarm_edge.protocol.envelope import LARGEST_MESSAGE
from modeswarm_edge.protocol.evidence import encode_evidence
from modeswarm_edge.protocol.plan import Plan, decode_plan
from modeswarm_edge.protocol.questions import MOST_STRETCHES, Answer, Ask, encode_answer, few_spans, is_within
from modeswarm_edge.protocol.readings import Readings, encode_readings
from modeswarm_edge.protocol.snapshot import Snapshot, encode_snapshot, most_prototypes
from modeswarm_edge.rows.block import Block

Steps = Iterator[bytes | None]

_MOST_ROWS = 2000  # of readings
# So that prototypes are no raw readings by another name
_SAMPLES_A_PROTOTYPE = 8
_FEWEST_SAMPLES = 3


class Answerer:
    """Answers the host's questions from the archive. `plan` is the one in force, whose channels the answers have."""

    def __init__(
        self, archive: Archive, plan: Plan, offset_of: Callable[[Head], float], may_send_readings: bool
    ) -> None:
        self._archive = archive
        self._model = plan.model
        self._offset_of = offset_of
        self._may_send_readings = may_send_readings

    def answer(self, ask: Ask) -> Steps:
        if ask.wants == "readings":
            return self._readings(ask) if self._may_send_readings else iter(())
        return {"prototypes": self._prototypes, "hours": self._hours, "alarms": self._alarms}[ask.wants](ask)

    def _listed(self, ask: Ask) -> Iterator[Filed | Chunk]:
        for each in self._archive.listed():
            head, offset = each.head, self._offset_of(each.head)
            is_usable = head.timing != Timing.NONE and (
                head.timing != Timing.TRACE or ask.wants not in ("hours", "alarms")
            )
            if is_usable and head.start + offset <= ask.end and head.end + offset >= ask.start:
                yield each

    def _wanted(self, ask: Ask, chunk: Chunk) -> Samples:
        samples = chunk.samples._replace(times=chunk.samples.times + self._offset_of(chunk.head))
        inside = (samples.times >= ask.start - 1e-4) & (samples.times <= ask.end + 1e-4)
        return samples.take(inside & is_within(samples.times, ask.periods, ask.exceptions))

    def _places(self, head: Head) -> dict[int, int]:
        return shared_places(self._model.channels, renamed(head.channels, self._model.aliases))

    def _readings(self, ask: Ask) -> Steps:
        channels, listed = self._model.channels, list(self._listed(ask))
        room = LARGEST_MESSAGE - 100 - sum(len(f"{name}{unit}".encode()) + 2 for name, unit in channels)
        rows = min(_MOST_ROWS, room // (8 + 4 * len(channels)))
        parts = [Readings(channels, np.empty(0), np.empty((0, len(channels))))]
        for each in listed:
            head, places = each.head, self._places(each.head)
            if len(listed) > rows and head.extremes:  # so many that a chunk is no wider than a point of the plot
                times = np.array([head.start, head.end]) + self._offset_of(head)
                extremes = np.frombuffer(head.extremes, "<f4").reshape(2, -1)
                parts.append(Readings(channels, times, widened(extremes, places, len(channels)), is_thinned=True))
                continue
            for values, times, _ in (self._wanted(ask, chunk) for chunk in readable([each])):
                part = Readings(channels, times, widened(values, places, len(channels)), head.timing == Timing.TRACE)
                parts.append(part.at_most(max(20, 20 * rows // len(listed), rows * (len(listed) < 20))))
            yield None
        yield encode_readings(Readings.joined(parts).at_most(rows)._replace(number=ask.number))

    def _prototypes(self, ask: Ask) -> Steps:
        """Learn the samples that have most of the model's channels."""
        listed = list(self._listed(ask))
        places = max((self._places(each.head) for each in reversed(listed)), key=len, default={})
        channels = tuple(self._model.channels[place] for place in places)
        chunks = (chunk for chunk in readable(listed) if self._places(chunk.head).keys() == places.keys() != set())
        blocks = ((self._wanted(ask, chunk), list(self._places(chunk.head).values())) for chunk in chunks)
        capacity = min(config.Learner().capacity, most_prototypes(channels) // 2)
        first: list[tuple[Samples, list[int]]] = []
        count = 0
        while count < _SAMPLES_A_PROTOTYPE * capacity and (block := next(blocks, None)):
            first += [block] if len(block[0].times) else []
            count += len(block[0].times)
            yield None
        if count < _FEWEST_SAMPLES:
            yield encode_answer(Answer(ask.number))
            return
        device = Device(channels, config.load(learner__capacity=max(2, min(capacity, count // _SAMPLES_A_PROTOTYPE))))
        for (values, times, elapsed), order in chain(first, blocks):
            device.learn(Block.untimed(values[:, order])._replace(times=times, elapsed=elapsed), channels)
            yield None
        snapshot = _without_lone_samples(device.snapshot())
        sent = (encode_snapshot(snapshot), encode_evidence(snapshot)) if snapshot else ()
        yield encode_answer(Answer(ask.number, *sent))

    def _hours(self, ask: Ask) -> Steps:
        plan = decode_plan(ask.plan)
        engine, cutter = Engine(plan.model, plan.baseline, keeps_excerpts=False), StayCutter()
        edges = np.r_[ask.start, np.clip(np.ravel(sorted(ask.exceptions)), ask.start, ask.end), ask.end]
        seconds: dict[int, float] = {}
        spans, last = [np.empty((0, 2))], None
        for head, samples in readable(self._listed(ask)):
            parts = [cutter.finish(last.last_seconds)] if last and last.source != head.source else []
            samples, last = samples._replace(times=samples.times + self._offset_of(head)), head
            parts.append(cutter.push(samples, engine.push(samples, head.channels).judgement.modes, head.channels))
            for stays in filter(None, parts):
                owners, period, overlaps = stays.overlaps(edges)
                for mode in np.unique(stays.mode).tolist():
                    seconds[mode] = seconds.get(mode, 0) + float(
                        overlaps @ ((period % 2 == 0) & (stays.mode[owners] == mode))
                    )
                spans.append(stays.spans)
            yield None
        yield encode_answer(Answer(ask.number, seconds=seconds, spans=few_spans(np.vstack(spans), MOST_STRETCHES)))

    def _alarms(self, ask: Ask) -> Steps:
        trial = Trial(decode_plan(ask.plan))
        for chunk in readable(self._listed(ask)):
            trial.push(self._wanted(ask, chunk), chunk.head.channels)
            yield None
        yield encode_answer(Answer(ask.number, tally=trial.tally))


def _without_lone_samples(snapshot: Snapshot) -> Snapshot | None:
    summary = snapshot.summary
    kept = summary.weights >= _FEWEST_SAMPLES
    if not kept.any() or not summary.evidence:
        return None
    evidence = summary.evidence._replace(
        seconds=summary.evidence.seconds[kept], hop_pairs=np.empty((0, 2), int), hop_counts=np.empty(0)
    )
    figures = {name: getattr(summary, name)[kept] for name in ("prototypes", "spreads", "weights", "leaps")}
    summary = summary._replace(**figures, current=0, evidence=evidence)
    return Snapshot(snapshot.stamp, snapshot.samples, snapshot.channels, summary)
