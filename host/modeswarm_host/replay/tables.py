"""Turns results into Arrow tables."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import msgspec
import numpy as np
import pyarrow

from modeswarm_edge.protocol.stays import Stays
from modeswarm_host.history.cycles import Cycle
from modeswarm_host.history.periods import Grouping
from modeswarm_host.history.programmes import Programme
from modeswarm_host.history.running import Running
from modeswarm_host.history.usage import Usage
from modeswarm_host.replay.labels import Judged
from modeswarm_host.replay.results import Results
from modeswarm_host.views.alarms import AlarmView
from modeswarm_host.views.findings import Finding
from modeswarm_host.views.incidents import IncidentView
from modeswarm_host.views.modes import ModeView

_MAY_BE_NULL: tuple[str, ...] = "end", "usual_stay", "longest_stay", "energy_kwh", "cost"
_MAY_BE_NULL += (
    "start",
    "longest_run",
    "resting_energy_kwh",
    "resting_cost",
    "planned_share",
    "extra_kwh",
    "extra_cost",
)  # Arrow cannot tell their type


def modes(results: Results) -> pyarrow.Table:
    return _of_records(results.view.modes, ModeView)


def alarms(results: Results) -> pyarrow.Table:
    return _of_records(results.checked.alarms.alarms if results.checked else [], AlarmView)


def cycles(results: Results) -> pyarrow.Table:
    modes = [list(each.modes.items()) for each in results.cycles.cycles]
    table = _of_records(results.cycles.cycles, Cycle, without="modes")
    return table.append_column("modes", pyarrow.array(modes, pyarrow.map_(pyarrow.int64(), pyarrow.float64())))


def findings(results: Results) -> pyarrow.Table:
    return _of_records(results.findings, Finding)


def programmes(results: Results) -> pyarrow.Table:
    return _of_records(results.cycles.programmes, Programme)


def running(results: Results, by: Grouping | None) -> pyarrow.Table:
    return _of_records(results.running(by), Running)


def incidents(results: Results) -> pyarrow.Table:
    return _of_records(results.checked.incidents.incidents if results.checked else [], IncidentView)


def usage(results: Results, by: Grouping | None) -> pyarrow.Table:
    table = _of_records(results.usage(by), Usage)
    return table.add_column(2, "name", _names(results, table["mode"].to_numpy()))


def stays(results: Results) -> pyarrow.Table:
    devices = results.devices
    wholes = [each.stays.whole() for each in devices]
    every = Stays.joined(wholes)
    sizes = [len(each.start) for each in wholes]
    means = pyarrow.StructArray.from_arrays(list(every.means.T), [channel.name for channel in results.channels])
    return pyarrow.table(
        {
            "device": _devices(devices, sizes),
            "mode": every.mode,
            "name": _names(results, every.mode),
            "start": every.start,
            "end": every.end,
            "seconds": every.seconds,
            "starts": every.starts,
            "energy_kwh": pyarrow.array(every.energy, mask=np.isnan(every.energy)),
            "means": means,
        }
    )


def rows(results: Results, devices: Sequence[Judged]) -> pyarrow.Table:
    labels = [each.rows for each in devices if each.rows]
    times = np.concatenate([each.times for each in labels])
    mode_ids = np.concatenate([each.modes for each in labels]).astype(np.int64)
    time = pyarrow.array(times, mask=np.isnan(times))
    if all(each.clock.is_unix for each in devices):
        microseconds = (np.nan_to_num(times) * 1e6).round().astype(np.int64)
        time = pyarrow.array(microseconds, pyarrow.timestamp("us", "UTC"), mask=np.isnan(times))
    columns = {
        "device": _devices(devices, [len(each.modes) for each in labels]),
        "time": time,
        "mode": mode_ids,
        "name": _names(results, mode_ids),
    }
    if results.checked:
        columns["score"] = np.concatenate([each.scores for each in labels])
        columns["alarm"] = np.concatenate([each.is_alarmed for each in labels])
    return pyarrow.table(columns)


def _devices(devices: Sequence[Judged], sizes: Sequence[int]) -> pyarrow.Array:
    return pyarrow.array([each.device for each in devices]).take(np.repeat(np.arange(len(devices)), sizes))


def _names(results: Results, mode_ids: np.ndarray) -> pyarrow.Array:
    distinct, places = np.unique(mode_ids, return_inverse=True)
    return pyarrow.array([results.view.title_of(mode) for mode in distinct.tolist()], pyarrow.string()).take(places)


def _of_records(records: Sequence[Any], kind: type, without: str = "") -> pyarrow.Table:
    plain = msgspec.to_builtins(records)
    types = dict.fromkeys(_MAY_BE_NULL, pyarrow.float64()) | {"shift": pyarrow.string()}
    names = [field.name for field in fields(kind) if field.name != without]
    return pyarrow.table({name: pyarrow.array([each[name] for each in plain], types.get(name)) for name in names})
