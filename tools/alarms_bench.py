"""Measures the alarms on the scorecard, in process, with the gateway's own judge. No baseline is widened.

Usage: python tools/alarms_bench.py SCORECARD_FOLDER [sets] [simulated] [sensitivity]. With no part named, all run.
"""

import sys
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import fields, replace
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import simulated
from modeswarm_edge.features.windows import Samples, Windows
from modeswarm_edge.judging.judge import Judge
from modeswarm_edge.protocol.channels import Channel
from modeswarm_host.alarms.parameters import DEFAULTS, Parameters
from modeswarm_host.fleet.group import Group
from modeswarm_host.fleet.planning import as_followed
from tables import print_table

GOOD, FAULT = 0, 1


class Trial(NamedTuple):
    group: Group
    good: dict[str, Samples]
    later: dict[str, tuple[Samples, np.ndarray]]  # with the true label of each sample


class Result(NamedTuple):
    noticed: float  # share of the faults in which an alarm is on at all
    caught: float  # share of the fault rows
    false: float  # share of the good rows
    false_starts: int
    f1: float


def samples_of(fleet: Any, device: str) -> Samples:
    rows = fleet.samples[device]
    times = np.arange(len(rows), dtype=float)
    if device in fleet.times:
        moments = pd.to_datetime(fleet.times[device], format="mixed", utc=True)
        times = (moments - moments[0]).total_seconds().to_numpy()
    intervals = np.diff(times, prepend=times[0])
    usual = np.median(intervals)
    elapsed = np.where((intervals < 0) | (intervals > 5 * usual), usual, intervals)
    return Windows([Channel("")] * rows.shape[1], fleet.window).push_timed(rows, times, elapsed)


def trial_of(good: Any, later: Any) -> Trial:
    group = simulated.counted({d: simulated.messages(x, learner__window=good.window) for d, x in good.samples.items()})
    labels = {device: truth[later.window - 1 :: later.window] for device, truth in later.labels.items()}
    return Trial(
        group,
        {device: samples_of(good, device) for device in good.samples},
        {device: (samples_of(later, device), labels[device]) for device in later.samples},
    )


@cache
def public_sets() -> dict[str, list[Trial]]:
    return {name: [trial_of(*pair) for pair in pairs] for name, pairs in import_module("incidents").all_sets()}


def begins(flags: np.ndarray) -> np.ndarray:
    return flags & ~np.r_[False, flags[:-1]]


def result_of(trials: list[Trial], parameters: Parameters) -> Result:
    parts = []
    for trial in trials:
        group = deepcopy(trial.group)
        plans, fleet_plan = simulated.accepted(group, trial.good, parameters), as_followed(group.plan(), None)
        for device, (samples, truth) in trial.later.items():
            plan = plans.get(device, fleet_plan)
            is_alarmed = Judge(plan.model, plan.baseline, keeps_excerpts=False).see(samples).is_alarmed
            parts.append((truth, is_alarmed, begins(is_alarmed), begins(truth == FAULT)))
    truth, is_alarmed, is_start, begins_fault = map(np.concatenate, zip(*parts, strict=True))
    fault, good = is_alarmed[truth == FAULT], is_alarmed[truth == GOOD]
    noticed = len(np.unique(np.cumsum(begins_fault)[(truth == FAULT) & is_alarmed]))
    return Result(
        noticed=noticed / begins_fault.sum() if len(fault) else np.nan,
        caught=fault.mean() if len(fault) else np.nan,
        false=good.mean(),
        false_starts=int(is_start[truth == GOOD].sum()),
        f1=2 * fault.sum() / (fault.sum() + good.sum() + len(fault)) if len(fault) else np.nan,
    )


@cache
def results(parameters: Parameters = DEFAULTS) -> dict[str, Result]:
    return {name: result_of(trials, parameters) for name, trials in public_sets().items()}


def means(some: list[Result]) -> Result:
    return Result(*np.nanmean(some, axis=0))


HEADINGS = ["faults noticed", "fault rows", "good rows", "false starts", "F1"]


def cells(result: Result) -> list[str]:
    texts = [*(f"{share:.1%}" for share in result[:3]), f"{result.false_starts:.0f}", f"{result.f1:.2f}"]
    return ["" if text.startswith("nan") else text for text in texts]


def sets() -> Iterator[list]:
    yield ["set", *HEADINGS]
    yield from ([name, *cells(each)] for name, each in results().items())
    yield ["mean", *cells(means([*results().values()]))]


def simulated_fleets() -> Iterator[list]:
    """The first half of each device's stream is its baseline."""
    yield ["healthy simulated plants", "rows alarmed", "alarms"]
    for trait in import_module("plants").TRAITS:
        trials = []
        for seed in range(3):
            fleet = import_module("plants").make_plant(trait, seed)
            good = replace(fleet, samples={d: x[: len(x) // 2] for d, x in fleet.samples.items()}, times={})
            later = {device: rows[len(rows) // 2 :] for device, rows in fleet.samples.items()}
            labels = {device: np.full(len(rows), GOOD) for device, rows in later.items()}
            trials.append(trial_of(good, replace(good, samples=later, labels=labels)))
        result = result_of(trials, DEFAULTS)
        yield [trait, f"{result.false:.2%}", result.false_starts]


def sensitivity() -> Iterator[list]:
    choices = {"the defaults": DEFAULTS} | {
        f"{field.name} × {factor}": replace(DEFAULTS, **{field.name: getattr(DEFAULTS, field.name) * factor})
        for field in fields(Parameters)
        for factor in (0.7, 1.3)
        if field.name != "widening_step"
    }
    yield ["parameters", *HEADINGS]
    for name, parameters in choices.items():
        yield [name, *cells(means([*results(parameters).values()]))]


if __name__ == "__main__":
    parts = {"sets": sets, "simulated": simulated_fleets, "sensitivity": sensitivity}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    sys.path.append(sys.argv[1])
    for part in sys.argv[2:] or parts:
        print_table(parts[part]())
