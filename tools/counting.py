"""Measures the count on the scorecard, in process.

Usage: python tools/counting.py SCORECARD_FOLDER [rules] [seeds] [alerts] [time]. With no part named, all run.
"""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from typing import Any
from unittest.mock import patch

import numpy as np

import simulated
from modeswarm_edge.features.windows import Windows
from modeswarm_edge.judging.recognise import Judge, assign
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.model import decode_model, encode_model
from modeswarm_edge.protocol.snapshot import decode_snapshot
from modeswarm_host.counting import tree, valley
from modeswarm_host.counting.count import count_modes
from tables import print_table

PROVEN = valley.Valley.proven
WITHOUT = {
    "nothing": {},
    "the LIPS search (the seeds are the candidates)": {"density._STEPS": 0},
    "units from jitter": {"pooled._JITTERS": np.inf},
    "dither by the converter step": {"pooled._DITHER": 0},
    "setting strays aside": {"pooled._GLITCHY": -1, "pooled._CODED": -1},
    "the blur of drifting channels": {"valley._DRIFT": 0},
    "visits in place of samples": {"valley._STEP_PER_JITTER": 1e9},
    "more sigmas for a small share": {"valley.Valley.proven": lambda self, _: PROVEN(self, 0.1)},
    "the empty valley": {"valley._EMPTY": np.inf},
    "the nearby test": {"tree._NEARBY": tree._WHOLE},
    "inherited valleys": {"tree._Forest.separation": lambda self, a, b: self._separation(self.cells[a], self.cells[b])},
    "admission": {"count._SHARE": 0, "count._FEWEST": 1e-9},
    "phases": {"count._RECURRENT": np.inf},
    "the vote": {"count._SWARMS": 1},
}


@cache
def suite(name: str, seeds: range | None = None) -> list:
    """Its fleets, each with the snapshots that its devices publish."""
    make = import_module("cases").SUITES[name]
    fleets = list(make(seeds) if seeds else make())
    for fleet in fleets:
        fleet.messages = {d: simulated.message(x, learner__window=fleet.window) for d, x in fleet.samples.items()}
    return fleets


def count_and_assign(fleet: Any) -> tuple[int, np.ndarray]:
    group, found = simulated.counted(fleet.messages), []
    for rows in fleet.samples.values():
        windows = Windows([Channel("")] * rows.shape[1], fleet.window)
        modes = assign(windows.push(rows), group.model())
        found.append(modes[np.minimum(np.arange(len(rows)) // fleet.window, len(modes) - 1)])
    return len(group.mode_ids), np.concatenate(found)


def scored(fleets: list) -> str:
    exact, _, rand = import_module("score").score(count_and_assign, fleets, verbose=False)
    return f"{exact} / {rand:.2f}"


def rules() -> Iterator[list]:
    suites = "synthetic", "shapes", "recorded"
    yield ["without", *suites]
    for rule, changes in WITHOUT.items():
        with ExitStack() as patches:
            for name, value in changes.items():
                patches.enter_context(patch(f"modeswarm_host.counting.{name}", value))
            yield [rule, *(scored(suite(name)) for name in suites)]


def counts(fleet: Any, swarm_seeds: Iterable[int]) -> list[int]:
    summaries = [decode_snapshot(message).summary for message in fleet.messages.values()]
    return [count_modes(summaries, seed=seed).modes for seed in swarm_seeds]


def seeds() -> Iterator[list]:
    same = []
    for fleet in suite("synthetic"):
        first, *others = counts(fleet, range(4))
        same += [other == first for other in others]
    yield ["measure", "result"]
    yield ["another swarm seed gives the same count", f"{sum(same)} of {len(same)}"]
    for name in ("shapes", "recorded"):
        exact = [sum(counts(fleet, [seed]) == [fleet.modes] for fleet in suite(name)) for seed in range(8)]
        yield [f"exact counts of {name}, over eight swarm seeds", f"{min(exact)} to {max(exact)}"]
    for fresh in (range(100, 105), range(200, 205)):
        yield [f"60 synthetic fleets of seeds {fresh[0]} to {fresh[-1]}", scored(suite("synthetic", fresh))]


def alerts() -> Iterator[list]:
    """Each `plain` fleet learns its first round of modes. Then each mode in turn is kept out of the baseline."""
    delays, false, normal = [], 0, 0
    for fleet in (import_module("fleets").make_fleet("plain", seed) for seed in range(5)):
        rounds = {}
        for device, truth in fleet.labels.items():
            starts = np.flatnonzero((truth >= 0) & (np.r_[-1, truth[:-1]] < 0))
            rounds[device] = np.split(np.c_[truth, fleet.samples[device]], [starts[len(starts) // 2]])
        group = simulated.counted({device: first[:, 1:] for device, (first, _) in rounds.items()})
        later = np.vstack([second for _, second in rounds.values()])
        for kept_out in range(fleet.modes):
            faulty = later[:, 0] == kept_out
            strange = np.bincount(assign(later[faulty, 1:], group.model()).clip(0)).argmax()
            for mode in group.mode_ids:
                group.edit_mode(mode, accepted=mode != strange)
            model = decode_model(encode_model(group.model()))
            raised = np.array(list(verdicts(later[~faulty, 1:], model)), int)
            false, normal = false + (np.diff(raised, prepend=0) == 1).sum(), normal + len(raised)
            for start in np.flatnonzero(np.diff(faulty.astype(int), prepend=0) == 1):
                delays.append(next((n for n, on in enumerate(verdicts(later[start:, 1:], model), 1) if on), np.inf))
    yield ["stays in the mode kept out", "median samples to the alert", "most", "normal samples", "false alerts"]
    yield [len(delays), f"{np.median(delays):.0f}", max(delays), f"{normal:,}", false]


def verdicts(rows: np.ndarray, model: Any) -> Iterator[bool]:
    watch = Judge()
    for row in rows:
        watch.see(row[None], model)
        yield watch.unfamiliar


def recount_time() -> Iterator[list]:
    yield ["50 devices × 128 prototypes × 8 channels", "modes found", "recount, s"]
    for name, gap in {"six clear modes": 8.0, "six that overlap, so five swarms vote": 3.6}.items():
        middles = simulated.centres(6, 8, gap=gap)
        group = simulated.counted({str(d): simulated.stream(middles, 1000, d) for d in range(50)})
        began = time.perf_counter()
        simulated.counted({}, group)
        yield [name, len(group.mode_ids), f"{time.perf_counter() - began:.2f}"]


if __name__ == "__main__":
    parts = {"rules": rules, "seeds": seeds, "alerts": alerts, "time": recount_time}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    sys.path.append(sys.argv[1])
    for part in sys.argv[2:] or parts:
        print_table(parts[part]())
