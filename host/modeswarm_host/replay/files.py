"""The files that a replay writes: each row's mode, and the report."""

from pathlib import Path

import numpy as np

from modeswarm_edge.cli.csv_text import time_texts
from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.model import NO_MODE
from modeswarm_host.replay.labels import Labels
from modeswarm_host.views.timeline import Lane

_LANE_STRIPES = 400  # which is as fine as a page can show
_ROWS_A_WRITE = 100_000
LABELS_START = (b"mode\n", b"mode,time\n")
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
                raise Refusal(f"--assign or --report would overwrite {path}; name another place")


def write_labels(path: Path, labels: Labels) -> None:
    """The column `time` is there where the rows have times."""
    is_timed = not np.isnan(labels.times).all()
    with path.open("w") as file:
        file.write("mode,time\n" if is_timed else "mode\n")
        for start in range(0, len(labels.modes), _ROWS_A_WRITE):
            rows = labels.file_order[start : start + _ROWS_A_WRITE]
            columns = [list(map(str, labels.modes[rows].tolist()))]
            columns += [time_texts(labels.times[rows], labels.clock)] if is_timed else []
            file.write("\n".join(map(",".join, zip(*columns, strict=True))) + "\n")


def lane_of_rows(labels: Labels) -> Lane:
    """The commonest mode of each stretch of rows."""
    stripes = np.array_split(labels.modes, min(_LANE_STRIPES, len(labels.modes)))
    starts = np.cumsum([0, *map(len, stripes)])
    modes = np.array([np.bincount(stripe - NO_MODE).argmax() + NO_MODE for stripe in stripes])
    changes = np.flatnonzero(np.r_[True, np.diff(modes) != 0])
    return Lane(labels.device, starts[changes].tolist(), modes[changes].tolist(), end=len(labels.modes))
