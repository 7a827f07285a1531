"""Feeds our own decoders seeded mutations of good input. Each must answer or refuse, quickly and in little memory.

Usage: python tools/fuzz.py [INPUTS [SEED]]
"""

import base64
import contextlib
import logging
import random
import resource
import sys
import tempfile
import threading
import time
import warnings
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.agent import checkpoint
from modeswarm_edge.archive.chunks import chunks_in, readable
from modeswarm_edge.errors import Refusal
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.following_rules import Switch
from modeswarm_edge.judging.judge import Judge
from modeswarm_edge.protocol.baseline import Baseline, decode_baseline
from modeswarm_edge.protocol.conditions import parse_condition
from modeswarm_edge.protocol.envelope import with_checksum
from modeswarm_edge.protocol.evidence import decode_evidence
from modeswarm_edge.protocol.frame import decode_frame
from modeswarm_edge.protocol.journal import decode_batch, encode_batch
from modeswarm_edge.protocol.model import FleetModel, decode_model
from modeswarm_edge.protocol.plan import decode_plan
from modeswarm_edge.protocol.questions import decode_answer
from modeswarm_edge.protocol.readings import decode_readings
from modeswarm_edge.protocol.snapshot import decode_snapshot
from modeswarm_edge.sources.probing import describe, probe
from modeswarm_edge.sources.source import Source
from modeswarm_edge.sources.sparkplug_node import Node
from modeswarm_edge.sources.sparkplug_payload import decode_payload, payload_class
from tables import print_table

SAMPLES = Path(__file__).resolve().parent.parent / "tests/formats"
LINES = [
    b"time,flow,amps\n2026-01-01 00:00:01,21.5,3\n2026-01-01 00:00:02,21.7,4\n2026-01-01 00:00:03,21.4,5\n",
    b'title\n"a";"b"\n1,5;2.000,25\n1,7;nan\n1,9;3\n',
    b"ax:0.12,ay:-0.03\nax:0.5,ay:1e3\nT=21.4C RH=48%\n",
    b'{"id":1,"a":{"t":nan,"p":[410,0]},"on":true}\n{"id":1,"a":{"t":2.5,"p":[1,2]},"on":"OFF"}\n',
    b"pump,site=north\\ hall rpm=1480i,amps=6.2,ok=t 1772439301000000000\n" * 2,
    b"entity_id,state,last_changed\n"
    b"a,1.5,2026-03-02T08:00:00Z\nb,ON,2026-03-02T08:00:00+01:00\na,2,2026-03-02T08:01:00Z\n",
    b"Date;Time;Power;State;Quality\n03/02/2026;1:05:00 PM;820 W;RUN;Good\n"
    b'13/02/2026;18.00.00;1,45 kW;"FAULT\n2";Bad\n',
    b"Year,Month,Day,t [ms],v\n2026,3,2,10,1.5\n2026,3,3,20,1.7\n2026,3,4,30,+ 1.2\nYear,v,Month\n2026,2,3\n",
    b'[{"bn":"p:","bt":1772438400},{"n":"a","v":4.85},{"n":"b","t":2,"vb":true}]\n[1.5,2]\n',
    b'{\n"data": {"columns": ["time", "v"], "values": [[1772438400, 1], [1772438401, 2]]},\n'
    b'"r": [{"a": [1, 2, 3]}]\n}\n',
]
CONDITIONS = [
    b"10 < flow < 45 AND not (Power (kW) >= 2.5e1 or flow = 3)",
    b'abs(flow - "or") / 2 * -flow > 1 until flow + 1 <= 0 for 2 min',
]
TOKENS = [
    *(bytes([b]) for b in b'\0\xff\x7f\x80\n\r",;:={}[]\\ -.#e'),
    b"\xff" * 4,
    b"\0\0\x80\x7f",
    b"1e999",
    b"9" * 400,
]
SLOWEST, MOST_GROWTH = 1.0, 50e6  # seconds of CPU for one input, and bytes of peak memory for all


def mutate(data: bytes, rng: random.Random) -> bytes:
    out = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4, 16])):
        at = int(len(out) * rng.random() ** rng.choice([1, 4]))  # headers more often
        piece = rng.choice([rng.choice(TOKENS), rng.randbytes(rng.choice([1, 2, 8])), out[at : at + 40] * 2, b""])
        out[at : at + rng.choice([len(piece)] * 5 + [0, 1, 50, len(out)])] = piece
    return bytes(out)


def resealed(message: bytes, rng: random.Random) -> bytes:
    """Mostly with a right checksum, so that the mutation reaches the code behind it."""
    return with_checksum(message[:5] + mutate(message[5:-4], rng)) if rng.random() < 0.9 else mutate(message, rng)


def judge_centres(model: FleetModel, baseline: Baseline) -> None:
    values = model.modes.centres[:2]
    Judge(model, baseline).see(Samples(values, np.arange(len(values)), np.ones(len(values))))


def use_model(message: bytes) -> None:
    model = decode_model(message)
    judge_centres(model, Baseline(model.channels))


def use_baseline(model: FleetModel, message: bytes) -> None:
    baseline = decode_baseline(message)
    if baseline.channels == model.channels:
        judge_centres(model, baseline)


def use_plan(message: bytes) -> None:
    plan = decode_plan(message)
    judge_centres(plan.model, plan.baseline)


