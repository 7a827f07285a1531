"""Judges later recordings by good ones, and groups their alarms into incidents."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.alarms import QUIET_KIND
from modeswarm_edge.protocol.plan import PLAN, encode_plan
from modeswarm_edge.rows.block import Clock
from modeswarm_edge.sources.wording import counted, printable
from modeswarm_host.alarms.incidents import Circumstances, Member, follow_incidents
from modeswarm_host.alarms.norms import is_too_short
from modeswarm_host.alarms.rhythm import rhythm_of
from modeswarm_host.alarms.worth import Worth
from modeswarm_host.fleet.accepting import context_of
from modeswarm_host.fleet.editing import accept_all
from modeswarm_host.fleet.group import Group
from modeswarm_host.replay.hours import axis_of, balance_of
from modeswarm_host.replay.labels import Judged
from modeswarm_host.replay.merging import DeviceBlock
from modeswarm_host.replay.recordings import Recording
from modeswarm_host.replay.results import Job, Results, handing_rows_over, judged_by, learn_modes, view_of, zone_of
from modeswarm_host.replay.samples import only_within
from modeswarm_host.replay.worth import worth_of_recordings
from modeswarm_host.views.alarms import AlarmsView, alarm_view
from modeswarm_host.views.incidents import IncidentsView, incident_view

log = logging.getLogger(__name__)

_WEEK = 7 * 86_400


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


def check(job: Job, good: Sequence[Recording], later: Sequence[Recording]) -> Results:
    """Learn the good recordings, accept all their modes, and judge the later ones."""
    reader, learned = job.reader, learn_modes(job, good, later)
    if job.may_start_processes:
        reader.read_ahead(later, like_earlier=True)
    group, channels = learned.group, learned.group.registry.channels
    accept_all(group)
    if (plan := group.plan()) and len(encode_plan(plan)) > PLAN.largest:
        raise Refusal("the baseline is too large for a gateway; pick fewer channels with --channel")
    knowledge = job.count_settings.knowledge

    def good_blocks() -> Iterator[DeviceBlock]:
        return only_within(reader.read(good), knowledge.normal_periods, knowledge.exceptions)

    good_devices = list(judged_by(job, group, good_blocks(), keeps_rows=False))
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
    judging = judged_by(job, group, reader.read(later, like_earlier=True), bool(job.take_rows))
    devices = list(handing_rows_over(job, judging))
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
    return Results(learned, view_of(learned.group, good_devices), devices, zone_of(job), balance, checked)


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
