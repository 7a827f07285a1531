"""The host with thousands of simulated devices behind a real mosquitto.

Usage: python tools/scale.py [DEVICES...]. Each has 128 prototypes of 8 channels, and 1% of them have a seventh mode.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import simulated
from modeswarm_edge.protocol import topics
from programs import Mosquitto, Serve, chromium, listening, wait_for
from tables import print_table

MIDDLES = simulated.centres(7, 8)


def published(devices: int) -> Iterator[list[bytes]]:
    """Each device's evidence and snapshot."""
    for device in range(devices):
        rng = np.random.default_rng(device)
        modes = [*rng.choice(6, 3, replace=False), *[6] * (device % 100 == 0)]
        yield simulated.messages(simulated.stream(MIDDLES[modes] + rng.normal(0, 0.2, 8), 400, device))


def measure(folder: Path, messages: list[list[bytes]]) -> list:
    with (
        Mosquitto(folder) as broker,
        Serve(folder, "--broker", broker.url) as host,
        listening(broker.url) as (link, _),
    ):
        began, waits = time.monotonic(), []

        def glance() -> dict:
            asked, fleet = time.monotonic(), host.ask("/api/fleet?limit=25")
            waits.append(time.monotonic() - asked)
            time.sleep(0.5)
            return fleet

        for device, (evidence, snapshot) in enumerate(messages):
            link.send(topics.of_device("default", f"d{device}", topics.EVIDENCE), evidence)
            link.send(topics.of_device("default", f"d{device}", topics.SNAPSHOT), snapshot)
        wait_for(lambda: glance()["totals"]["devices"] == len(messages), 600)
        arrived = time.monotonic() - began
        wait_for(lambda: glance() and all(device["pooled"] for device in host.ask()["devices"]), 600)
        recount = float(host.read("/metrics").decode().partition('recount_seconds{group="default"}')[2].split()[0])
        with chromium() as page:
            began = time.monotonic()
            page.goto(host.url)
            page.wait_for_selector("#map .annotation")
            drawn = time.monotonic() - began
        modes, memory = glance()["modes"], host.memory("VmHWM") / 1e6
    rarest = min(mode["devices"] for mode in modes)
    times = (f"{seconds:.2g}" for seconds in (arrived, recount, np.median(waits), max(waits), drawn))
    return [f"{len(messages):,}", *times, f"{memory:,.0f}", len(modes), rarest]


def table(sizes: list[int]) -> Iterator[list]:
    messages = list(published(max(sizes)))
    times = "all arrived, s", "recount, s", "API median, s", "API worst, s", "page drawn, s"
    yield ["devices", *times, "peak memory, MB", "modes", "devices in the rarest"]
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            yield measure(Path(folder), messages[:size])


if __name__ == "__main__":
    print_table(table([int(size) for size in sys.argv[1:]] or [1000, 3000, 10_000]))
