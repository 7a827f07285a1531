"""The fixed-point learner under real MicroPython."""

import json
import sys

import numpy as np
import pytest

from modeswarm_edge.judging.judge import assign
from modeswarm_edge.protocol.frame import decode_frame
from modeswarm_edge.protocol.snapshot import decode_snapshot
from programs import BOARD_ENVIRONMENT, ROOT
from simulated import centres, counted, fleet, stream

BENCH = ROOT / "tools/board_bench.py"
THREE = centres(3, 4)


def test_learning_allocates_nothing_and_cpython_agrees_bit_for_bit(micropython, command):
    native = json.loads(micropython(BENCH, 12_000))
    assert (native["allocated"], native["weight"]) == (0, 12_000)
    assert native["state_bytes"] <= 16_000 + 4_200  # the particles, and the hops between them
    assert (
        native["checksum"]
        == json.loads(command(sys.executable, BENCH, 12_000, env=BOARD_ENVIRONMENT).stdout)["checksum"]
    )


def test_counters_outlast_thirty_years_at_100_hz(micropython):
    program = """
from modeswarm_board import DSOS
swarm = DSOS([(0, 1000)])
swarm.learn_one([500])
s = swarm._block
s[10], s[s[6]], s[s[6] + 1] = 100_000_000, (1 << 24) - 5, 6000  # the shrinks, and the weight's two words
before = swarm.samples, sum(swarm.weights)
for _ in range(3000):
    swarm.learn_one([500])
print(before[0] > 1e11, swarm.samples - before[0], sum(swarm.weights) - before[1], 0 <= min(s), max(s) < 1 << 30)
"""
    assert micropython("-c", program).split() == ["True", "3000", "3000", "True", "True"]


def test_a_bad_sample_changes_nothing(micropython):
    program = """
from modeswarm_board import DSOS
swarm = DSOS([(0, 10), (0.0, 1.0)])
for x in ([1, 0.5], [None, 0.5], [1, float("nan")], [1, float("inf")], [99, -5.0]):
    swarm.learn_one(x)
print(swarm.samples, swarm.rejected, sorted([round(v, 3) for v in p] for p in swarm.prototypes))
"""
    assert micropython("-c", program).strip() == "2 3 [[1.0, 0.5], [10.0, 0.0]]"


def test_its_snapshot_says_what_a_gateways_does(offline):
    rows = stream(THREE, 2000) * [1, 100, 0.01, 5] + [0, 1e5, -3, 0]
    payload, _ = offline(rows)
    assert decode_snapshot(payload).samples == 6000
    ours, theirs = (counted({"a": each}).result for each in (payload, rows))
    for shape in theirs.shapes:
        twin = min(ours.shapes, key=lambda other: abs(other.centre - shape.centre)[0])
        assert abs((twin.centre - shape.centre) / shape.spread).max() < 0.1
        assert np.allclose(twin.spread, shape.spread, rtol=0.15)


def test_its_evidence_says_what_a_gateways_does(offline):
    switching = stream(np.tile(THREE, (5, 1)), 400)
    rows = np.c_[switching, np.random.default_rng(0).normal(10 * np.sin(np.arange(6000) / 500), 0.02)]
    frames = [decode_frame(line)[1] for line in offline(rows)[1].splitlines()[-2:]]
    group = counted({"board": frames})
    count, evidence = group.result.count, group.learned.evidence["board"].evidence
    assert (count.modes, count.pooled.has_say.tolist()) == (3, [True] * 4 + [False])
    labels = count.of_prototypes[evidence.hop_pairs]
    assert evidence.hop_counts[labels[:, 0] != labels[:, 1]].sum() == pytest.approx(14, abs=3)
    assert evidence.restlessness < 0.5


def test_boards_and_gateways_make_one_fleet(offline):
    streams = fleet(centres(5, 4))
    group = counted(streams | {name: offline(streams[name], name)[0] for name in ("pump0", "pump2")})
    assert sorted(assign(centres(5, 4), group.model())) == group.mode_ids


@pytest.mark.slow
def test_the_scorecards_fleets_alone_and_mixed(offline, scorecard):
    alone = mixed = 0
    for family in ("plain", "uneven", "rare"):
        case = scorecard.make_fleet(family, 0)
        boards = {device: offline(rows, case.name + device)[0] for device, rows in case.samples.items()}
        alone += len(counted(boards).mode_ids) == case.modes
        mixed += len(counted(case.samples | dict(list(boards.items())[::2])).mode_ids) == case.modes
    assert (alone, mixed) == (3, 3)


def test_it_resumes_after_a_reset_and_sets_a_bad_checkpoint_aside(offline, tmp_path):
    rows, checkpoint = stream(THREE, 300), tmp_path / "board.checkpoint"
    first, second = (decode_snapshot(offline(rows)[0]) for _ in range(2))
    assert (second.samples, second.stamp.lineage, second.stamp.boot) == (1800, first.stamp.lineage, 1)

    damaged = checkpoint.read_bytes()[:-9]
    checkpoint.write_bytes(damaged)
    for old, ranges in enumerate([None, [(-99, 99)] * 4], 1):  # damaged, and then declared otherwise
        payload, printed = offline(rows, ranges=ranges)
        assert (decode_snapshot(payload).samples, f"old-{old}" in printed) == (900, True)
    assert (tmp_path / "board.checkpoint.old-1").read_bytes() == damaged


@pytest.mark.parametrize("architecture", ["armv6m", "armv7emsp", "xtensawin", "rv32imc"])
def test_it_compiles_for(command, tmp_path, architecture):
    for source in (ROOT / "firmware_py").rglob("*.py"):
        done = command("mpy-cross", f"-march={architecture}", "-o", tmp_path / "out.mpy", source)
        assert done.returncode == 0, done.stderr


def test_its_short_cuts_change_nothing(micropython):
    """The second swarm gets floats, which take the slow way in, and has no bounds with which to pass over particles."""
    program = """
from modeswarm_board import DSOS, kernel
quick, plain = (DSOS([(-2000, 3000)] * 3, 32) for _ in range(2))
noise, bounds = 1, range(len(kernel.lasting_part(plain._block)), len(plain._block))
for n in range(6000):
    x = []
    for c in range(3):
        noise = noise * 75 % 65537
        x.append((n // 150 + c) % 4 * 900 - 2050 + noise % (3000 if n % 700 < 9 else 200))
    x[0] = x[0] if n % 1000 else (-1) ** (n // 1000) * 2**40
    quick.learn_one(x)
    for at in bounds:
        plain._block[at] = 0
    plain.learn_one([float(value) for value in x])
print(len(quick.weights), quick.weights == plain.weights, quick.prototypes == plain.prototypes)
"""
    assert micropython("-c", program).split() == ["32", "True", "True"]
