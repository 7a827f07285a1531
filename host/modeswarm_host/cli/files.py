"""The files that a replay writes: each row's mode, the tables and the report."""

from pathlib import Path

import numpy as np

from modeswarm_edge.csv_text import time_texts
from modeswarm_edge.errors import Refusal
from modeswarm_edge.rows.block import Clock
from modeswarm_edge.rows.zones import as_text
from modeswarm_host.history.periods import Grouping
from modeswarm_host.replay.hours import axis_of
from modeswarm_host.replay.labels import RowLabels
from modeswarm_host.replay.results import Results
from modeswarm_host.web import exports

_ROWS_A_WRITE = 100_000
LABELS_START = (b"mode\n", b"mode,time\n", b"mode,score,alarm")
REPORT_START = (b"<!doctype html",)


def labels_path(folder: Path, device: str) -> Path:
    """A device that is named by a field may have any name, and must not reach outside the folder."""
    return folder / (device.replace("/", "%2F").replace("\\", "%5C") + ".csv")


def prepare(path: Path, earlier_starts: tuple[bytes, ...]) -> None:
    """Make the output's folder. Only an earlier output may be overwritten: a slip must not cost a recording."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if not file.read(100).lower().startswith(earlier_starts):
                raise Refusal(f"--assign, --csv or --report would overwrite {path}; name another place")


def write_labels(path: Path, rows: RowLabels, clock: Clock, with_verdicts: bool) -> None:
    """The column `time` is there where the rows have times."""
    is_timed = not np.isnan(rows.times).all()
    with path.open("w") as file:
        file.write(",".join(["mode", *["score", "alarm"] * with_verdicts, *["time"] * is_timed]) + "\n")
        for start in range(0, len(rows.modes), _ROWS_A_WRITE):
            some = slice(start, start + _ROWS_A_WRITE)
            numbers = [rows.modes[some]]
            if with_verdicts:
                numbers += [rows.scores[some].round(3), rows.is_alarmed[some].astype(int)]
            columns = [list(map(str, column.tolist())) for column in numbers]
            columns += [time_texts(rows.times[some], clock)] if is_timed else []
            file.write("\n".join(map(",".join, zip(*columns, strict=True))) + "\n")


def write_tables(folder: Path, results: Results, by: Grouping | None) -> None:
    """Write the same CSV files as the host serves."""
    view, zone, is_dated = results.view, results.zone, axis_of(results.devices) == "dates"

    def as_moment(time: float) -> object:
        return as_text(time, zone) if is_dated else time

    contents = {
        "usage.csv": exports.usage_csv(view, results.usage(by), as_moment),
        "running.csv": exports.running_csv(results.running(by), as_moment),
        "findings.csv": exports.findings_csv(view, results.findings, as_moment),
        "stays.csv": exports.stays_csv(view, ((each.device, each.stays) for each in results.devices), as_moment),
        "cycles.csv": exports.cycles_csv(view, results.cycles, as_moment),
    }
    if results.checked:
        contents["alarms.csv"] = exports.alarms_csv(view, results.checked.alarms, as_moment)
        contents["incidents.csv"] = exports.incidents_csv(results.checked.incidents, as_moment)
    for name, content in contents.items():
        prepare(folder / name, earlier_starts=(content[:20].lower(),))
        (folder / name).write_bytes(content)
