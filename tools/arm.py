"""Runs the firmware and the gateway on ARM under qemu, and compares them with this machine's.

It gives no timing: qemu's means nothing.
Usage: python tools/arm.py releases|heap|gateway|install [arm64|armhf]
Needs Debian's mmdebstrap and qemu-user-static. The ARM programs are unpacked into build/.
`install` also needs root, and Linux 6.7 or later.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import simulated
from modeswarm_edge.protocol.snapshot import decode_snapshot
from modeswarm_host.setup import broker as broker_setup
from programs import (
    BOARD_ENVIRONMENT,
    ROOT,
    Mosquitto,
    Process,
    Serve,
    board_command,
    find,
    free_port,
    listening,
    wait_for,
)
from tables import print_table

RELEASES = "1.23.0", "1.24.1", "1.25.0", "1.26.0", "1.26.1", "1.27.0", "1.28.0", "1.29.0"  # of MicroPython
PICO_HEAP_KB = 190
SIZES = (6, 64), (8, 256), (16, 128), (16, 256), (32, 64), (32, 128), (32, 256)  # channels and capacity
# Debian's architecture, qemu's, and the core of a Pi 4 and a Pi 2. Debian has no ARMv6, so that library runs as ARMv7.
PIS = {"aarch64": ("arm64", "aarch64", "cortex-a72"), "armv7": ("armhf", "arm", "cortex-a7")}
PIS["armv6"] = PIS["armv7"]
AGENT = """
import sys
from modeswarm_edge.kernels import loading
loading.fitting_targets = lambda own=loading.fitting_targets(): ["armv6"] if "{target}" == "armv6" else own
assert "{target}" in loading.fitting_library()._name
from modeswarm_edge.cli import main
main()
"""

PROCESSORS = {architecture: processor for architecture, processor, _ in PIS.values()}
CORES = {processor: core for _, processor, core in PIS.values()}  # qemu's own default is far slower
# systemd does not run in such a root, so this starts the unit's own command in its place.
SYSTEMCTL = """#!/bin/sh
[ "$1" = restart ] || exit 0
$(sed -n 's/^ExecStart=//p' /etc/systemd/system/modeswarm-edge.service) >>/agent.log 2>&1 &
echo $! >/agent.pid
"""
TWICE = "sh /pi/install.sh; kill $(cat /agent.pid); sleep 15; sh /pi/install.sh; kill $(cat /agent.pid); sleep 10"


def output(*command: object, **options: object) -> str:
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def debian(architecture: str, packages: str) -> Path:
    root = ROOT / "build" / f"{architecture}-{packages.partition(',')[0]}"
    if not root.exists():
        root.parent.mkdir(exist_ok=True)
        output(
            find("mmdebstrap"), "--variant=extract", f"--arch={architecture}", f"--include={packages}", "trixie", root
        )
        if not (root / "lib").exists():
            (root / "lib").symlink_to("usr/lib")
    return root


def compiled_by(release: str, scratch: Path) -> dict[str, str]:
    """Return the environment in which MicroPython finds the firmware as this release compiles it for a Pico."""
    package = ROOT / "build" / f"mpy-cross-{release}"
    if not package.exists():
        output(sys.executable, "-m", "pip", "install", "-q", "--target", package, f"mpy-cross=={release}.*")
    (folder := scratch / release / "modeswarm_board").mkdir(parents=True)
    for source in (ROOT / "firmware_py/modeswarm_board").glob("*.py"):
        output(package / "mpy_cross/mpy-cross", "-march=armv6m", "-o", folder / f"{source.stem}.mpy", source)
    return BOARD_ENVIRONMENT | {"MICROPYPATH": f"{folder.parent}:.frozen"}


def arm_micropython(heap_kb: int) -> list:
    root = debian("armhf", "micropython")
    return [find("qemu-arm-static"), "-L", root, root / "usr/bin/micropython", "-X", f"heapsize={heap_kb}k"]


def releases(scratch: Path) -> bool:
    pythons = {
        "CPython": ([sys.executable], BOARD_ENVIRONMENT),
        "this machine's MicroPython": ([find("micropython")], BOARD_ENVIRONMENT),
        "32-bit ARM MicroPython": (arm_micropython(PICO_HEAP_KB), BOARD_ENVIRONMENT),
    }
    for release in RELEASES:
        pythons[f"compiled for a Pico by {release}"] = arm_micropython(PICO_HEAP_KB), compiled_by(release, scratch)
    bench = ROOT / "tools/board_bench.py"
    runs = {name: json.loads(output(*python, bench, 20_000, env=env)) for name, (python, env) in pythons.items()}
    print_table(
        [["", "checksum", "bytes allocated"], *([n, r["checksum"], r.get("allocated", "")] for n, r in runs.items())]
    )
    return len({run["checksum"] for run in runs.values()}) == 1


def modes_in_a_pico(scratch: Path, url: str, channels: int, capacity: int) -> str:
    """Run the whole program twice, so that it also resumes. If it refuses the size, run the size that it offers."""
    name = f"b{channels}x{capacity}"
    recording = simulated.write_csv(scratch / f"{name}.csv", simulated.stream(simulated.centres(6, channels), 1500))
    settings = {"device": name, "capacity": capacity, "broker": url, "interval": 0.5, "checkpoint_interval": 1}
    line = board_command(recording, [(-50, 50)] * channels, arm_micropython(PICO_HEAP_KB), **settings)
    for _ in range(2):
        done = subprocess.run(line, env=BOARD_ENVIRONMENT, capture_output=True, text=True, timeout=600)
        if offered := re.search(r"use capacity=(\d+)", done.stdout + done.stderr):
            return f"refused; at {offered[1]}: {modes_in_a_pico(scratch, url, channels, int(offered[1]))}"
        if done.returncode:
            return f"failed: {done.stdout + done.stderr}"
    with listening(url, f"modeswarm/v1/+/{name}/snapshot") as (_, heard):
        [snapshot] = wait_for(lambda: [m for m in list(heard.values()) if decode_snapshot(m).samples == 18_000])
    return f"{len(simulated.counted({name: snapshot}).mode_ids)} of 6 modes"


def heap(scratch: Path) -> bool:
    with Mosquitto(scratch) as broker:
        results = {size: modes_in_a_pico(scratch, broker.url, *size) for size in SIZES}
    print_table([["channels", "capacity", f"in {PICO_HEAP_KB} KB"], *([*size, r] for size, r in results.items())])
    return all(result.endswith("6 of 6 modes") for result in results.values())


def add_msgspec(root: Path, qemu: str) -> None:
    """Compile msgspec into the root, as only piwheels has it built for 32-bit ARM."""
    if (package := root / "usr/lib/python3/dist-packages/msgspec").exists():
        return
    with tempfile.TemporaryDirectory() as folder:
        pip = sys.executable, "-m", "pip", "download", "-q", "-c", ROOT / "constraints.txt", "--no-deps"
        output(*pip, "--no-binary=msgspec", "-d", folder, "msgspec")
        shutil.unpack_archive(*Path(folder).glob("*.tar.gz"), folder)
        [source] = Path(folder).rglob("_core.c")
        target = {"arm": "arm-linux-gnueabihf", "aarch64": "aarch64-linux-gnu"}[qemu]
        headers = f"-I{root}/usr/include/python3.13", f"-idirafter{root}/usr/include"
        zig = sys.executable, "-m", "ziglang", "cc", "-target", target, "-O2", "-shared", "-fPIC"
        output(*zig, *headers, source, "-o", source.with_suffix(".so"))
        shutil.copytree(source.parent, package)


def arm_agent(target: str, site: Path) -> list:
    """Return the command that runs the agent with Debian's Python and NumPy, and no numba."""
    architecture, qemu, core = PIS[target]
    root = debian(architecture, "python3-numpy,libpython3.13-dev,libblas3,liblapack3")
    add_msgspec(root, qemu)
    [libraries] = root.glob("usr/lib/*-linux-gnu*/")
    environment = f"PYTHONPATH={site}", f"PYTHONHOME={root}/usr", f"LD_LIBRARY_PATH={libraries}/blas:{libraries}/lapack"
    emulator = find(f"qemu-{qemu}-static"), "-cpu", core, "-L", root
    return ["env", *environment, *emulator, root / "usr/bin/python3.13", "-c", AGENT.format(target=target)]


