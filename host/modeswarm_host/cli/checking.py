"""Prints and writes the results of `modeswarm check`."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import tzinfo
from pathlib import Path

import msgspec

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.alarms import QUIET_KIND
from modeswarm_edge.rows.block import Clock
from modeswarm_edge.rows.zones import as_text
from modeswarm_edge.sources.wording import counted, printable
from modeswarm_host.cli import files
from modeswarm_host.cli.replaying import Request
from modeswarm_host.replay.checking import Checked, check
from modeswarm_host.replay.hours import axis_of
from modeswarm_host.replay.labels import Judged
from modeswarm_host.replay.recordings import Recording
from modeswarm_host.replay.results import Job
from modeswarm_host.replay.timelines import whole_history
from modeswarm_host.views.alarms import AlarmView
from modeswarm_host.views.devices import DeviceView
from modeswarm_host.views.group import GroupView
from modeswarm_host.web.page import report_page

_REPORTED_ALARMS = 200  # that keep their plots


def run_check(request: Request, job: Job, good: list[Recording], later: list[Recording]) -> bool:
    """Check the later recordings, print the results, and return whether there is any alarm."""
    results = check(job, good, later)
    devices, checked = results.devices, results.checked
    assert checked
    alarms = checked.alarms
    if request.report:
        _write_report(request.report, request.title, results.view, devices, checked, results.zone)
    if request.tables_folder:
        files.write_tables(request.tables_folder, results, by=None)
    if request.as_json:
        result = {
            "alarms": alarms.alarms,
            "notices": alarms.notices,
            "incidents": checked.incidents.incidents,
            "cycles": results.cycles.cycles,
            "times_in": axis_of(devices),
            "baseline": checked.figures,
            "devices": [
                {
                    "device": each.device,
                    "samples": each.samples,
                    "alarmed": each.alarmed_samples,
                    "own_baseline": each.device in checked.with_own_baseline,
                }
                for each in devices
            ],
            "details": results.view.modes,
            "usage": results.usage(),
        }
        print(msgspec.json.encode(result).decode())
    else:
        print("\n".join(_lines(checked, devices, results.zone)))
    if checked.failures and not alarms.alarms:
        raise Refusal(f"{counted(len(checked.failures), 'recording')} could not be judged, or only in part")
    return bool(alarms.alarms)


def _lines(checked: Checked, devices: list[Judged], zone: tzinfo | None) -> Iterator[str]:
    alarms, figures = checked.alarms, checked.figures
    clocks = {each.device: each.clock for each in devices}

    def moment(time: float | None, clock: Clock) -> str:
        if time is None:
            return "the end"
        if clock.is_unix:
            return as_text(time, zone)
        return f"row {time + 1:,.0f}" if clock == Clock.NONE else f"{time:,.1f} s"

    yield f"{counted(len(alarms.alarms), 'alarm')} in {counted(len(devices), 'recording')}"
    for each in checked.incidents.incidents:
        when = f"{moment(each.start, clocks[each.device])} to {moment(each.end, clocks[each.device])}"
        remarks = f" ({len(each.alarms)} alarms)" * (len(each.alarms) > 1) + "; it has settled there" * each.settled
        yield printable(f"  {each.device}, {when}: {'(notice) ' * (each.kind == QUIET_KIND)}{each.reason}{remarks}")
    rate = "" if figures.alarms_a_week is None else f" ({figures.alarms_a_week:g} a week)"
    share = f"{figures.share_alarmed:.1%} of its {counted(figures.samples, 'sample')}"
    yield f"The baseline itself would have raised {counted(figures.alarms, 'alarm')}{rate}, in {share}."
    if figures.worth:
        yield figures.worth.sentence


def _write_report(
    path: Path, title: str, view: GroupView, devices: list[Judged], checked: Checked, zone: tzinfo | None
) -> None:
    """Write a report with the baseline's modes, and with the later recordings as its devices."""
    alarms = checked.alarms
    history = whole_history(view, devices, zone)
    view = replace(view, devices={each.device: _device_view(each) for each in devices}, concerns=[])
    plotted = [each if n < _REPORTED_ALARMS else _without_excerpt(each) for n, each in enumerate(alarms.alarms)]
    shown = replace(alarms, alarms=plotted)
    path.write_text(report_page(view, title, view.select(), history, shown, checked.incidents), "utf-8")


def _without_excerpt(alarm: AlarmView) -> AlarmView:
    return replace(alarm, excerpt_seconds=[], channels=[replace(blame, readings=[]) for blame in alarm.channels])


def _device_view(judged: Judged) -> DeviceView:
    stays = judged.stays
    known = float(stays.seconds.sum()) or 1
    last = int(stays.mode[-1]) if stays else -1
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
        shares={mode: seconds / known for mode, seconds in stays.totals.items() if mode >= 0},
        status_since=None,
        shelved_until=None,
        notices=judged.notices,
        version="",
        retired=False,
        unjudged="",
        counters={},
    )
