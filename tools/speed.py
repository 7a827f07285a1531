"""Times the learner beside its peers, in turn on one thread, on a simulated stream of six blobs.

Usage: python tools/speed.py [peers] [recorded] [judging] [pipeline] [step] [scaling] [memory] [start]
With no part named, all run.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import gc
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from minisom import MiniSom
from river import anomaly, cluster, datasets
from scipy.spatial import KDTree
from sklearn.cluster import MiniBatchKMeans

import simulated
from modeswarm_edge import DSOS, config
from modeswarm_edge.agent import loop
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.judge import Judge
from modeswarm_edge.protocol.snapshot import decode_snapshot
from programs import Mosquitto, Process, find, listening, wait_for
from tables import print_table

CHANNELS, CAPACITY, ROUNDS = 8, 128, 5


def blobs(rows: int, channels: int = CHANNELS, seed: int = 1, spread: float = 0.045) -> np.ndarray:
    """Draw rows from six blobs in the unit cube, in random order."""
    rng, middles = np.random.default_rng(seed), np.random.default_rng(0).uniform(0.15, 0.85, (6, channels))
    return (middles[rng.integers(0, 6, rows)] + spread * rng.standard_normal((rows, channels), "f4")).astype("f4")


def seconds(job: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - began


def each(learn: Callable[[Any], object], samples: list) -> None:
    for sample in samples:
        learn(sample)


def dicts(rows: np.ndarray) -> list[dict[int, float]]:
    return [dict(enumerate(row)) for row in rows.tolist()]


Trial = tuple[float, Any, np.ndarray]  # samples a second, the model, and its prototypes


def ours(rows: np.ndarray, one_by_one: bool = False) -> Trial:
    swarm = DSOS(rows.shape[1], CAPACITY)
    took = seconds(each, swarm.learn_one, list(rows)) if one_by_one else seconds(swarm.learn_many, rows)
    return len(rows) / took, swarm, swarm.prototypes


def dbstream(rows: np.ndarray) -> Trial:
    model = cluster.DBSTREAM(0.25, fading_factor=0.001, cleanup_interval=100, intersection_factor=0.1, minimum_weight=5)
    took = seconds(each, model.learn_one, dicts(rows))
    return len(rows) / took, model, np.array([list(m.center.values()) for m in model.micro_clusters.values()])


def denstream(rows: np.ndarray) -> Trial:
    model = cluster.DenStream(decaying_factor=0.001, beta=0.5, mu=5, epsilon=0.15)
    took = seconds(each, model.learn_one, dicts(rows))
    centres = [list(m.calc_center(model.timestamp).values()) for m in model.p_micro_clusters.values()]
    return len(rows) / took, model, np.array(centres)


def clustream(rows: np.ndarray) -> Trial:
    model = cluster.CluStream(n_macro_clusters=6, max_micro_clusters=CAPACITY, seed=0)
    took = seconds(each, model.learn_one, dicts(rows))
    return len(rows) / took, model, np.array([list(m.center.values()) for m in model.micro_clusters.values()])


def minisom(rows: np.ndarray) -> Trial:
    model = MiniSom(8, CAPACITY // 8, rows.shape[1], random_seed=0)
    model.random_weights_init(rows)
    took = seconds(model.train, rows, len(rows))
    return len(rows) / took, model.get_weights(), model.get_weights().reshape(CAPACITY, -1)


def kmeans(rows: np.ndarray) -> Trial:
    model = MiniBatchKMeans(CAPACITY, n_init=1, random_state=0, compute_labels=False)
    took = seconds(each, model.partial_fit, np.array_split(rows, len(rows) // 1024))
    return len(rows) / took, model, model.cluster_centers_


def peers() -> Iterator[list]:
    rows, unseen = blobs(1_000_000), blobs(20_000, seed=2)
    entrants = {
        "DSOS `learn_many`": lambda: ours(rows),
        "DSOS `learn_one`": lambda: ours(rows[:300_000], one_by_one=True),
        "river DBSTREAM": lambda: dbstream(rows[:30_000]),
        "river DBSTREAM, on blobs of spread 0.03": lambda: dbstream(blobs(30_000, spread=0.03)),
        "river DenStream": lambda: denstream(rows[:10_000]),
        "river CluStream": lambda: clustream(rows[:2_000]),
        "MiniSom 8 × 16": lambda: minisom(rows[:30_000]),
        "MiniBatchKMeans, batches of 1,024": lambda: kmeans(rows[:300_000]),
    }
    ours(rows[:10])
    rounds = [{name: run() for name, run in entrants.items()} for _ in range(ROUNDS)]
    rate = {name: np.median([trials[name][0] for trials in rounds]) for name in entrants}
    yield ["learner", "samples/s", "× DBSTREAM", "prototypes", "quantisation error", "pickled, KB"]
    for name, (_, model, prototypes) in rounds[0].items():
        error, size = KDTree(prototypes).query(unseen)[0].mean(), len(pickle.dumps(model)) / 1000
        speeds = f"{rate[name]:,.0f}", f"{rate[name] / rate['river DBSTREAM']:.3g}"
        yield [name, *speeds, len(prototypes), f"{error:.3f}", f"{size:.0f}"]


def judging() -> Iterator[list]:
    """Time the judge on a stream that stays 1,000 samples in each of six modes, all of which are accepted."""
    middles, rng = np.random.default_rng(0).uniform(0.15, 0.85, (6, CHANNELS)), np.random.default_rng(1)
    rows = rng.normal(middles[np.repeat(rng.integers(0, 6, 1000), 1000)], 0.045)
    plan = simulated.accepted(simulated.counted({"a": rows[:100_000]}), {})["a"]
    samples = Samples(rows, np.arange(len(rows), dtype=float), np.ones(len(rows)))

    def judge() -> float:
        return seconds(Judge(plan.model, plan.baseline).see, samples) / len(rows)

    def half_space_trees() -> float:
        model, some = anomaly.HalfSpaceTrees(seed=0), dicts(rows[:10_000])
        each(model.learn_one, some[:1000])
        return seconds(each, model.score_one, some) / len(some)

    def one_round() -> list[float]:
        learning, judged = 1 / ours(rows)[0], judge()
        return [learning + judged, 1 / dbstream(rows[:30_000])[0], judged, half_space_trees()]

    judge()
    both, peer, judged, trees = np.median([one_round() for _ in range(ROUNDS)], axis=0)
    yield ["ours", "samples/s", "the peer", "samples/s", "ratio"]
    yield ["learning and judging", f"{1 / both:,.0f}", "DBSTREAM, learning", f"{1 / peer:,.0f}", f"{peer / both:.0f}"]
    yield ["judging", f"{1 / judged:,.0f}", "HalfSpaceTrees, scoring", f"{1 / trees:,.0f}", f"{trees / judged:.0f}"]


def pipeline() -> Iterator[list]:
    """Time the whole agent, from opening the file to the broker's echo of the last snapshot."""
    rows, rates = blobs(1_000_000), []
    with tempfile.TemporaryDirectory() as scratch, Mosquitto(Path(scratch)) as broker:
        path = Path(scratch, "blobs.csv")
        np.savetxt(path, rows, "%.5f", ",", header=",".join(simulated.names(CHANNELS)), comments="")
        for turn in range(ROUNDS):
            settings = config.load(
                id=f"d{turn}", state=f"{scratch}/{turn}", broker__url=broker.url, source__address=str(path)
            )
            took = seconds(loop.run, settings, threading.Event())
            rates.append([len(rows) / took, dbstream(rows[:30_000])[0]])
    agent, peer = np.median(rates, axis=0)
    yield ["CSV file to published snapshot, rows/s", "DBSTREAM on parsed rows", "ratio"]
    yield [f"{agent:,.0f}", f"{peer:,.0f}", f"{agent / peer:.1f}"]


