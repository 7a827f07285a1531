"""Whole commands, timed side by side on simulated recordings: replay against pandas and the first release.

Usage: python tools/replay_speed.py [one] [many] [start]. With no part named, all run.
"""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import simulated
from programs import ROOT, find
from releases import FIRST, installed
from tables import print_table

ROUNDS, START = 3, 1_772_438_400
MIDDLES = simulated.centres(6, 8)


def measure(*line: object, environment: dict | None = None) -> tuple[float, float]:
    """Seconds, and the peak memory of its largest process in MB."""
    began = time.perf_counter()
    with subprocess.Popen(
        list(map(str, line)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, line
    return time.perf_counter() - began, usage.ru_maxrss / 1000


def side_by_side(commands: dict[str, tuple[list, dict | None]], rounds: int = ROUNDS) -> Iterator[list]:
    """Each against the first."""
    runs = [[measure(*line, environment=own) for line, own in commands.values()] for _ in range(rounds)]
    medians = np.median(runs, axis=0)
    yield ["command", "s", "ratio", "peak MB"]
    for name, (seconds, memory) in zip(commands, medians, strict=True):
        yield [name, f"{seconds:.2f}", f"{seconds / medians[0, 0]:.2f}", f"{memory:.0f}"]


def record(path: Path, modes: np.ndarray, seed: int) -> Path:
    return simulated.dated_csv(path, simulated.stream(MIDDLES[modes], 1000, seed).round(4), simulated.names(8), START)


def one(folder: Path) -> Iterator[list]:
    """Two million rows. They are made in another process, as a child's peak memory starts at its parent's."""
    path = folder / "one.csv"
    if not os.fork():
        record(path, np.random.default_rng(0).integers(0, 6, 2000), seed=0)
        os._exit(0)
    os.wait()
    first, replay = installed(FIRST), [find("modeswarm"), "replay", path, "--json"]
    yield from side_by_side(
        {
            "`pandas.read_csv`": ([sys.executable, "-c", f"import pandas; pandas.read_csv({str(path)!r})"], None),
            "`replay`, the first release": ([first.host, *replay[1:]], first.environment),
            "`replay`": (replay, None),
            "`replay --assign`": ([*replay, "--assign", folder / "rows"], None),
        }
    )


def many(folder: Path) -> Iterator[list]:
    """500 files of 4,000 rows."""
    for n in range(500):
        record(folder / "fleet" / f"pump{n}.csv", np.array([n, n + 1, n + 3, n]) % 6, seed=n)
    first, line = installed(FIRST), ["replay", folder / "fleet", "--json"]
    yield from side_by_side(
        {"the first release": ([first.host, *line], first.environment), "now": ([find("modeswarm"), *line], None)}
    )


def start(folder: Path) -> Iterator[list]:
    path = simulated.dated_csv(folder / "small.csv", simulated.stream(MIDDLES, 20), simulated.names(8), START)
    first = installed(FIRST)
    for line in (["--help"], ["probe", path]):
        commands = {
            f"`{line[0]}`, the first release": ([first.gateway, *line], first.environment),
            f"`{line[0]}`": ([find("modeswarm-edge"), *line], None),
        }
        yield from list(side_by_side(commands, rounds=9))[line[0] == "probe" :]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (one, many, start)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for package in ("edge", "host"):  # as an install does
        compileall.compile_dir(ROOT / package, quiet=1)
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            print_table(parts[name](Path(scratch)))
