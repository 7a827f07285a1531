"""Measures the count on the scorecard, in process.

Usage: python tools/counting.py SCORECARD_FOLDER [PART...]. With no part named, all run.
The parts: suites, machines, seeds, confidence, robustness, time, and sensitivity, which takes half an hour.
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import fields, replace
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy.signal import lfilter

import simulated
from modeswarm_edge.features.windows import Windows
from modeswarm_edge.judging.judge import assign
from modeswarm_edge.protocol.channels import Channel
from modeswarm_host.counting.count import count_modes
from modeswarm_host.counting.parameters import DEFAULTS, Parameters
from tables import print_table

SUITES = "real", "plants", "synthetic", "shapes", "recorded"


class Outcome(NamedTuple):
    modes: int
    is_exact: bool
    agreement: float  # the adjusted Rand index
    confidence: float


@cache
def suite(name: str, seeds: range | None = None) -> list:
    """Its fleets, each with the messages that its devices publish."""
    cases = import_module("cases")
    make = (cases.SUITES | cases.REAL)[name]
    return [published(fleet) for fleet in (make(seeds) if seeds else make())]


def published(fleet: Any) -> Any:
    fleet.messages = {d: simulated.messages(rows, learner__window=fleet.window) for d, rows in fleet.samples.items()}
    return fleet


def outcome(fleet: Any, parameters: Parameters = DEFAULTS) -> Outcome:
    group = simulated.counted(fleet.messages, parameters=parameters)
    found = []
    for rows in fleet.samples.values():
        windows = Windows([Channel("")] * rows.shape[1], fleet.window)
        labels = assign(windows.push(rows), group.model())
        found.append(labels[np.minimum(np.arange(len(rows)) // fleet.window, len(labels) - 1)])
    agreement = import_module("score").agreement(np.concatenate(list(fleet.labels.values())), np.concatenate(found))
    modes = len(group.mode_ids)
    return Outcome(modes, modes == fleet.modes, agreement, group.result.count.confidence)


@cache
def outcomes(name: str, parameters: Parameters = DEFAULTS, seeds: range | None = None) -> list[Outcome]:
    return [outcome(fleet, parameters) for fleet in (suite(name, seeds) if seeds else suite(name))]


def mean_agreement(some: list[Outcome]) -> float:
    return float(np.mean([each.agreement for each in some]))


def scored(some: list[Outcome]) -> str:
    return f"{sum(each.is_exact for each in some)} of {len(some)} / {mean_agreement(some):.2f}"


def suites() -> Iterator[list]:
    yield ["suite", "exact counts / ARI"]
    for name in SUITES:
        yield [name, scored(outcomes(name))]
    for name in ("plants", "synthetic"):
        yield [f"{name}, seeds 100 to 104", scored(outcomes(name, seeds=range(100, 105)))]


def machines() -> Iterator[list]:
    yield ["machine", "true modes", "found", "ARI"]
    for fleet, each in zip(suite("real"), outcomes("real"), strict=True):
        yield [fleet.name, fleet.modes, each.modes, f"{each.agreement:.2f}"]


def seeds() -> Iterator[list]:
    yield ["suite", "exact counts over eight swarm seeds"]
    for name in SUITES:
        exact = np.zeros(8, int)
        for fleet in suite(name):
            snapshots = simulated.counted(fleet.messages).start_count().snapshots
            summaries = [snapshot.summary for snapshot in snapshots.values()]
            exact += [count_modes(summaries, seed=seed).modes == fleet.modes for seed in range(8)]
        yield [name, f"{exact.min()} to {exact.max()}"]


def calibration(some: list[Outcome]) -> Iterator[list]:
    for label, low, high in (("90% or more", 0.9, 2), ("60 to 90%", 0.6, 0.9), ("under 60%", 0, 0.6)):
        exact = [each.is_exact for each in some if low <= each.confidence < high]
        yield [f"confidence {label}", f"{sum(exact)} of {len(exact)} right"]


def confidence() -> Iterator[list]:
    yield ["the real machines", "counts"]
    yield from calibration(outcomes("real"))


def with_weather(rows: np.ndarray) -> np.ndarray:
    """One more channel: a simulated outdoor temperature, which wanders and has a daily swing."""
    rng = np.random.default_rng(0)
    wander = lfilter([1], [1, -0.999], rng.normal(0, 0.1, len(rows)))
    return np.c_[rows, 10 + wander + 4 * np.sin(np.arange(len(rows)) / 230) + rng.normal(0, 0.05, len(rows))]


def robustness() -> Iterator[list]:
    changes = {
        "the first half": lambda rows: rows[: len(rows) // 2],
        "the second half": lambda rows: rows[len(rows) // 2 :],
        "every third row": lambda rows: rows[::3],
        "an added weather channel": with_weather,
    }
    fleets = suite("real")
    counts = [each.modes for each in outcomes("real")]
    yield ["change", "machines that keep their count"]
    for name, change in changes.items():
        changed = ({device: change(rows) for device, rows in fleet.samples.items()} for fleet in fleets)
        kept = sum(len(simulated.counted(each).mode_ids) == count for each, count in zip(changed, counts, strict=True))
        yield [name, f"{kept} of {len(fleets)}"]


def neighbours() -> dict[str, Parameters]:
    """The defaults, with one parameter at a time 30% lower or higher."""
    return {
        f"{field.name} × {factor}": replace(DEFAULTS, **{field.name: type(value)(value * factor)})
        for field in fields(Parameters)
        for factor in (0.7, 1.3)
        if (value := getattr(DEFAULTS, field.name))
    }


def sensitivity() -> Iterator[list]:
    yield [f"those of {len(neighbours())} moves that shift the real machines' ARI by more than 0.03", "result"]
    for name, parameters in neighbours().items():
        if abs(mean_agreement(outcomes("real", parameters)) - mean_agreement(outcomes("real"))) > 0.03:
            yield [name, scored(outcomes("real", parameters))]


def recount_time() -> Iterator[list]:
    yield ["50 devices × 128 prototypes × 8 channels", "modes found", "recount, s"]
    for name, gap in {"six clear modes": 8.0, "six that overlap, so five swarms vote": 3.6}.items():
        middles = simulated.centres(6, 8, gap=gap)
        group = simulated.counted({str(d): simulated.stream(middles, 1000, d) for d in range(50)})
        began = time.perf_counter()
        simulated.counted({}, group)
        yield [name, len(group.mode_ids), f"{time.perf_counter() - began:.2f}"]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (suites, machines, seeds, confidence, robustness, sensitivity)}
    parts["time"] = recount_time
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    sys.path.append(sys.argv[1])
    for part in sys.argv[2:] or parts:
        print_table(parts[part]())