def step() -> Iterator[list]:
    rows = blobs(1_000_000)
    whole = max(ours(rows)[0] for _ in range(ROUNDS))
    times = np.empty((3, len(rows)))
    gc.disable()
    for turn in times:
        swarm = DSOS(CHANNELS, CAPACITY)
        turn[:] = [seconds(swarm.learn_one, row) for row in rows]
    gc.enable()
    yield ["measure", "µs"]
    yield ["the whole step, in `learn_many`", f"{1e6 / whole:.3f}"]
    yield ["`learn_one`, 99.9th percentile", f"{1e6 * np.quantile(times, 0.999):.1f}"]
    yield ["`learn_one`, worst, with the system's interruptions", f"{1e6 * times.max():.0f}"]
    yield ["`learn_one`, worst, taking each sample's best of three runs", f"{1e6 * times.min(axis=0).max():.0f}"]


def scaling() -> Iterator[list]:
    capacities = 32, 128, 256, 512, 1024
    yield ["µs a sample", *(f"{capacity} prototypes" for capacity in capacities)]
    for channels in (3, 8, 32, 128, 784):
        rows = blobs(min(200_000, 16_000_000 // channels), channels)
        took = (min(seconds(DSOS(channels, capacity).learn_many, rows) for _ in range(2)) for capacity in capacities)
        yield [f"{channels} channels", *(f"{1e6 * t / len(rows):.3g}" for t in took)]


def memory() -> Iterator[list]:
    text = simulated.as_csv(blobs(100_000), header=[])
    yield ["memory", "KB"]
    yield ["the learner's state", f"{DSOS(CHANNELS, CAPACITY)._block.nbytes / 1000:.0f}"]
    with tempfile.TemporaryDirectory() as scratch, Mosquitto(Path(scratch)) as broker:
        flags = "--broker", broker.url, "--state", Path(scratch, "state")
        agent = Process(Path(scratch, "log"), "modeswarm-edge", "run", "-", *flags, stdin=subprocess.PIPE, text=True)
        with agent, listening(broker.url, "modeswarm/v1/+/+/snapshot") as (_, heard):
            for sent in range(100_000, 10_000_001, 100_000):
                agent.child.stdin.write(text)
                if sent in (1_000_000, 10_000_000):
                    agent.child.stdin.flush()
                    wait_for(lambda n=sent: [m for m in list(heard.values()) if decode_snapshot(m).samples == n])
                    yield [f"the agent, resident after {sent:,} samples", f"{agent.memory('VmRSS') / 1000:,.0f}"]


def start() -> Iterator[list]:
    """Measure the agent's first run on a new state folder, until the broker has its snapshot of 1,000 rows."""
    measure = "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
    measure += "used = r.getrusage(r.RUSAGE_CHILDREN); print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1000)"

    def cost(*line: object) -> list[float]:
        """Measure a command from a small process, as a child's peak memory starts at its parent's."""
        return list(map(float, subprocess.check_output([sys.executable, "-c", measure, *map(str, line)]).split()))

    with tempfile.TemporaryDirectory() as scratch, Mosquitto(Path(scratch)) as broker:
        agent = find("modeswarm-edge"), "run", simulated.write_csv(Path(scratch, "a.csv"), blobs(1000))
        runs = [
            [
                cost(sys.executable, "-c", "import numpy"),
                cost(*agent, "--broker", broker.url, "--state", f"{scratch}/{n}"),
            ]
            for n in range(2 * ROUNDS)
        ]
    bare, whole = np.median(runs, axis=0)
    yield ["", "CPU, s", "ratio", "peak memory, MB"]
    for name, (cpu, memory) in (("`import numpy`", bare), ("the agent", whole)):
        yield [name, f"{cpu:.2f}", f"{cpu / bare[0]:.1f}", f"{memory:.0f}"]


def recorded() -> Iterator[list]:
    """Time the learner on river's Shuttle: 49,097 real readings of 9 channels, from NASA by way of UCI."""
    rows = np.array([list(x.values()) for x, _ in datasets.Shuttle()], float)
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0) / 6  # about the unit cube, which DBSTREAM's radius expects
    rate, peer = np.median([[ours(rows)[0], dbstream(rows)[0]] for _ in range(ROUNDS)], axis=0)
    yield ["`learn_many`, samples/s", "DBSTREAM", "ratio"]
    yield [f"{rate:,.0f}", f"{peer:,.0f}", f"{rate / peer:.0f}"]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peers, recorded, judging, pipeline, step, scaling, memory, start)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        print_table(parts[name]())