def use_condition(text: bytes) -> None:
    rows = np.array([[0, 1, 2], [-1e30, 0, 1e30]])
    condition = parse_condition(text.decode(errors="replace"), ["flow", "Power (kW)", "or"])
    Switch(condition).push(Samples(rows, np.arange(2), np.ones(2)))


def use_checkpoint(message: bytes) -> None:
    swarm = checkpoint.decode_checkpoint(message).swarm
    swarm.learn_many(swarm.prototypes + 1)


def use_sparkplug(message: bytes) -> None:
    node = Node(interval=1, reorder_seconds=0)
    for now, kind in enumerate(("DBIRTH", "DDATA", "DDEATH")):
        node.take(kind, "pump", decode_payload(message), now)
        list(node.rows(now))


def targets(scratch: Path, rng: random.Random) -> dict[str, tuple[float, Callable[[], object], Callable]]:
    """For each decoder: its share of the inputs, what makes one, and what takes it."""
    names = "v1/snapshot", "v1/model", "v1/checkpoint", "v1/evidence", "v1/baseline", "v1/journal.json"
    snapshot, model, stored, evidence, baseline, batch = ((SAMPLES / name).read_bytes() for name in names)
    names = "v1/plan", "v1/readings", "v1/answer", "v1/archive/000000000000", "v2/batch"
    plan, readings, answer, segment, days = ((SAMPLES / name).read_bytes() for name in names)

    birth = payload_class()(timestamp=1_772_438_400_000, seq=1)
    birth.metrics.add(name="flow", alias=7, datatype=2, int_value=5, timestamp=birth.timestamp).properties.keys.append(
        "Quality"
    )
    birth.metrics.add(name="motor", datatype=19).template_value.metrics.add(name="rpm", datatype=10, double_value=1480)
    packed = payload_class()(uuid="SPBV1.0_COMPRESSED", body=zlib.compress(birth.SerializeToString()))

    def frame() -> str:
        line = b"MSF1 pumps/a " + base64.b64encode(resealed(snapshot, rng) if rng.random() < 0.5 else snapshot)
        return mutate(line, rng).decode(errors="replace")

    def journal() -> bytes:
        """Its body and its days' stays are compressed, so either is changed before that."""
        changed = decode_batch(days)
        if rng.random() < 0.5:
            changed.days[0].packed = zlib.compress(mutate(zlib.decompress(changed.days[0].packed), rng))
            return encode_batch(changed)
        return with_checksum(days[:5] + zlib.compress(mutate(zlib.decompress(days[5:-4]), rng)))

    def read_archive(content: bytes) -> None:
        (scratch / "segment").write_bytes(content)
        if not list(readable(chunks_in(scratch / "segment"))):
            raise Refusal("no chunk is whole")

    def read(content: bytes) -> None:
        (scratch / "lines").write_bytes(content)
        source = Source(str(scratch / "lines"), config.Source())
        describe(probe(source, None, threading.Event()), source)

    return {
        "Sparkplug B": (0.05, lambda: mutate(rng.choice([birth, packed]).SerializeToString(), rng), use_sparkplug),
        "condition": (0.1, lambda: mutate(rng.choice(CONDITIONS), rng), use_condition),
        "plan": (0.05, lambda: resealed(plan, rng), use_plan),
        "answer": (0.05, lambda: resealed(answer, rng), decode_answer),
        "readings": (0.05, lambda: resealed(readings, rng), lambda message: decode_readings(message).at_most(6)),
        "archive": (0.05, lambda: mutate(segment, rng), read_archive),
        "snapshot": (0.1, lambda: resealed(snapshot, rng), decode_snapshot),
        "evidence": (0.1, lambda: resealed(evidence, rng), decode_evidence),
        "fleet model": (0.1, lambda: resealed(model, rng), use_model),
        "baseline": (0.05, lambda: resealed(baseline, rng), partial(use_baseline, decode_model(model))),
        "journal of version 1": (0.05, lambda: mutate(batch, rng), decode_batch),
        "journal": (0.05, journal, decode_batch),
        "checkpoint": (0.05, lambda: resealed(stored, rng), use_checkpoint),
        "serial frame": (0.05, frame, decode_frame),
        "sensor files": (0.1, lambda: mutate(rng.choice(LINES) * rng.choice([1, 2, 12]), rng), read),
    }


def fuzz(scratch: Path, inputs: int = 1_000_000, seed: int = 0) -> Iterator[list]:
    """Raises at the first crash, warning, slow input or large allocation."""
    use_checkpoint((SAMPLES / "v1/checkpoint").read_bytes())  # loads the kernels
    use_model((SAMPLES / "v1/model").read_bytes())
    yield ["decoder", "inputs", "accepted", "slowest, ms", "growth of peak memory, MB"]
    for name, (share, make, take) in targets(scratch, random.Random(seed)).items():
        accepted, slowest, peak = 0, 0.0, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for _ in range(round(share * inputs)):
            given, began = make(), time.process_time()
            with contextlib.suppress(Refusal):
                take(given)
                accepted += 1
            slowest = max(slowest, time.process_time() - began)
        growth = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak)
        yield [name, f"{round(share * inputs):,}", f"{accepted:,}", f"{1000 * slowest:.0f}", f"{growth / 1e6:.0f}"]
        if slowest > SLOWEST or growth > MOST_GROWTH:
            raise RuntimeError(f"the {name} decoder was slow, or took much memory")


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("error", RuntimeWarning)
    with tempfile.TemporaryDirectory() as folder:
        print_table(fuzz(Path(folder), *map(int, sys.argv[1:])))
