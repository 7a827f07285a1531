"""Works out the results of recordings. `analyse` returns them as tables, and `replay` and `check` print them."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cache, cached_property
from typing import TYPE_CHECKING

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.plan import Plan
from modeswarm_edge.rows.balance import Balance
from modeswarm_edge.rows.block import Clock
from modeswarm_edge.rows.zones import find_zone
from modeswarm_edge.sources.wording import printable
from modeswarm_host.counting.settings import CountSettings, Knowledge, TaughtRule
from modeswarm_host.fleet.editing import tell
from modeswarm_host.fleet.group import Group
from modeswarm_host.fleet.planning import as_followed
from modeswarm_host.history.cycles import CycleRules
from modeswarm_host.history.periods import Grouping
from modeswarm_host.history.running import Running, by_shift, running
from modeswarm_host.history.usage import Usage, usage
from modeswarm_host.replay.examples import with_examples
from modeswarm_host.replay.hours import balance_of, periods_of_devices, unknown_stretches
from modeswarm_host.replay.labels import Judged, judge_blocks
from modeswarm_host.replay.merging import DeviceBlock
from modeswarm_host.replay.pipeline import Replay, replay
from modeswarm_host.replay.questions import QuestionsView, asked_devices, find_questions
from modeswarm_host.replay.reading import RecordingReader
from modeswarm_host.replay.recordings import Recording
from modeswarm_host.replay.samples import samples_of
from modeswarm_host.views.cycles import CyclesView, programmes_view, rules_of
from modeswarm_host.views.findings import Finding, findings_view
from modeswarm_host.views.group import GroupView

if TYPE_CHECKING:
    from modeswarm_host.replay.checking import Checked

log = logging.getLogger(__name__)

_LOGGED_CONCERNS = ("mismatch", "odd", "empty_rule", "lost_limit")


@dataclass(frozen=True)
class Job:
    """Describes an analysis. `take_rows` gets one device's labels at a time, so that memory holds no more."""

    reader: RecordingReader
    settings: config.Config
    count_settings: CountSettings
    take_rows: Callable[[Judged], None] | None = None
    with_progress: Callable[[Sequence[Recording]], Iterable[Recording]] = iter
    by_broker: bool = False
    may_start_processes: bool = False


@dataclass(frozen=True)
class Results:
    replay: Replay
    view: GroupView
    devices: list[Judged]
    zone: tzinfo | None
    balance: Balance
    checked: "Checked | None" = None

    @property
    def channels(self) -> tuple[Channel, ...]:
        return self.replay.group.registry.channels

    @cached_property
    def _cycle_rules(self) -> CycleRules:
        return rules_of(self.view, {each.device: each.stays for each in self.devices})

    @cached_property
    def cycles(self) -> CyclesView:
        return programmes_view(self.view, {each.device: each.stays for each in self.devices}, self._cycle_rules)

    @cached_property
    def findings(self) -> list[Finding]:
        return findings_view(self.view, ((each.device, each.stays) for each in self.devices if each.clock.is_unix))

    def usage(self, by: Grouping | None = None) -> list[Usage]:
        """Return the time in each mode by device and period. Where a device has no times, `seconds` are rows."""
        told = self.view.knowledge
        owns = periods_of_devices(self.devices, by, self.zone, told.shifts)
        return [row for each, periods in owns for row in usage(each.device, each.stays, periods, told.price)]

    def running(self, by: Grouping | None = None) -> list[Running]:
        told, line, rules = self.view.knowledge, self.view.line, self._cycle_rules
        owns = periods_of_devices(self.devices, by, self.zone, told.shifts)
        return [
            row for each, periods in owns for row in running(each.device, each.stays, line, rules, periods, told.price)
        ]

    def shifts(self) -> list[Running]:
        """Return the running time of each device in each named shift, over all its turns."""
        told, line, rows = self.view.knowledge, self.view.line, []
        for each, periods in periods_of_devices(self.devices, "shift", self.zone, told.shifts):
            rows += by_shift(running(each.device, each.stays, line, self._cycle_rules, periods, told.price), periods)
        return rows


def ask_about(job: Job, results: Results, recordings: Sequence[Recording]) -> QuestionsView:
    """Return the questions whose answers would teach the most."""
    assert results.view.model
    devices = set(asked_devices(results.view))
    blocks = job.reader.read(each for each in recordings if each.name in devices or job.settings.source.device_by)
    samples = samples_of((each for each in blocks if each.device in devices), job.settings.learner, results.view.model)
    return find_questions(results.view, samples)