def gateway(scratch: Path) -> bool:
    """Check that four files give the same state on this machine as when each is read on another processor."""
    pip = sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target", scratch / "site"
    pure = "annotated-doc chardet filelock paho-mqtt pyserial python-dateutil six typer tzdata shellingham"
    output(
        *pip,
        "--python-version=3.13",
        "--platform=any",
        "--only-binary=:all:",
        "-c",
        ROOT / "constraints.txt",
        *pure.split(),
    )
    output(*pip, "--no-build-isolation", ROOT)
    here = [find("modeswarm-edge")]
    turns = {"stays": [here] * 4, "moves": [*(arm_agent(target, scratch / "site") for target in PIS), here]}
    middles, found = simulated.centres(4, 8), {}
    with Mosquitto(scratch) as broker, Serve(scratch, "--broker", broker.url) as host:
        for device, agents in turns.items():
            for day, agent in enumerate(agents):
                rows, start = simulated.stream(middles, 2500, seed=day), 1_772_438_400 + 86_400 * day
                recording = simulated.dated_csv(scratch / f"{day}.csv", rows, simulated.names(8), start)
                output(*agent, "run", recording, "--id", device, "--broker", broker.url, "--state", scratch / device)
            with listening(broker.url, f"modeswarm/v1/+/{device}/snapshot") as (_, heard):
                snapshot = decode_snapshot(*wait_for(lambda: list(heard.values())))
            seconds = [round(row["seconds"]) for row in host.ask("/api/usage")["usage"] if row["device"] == device]
            found[device] = [snapshot.samples, zlib.crc32(snapshot.summary.prototypes.tobytes()), sum(seconds)]
    print_table([["the state", "samples", "checksum", "seconds"], *([name, *row] for name, row in found.items())])
    return found["stays"] == found["moves"]


