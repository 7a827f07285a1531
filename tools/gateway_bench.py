"""A gateway's traffic, its memory with many devices, and its work on a year of readings, on simulated streams.

Usage: python tools/gateway_bench.py [traffic] [devices] [year] [past]. With no part named, all run.
"""

import functools
import itertools
import json
import random
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import paho.mqtt.client as mqtt
import pandas as pd
from paho.mqtt.enums import CallbackAPIVersion

import simulated
from modeswarm_edge import config
from modeswarm_edge.agent.feed import Feed
from modeswarm_edge.agent.gateway import Gateway
from modeswarm_edge.agent.historian import Cursor, Historian
from modeswarm_edge.agent.state_folder import StateFolder
from modeswarm_edge.archive.archive import Archive
from modeswarm_edge.archive.chunks import Head
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.judge import Judge, _empty_judgement
from modeswarm_edge.mqtt.link import Message
from modeswarm_edge.parsing.table import Table
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.plan import Plan
from modeswarm_edge.protocol.snapshot import decode_snapshot
from modeswarm_host.core import edits
from modeswarm_host.fleet import editing
from modeswarm_host.fleet.group import Group
from modeswarm_host.fleet.planning import as_followed
from programs import Mosquitto, Process, Serve, wait_for
from simulation.machines import Server, Wire
from simulation.network import Broker, VirtualLink
from tables import print_table

CHANNELS, DAY, START = 8, 86_400, 1.8e9
MIDDLES = simulated.centres(6, CHANNELS)
KEEPALIVE, PING_BYTES, ACKNOWLEDGEMENT_BYTES = 60, 4, 4


