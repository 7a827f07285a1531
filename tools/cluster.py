"""Two hosts, a group each, on a three-node nats-server MQTT cluster, one node of which is killed on the way.

Usage: python tools/cluster.py. The clients reach the nodes through a stand-in for a TCP load balancer.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import simulated
from programs import Process, Relay, Serve, answers, free_port, wait_for
from tables import print_table

GROUPS, DEVICES, DWELL = {"pumps": 4, "rooms": 3}, 3, 600  # modes a group, devices a group, samples
NODE = """
server_name: node{n}
listen: "127.0.0.1:{client}"
jetstream {{ store_dir: "{folder}/node{n}" }}
cluster {{ name: fleet, listen: "127.0.0.1:{route}", routes: [{routes}] }}
mqtt {{ listen: "127.0.0.1:{mqtt}" }}
"""


def main(folder: Path, stack: ExitStack) -> bool:
    keep, ports = stack.enter_context, [{name: free_port() for name in ("client", "route", "mqtt")} for _ in range(3)]
    routes, nodes = ", ".join(f'"nats://127.0.0.1:{own["route"]}"' for own in ports), []
    for n, own in enumerate(ports):
        (folder / f"node{n}.conf").write_text(NODE.format(n=n, folder=folder, routes=routes, **own))
        nodes.append(keep(Process(folder / f"node{n}.log", "nats-server", "-c", folder / f"node{n}.conf")))
    wait_for(lambda: all(answers(own["mqtt"]) for own in ports) and any("metadata leader" in n.output for n in nodes))
    url = keep(Relay(*(own["mqtt"] for own in ports))).url
    hosts = {group: keep(Serve(folder, "--broker", url, "--group", group)) for group in GROUPS}
    (folder / "edge.toml").write_text("publish.interval = 1")
    sensors = {}
    for group in GROUPS:
        for n in range(DEVICES):
            flags = "--broker", url, "--group", group, "--id", f"d.{n}", "--state", folder / f"{group}{n}"
            flags += "--config", folder / "edge.toml"
            agent = Process(folder / f"{group}{n}.log", "modeswarm-edge", "run", "-", *flags, stdin=subprocess.PIPE)
            sensors[group, n] = keep(agent).child.stdin

    def learn(turn: int) -> list:
        """Each device goes through two more modes."""
        began = time.monotonic()
        for (group, n), sensor in sensors.items():
            middles = simulated.centres(GROUPS[group], 4)[[n, (n + turn) % GROUPS[group]]]
            sensor.write(simulated.as_csv(simulated.stream(middles, DWELL, n + 10 * turn), header=[]).encode())
            sensor.flush()
        wait_for(lambda: all([*h.samples().values()] == [2 * DWELL * turn] * DEVICES for h in hosts.values()), 300)
        took = time.monotonic() - began
        time.sleep(3)
        return [f"{took:.0f}", *([mode["id"] for mode in host.ask()["modes"]] for host in hosts.values())]

    before = learn(1)
    nodes[0].kill()
    after = learn(2)
    header = ["", "every sample counted after, s", *(f"mode ids of {group}" for group in GROUPS)]
    print_table([header, ["three nodes", *before], ["one killed", *after]])
    apart = all(host.ask()["groups"] == [group] for group, host in hosts.items())
    return apart and before[1:] == after[1:] and list(map(len, after[1:])) == list(GROUPS.values())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as programs:
        sys.exit(0 if main(Path(scratch), programs) else "the hosts' pictures are wrong")