def with_qemu(processor: str, *command: object) -> None:
    """Run the command in namespaces of its own, in which ARM programs start under qemu. The system is not changed."""
    script = 'mount -t binfmt_misc none /proc/sys/fs/binfmt_misc; cat "$0" >/proc/sys/fs/binfmt_misc/register; "$@"'
    line = [
        "unshare",
        "-mpf",
        "--mount-proc",
        "sh",
        "-ec",
        script,
        f"/usr/lib/binfmt.d/qemu-{processor}.conf",
        *command,
    ]
    waiting = ["unshare", "-U", "sh", "-c", 'read go; exec "$@"', "sh", *line]
    child = subprocess.Popen(waiting, stdin=subprocess.PIPE, env=os.environ | {"QEMU_CPU": CORES[processor]})
    wait_for(lambda: os.readlink(f"/proc/{child.pid}/ns/user") != os.readlink("/proc/self/ns/user"))
    for name in ("uid_map", "gid_map"):
        Path(f"/proc/{child.pid}/{name}").write_text("0 0 65536")
    child.communicate(b"\n")
    if child.returncode:
        sys.exit(f"{command[0]} failed")


def install_in(architecture: str, scratch: Path) -> None:
    """Run a folder's install.sh twice in a fresh Debian root."""
    processor = PROCESSORS[architecture]
    authorities = os.environ.get("PIP_CERT") or "/etc/ssl/certs/ca-certificates.crt"
    copies = {
        f"pis/{architecture}": "pi",
        "log.csv": "var/log/pump.csv",
        "systemctl": "usr/local/bin",
        authorities: "pip.crt",
    }
    hooks = [f'cp -rL "{scratch / source}" "$1/{target}"' for source, target in {**copies, "/etc/hosts": "etc"}.items()]
    variables = f"QEMU_CPU={CORES[processor]} PATH=/usr/local/bin:/usr/sbin:/usr/bin PIP_CERT=/pip.crt"
    variables += " CFLAGS=-O0"  # an optimising compiler is very slow under qemu
    hooks.append(f"""env -i {variables} chroot "$1" sh -ec '{TWICE}'""")
    options = "--mode=unshare", "--variant=apt", f"--arch={architecture}", "--skip=check/qemu", "--format=null"
    with_qemu(processor, find("mmdebstrap"), *options, *(f"--customize-hook={each}" for each in hooks), "trixie")


def install(scratch: Path, *systems: str) -> bool:
    """Check that a folder from `enrol` installs itself against a broker with TLS, and keeps its state when rerun."""
    systems = systems or tuple(PROCESSORS)
    scratch.chmod(0o755)
    (scratch / "systemctl").write_text(SYSTEMCTL)
    (scratch / "systemctl").chmod(0o755)
    broker_setup.set_up(scratch, ["127.0.0.1"], free_port(), "127.0.0.1", "mosquitto", scratch / "host")
    enrol = "modeswarm", "enrol", "--source", "/var/log/pump.csv", "--mosquitto", scratch
    for system in systems:
        output(*enrol, system, "--out", scratch / "pis" / system)
    simulated.dated_csv(scratch / "log.csv", simulated.stream(simulated.centres(3, 3), 500), simulated.names(3), 1.7e9)
    password = dict([(scratch / "host/host-secret").read_text().split()[0].split("=")])
    with (
        Process(scratch / "broker.log", "mosquitto", "-c", scratch / "conf.d/modeswarm.conf"),
        Serve(scratch, "--config", scratch / "host/host.toml", env=os.environ | password) as host,
    ):
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda system: install_in(system, scratch), systems))
        print_table([["system", "samples that the host has"], *host.samples().items()])
        return host.samples() == dict.fromkeys(systems, 1500)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (releases, heap, gateway, install)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if parts[sys.argv[1]](Path(folder), *sys.argv[2:]) else "a result is wrong")