def read_knowledge(settings: config.Config) -> Knowledge:
    """Read the config's section [count], which has the same keys as the body of PUT /api/knowledge."""
    known = Knowledge(roles=settings.source.roles)
    if not settings.count:
        return known
    from pydantic import ValidationError  # slow to load

    from modeswarm_host.forms import KnowledgeEdit, edited_knowledge

    try:
        return edited_knowledge(known, KnowledgeEdit.model_validate(settings.count))
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise Refusal(f"the config's [count] is wrong at {faults}; docs/teaching.md lists its settings") from error


def find_modes(job: Job, recordings: Sequence[Recording]) -> Results:
    """Find the recordings' modes, and label their rows."""
    learned = learn_modes(job, recordings)
    devices = list(
        handing_rows_over(job, judged_by(job, learned.group, job.reader.read(recordings), bool(job.take_rows)))
    )
    return Results(
        learned,
        view_of(learned.group, devices),
        devices,
        zone_of(job),
        balance_of(job.reader.balances.values(), devices),
    )


def learn_modes(job: Job, recordings: Sequence[Recording], later: Sequence[Recording] = ()) -> Replay:
    """Find the modes of the recordings. The user's examples may also lie in the `later` ones."""
    learned = replay(job.reader, job.with_progress(recordings), job.settings, job.count_settings, job.by_broker)
    assert learned.group.result
    if job.count_settings.knowledge.examples:
        _teach(job, learned.group, [*recordings, *later])
    wanted, found = job.count_settings.modes, learned.group.result.count.unedited_modes
    if wanted and wanted != found:
        log.warning("no level of the merge tree has %d modes; the nearest has %d", wanted, found)
    for name in job.count_settings.knowledge.resting_names:
        if not any(mode.is_called(name) for mode in learned.group.registry.current):
            modes = ", ".join(f'"{mode.title}"' for mode in learned.group.registry.current)
            raise Refusal(f'there is no mode "{name}" to rest in; the modes are {modes}')
    return learned


def _teach(job: Job, group: Group, recordings: Sequence[Recording]) -> None:
    model = group.model()
    assert group.result and model
    knowledge = group.registry.settings.knowledge
    blocks = (block for each in recordings for block in job.reader.read([each]))
    samples = samples_of(blocks, job.settings.learner, model)
    knowledge = with_examples(replace(knowledge, examples=()), knowledge.examples, samples, group.result)
    for sentence in knowledge.waiting_marks:
        log.warning("%s", printable(sentence))
    for rule in knowledge.rules:
        if isinstance(rule, TaughtRule):
            log.info("%s is where %s", printable(rule.name), printable(rule.when))
    tell(group, knowledge)
    group.finish_count(group.start_count().run(), 0.0)


def judged_by(job: Job, group: Group, blocks: Iterable[DeviceBlock], keeps_rows: bool) -> Iterator[Judged]:
    """Judge each device by the group's plan, as its gateway would."""
    plan, terms = group.plan(), group.registry.interpretation

    @cache
    def with_norms(own_norms: bytes | None) -> Plan:
        assert plan
        return as_followed(plan, own_norms)

    judging = judge_blocks(blocks, job.settings, lambda device: with_norms(group.own_norms.get(device)), keeps_rows)
    return (each.read_by(terms) for each in judging)


def handing_rows_over(job: Job, devices: Iterable[Judged]) -> Iterator[Judged]:
    for judged in devices:
        if job.take_rows:
            job.take_rows(judged)
        streams = job.reader.streams[judged.device].values()
        notices = tuple(text for stream in streams for text in stream.notices)
        causes = [*judged.unknown, *(each for stream in streams for each in stream.unknown)]
        unknown = () if judged.clock == Clock.NONE else tuple(unknown_stretches(judged.stays, causes))
        yield replace(judged, rows=None, notices=notices, unknown=unknown)


def view_of(group: Group, devices: Sequence[Judged]) -> GroupView:
    """Return the group's view, with the shares of these devices' hours."""
    for each in devices:
        group.shares.take_totals(each.device, each.totals)
    view = GroupView.of(group)
    notices = {each.device: each.notices for each in devices}
    view = replace(
        view, devices={name: replace(own, notices=notices.get(name, ())) for name, own in view.devices.items()}
    )
    for concern in view.concerns:
        if concern.kind in _LOGGED_CONCERNS:
            log.warning("%s%s", f"{concern.device!r} " if concern.device else "", concern.text)
    return view


def zone_of(job: Job) -> tzinfo | None:
    return find_zone(job.count_settings.knowledge.timezone or job.settings.source.timezone)
