"""The host with many simulated devices behind a real mosquitto, with history and alarms on.

Usage: python tools/scale.py [DEVICES...], or python tools/scale.py history.
Each device has 128 prototypes of 8 channels, and 1% of them have a seventh mode.
"""

import functools
import signal
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np

import simulated
from modeswarm_edge.judging.judge import assign
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.alarms import Alarm, Blame
from modeswarm_edge.protocol.constants import QUARTER
from modeswarm_edge.protocol.evidence import encode_evidence
from modeswarm_edge.protocol.journal import Day, by_day
from modeswarm_edge.protocol.snapshot import Snapshot, encode_snapshot
from modeswarm_edge.protocol.stays import Stays
from modeswarm_host.core.hours import Hours
from modeswarm_host.storage.database import Database
from modeswarm_host.storage.history import RECORDED
from programs import Mosquitto, Serve, chromium, listening, wait_for
from tables import print_table

MIDDLES = simulated.centres(7, 8)
LEARNED = 1000  # devices; the others are copies of these, each with a calibration error of its own
DAY = 86_400
IN_FLIGHT = 2000  # devices; with more, mosquitto drops what the host has not read yet


def learned(device: int) -> Snapshot:
    rng = np.random.default_rng(device)
    modes = [*rng.choice(6, 3, replace=False), *[6] * (device % 100 == 0)]
    return simulated.learned(simulated.stream(MIDDLES[modes], 400, device)).snapshot()


def messages(models: list[Snapshot], device: int, turn: int) -> dict[str, bytes]:
    """Its journal has four stays, and one device in a hundred has an alarm."""
    model, now = models[device % LEARNED], time.time()
    moved = model.summary.prototypes + np.random.default_rng([device, turn]).normal(0, 0.2, 8)
    stamp = model.stamp._replace(sequence=turn)
    snapshot = replace(
        model, stamp=stamp, samples=model.samples + turn, summary=model.summary._replace(prototypes=moved)
    )
    stays = [(now - 5 * n, now - 5 * n + 5, n, MIDDLES[n]) for n in (4, 3, 2, 1)]
    alarms = [Alarm("reading", now, 1, channels=[Blame("x0", 9, 1, 1)])] * (device % 100 == 1)
    journal = simulated.journal(simulated.names(8), stays, alarms, number=turn, is_whole=True)
    return {
        topics.JOURNAL: journal,
        topics.EVIDENCE: encode_evidence(snapshot),
        topics.SNAPSHOT: encode_snapshot(snapshot),
    }


