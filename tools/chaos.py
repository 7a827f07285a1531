"""Twenty agents and a MicroPython board against mosquitto and a host, through seeded faults, on simulated streams.

Usage: python tools/chaos.py [FAULTS [SEED]]. It ends with an error unless the host's picture is right afterwards.
"""

import random
import select
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

import simulated
from modeswarm_edge.agent.state_folder import StateFolder
from modeswarm_edge.archive.archive import Archive
from modeswarm_edge.archive.store import FOLDER
from modeswarm_edge.protocol import topics
from programs import BOARD_ENVIRONMENT, Mosquitto, Process, Relay, Sensor, Serve, board_command, listening, wait_for
from tables import print_table

AGENTS, MIDDLES, PAUSE = 20, simulated.centres(5, 4), 2.0
SETTINGS = "checkpoint_interval = 3\npublish.interval = 2\npublish.heartbeat = 2\nsource.channels = {}\n"
BOARD_SAMPLES = """
from modeswarm_board.agent import Board
import json, sys
settings = json.load(open(sys.argv[1]))
print(Board(settings["channels"], 64, settings["state"], "default", "board").swarm.samples)
"""


def rows_of(device: int) -> np.ndarray:
    return simulated.stream(MIDDLES[[device % 5, (device + 2) % 5] * 6], 500, device)


def feed(sensors: list[Sensor], stop: threading.Event) -> None:
    """100 rows a second to each sensor. As on a real serial line, what nobody reads is lost."""
    streams = [[f"x0={a:.3f} x1={b:.3f} x2={c:.3f} x3={d:.3f}\n" for a, b, c, d in rows_of(n)] for n in range(AGENTS)]
    at = 0
    while not stop.wait(0.2):
        for sensor, lines in zip(sensors, streams, strict=True):
            if select.select([], [sensor.sending_end], [], 0)[1]:
                sensor.say("".join(lines[at : at + 20]))
        at = (at + 20) % len(streams[0])


def restart(process: Process, pause: float = 0.0) -> None:
    process.kill()
    time.sleep(pause)
    process.start()


def publish_garbage(url: str, rng: random.Random) -> None:
    with listening(url, topics.of_devices("", topics.SNAPSHOT)) as (link, heard):
        time.sleep(0.3)
        good = rng.choice([*heard.values(), b"MSSN"])
        junk = rng.choice(
            [rng.randbytes(rng.randrange(1, 100_000)), good[:-7], good[::-1], b'{"online": [', b"[" * 9999]
        )
        victim = topics.of_device("default", f"pump{rng.randrange(AGENTS)}", rng.choice(["snapshot", "status", "mode"]))
        link.send(rng.choice([victim, victim, topics.of_host("default", topics.PLAN), topics.RESEND]), junk)
        link.flush(10)


def modes_of(host: Serve) -> dict[int, int]:
    """Each mode's id, and the simulated mode that it lies nearest."""
    centres = {mode["id"]: list(mode["centre"].values()) for mode in host.ask()["modes"]}
    return {mode: int(np.linalg.norm(MIDDLES - centre, axis=1).argmin()) for mode, centre in centres.items()}


