"""Works out the results of recordings. `analyse` returns them as tables, and `replay` and `check` print them."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cache, cached_property

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.alarms import QUIET_KIND
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.plan import PLAN, Plan, encode_plan
from modeswarm_edge.rows.balance import Balance
from modeswarm_edge.rows.block import Clock
from modeswarm_edge.rows.zones import find_zone
from modeswarm_edge.sources.wording import counted, printable
from modeswarm_host.alarms.incidents import Circumstances, Member, follow_incidents
from modeswarm_host.alarms.norms import is_too_short
from modeswarm_host.alarms.rhythm import rhythm_of
from modeswarm_host.alarms.worth import Worth
from modeswarm_host.counting.settings import CountSettings, Knowledge, TaughtRule
from modeswarm_host.fleet.accepting import context_of
from modeswarm_host.fleet.editing import accept_all, tell
from modeswarm_host.fleet.group import Group
from modeswarm_host.fleet.planning import as_followed
from modeswarm_host.history.cycles import CycleRules
from modeswarm_host.history.periods import Grouping
from modeswarm_host.history.running import Running, by_shift, running
from modeswarm_host.history.usage import Usage, usage
from modeswarm_host.replay.examples import with_examples
from modeswarm_host.replay.hours import axis_of, balance_of, periods_of_devices, unknown_stretches
from modeswarm_host.replay.labels import Judged, judge_blocks
from modeswarm_host.replay.merging import DeviceBlock
from modeswarm_host.replay.pipeline import Replay, replay
from modeswarm_host.replay.questions import QuestionsView, asked_devices, find_questions
from modeswarm_host.replay.reading import RecordingReader
from modeswarm_host.replay.recordings import Recording
from modeswarm_host.replay.samples import only_within, samples_of
from modeswarm_host.replay.worth import worth_of_recordings
from modeswarm_host.views.alarms import AlarmsView, alarm_view
from modeswarm_host.views.cycles import CyclesView, programmes_view, rules_of
from modeswarm_host.views.findings import Finding, findings_view
from modeswarm_host.views.group import GroupView
from modeswarm_host.views.incidents import IncidentsView, incident_view

log = logging.getLogger(__name__)

_WEEK = 7 * 86_400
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
class BaselineFigures:
    """Says how the good recordings fare when they are judged by themselves. `alarms_a_week` is null without times.

    `worth` is the fairer test, on readings that the baseline had not seen. It is null if they were too few.
    """

    samples: int
    too_short: bool
    alarms: int
    share_alarmed: float
    alarms_a_week: float | None
    worth: Worth | None


@dataclass(frozen=True)
class Checked:
    alarms: AlarmsView
    incidents: IncidentsView
    figures: BaselineFigures
    with_own_baseline: set[str]
    failures: list[str]  # why some recordings were not judged


@dataclass(frozen=True)
class Results:
    replay: Replay
    view: GroupView
    devices: list[Judged]
    zone: tzinfo | None
    balance: Balance
    checked: Checked | None = None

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
        told, resting, rules = self.view.knowledge, self.view.resting, self._cycle_rules
        owns = periods_of_devices(self.devices, by, self.zone, told.shifts)
        return [
            row
            for each, periods in owns
            for row in running(each.device, each.stays, resting, rules, periods, told.price)
        ]

    def shifts(self) -> list[Running]:
        """Return the running time of each device in each named shift, over all its turns."""
        told, resting, rows = self.view.knowledge, self.view.resting, []
        for each, periods in periods_of_devices(self.devices, "shift", self.zone, told.shifts):
            rows += by_shift(running(each.device, each.stays, resting, self._cycle_rules, periods, told.price), periods)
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
    learned = _learn(job, recordings)
    devices = list(
        _handing_rows_over(job, _judged(job, learned.group, job.reader.read(recordings), bool(job.take_rows)))
    )
    return Results(
        learned,
        _view_of(learned.group, devices),
        devices,
        _zone_of(job),
        balance_of(job.reader.balances.values(), devices),
    )


def check(job: Job, good: Sequence[Recording], later: Sequence[Recording]) -> Results:
    """Learn the good recordings, accept all their modes, and judge the later ones."""
    reader, learned = job.reader, _learn(job, good, later)
    if job.may_start_processes:
        reader.read_ahead(later, like_earlier=True)
    group, channels = learned.group, learned.group.registry.channels
    accept_all(group)
    if (plan := group.plan()) and len(encode_plan(plan)) > PLAN.largest:
        raise Refusal("the baseline is too large for a gateway; pick fewer channels with --channel")
    knowledge = job.count_settings.knowledge

    def good_blocks() -> Iterator[DeviceBlock]:
        return only_within(reader.read(good), knowledge.normal_periods, knowledge.exceptions)

    good_devices = list(_judged(job, group, good_blocks(), keeps_rows=False))
    for mode in group.registry.current:
        mode.rhythm = rhythm_of(mode.id, mode.id in group.registry.resting, [each.stays for each in good_devices])
    group.registry.worth = worth_of_recordings(group, good_blocks, job.settings, good_devices)
    figures = _baseline_figures(good_devices, len(channels), group.registry.worth)
    if figures.worth and figures.worth.needs_attention:
        log.warning("%s", figures.worth.sentence)
    for name in (channels[place].name for place in context_of(group.registry)):
        if name.casefold() not in map(str.casefold, group.registry.settings.knowledge.context_channels):
            log.info(
                "%s seems to be the weather, so it raises no alarm; counted_channels overrules that", printable(name)
            )
    if figures.too_short:
        samples = counted(figures.samples, "sample")
        log.warning("the baseline has only %s, too few to trust; give it a longer good recording", samples)

    reader.refusals.clear()
    judging = _judged(job, group, reader.read(later, like_earlier=True), bool(job.take_rows))
    devices = list(_handing_rows_over(job, judging))
    lack = f"lacks a channel of the baseline, which has {', '.join(map(str, channels[:12]))}"
    failures = [*map(str, reader.refusals.values()), *(f"{each.device!r} {lack}" for each in devices if not each.fits)]
    devices = [each for each in devices if each.fits]
    for address, books in reader.balances.items():
        if 2 * books.rows_used < books.rows_read:
            failures.append(f"most rows of {address}: {books.sentences[0]}")
    if not devices:
        raise Refusal(failures[0])
    for failure in failures:
        log.warning("not judged: %s", failure)
    checked = Checked(
        *_alarms_and_incidents(devices, learned.group),
        figures,
        set(group.own_norms) if len(group.devices) > 1 or figures.too_short else set(group.devices),
        failures,
    )
    balance = balance_of(reader.balances.values(), devices)
    return Results(learned, _view_of(learned.group, good_devices), devices, _zone_of(job), balance, checked)


def _learn(job: Job, recordings: Sequence[Recording], later: Sequence[Recording] = ()) -> Replay:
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


def _judged(job: Job, group: Group, blocks: Iterable[DeviceBlock], keeps_rows: bool) -> Iterator[Judged]:
    """Judge each device by the group's plan, as its gateway would."""
    plan, terms = group.plan(), group.registry.interpretation

    @cache
    def with_norms(own_norms: bytes | None) -> Plan:
        assert plan
        return as_followed(plan, own_norms)

    judging = judge_blocks(blocks, job.settings, lambda device: with_norms(group.own_norms.get(device)), keeps_rows)
    return (each.read_by(terms) for each in judging)


