"""Runs the learners on ARM under qemu, and compares them with this machine's. It gives no timing: qemu's means nothing.

Usage: python tools/arm.py board|gateway
Needs Debian's mmdebstrap and qemu-user-static. The ARM programs are unpacked into build/.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import simulated
from modeswarm_edge.protocol.snapshot import decode_snapshot
from programs import BOARD_ENVIRONMENT, ROOT, Mosquitto, board_command, find, listening, wait_for
from tables import print_table

GATEWAY = """
import json, re, sys, zlib, numba, numpy as np
from modeswarm_edge import DSOS
from modeswarm_edge.learner import scan
from modeswarm_edge.learner import state

rows, found = np.load(sys.argv[1]), {}
for rules in ("stream", "paper"):
    swarm = DSOS(8, rules=rules, ranges=[(-30, 30)] * 8 if rules == "paper" else None)
    swarm.learn_many(rows)
    arrays = swarm.prototypes, swarm.weights, swarm.edges
    found[f"checksum, {rules} rules"] = zlib.crc32(b"".join(array.tobytes() for array in arrays))
bare = numba.njit(lambda block: scan.scan(state.unpack(block)), _nrt=False)
bare(swarm._block)
code = bare.inspect_asm(bare.signatures[0])
print(json.dumps(found | {"NEON multiplications in the scan": len(re.findall(r"fmul\\s+v\\d+\\.4s", code))}))
"""


def output(*command: object, **options: object) -> str:
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def debian(architecture: str, packages: str) -> Path:
    root = ROOT / "build" / architecture
    if not root.exists():
        root.parent.mkdir(exist_ok=True)
        output(
            find("mmdebstrap"), "--variant=extract", f"--arch={architecture}", f"--include={packages}", "trixie", root
        )
        if not (root / "lib").exists():
            (root / "lib").symlink_to("usr/lib")
    return root


def board(scratch: Path) -> bool:
    root, bench = debian("armhf", "micropython"), ROOT / "tools/board_bench.py"
    arm = [find("qemu-arm-static"), "-L", root, root / "usr/bin/micropython", "-X", "heapsize=96k"]
    pythons = {"32-bit ARM MicroPython": arm, "this machine's MicroPython": [find("micropython")]}
    runs = {
        name: json.loads(output(*python, bench, env=BOARD_ENVIRONMENT))
        for name, python in (pythons | {"CPython": [sys.executable]}).items()
    }
    print_table(
        [["", "checksum", "bytes allocated"], *([n, r["checksum"], r.get("allocated", "")] for n, r in runs.items())]
    )

    recording = simulated.write_csv(scratch / "board.csv", simulated.stream(simulated.centres(6, 6), 5000))
    with Mosquitto(scratch) as broker, listening(broker.url, "modeswarm/v1/+/+/snapshot") as (_, heard):
        line = board_command(recording, [(-50, 50)] * 6, arm, broker=broker.url, interval=0.5, checkpoint_interval=1)
        for _ in range(2):  # the second run resumes from the checkpoint
            output(*line, env=BOARD_ENVIRONMENT)
        wait_for(lambda: [m for m in list(heard.values()) if decode_snapshot(m).samples == 60_000])
    modes = len(simulated.counted({"board": heard.popitem()[1]}).mode_ids)
    print(
        f"In a heap of 96 KB the whole program learned, checkpointed, resumed and published; {modes} of 6 modes found"
    )
    return len({run["checksum"] for run in runs.values()}) == 1 and modes == 6


def gateway(scratch: Path) -> bool:
    root = debian("arm64", "python3.13,libstdc++6")
    if not (wheels := root / "wheels").exists():
        target = "--python-version=3.13", "--platform=manylinux_2_28_aarch64", "--only-binary=:all:", "--target", wheels
        output(sys.executable, "-m", "pip", "install", "-q", "-c", ROOT / "constraints.txt", *target, "numba")
    np.save(rows := scratch / "rows.npy", simulated.stream(simulated.centres(6, 8), 20_000).astype("f4"))
    arm = [find("qemu-aarch64-static"), "-cpu", "cortex-a72", "-L", root, root / "usr/bin/python3.13"]  # a Pi 4's core
    environment = {"PYTHONPATH": f"{ROOT}/edge:{wheels}", "NUMBA_CACHE_DIR": str(scratch), "PYTHONHOME": f"{root}/usr"}
    there = json.loads(output(*arm, "-c", GATEWAY, rows, env=environment))
    here = json.loads(output(sys.executable, "-c", GATEWAY, rows))
    print_table([["", "aarch64", "this machine"], *([name, there[name], here[name]] for name in there)])
    return there.popitem()[1] > 0 and there.items() <= here.items()


if __name__ == "__main__":
    if sys.argv[1:] not in (["board"], ["gateway"]):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if (board if sys.argv[1] == "board" else gateway)(Path(folder)) else "the results differ")