def main(folder: Path, stack: ExitStack, faults: int = 120, seed: int = 0) -> bool:
    rng, keep, stop = random.Random(seed), stack.enter_context, threading.Event()
    broker = keep(Mosquitto(folder))
    host = keep(Serve(folder, "--broker", broker.url))
    cables = [keep(Relay(broker.port)) for _ in range(AGENTS + 1)]
    sensors = [keep(Sensor(folder / f"tty{n}")) for n in range(AGENTS)]
    (folder / "edge.toml").write_text(SETTINGS.format(simulated.names(4)))
    agents = []
    for n, sensor in enumerate(sensors):
        flags = (
            "--id",
            f"pump{n}",
            "--state",
            folder / f"pump{n}",
            "--broker",
            cables[n].url,
            "--config",
            folder / "edge.toml",
        )
        agents.append(keep(Process(folder / f"pump{n}.log", "modeswarm-edge", "run", sensor.path, *flags)))
    recording = simulated.write_csv(folder / "board.csv", rows_of(AGENTS))
    pace = {"device": "board", "broker": cables[-1].url, "rate": 100, "interval": 2, "checkpoint_interval": 3}
    line = board_command(recording, [(-99, 99)] * 4, loop=True, **pace)
    board = keep(Process(folder / "board.log", *line, env=BOARD_ENVIRONMENT))
    threading.Thread(target=feed, args=(sensors, stop), daemon=True).start()
    stack.callback(stop.set)
    wait_for(lambda: sum(count > 1500 for count in host.samples().values()) == AGENTS + 1, 600)
    before, began = modes_of(host), time.time()

    kinds = {  # how often, and the fault
        "an agent killed": (30, lambda: restart(rng.choice(agents))),
        "the board killed": (8, lambda: restart(board)),
        "the broker killed": (8, lambda: restart(broker, rng.uniform(0, 3))),
        "the host killed": (8, lambda: restart(host, rng.uniform(0, 3))),
        "a link cut": (23, lambda: setattr(rng.choice(cables), "cut_until", time.monotonic() + rng.uniform(1, 20))),
        "garbage published": (23, lambda: publish_garbage(broker.url, rng)),
    }
    schedule = rng.choices(list(kinds), [often for often, _ in kinds.values()], k=faults)
    for kind in schedule:
        kinds[kind][1]()
        time.sleep(rng.uniform(0, PAUSE))

    alive = all(process.child.poll() is None for process in [*agents, board, host])
    board.kill()
    ending = board_command(recording, [(-99, 99)] * 4, **pace | {"rate": 1e6})  # the file's end stops it cleanly
    keep(Process(folder / "board.log", *ending, env=BOARD_ENVIRONMENT)).child.wait(300)
    wait_for(lambda: all(device["online"] for device in host.ask()["devices"] if device["id"] != "board"), 300)
    own, ended = {}, time.time()
    for n, agent in enumerate(agents):
        agent.stop()
        own[f"pump{n}"] = StateFolder(folder / f"pump{n}").load().samples
    with Process(folder / "own.log", "micropython", "-c", BOARD_SAMPLES, line[-1], env=BOARD_ENVIRONMENT) as reader:
        reader.child.wait(60)
        own["board"] = int(reader.output)
    with suppress(TimeoutError):
        wait_for(lambda: host.samples() == own)
    agreed, after = len(host.samples().items() & own.items()), modes_of(host)
    usage = host.ask(f"/api/usage?from={began}&to={ended}")["usage"]
    known = [
        sum(row["seconds"] for row in usage if row["device"] == f"pump{n}") / (ended - began) for n in range(AGENTS)
    ]
    folders = [folder / f"pump{n}" for n in range(AGENTS)]
    delivered = sum(StateFolder(own).load_journal().told_until == Archive(own / FOLDER).end for own in folders)
    has_hours = delivered == AGENTS and min(known) > 0.5 and max(known) <= 1.001
    print_table(
        [
            ["measure", "result"],
            *Counter(schedule).most_common(),
            ["devices whose sample count the host has exactly", f"{agreed} of {len(own)}"],
            ["samples", f"{sum(own.values()):,}"],
            ["modes before, after and simulated", f"{len(before)}, {len(after)}, {len(MIDDLES)}"],
            ["journals delivered", f"{delivered} of {AGENTS}"],
            ["share of the time that the host has hours for", f"{min(known):.0%} to {max(known):.0%}"],
            ["mode ids unchanged", before == after],
            ["no program ended by itself", alive],
        ]
    )
    return alive and has_hours and agreed == len(own) and before == after and len(after) == len(MIDDLES)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as programs:
        sys.exit(0 if main(Path(scratch), programs, *map(int, sys.argv[1:])) else "the host's picture is wrong")
