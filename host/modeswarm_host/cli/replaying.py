"""What `modeswarm replay` does, step by step."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from pydantic import ValidationError
from rich.console import Console
from rich.progress import track

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_host.counting.settings import CountSettings, Knowledge
from modeswarm_host.replay import files, output
from modeswarm_host.replay.labels import label_rows
from modeswarm_host.replay.pipeline import replay
from modeswarm_host.replay.reading import RecordingReader
from modeswarm_host.replay.recordings import find_recordings
from modeswarm_host.views.group import GroupView
from modeswarm_host.views.prototypes import prototype_map
from modeswarm_host.views.timeline import TimelineView
from modeswarm_host.web.bodies import KnowledgeEdit
from modeswarm_host.web.page import report_page

log = logging.getLogger(__name__)

_LOGGED_CONCERNS = ("mismatch", "odd")


@dataclass(frozen=True)
class ReplayRequest:
    paths: list[Path]
    one_device: bool
    by_broker: bool
    title: str
    labels_folder: Path | None
    report: Path | None
    as_json: bool


def read_knowledge(settings: config.Config) -> Knowledge:
    """From the config's section [count], which holds what the body of PUT /api/knowledge does."""
    try:
        return KnowledgeEdit.model_validate(settings.count).as_knowledge()
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise Refusal(f"the config's [count] is wrong at {faults}; docs/host.md lists its settings") from error


def run_replay(request: ReplayRequest, settings: config.Config, count_settings: CountSettings) -> None:
    recordings = find_recordings(request.paths, request.one_device)
    if request.report:
        files.prepare(request.report, files.REPORT_START)
    for recording in recordings if request.labels_folder and not settings.source.device_by else ():
        _labels_path(request, recording.name)  # refuse before the long work, where the names are known

    reader = RecordingReader(settings.source)
    progress = Console(stderr=True)
    shown = track(recordings, "Learning", console=progress, transient=True, disable=not progress.is_terminal)
    result = replay(reader, shown, settings, count_settings, request.by_broker)
    view, model = GroupView.of(result.group), result.group.model()
    assert model
    if count_settings.modes and count_settings.modes != len(view.modes):
        log.warning(
            "no level of the merge tree has %d modes; the nearest has %d", count_settings.modes, len(view.modes)
        )
    for concern in view.concerns:
        if concern.kind in _LOGGED_CONCERNS:
            log.warning("%s%s", f"{concern.device!r} " if concern.device else "", concern.text)

    lanes = []
    for labels in label_rows(reader, recordings, settings, model) if request.labels_folder or request.report else ():
        lanes.append(files.lane_of_rows(labels))
        if request.labels_folder:
            files.write_labels(_labels_path(request, labels.device), labels)
    if request.report:
        fleet = replace(view.fleet(view.select()), group=request.title)
        answers = {"fleet": fleet, "map": prototype_map(view), "timeline": TimelineView(lanes, events=[])}
        request.report.write_text(report_page(answers), "utf-8")
    if request.as_json:
        print(msgspec.json.encode(output.summary(result, view)).decode())
    else:
        output.show(output.summary(result, view), Console())


def _labels_path(request: ReplayRequest, device: str) -> Path:
    assert request.labels_folder
    path = files.labels_path(request.labels_folder, device)
    files.prepare(path, files.LABELS_START)
    return path
