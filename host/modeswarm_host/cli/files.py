"""Writes the files of a replay: each row's mode, the tables and the report."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from modeswarm_edge.csv_text import time_texts
from modeswarm_edge.errors import Refusal
from modeswarm_edge.rows.block import Clock
from modeswarm_edge.rows.zones import as_text
from modeswarm_host.history.periods import Grouping
from modeswarm_host.replay.hours import axis_of
from modeswarm_host.replay.labels import RowLabels
from modeswarm_host.replay.results import Results

_ROWS_A_WRITE = 100_000
LABELS_START = (b"mode\n", b"mode,time\n", b"mode,score,alarm")
REPORT_START = (b"<!doctype html",)


def labels_path(folder: Path, device: str) -> Path:
    """Return the device's file. A field may give a device any name, which must not lead outside the folder."""
    return folder / (device.replace("/", "%2F").replace("\\", "%5C") + ".csv")


def prepare(path: Path, earlier_starts: tuple[bytes, ...]) -> None:
    """Make the output's folder. Only an earlier output may be overwritten: a slip must not cost a recording."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if not file.read(100).lower().startswith(earlier_starts):
                raise Refusal(f"--assign, --csv or --report would overwrite {path}; name another place")


def write_labels(path: Path, rows: RowLabels, clock: Clock, with_verdicts: bool) -> None:
    """Write each row's mode as CSV, with its time if the rows have times."""
    is_timed = not np.isnan(rows.times).all()
    with path.open("wb") as file:
        file.write(",".join(["mode", *["score", "alarm"] * with_verdicts, *["time"] * is_timed]).encode() + b"\n")
        for start in range(0, len(rows.modes), _ROWS_A_WRITE):
            some = slice(start, start + _ROWS_A_WRITE)
            parts = [_spelt(rows.modes[some], str)]
            if with_verdicts:
                parts += [
                    _spelt(rows.scores[some].round(3), ",{}".format),
                    np.where(rows.is_alarmed[some], b",1", b",0"),
                ]
            if is_timed:
                parts += _time_cells(rows.times[some], clock)
            parts.append(np.full(len(parts[0]), b"\n"))
            file.write(np.rec.fromarrays(parts).tobytes().replace(b"\0", b""))  # zeros fill up the shorter cells


def _spelt(values: np.ndarray, spell: Callable[[Any], str]) -> np.ndarray:
    """Return the values as bytes. Each distinct one is spelt only once."""
    firsts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
    distinct, places = np.unique(values[firsts], return_inverse=True)
    return np.array(list(map(spell, distinct.tolist())), "S")[places].repeat(np.diff(firsts, append=len(values)))


def _time_cells(times: np.ndarray, clock: Clock) -> list[np.ndarray]:
    """Return the parts of each time, after a comma. Whole seconds are put together from an hour and the rest."""
    if not clock.is_unix or (times != np.floor(times)).any():
        return [np.full(len(times), b","), np.array(time_texts(times, clock), "S")]
    hours, seconds = np.divmod(times.astype(np.int64), 3600)
    return [_spelt(hours, lambda hour: f",{np.datetime64(hour, 'h')}"), _within_an_hour()[seconds]]


@cache
def _within_an_hour() -> np.ndarray:
    return np.array([b":%02d:%02dZ" % divmod(second, 60) for second in range(3600)])


def write_tables(folder: Path, results: Results, by: Grouping | None) -> None:
    """Write the same CSV files as the host serves."""
    from modeswarm_host.web import exports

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