def packet_bytes(topic: str, payload: bytes, qos: int) -> int:
    """Of an MQTT 3.1.1 PUBLISH, with its answer."""
    rest = 2 + len(topic) + 2 * qos + len(payload)
    return 1 + -(-rest.bit_length() // 7) + rest + ACKNOWLEDGEMENT_BYTES * qos


class MeteredLink(VirtualLink):
    def __init__(self, meter: Counter, *given, **named) -> None:
        super().__init__(*given, **named)
        self._meter = meter

    def work(self) -> None:
        for topic, (payload, _) in self._outbox.items():
            self._meter[topic.rpartition("/")[2]] += packet_bytes(topic, payload, qos=1)
        super().work()

    def hear(self, message: Message) -> None:
        self._meter[message.topic.rpartition("/")[2]] += packet_bytes(message.topic, message.payload, qos=0)
        super().hear(message)


class Tables(Wire):
    kind = "simulated"


def traffic(folder: Path) -> Iterator[list]:
    """The real gateway and host on a virtual clock: a week at 10 Hz, with 100 changes of mode a day."""
    broker, meter, tick = Broker(random.Random(0)), Counter(), 24
    settings = config.load(id="pump7", group="default", source__address="wire")
    link = functools.partial(MeteredLink, meter, broker)
    gateway, host = Gateway(settings, StateFolder(folder), True, START, link), Server(folder / "host", broker)
    (feed := Feed(settings, gateway)).open(Tables(), START)
    host.boot(START)
    kinds = {"snapshots": ("snapshot", "evidence"), "journal": ("journal", "receipt"), "mode": ("mode",)}
    yield ["day", *(f"{name}, KB" for name in (*kinds, "plan and the rest", "pings", "all"))]
    for day in range(7):
        meter.clear()
        rows = simulated.stream(MIDDLES[(100 * day + np.arange(100)) % 6], 10 * DAY // 100, day)
        for at in range(0, DAY, tick):
            now, part = START + day * DAY + at, rows[10 * at : 10 * (at + tick)]
            feed.take(Table(dict(zip(simulated.names(CHANNELS), part.T, strict=True)), np.arange(len(part))), now, now)
            list(gateway.tend(now, now))
            gateway.link.work()
            if host.group and host.group.needs_recount:
                host.state.finish_count(host.group, host.group.start_count().run(), seconds=0, now=now)
            host.work(now)
            list(gateway.take_messages(now))
        for mode in host.group.mode_ids if day == 0 else ():
            edits.edit_mode(host.state, "default", mode, accepted=True)
        named = [sum(meter[kind] for kind in own) for own in kinds.values()]
        pings = PING_BYTES * DAY // KEEPALIVE
        sizes = *named, meter.total() - sum(named), pings, meter.total() + pings
        yield [day + 1, *(f"{size / 1000:.0f}" for size in sizes)]


def devices(folder: Path, count: int = 1000, rate: int = 4000, seconds: int = 60) -> Iterator[list]:
    """Each device has a topic of JSON. Once there is a model, they send `rate` messages a second between them."""
    with Mosquitto(folder) as broker, Serve(folder, "--broker", broker.url) as host:
        flags = "--device-by", "topic", "--broker", broker.url, "--state", folder / "state"
        with Process(folder / "log", "modeswarm-edge", "run", f"{broker.url}/tele/+/SENSOR", *flags) as agent:
            sender, rng, turns = mqtt.Client(CallbackAPIVersion.VERSION2), np.random.default_rng(0), itertools.count()
            sender.connect("127.0.0.1", broker.port, keepalive=3600)
            sender.loop()
            time.sleep(3)

            def send(rounds: int, rate: int) -> float:
                """Returns the messages a second that it reached."""
                began = time.monotonic()
                for done in range(1, rounds + 1):
                    rows = rng.normal(MIDDLES[(np.arange(count) + next(turns) // 50) % 6]).round(3).tolist()
                    for n, values in enumerate(rows):
                        reading = dict(zip(simulated.names(CHANNELS), values, strict=True))
                        sender.publish(f"tele/plug{n}/SENSOR", json.dumps(reading))
                    time.sleep(max(0, began + done * count / rate - time.monotonic()))
                return rounds * count / (time.monotonic() - began)

            wait_for(lambda: send(10, count) and sum(map(bool, host.samples().values())) == count, 300)
            for mode in host.ask()["modes"]:
                host.ask(f"/api/modes/{mode['id']}", "PATCH", {"accepted": True})
            reached = send(seconds * rate // count, rate)
            time.sleep(30)
            memory = agent.memory("VmHWM") / 1e6
            agent.child.terminate()
            agent.child.wait(120)  # it writes every device's checkpoint
            learned = int(re.findall(r"(\d+) rows learned", agent.output)[-1])
    yield ["devices", "messages/s", "sent", "lost", "peak memory, MB"]
    yield [count, f"{reached:,.0f}", f"{(sent := count * next(turns)):,}", sent - learned, f"{memory:.0f}"]


def year(folder: Path, count: int = 365 * 1440) -> Iterator[list]:
    """A gateway reads a year of one-minute rows as its first run, and then follows three edits over the broker."""
    rng = np.random.default_rng(0)
    modes = np.repeat(np.arange(count) % 6, rng.integers(5, 25, count))[:count]
    log = pd.DataFrame(rng.normal(MIDDLES[modes]).round(2), columns=simulated.names(CHANNELS))
    log.set_axis(pd.date_range("2025-01-01T00:00Z", periods=count, freq="min", name="time")).to_csv(folder / "year.csv")
    yield ["measure", "result"]
    with Mosquitto(folder) as broker, Serve(folder, "--broker", broker.url) as host:
        flags = "--follow", "--broker", broker.url, "--state", folder / "state"
        with Process(folder / "log", "modeswarm-edge", "run", folder / "year.csv", *flags) as agent:

            def has_exact_hours(expected: float, mode: int | None = None) -> bool:
                usage = host.ask("/api/usage")["usage"]
                seconds = sum(row["seconds"] for row in usage if mode in (None, row["mode"]))
                return seconds == expected and not any(row["relabelled_seconds"] for row in usage)

            began = time.monotonic()
            wait_for(lambda: has_exact_hours(60 * (count - 1)) and not host.ask()["pending"], 600)
            yield ["the first run", f"{time.monotonic() - began:.1f} s"]
            yield ["the archive", f"{host.ask()['devices'][0]['archive_bytes'] / log.size:.2f} bytes a value"]
            for mode in host.ask()["modes"]:
                host.ask(f"/api/modes/{mode['id']}", "PATCH", {"accepted": True})
            for middle in MIDDLES[:3, 0].round(2):
                wait_for(lambda: not host.ask()["pending"])
                began, name = time.monotonic(), f"Above {middle}"
                host.ask("/api/knowledge", "PUT", {"rules": [{"name": name, "when": f"x0 > {middle}"}]})
                [mode] = wait_for(lambda name=name: [m["id"] for m in host.ask()["modes"] if m["name"] == name])
                wait_for(functools.partial(has_exact_hours, 60 * (log["x0"][:-1] > middle).sum(), mode), 600)
                yield [f"exact hours after the rule x0 > {middle}", f"{time.monotonic() - began:.1f} s"]
            yield ["the gateway's peak memory", f"{agent.memory('VmHWM') / 1e6:.0f} MB"]


def past(folder: Path, count: int = 500_000) -> Iterator[list]:
    """Time a pass from the archive on the disk to packed days, in turn with the judge's kernel on the same samples."""
    yield ["a row every", "rows a stay", "archive to days, ns a sample", "the judge's kernel", "ratio"]
    for pace, shortest in ((1, 300), (60, 5)):
        archive, plan = archived(folder / str(pace), count, pace, shortest)
        chunks = [Samples(*map(np.ascontiguousarray, chunk.samples)) for chunk in archive.read(0, count)]
        rounds = [(seconds_of(take_pass, archive, plan), seconds_of(run_kernel, chunks, plan)) for _ in range(7)]
        whole, kernel = 1e9 * np.median(rounds, axis=0) / count
        yield [f"{pace} s", f"{shortest} to {5 * shortest}", round(whole), round(kernel), f"{whole / kernel:.2f}"]


def archived(folder: Path, count: int, pace: int, shortest: int) -> tuple[Archive, Plan]:
    """Return an archive of a simulated machine, and a plan in which all its modes are accepted."""
    rng, channels = np.random.default_rng(0), tuple(map(Channel, simulated.names(CHANNELS)))
    modes = np.repeat(np.arange(count // shortest) % 6, rng.integers(shortest, 5 * shortest, count // shortest))[:count]
    rows, archive, group = rng.normal(MIDDLES[modes]).round(2), Archive(folder), Group("default")
    archive.add(Head(channels), Samples(rows, START + pace * np.arange(count), np.full(count, pace)))
    archive.write(segment_bytes=1 << 30)
    group.receive("pump", decode_snapshot(payload := simulated.message(rows)), payload, START)
    group.finish_count(group.start_count().run(), START)
    editing.accept_all(group)
    return archive, as_followed(group.plan(), None)


def take_pass(archive: Archive, plan: Plan) -> None:
    historian = Historian(archive, "pump", Cursor(), Cursor(), offset_of=lambda _: 0.0, is_private=True)
    historian.begin_pass(plan.judging)
    while not historian.is_caught_up:
        historian.cursor = historian.take_turn(plan).cursor


def run_kernel(chunks: list[Samples], plan: Plan) -> None:
    judge = Judge(plan.model, plan.baseline)
    for samples in chunks:
        done, count = 0, len(samples.times)
        judgement = _empty_judgement(judge._state, judge._rules.push(samples))
        while done < count:
            done += judge._run(samples, judgement, done, count)


def seconds_of(work: Callable, *given) -> float:
    began = time.process_time()
    work(*given)
    return time.process_time() - began


if __name__ == "__main__":
    parts = {part.__name__: part for part in (traffic, devices, year, past)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            print_table(parts[name](Path(scratch)))
