"""What recordings come to. `analyse` gives it as tables, and `replay` and `check` print it."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.journal import QUIET_KIND
from modeswarm_edge.rows.track import Clock
from modeswarm_edge.rows.zones import find_zone
from modeswarm_edge.sources.notices import counted
from modeswarm_host.alarms.norms import is_too_short
from modeswarm_host.counting.settings import CountSettings, Knowledge
from modeswarm_host.fleet.group import Group
from modeswarm_host.history.periods import Period
from modeswarm_host.history.usage import Usage
from modeswarm_host.replay.baselines import Baselines
from modeswarm_host.replay.hours import axis_of, unknown_stretches, whole_usage
from modeswarm_host.replay.labels import Judged, judge_blocks
from modeswarm_host.replay.pipeline import Replay, replay
from modeswarm_host.replay.reading import RecordingReader
from modeswarm_host.replay.recordings import Recording
from modeswarm_host.views.alarms import AlarmsView, AlarmView, alarm_view
from modeswarm_host.views.group import GroupView

log = logging.getLogger(__name__)

_WEEK = 7 * 86_400
_LOGGED_CONCERNS = ("mismatch", "odd", "unlike", "empty_rule")


@dataclass(frozen=True)
class Job:
    """`take_rows` gets each device with its rows' labels, so that only one device's need be in memory."""

    reader: RecordingReader
    settings: config.Config
    count_settings: CountSettings
    take_rows: Callable[[Judged], None] | None = None
    with_progress: Callable[[Sequence[Recording]], Iterable[Recording]] = iter
    by_broker: bool = False
    may_start_processes: bool = False


@dataclass(frozen=True)
class BaselineFigures:
    """How the good recordings fare when they are judged by themselves. `alarms_a_week` is null without times."""

    samples: int
    too_short: bool
    alarms: int
    share_alarmed: float
    alarms_a_week: float | None


@dataclass(frozen=True)
class Checked:
    alarms: AlarmsView
    figures: BaselineFigures
    with_own_baseline: set[str]
    failures: list[str]  # why some recordings were not judged


@dataclass(frozen=True)
class Results:
    replay: Replay
    view: GroupView
    devices: list[Judged]
    zone: tzinfo | None
    checked: Checked | None = None

    @property
    def channels(self) -> tuple[Channel, ...]:
        return self.replay.group.registry.channels

    @property
    def kilowatts(self) -> np.ndarray | None:
        return self.view.power.weights

    def usage(self, by: Period | None = None) -> list[Usage]:
        return whole_usage(self.devices, self.kilowatts, by, self.zone)


def read_knowledge(settings: config.Config) -> Knowledge:
    """From the config's section [count], which holds what the body of PUT /api/knowledge does."""
    if not settings.count:
        return Knowledge()
    from pydantic import ValidationError  # slow to load

    from modeswarm_host.forms import KnowledgeEdit

    try:
        return KnowledgeEdit.model_validate(settings.count).as_knowledge()
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise Refusal(f"the config's [count] is wrong at {faults}; docs/host.md lists its settings") from error


def find_modes(job: Job, recordings: Sequence[Recording]) -> Results:
    """Counts the recordings' modes, and labels their rows."""
    learned = _learn(job, recordings)
    view = GroupView.of(learned.group)
    assert view.model
    blocks = job.reader.read(recordings)
    judging = judge_blocks(blocks, job.settings, view.model, lambda _: view.baseline, bool(job.take_rows))
    devices = list(_handing_rows_over(job, judging))
    return Results(learned, _view_of(learned.group, devices), devices, find_zone(job.settings.source.timezone))


def check(job: Job, good: Sequence[Recording], later: Sequence[Recording]) -> Results:
    """Learns the good recordings, accepts all their modes, and judges the later ones."""
    reader, settings, learned = job.reader, job.settings, _learn(job, good)
    if job.may_start_processes:
        reader.read_ahead(later, like_earlier=True)
    baselines = Baselines(learned.group)
    model = baselines.model
    good_devices = list(judge_blocks(reader.read(good), settings, model, baselines.of, keeps_rows=False))
    baselines.take_histories({each.device: each.stays for each in good_devices})
    figures = _baseline_figures(good_devices, len(model.channels))
    if figures.too_short:
        samples = counted(figures.samples, "sample")
        log.warning("the baseline has only %s, too few to trust; give it a longer good recording", samples)

    reader.refusals.clear()
    judging = judge_blocks(reader.read(later, like_earlier=True), settings, model, baselines.of, bool(job.take_rows))
    devices = list(_handing_rows_over(job, judging))
    lack = f"lacks a channel of the baseline, which has {', '.join(map(str, model.channels[:12]))}"
    failures = [*map(str, reader.refusals.values()), *(f"{each.device!r} {lack}" for each in devices if not each.fits)]
    devices = [each for each in devices if each.fits]
    if not devices:
        raise Refusal(failures[0])
    for failure in failures:
        log.warning("not judged: %s", failure)
    alarms = AlarmsView.of(_alarm_views(devices, learned.group))
    checked = Checked(alarms, figures, {each.device for each in devices if baselines.is_own(each.device)}, failures)
    return Results(
        learned, _view_of(learned.group, good_devices), devices, find_zone(settings.source.timezone), checked
    )


def _learn(job: Job, recordings: Sequence[Recording]) -> Replay:
    learned = replay(job.reader, job.with_progress(recordings), job.settings, job.count_settings, job.by_broker)
    assert learned.group.result
    wanted, found = job.count_settings.modes, learned.group.result.count.unedited_modes
    if wanted and wanted != found:
        log.warning("no level of the merge tree has %d modes; the nearest has %d", wanted, found)
    return learned


def _handing_rows_over(job: Job, devices: Iterable[Judged]) -> Iterator[Judged]:
    for judged in devices:
        if job.take_rows:
            job.take_rows(judged)
        streams = job.reader.streams[judged.device].values()
        notices = tuple(text for stream in streams for text in stream.notices)
        causes = [each for stream in streams for each in stream.unknown]
        unknown = () if judged.clock == Clock.NONE else tuple(unknown_stretches(judged.stays, causes))
        yield replace(judged, rows=None, notices=notices, unknown=unknown)


def _view_of(group: Group, devices: Sequence[Judged]) -> GroupView:
    """With the shares of these devices' hours."""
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


def _baseline_figures(devices: list[Judged], width: int) -> BaselineFigures:
    devices = [each for each in devices if each.fits]
    samples = sum(each.samples for each in devices)
    alarms = sum(alarm.kind != QUIET_KIND for each in devices for alarm in each.alarms)
    seconds = sum(float(each.stays.seconds.sum()) for each in devices)
    return BaselineFigures(
        samples,
        too_short=is_too_short(samples, width),
        alarms=alarms,
        share_alarmed=sum(each.alarmed_samples for each in devices) / samples,
        alarms_a_week=None if axis_of(devices) == "rows" or not seconds else round(alarms * _WEEK / seconds, 2),
    )


def _alarm_views(devices: list[Judged], group: Group) -> Iterator[AlarmView]:
    in_order = sorted(((alarm, each) for each in devices for alarm in each.alarms), key=lambda pair: pair[0].start)
    for number, (alarm, each) in enumerate(in_order, 1):
        yield alarm_view(number, each.device, alarm, group.registry.reason_of(alarm, each.clock != Clock.NONE))
