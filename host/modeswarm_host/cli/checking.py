"""What `modeswarm check` does: it learns the good recordings, accepts all their modes, and judges the later ones."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import tzinfo
from pathlib import Path

import msgspec
import numpy as np

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.journal import QUIET_KIND
from modeswarm_edge.rows.track import Clock
from modeswarm_edge.rows.zones import as_text, find_zone
from modeswarm_edge.sources.notices import counted, printable
from modeswarm_host.alarms.norms import is_too_short
from modeswarm_host.cli.replaying import ReplayRequest, learn_modes, prepare_outputs, write_rows
from modeswarm_host.counting.settings import CountSettings
from modeswarm_host.fleet.modes import ModeRegistry
from modeswarm_host.replay.baselines import Baselines
from modeswarm_host.replay.hours import axis_of, whole_history, whole_usage
from modeswarm_host.replay.labels import Judged, judge_blocks
from modeswarm_host.replay.reading import RecordingReader
from modeswarm_host.replay.recordings import Recording
from modeswarm_host.views.alarms import AlarmsView, AlarmView, alarm_view, reason_of
from modeswarm_host.views.devices import DeviceView
from modeswarm_host.views.group import GroupView
from modeswarm_host.web.page import report_page

log = logging.getLogger(__name__)

_WEEK = 7 * 86_400
_REPORTED_ALARMS = 200  # that keep their plots


@dataclass(frozen=True)
class BaselineFigures:
    """How the good recordings fare when they are judged by themselves. `alarms_a_week` is null without times."""

    samples: int
    too_short: bool
    alarms: int
    share_alarmed: float
    alarms_a_week: float | None


def run_check(
    request: ReplayRequest,
    reader: RecordingReader,
    good: list[Recording],
    later: list[Recording],
    settings: config.Config,
    count_settings: CountSettings,
) -> bool:
    """Returns whether there is any alarm."""
    prepare_outputs(request, later, settings)
    group = learn_modes(reader, good, settings, count_settings, by_broker=False).group
    reader.read_ahead(later, like_earlier=True)
    baselines = Baselines(group)
    model = baselines.model
    good_devices = list(judge_blocks(reader.read(good), settings, model, baselines.of, keeps_rows=False))
    baselines.take_histories({each.device: each.stays for each in good_devices})
    figures = _baseline_figures(good_devices, len(model.channels))
    if figures.too_short:
        log.warning(
            "the baseline has only %s, too few to trust; give it a longer good recording",
            counted(figures.samples, "sample"),
        )

    reader.refusals.clear()
    judging = judge_blocks(
        reader.read(later, like_earlier=True), settings, model, baselines.of, bool(request.labels_folder)
    )
    devices = list(write_rows(request, judging, with_verdicts=True))
    names = ", ".join(map(str, model.channels[:12]))
    failures = [str(refusal) for refusal in reader.refusals.values()]
    failures += [
        f"{each.device!r} lacks a channel of the baseline, which has {names}" for each in devices if not each.fits
    ]
    devices = [each for each in devices if each.fits]
    if not devices:
        raise Refusal(failures[0])

    alarms = AlarmsView.of(_alarm_views(devices, group.registry))
    view, zone = GroupView.of(group), find_zone(settings.source.timezone)
    if request.report:
        _write_report(request.report, request.title, view, devices, alarms, zone)
    if request.as_json:
        result = {
            "alarms": alarms.alarms,
            "notices": alarms.notices,
            "times_in": axis_of(devices),
            "baseline": figures,
            "devices": [
                {
                    "device": each.device,
                    "samples": each.samples,
                    "alarmed": each.alarmed_samples,
                    "own_baseline": baselines.is_own(each.device),
                }
                for each in devices
            ],
            "details": view.modes,
            "usage": whole_usage(devices, model.channels),
        }
        print(msgspec.json.encode(result).decode())
    else:
        print("\n".join(_lines(alarms, devices, figures, zone)))
    for failure in failures:
        log.warning("not judged: %s", failure)
    if failures and not alarms.alarms:
        raise Refusal(f"{counted(len(failures), 'recording')} could not be judged")
    return bool(alarms.alarms)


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


def _alarm_views(devices: list[Judged], registry: ModeRegistry) -> Iterator[AlarmView]:
    in_order = sorted(((alarm, each) for each in devices for alarm in each.alarms), key=lambda pair: pair[0].start)
    for number, (alarm, each) in enumerate(in_order, 1):
        yield alarm_view(number, each.device, alarm, reason_of(alarm, registry, is_timed=each.clock != Clock.NONE))


def _lines(alarms: AlarmsView, devices: list[Judged], figures: BaselineFigures, zone: tzinfo | None) -> Iterator[str]:
    clocks = {each.device: each.clock for each in devices}

    def moment(time: float | None, clock: Clock) -> str:
        if time is None:
            return "the end"
        if clock.is_unix:
            return as_text(time, zone)
        return f"row {time + 1:,.0f}" if clock == Clock.NONE else f"{time:,.1f} s"

    yield f"{counted(len(alarms.alarms), 'alarm')} in {counted(len(devices), 'recording')}"
    for each in (*alarms.alarms, *alarms.notices):
        when = f"{moment(each.start, clocks[each.device])} to {moment(each.end, clocks[each.device])}"
        yield printable(f"  {each.device}, {when}: {'(notice) ' * (each.kind == QUIET_KIND)}{each.reason}")
    rate = "" if figures.alarms_a_week is None else f" ({figures.alarms_a_week:g} a week)"
    share = f"{figures.share_alarmed:.1%} of its {counted(figures.samples, 'sample')}"
    yield f"The baseline itself would have raised {counted(figures.alarms, 'alarm')}{rate}, in {share}."


def _write_report(
    path: Path, title: str, view: GroupView, devices: list[Judged], alarms: AlarmsView, zone: tzinfo | None
) -> None:
    """Its modes are the baseline's, and its devices the later recordings."""
    assert view.model
    history = whole_history(devices, view.model.channels, zone)
    view = replace(view, devices={each.device: _device_view(each) for each in devices}, concerns=[])
    shown = AlarmsView(
        [each if n < _REPORTED_ALARMS else _without_excerpt(each) for n, each in enumerate(alarms.alarms)],
        alarms.notices,
    )
    path.write_text(report_page(view, title, view.select(), history, shown), "utf-8")


def _without_excerpt(alarm: AlarmView) -> AlarmView:
    return replace(alarm, excerpt_seconds=[], channels=[replace(blame, readings=[]) for blame in alarm.channels])


def _device_view(judged: Judged) -> DeviceView:
    stays = judged.stays
    modes = np.unique(stays.mode[stays.mode >= 0]).tolist()
    last = int(stays.mode[-1])
    return DeviceView(
        id=judged.device,
        samples=judged.samples,
        pooled=True,
        online=None,
        health="",
        detail="",
        mode=last if last >= 0 else None,
        unfamiliar=any(alarm.end is None and alarm.kind != QUIET_KIND for alarm in judged.alarms),
        seen_at=None,
        shares={mode: float(stays.seconds[stays.mode == mode].sum() / (stays.seconds.sum() or 1)) for mode in modes},
        status_since=None,
        shelved_until=None,
    )