def _handing_rows_over(job: Job, devices: Iterable[Judged]) -> Iterator[Judged]:
    for judged in devices:
        if job.take_rows:
            job.take_rows(judged)
        streams = job.reader.streams[judged.device].values()
        notices = tuple(text for stream in streams for text in stream.notices)
        causes = [*judged.unknown, *(each for stream in streams for each in stream.unknown)]
        unknown = () if judged.clock == Clock.NONE else tuple(unknown_stretches(judged.stays, causes))
        yield replace(judged, rows=None, notices=notices, unknown=unknown)


def _view_of(group: Group, devices: Sequence[Judged]) -> GroupView:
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


def _baseline_figures(devices: list[Judged], width: int, worth: Worth | None) -> BaselineFigures:
    devices = [each for each in devices if each.fits and each.samples]
    samples = sum(each.samples for each in devices)
    alarms = sum(alarm.kind != QUIET_KIND for each in devices for alarm in each.alarms)
    seconds = sum(float(each.stays.seconds.sum()) for each in devices)
    return BaselineFigures(
        samples,
        too_short=is_too_short(samples, width),
        alarms=alarms,
        share_alarmed=sum(each.alarmed_samples for each in devices) / samples,
        alarms_a_week=None if axis_of(devices) == "rows" or not seconds else round(alarms * _WEEK / seconds, 2),
        worth=worth,
    )


def _zone_of(job: Job) -> tzinfo | None:
    return find_zone(job.count_settings.knowledge.timezone or job.settings.source.timezone)


def _alarms_and_incidents(devices: list[Judged], group: Group) -> tuple[AlarmsView, IncidentsView]:
    registry, members = group.registry, {each.device: list[Member]() for each in devices}
    in_order = sorted(((each, alarm) for each in devices for alarm in each.alarms), key=lambda pair: pair[1].start)
    alarms, incidents = [], []
    for number, (each, alarm) in enumerate(in_order, 1):
        alarms.append(alarm_view(number, each.device, alarm, registry.reason_of(alarm, each.clock != Clock.NONE)))
        members[each.device].append(Member(number, alarm))
    for each in devices:
        services = [time for device, time in registry.settings.knowledge.services if device == each.device]
        circumstances = Circumstances(each.stays, [channel.name for channel in registry.channels], services)
        own = follow_incidents(each.device, members[each.device], circumstances, stored={})
        incidents += [incident_view(incident, registry, each.clock != Clock.NONE) for incident in own]
    incidents.sort(key=lambda each: (each.end is not None, -each.severity, each.id))
    return AlarmsView.of(alarms), IncidentsView(incidents, len(incidents), sum(each.end is None for each in incidents))
