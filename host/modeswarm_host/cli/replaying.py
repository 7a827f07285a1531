"""Runs `modeswarm replay`, and prints and writes its results."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import msgspec

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_host.cli import files, summary
from modeswarm_host.counting.settings import CountSettings, Knowledge
from modeswarm_host.counting.shifts import weekly_turns
from modeswarm_host.history.periods import Grouping
from modeswarm_host.replay.examples import read_examples, read_moment
from modeswarm_host.replay.labels import Judged
from modeswarm_host.replay.questions import QuestionsView
from modeswarm_host.replay.reading import RecordingReader
from modeswarm_host.replay.recordings import Recording
from modeswarm_host.replay.results import Job, ask_about, find_modes, read_knowledge


@dataclass(frozen=True)
class Request:
    title: str
    labels_folder: Path | None
    report: Path | None
    as_json: bool
    tables_folder: Path | None = None
    by: Any = None  # a period of the usage
    by_broker: bool = False
    with_verdicts: bool = False

    def job(
        self, reader: RecordingReader, recordings: list[Recording], settings: config.Config, count: CountSettings
    ) -> Job:
        """Return the job that makes these outputs.

        One that cannot be written is refused before the long work begins.
        """
        if self.by not in (None, *get_args(Grouping)):
            raise Refusal(f"--by is {self.by!r}; choose from {', '.join(get_args(Grouping))}")
        if not weekly_turns(count.knowledge.shifts) and self.by == "shift":
            raise Refusal('--by shift needs shifts, such as --shift "Early: Mon-Fri 06:00-14:00"')
        if self.report:
            files.prepare(self.report, files.REPORT_START)
        for recording in recordings if self.labels_folder and not settings.source.device_by else ():
            self._labels_path(recording.name)
        take_rows = self._write_rows if self.labels_folder else None
        return Job(reader, settings, count, take_rows, _with_progress, self.by_broker, may_start_processes=True)

    def _write_rows(self, judged: Judged) -> None:
        assert judged.rows
        files.write_labels(self._labels_path(judged.device), judged.rows, judged.clock, self.with_verdicts)

    def _labels_path(self, device: str) -> Path:
        assert self.labels_folder
        path = files.labels_path(self.labels_folder, device)
        files.prepare(path, files.LABELS_START)
        return path


def knowledge_of(
    settings: config.Config, examples: Path | None, normal: Sequence[str] = (), exceptions: Sequence[str] = ()
) -> Knowledge:
    def stretch(text: str) -> tuple[float, float]:
        times = [read_moment(each, settings.source) for each in text.split("..")] if ".." in text else []
        if len(times) != 2 or times[0] >= times[1]:
            raise Refusal(f"{text!r} is no stretch of time; write one such as 2026-01-01..2026-02-01")
        return times[0], times[1]

    knowledge = read_knowledge(settings)
    return replace(
        knowledge,
        examples=read_examples(examples, settings.source) if examples else knowledge.examples,
        normal_periods=tuple(map(stretch, normal)) or knowledge.normal_periods,
        exceptions=tuple(map(stretch, exceptions)) or knowledge.exceptions,
        timezone=knowledge.timezone or settings.source.timezone or "",
    )


def run_replay(request: Request, job: Job, recordings: list[Recording]) -> None:
    results = find_modes(job, recordings)
    if request.report:
        from modeswarm_host.replay.timelines import whole_history
        from modeswarm_host.web.page import report_page

        view, history = results.view, whole_history(results.view, results.devices, results.zone)
        request.report.write_text(
            report_page(view, request.title, view.select(), history, findings=results.findings, cycles=results.cycles),
            "utf-8",
        )
    if request.tables_folder:
        files.write_tables(request.tables_folder, results, request.by)
    is_asking = request.as_json or (results.view.count and results.view.count.unsure)
    result = summary.summary(
        results, request.by, ask_about(job, results, recordings) if is_asking else QuestionsView([], True)
    )
    if request.as_json:
        print(msgspec.json.encode(result | {"cuts": summary.offered_cuts(results.view)}).decode())
    else:
        from modeswarm_host.cli.showing import show  # slow to load

        show(result)


def _with_progress(recordings: Sequence[Recording]) -> Iterable[Recording]:
    if not sys.stderr.isatty():
        return recordings
    from rich.console import Console
    from rich.progress import track

    return track(recordings, "Learning", console=Console(stderr=True), transient=True)