def measure(folder: Path, models: list[Snapshot], devices: int) -> list:
    with (
        Mosquitto(folder, "allow_anonymous true\nmax_queued_messages 200000") as broker,
        Serve(folder, "--broker", broker.url) as host,
        listening(broker.url) as (link, _),
    ):
        waits = []

        def glance() -> dict:
            asked, fleet = time.monotonic(), host.ask("/api/fleet?limit=25")
            waits.append(time.monotonic() - asked)
            time.sleep(0.25)
            return fleet

        def publish(device: int, turn: int) -> None:
            for kind, payload in messages(models, device, turn).items():
                link.send(topics.of_device("default", f"d{device}", kind), payload, retain=kind != topics.JOURNAL)

        def wait_until_calm() -> dict:
            while True:
                fleet = glance()
                calm_for = time.time() - (fleet["counted_at"] or time.time())
                is_whole = host.ask(f"/api/device?id=d{devices - 1}")["device"]["pooled"]
                if is_whole and calm_for > 5 + recount(fleet["counted_at"]):
                    return fleet

        @functools.cache
        def recount(_counted_at: float | None) -> float:
            return float(host.read("/metrics").decode().partition('recount_seconds{group="default"}')[2].split()[0])

        began = time.monotonic()
        for device in range(devices):
            publish(device, turn=0)
            if device % 500 == 499:
                wait_for(lambda sent=device: glance()["totals"]["devices"] > sent - IN_FLIGHT, 600)
        wait_for(lambda: glance()["totals"]["devices"] == devices, 600)
        arrived = time.monotonic() - began
        for mode in wait_until_calm()["modes"]:
            host.ask(f"/api/modes/{mode['id']}", "PATCH", {"accepted": True})

        recounts, waits = [], []
        for turn in range(1, 4):
            samples = glance()["totals"]["samples"]
            host.child.send_signal(signal.SIGSTOP)  # so that all the changes fall to one recount
            for device in range(turn, devices, 100):
                publish(device, turn)
            link.flush(60)
            sent_at = time.time()
            host.child.send_signal(signal.SIGCONT)
            slowest = 0.0
            for _ in range(40):
                fleet = glance()
                slowest = max(slowest, recount(fleet["counted_at"]) * (fleet["counted_at"] > sent_at))
            assert fleet["totals"]["samples"] == samples + turn * (devices // 100)
            recounts.append(slowest)
        with chromium() as page:
            began = time.monotonic()
            page.goto(host.url)
            page.wait_for_selector(".roster tbody tr")
            drawn = time.monotonic() - began
        modes, memory = glance()["modes"], host.memory("VmHWM") / 1e6
    times = (f"{seconds:.3g}" for seconds in (arrived, np.median(recounts[1:]), np.median(waits), max(waits), drawn))
    return [f"{devices:,}", *times, f"{memory:,.0f}", len(modes), min(mode["devices"] for mode in modes)]


def table(sizes: list[int]) -> Iterator[list]:
    models = list(map(learned, range(LEARNED)))
    times = "all arrived, s", "recount of 1%, s", "API median, s", "API worst, s", "page drawn, s"
    yield ["devices", *times, "peak memory, MB", "modes", "devices in the rarest"]
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            yield measure(Path(folder), models, size)


def a_year_of_stays(ids: list[int], end: float, edit: int) -> Stays:
    """There are 100 a day, cut at the quarters of an hour."""
    starts = np.arange(end - 365 * DAY, end, DAY / 100)
    modes = np.arange(len(starts)) % 3
    stays = Stays.of(starts, starts + DAY / 100, np.array(ids)[modes], MIDDLES[modes]).cut_at(QUARTER)
    means, spreads = np.random.default_rng(0).normal([stays.means, np.ones(stays.means.shape)], 0.1)
    return stays._replace(means=means, spreads=spreads, edit=np.full(len(means), edit))


def history(folder: Path) -> Iterator[list]:
    """1,000 devices. The days are summed here, as the host does it in the background after each change of the modes."""
    models = list(map(learned, range(LEARNED)))
    group = simulated.counted(
        {f"d{n}": [encode_evidence(each), encode_snapshot(each)] for n, each in enumerate(models)}
    )
    end = datetime(2026, 12, 1, 12).timestamp()
    stays = a_year_of_stays(assign(MIDDLES, group.model()).tolist(), end, group.labelling.edit)
    days = [Day.of(RECORDED, group.registry.channels, each) for each in by_day(stays)]
    with closing(Database(folder / "host.sqlite")) as database:
        database.save(group, end)
        for device in group.devices:
            with database._connection:
                database.history.replace_recorded(("default", device), days)
        hours, began = Hours(database.history), time.monotonic()
        hours.note(group, ())
        list(hours.sum_ahead({"default": group}, seconds=np.inf))
    yield ["measure", "result"]
    yield [
        "stored stays; the database",
        f"{len(stays.start) * LEARNED:,}; {(folder / 'host.sqlite').stat().st_size / 1e9:.1f} GB",
    ]
    yield ["summing all the days anew", f"{time.monotonic() - began:.0f} s"]
    questions = {
        "a calendar month's hours, by device and mode": "/api/usage?from=2026-11-01&to=2026-12-01",
        "the same, by day": "/api/usage?from=2026-11-01&to=2026-12-01&by=day",
        "the whole year, by device and mode": "/api/usage?from=2025-12-02&to=2026-12-01",
        "30 days from noon to noon": "/api/usage?from=2026-11-01T12:00&to=2026-12-01T12:00",
        "the page's month of 25 devices": "/api/history?from=2026-11-01&to=2026-12-01&limit=25",
    }
    with Mosquitto(folder) as broker, Serve(folder, "--broker", broker.url, "--state", folder) as host:
        for name, path in questions.items():
            yield [name, f"{np.median(timeit.repeat(lambda path=path: host.read(path), number=1, repeat=3)):.2g} s"]


if __name__ == "__main__":
    if sys.argv[1:] == ["history"]:
        with tempfile.TemporaryDirectory() as scratch:
            print_table(history(Path(scratch)))
    else:
        print_table(table([int(size) for size in sys.argv[1:]] or [1000, 10_000, 100_000]))
