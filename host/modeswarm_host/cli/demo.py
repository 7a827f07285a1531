"""Runs a simulated pump fleet. Each pump is a real agent, fed through a socket as a serial server would feed it."""

import logging
import random
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.agent import loop
from modeswarm_edge.cli.flags import wait_for
from modeswarm_host.core import edits
from modeswarm_host.core.state import HostState
from modeswarm_host.pumps import MODES, NOISE, UNITS
from modeswarm_host.runtime.host import Host

log = logging.getLogger(__name__)

GROUP = "pumps"
PUMPS = 8
_FAULT = (33, 2.2, 17.5, 7.5, 64)  # cavitation
_WARMING = 1e-4  # °C a sample, of the first pump: a slow drift, which raises no alarm
_WARMEST = 5.0
_RATE = 100  # samples a second
_TICK = 0.1  # seconds between two writes
_SETTLE = 0.5  # seconds before the header: a port that has just opened drops a line that may have begun earlier
_LEARNED = 1200  # samples a pump, by when each has been in three modes


def _stream(pump: int, faulty: threading.Event) -> Iterator[np.ndarray]:
    """Yield the readings of a pump that goes round three of the modes, briskly at first, and ramps between them."""
    rng, centres = np.random.default_rng(pump), np.array(list(MODES.values()))
    calibration = rng.normal(0, 0.3, len(NOISE)) * NOISE
    level = centres[pump % len(MODES)]
    warmth = 0.0
    for turn in count():
        for _ in range(rng.integers(300, 400) if turn < 3 else rng.integers(600, 1800)):
            target = _FAULT if faulty.is_set() else centres[(pump + turn % 3) % len(MODES)]
            level = level + 0.5 * (target - level)
            warmth = min(warmth + _WARMING * (pump == 0), _WARMEST)
            reading = level + calibration + rng.normal(size=len(NOISE)) * NOISE
            reading[-1] += warmth
            yield reading


def _feed(server: socket.socket, stream: Iterator[np.ndarray], stop: threading.Event) -> None:
    with suppress(OSError), server, server.accept()[0] as connection, connection.makefile("w") as sensor:
        stop.wait(_SETTLE)
        print(",".join(UNITS), file=sensor)
        while not stop.wait(_TICK * random.uniform(0.9, 1.1)):
            rows = (next(stream) for _ in range(int(_RATE * _TICK)))
            print("\n".join(",".join(f"{value:.3f}" for value in row) for row in rows), file=sensor, flush=True)
        connection.recv(1)  # until the agent has hung up, so that it sees no lost port


def run_fleet(host: Host, broker: str, folder: Path, fault_after: float, stop: threading.Event) -> None:
    """Run the simulated pumps until `stop` is set.

    It plays the engineer too, who names and accepts the modes before one pump fails.
    """
    logging.getLogger("modeswarm_edge").setLevel(logging.WARNING)
    faulty, agents = threading.Event(), []
    for pump in range(PUMPS):
        name = f"pump-{pump + 1}"
        server = socket.create_server(("127.0.0.1", 0))
        address = f"socket://127.0.0.1:{server.getsockname()[1]}"
        flags = {"broker__url": broker, "source__units": UNITS, "publish__interval": 2.0, "publish__excerpts": True}
        flags["publish__readings"] = True
        settings = config.load(id=name, group=GROUP, state=str(folder / name), source__address=address, **flags)
        stream = _stream(pump, faulty if pump == PUMPS // 2 else threading.Event())
        threading.Thread(target=_feed, args=(server, stream, stop), daemon=True).start()
        agents.append(threading.Thread(target=loop.run, args=(settings, stop), daemon=True))
        agents[-1].start()
    while not stop.wait(0.5) and not _accept(host):
        pass
    if not stop.is_set():
        log.info("the modes found are named and accepted; in %g s one pump develops a fault", fault_after)
    if not stop.wait(fault_after):
        log.info("pump-%d begins to cavitate", PUMPS // 2 + 1)
        faulty.set()
    wait_for(stop)
    deadline = time.monotonic() + 3
    for agent in agents:
        agent.join(max(0, deadline - time.monotonic()))


def _accept(host: Host) -> bool:
    """Once every pump has been round its modes, name each mode found after the nearest simulated one."""
    group = host.view.groups.get(GROUP)
    if not group or not group.result or group.result.count.pooled.weights.sum() < PUMPS * _LEARNED:
        return False
    host.command(_name_and_accept)
    return True


def _name_and_accept(state: HostState) -> None:
    """Name and accept the modes in one command, so that no recount comes between two of them."""
    for mode in state.groups[GROUP].registry.current:
        nearest = min(MODES, key=lambda name: np.linalg.norm((mode.shape.centre - MODES[name]) / NOISE))
        is_taken = any(other.name == nearest for other in state.groups[GROUP].registry.current)
        edits.edit_mode(state, GROUP, mode.id, name=None if is_taken else nearest, accepted=True)
