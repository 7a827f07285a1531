"""Times whole commands in turn on simulated recordings, against pandas and earlier releases.

Usage: python tools/replay_speed.py [one] [frame] [small] [many] [start]. With no part named, all run.
On a busy machine, go by the processor's seconds, which add up all of a command's threads and processes.
"""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

import simulated
from programs import ROOT, find
from releases import FIRST, SECOND, THIRD, installed
from tables import print_table

ROUNDS, START = 3, 1_772_438_400
MIDDLES = simulated.centres(6, 8)


def measure(*line: object, environment: dict | None = None) -> tuple[float, float, float]:
    """Return the seconds on the clock and on the processor, and the peak memory of the largest process in MB."""
    began = time.perf_counter()
    with subprocess.Popen(
        list(map(str, line)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, line
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def side_by_side(commands: dict[str, tuple[list, dict | None]], rounds: int = ROUNDS) -> Iterator[list]:
    runs = [[measure(*line, environment=own) for line, own in commands.values()] for _ in range(rounds)]
    return against_the_first(commands, runs)


def against_the_first(names: Iterable[str], runs: list) -> Iterator[list]:
    medians = np.median(runs, axis=0)
    yield ["command", "s", "ratio", "CPU s", "CPU ratio", "peak MB"]
    for name, (seconds, cpu, memory) in zip(names, medians, strict=True):
        figures = seconds, seconds / medians[0, 0], cpu, cpu / medians[0, 1]
        yield [name, *(f"{figure:.2f}" for figure in figures), f"{memory:.0f}" if memory else ""]


def record(path: Path, modes: np.ndarray, seed: int) -> Path:
    return simulated.dated_csv(path, simulated.stream(MIDDLES[modes], 1000, seed).round(4), simulated.names(8), START)


def two_million_rows(folder: Path) -> tuple[Path, Path]:
    """Save them as CSV and as Parquet. Another process does it, as a child's peak memory starts at its parent's."""
    csv, parquet = folder / "one.csv", folder / "one.parquet"
    if not os.fork():
        import pandas

        record(csv, np.random.default_rng(0).integers(0, 6, 2000), seed=0)
        pandas.read_csv(csv, parse_dates=["time"]).to_parquet(parquet)
        os._exit(0)
    os.wait()
    return csv, parquet


def one(folder: Path) -> Iterator[list]:
    csv, parquet = two_million_rows(folder)
    replay, assign = [find("modeswarm"), "replay", "--json"], ["--assign", folder / "rows"]
    return side_by_side(
        {
            "`pandas.read_csv`": ([sys.executable, "-c", f"import pandas; pandas.read_csv({str(csv)!r})"], None),
            "`replay`": ([*replay, csv], None),
            "`replay --assign`": ([*replay, csv, *assign], None),
            "`replay --assign` of Parquet": ([*replay, parquet, *assign], None),
        }
    )


def frame(folder: Path) -> Iterator[list]:
    """Time `analyse` up to each row's mode, in a program that has its libraries and its DataFrame already."""
    csv, parquet = two_million_rows(folder)
    program = (
        "import sys, time, pandas; from modeswarm_host import analyse\n"
        "data = pandas.read_parquet(sys.argv[1]) if sys.argv[2] == 'frame' else sys.argv[1]\n"
        "began, cpu = time.perf_counter(), time.process_time(); analyse(data).rows\n"
        "print(time.perf_counter() - began, time.process_time() - cpu, 0)"
    )
    inputs = {
        "`analyse` of the CSV": (csv, "file"),
        "`analyse` of Parquet": (parquet, "file"),
        "`analyse` of a DataFrame": (parquet, "frame"),
    }
    lines = [[sys.executable, "-c", program, *each] for each in inputs.values()]
    runs = [[list(map(float, subprocess.check_output(line).split())) for line in lines] for _ in range(ROUNDS)]
    return against_the_first(inputs, runs)


def small_file(folder: Path) -> Path:
    return simulated.dated_csv(folder / "small.csv", simulated.stream(MIDDLES, 20), simulated.names(8), START)


def small(folder: Path) -> Iterator[list]:
    third, line = installed(THIRD), ["replay", small_file(folder)]
    for flags in ([], ["--json"]):
        name = f"`{' '.join(['replay', *flags])}` of 120 rows"
        commands = {
            f"{name}, 0.3.0": ([third.host, *line, *flags], third.environment),
            name: ([find("modeswarm"), *line, *flags], None),
        }
        yield from list(side_by_side(commands, rounds=9))[len(flags) :]


def many(folder: Path) -> Iterator[list]:
    for n in range(500):
        record(folder / "fleet" / f"pump{n}.csv", np.array([n, n + 1, n + 3, n]) % 6, seed=n)
    second, line = installed(SECOND), ["replay", folder / "fleet", "--json"]
    commands = {
        f"`replay` of 500 files of 4,000 rows, {SECOND}": ([second.host, *line], second.environment),
        "`replay` of 500 files of 4,000 rows": ([find("modeswarm"), *line], None),
    }
    return side_by_side(commands)


def start(folder: Path) -> Iterator[list]:
    path, first = small_file(folder), installed(FIRST)
    for line in (["--help"], ["probe", path]):
        commands = {
            f"`{line[0]}`, the first release": ([first.gateway, *line], first.environment),
            f"`{line[0]}`": ([find("modeswarm-edge"), *line], None),
        }
        yield from list(side_by_side(commands, rounds=9))[line[0] == "probe" :]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (one, frame, small, many, start)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for package in ("edge", "host"):  # as an install does
        compileall.compile_dir(ROOT / package, quiet=1)
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            print_table(parts[name](Path(scratch)))
