"""What `modeswarm replay` does, step by step."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from rich.console import Console
from rich.progress import track

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.rows.zones import find_zone
from modeswarm_host.counting.settings import CountSettings, Knowledge
from modeswarm_host.replay import files, output
from modeswarm_host.replay.hours import whole_history, whole_usage
from modeswarm_host.replay.labels import Judged, judge_blocks
from modeswarm_host.replay.pipeline import Replay, replay
from modeswarm_host.replay.reading import RecordingReader
from modeswarm_host.replay.recordings import Recording
from modeswarm_host.views.group import GroupView
from modeswarm_host.web.page import report_page

log = logging.getLogger(__name__)

_LOGGED_CONCERNS = ("mismatch", "odd", "unlike")


@dataclass(frozen=True)
class ReplayRequest:
    by_broker: bool
    title: str
    labels_folder: Path | None
    report: Path | None
    as_json: bool


def read_knowledge(settings: config.Config) -> Knowledge:
    """From the config's section [count], which holds what the body of PUT /api/knowledge does."""
    if not settings.count:
        return Knowledge()
    from pydantic import ValidationError  # slow to load

    from modeswarm_host.web.bodies import KnowledgeEdit

    try:
        return KnowledgeEdit.model_validate(settings.count).as_knowledge()
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise Refusal(f"the config's [count] is wrong at {faults}; docs/host.md lists its settings") from error


def learn_modes(
    reader: RecordingReader,
    recordings: list[Recording],
    settings: config.Config,
    count_settings: CountSettings,
    by_broker: bool,
) -> Replay:
    progress = Console(stderr=True)
    shown = track(recordings, "Learning", console=progress, transient=True, disable=not progress.is_terminal)
    result = replay(reader, shown, settings, count_settings, by_broker)
    view = GroupView.of(result.group)
    if count_settings.modes and count_settings.modes != len(view.modes):
        log.warning(
            "no level of the merge tree has %d modes; the nearest has %d", count_settings.modes, len(view.modes)
        )
    for concern in view.concerns:
        if concern.kind in _LOGGED_CONCERNS:
            log.warning("%s%s", f"{concern.device!r} " if concern.device else "", concern.text)
    return result


def prepare_outputs(request: ReplayRequest, recordings: list[Recording], settings: config.Config) -> None:
    """Refuses before the long work, where the names are known."""
    if request.report:
        files.prepare(request.report, files.REPORT_START)
    for recording in recordings if request.labels_folder and not settings.source.device_by else ():
        _labels_path(request, recording.name)


def write_rows(request: ReplayRequest, devices: Iterable[Judged], with_verdicts: bool) -> Iterator[Judged]:
    """Passes each device on without its rows, so that only one device's are in memory."""
    for judged in devices:
        if judged.rows:
            files.write_labels(_labels_path(request, judged.device), judged.rows, judged.clock, with_verdicts)
        yield replace(judged, rows=None)


def run_replay(
    request: ReplayRequest,
    reader: RecordingReader,
    recordings: list[Recording],
    settings: config.Config,
    count_settings: CountSettings,
) -> None:
    prepare_outputs(request, recordings, settings)
    result = learn_modes(reader, recordings, settings, count_settings, request.by_broker)
    view = GroupView.of(result.group)
    assert view.model
    judging = judge_blocks(
        reader.read(recordings), settings, view.model, lambda _: view.baseline, bool(request.labels_folder)
    )
    devices = list(write_rows(request, judging, with_verdicts=False))
    if request.report:
        history = whole_history(devices, view.model.channels, find_zone(settings.source.timezone))
        request.report.write_text(report_page(view, request.title, view.select(), history, alarms=None), "utf-8")
    summary = output.summary(result, view, whole_usage(devices, view.model.channels))
    if request.as_json:
        print(msgspec.json.encode(summary).decode())
    else:
        output.show(summary, Console())


def _labels_path(request: ReplayRequest, device: str) -> Path:
    assert request.labels_folder
    path = files.labels_path(request.labels_folder, device)
    files.prepare(path, files.LABELS_START)
    return path
