"""Runs the commands on a Windows Python under Wine, on simulated streams.

Usage: python tools/windows.py. It needs Debian's wine, wine64 and binutils-mingw-w64-x86-64, and micromamba.
Python is unpacked into build/.
"""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import simulated
from programs import ROOT, Process, Sensor, answers, find, free_port, wait_for
from tables import print_table

PYTHON, PREFIX = ROOT / "build/windows-python", ROOT / "build/wine"
# NumPy needs more of the C runtime than Wine 8 has, so Microsoft's, which comes with this Python, is used.
ENVIRONMENT = os.environ | {"WINEPREFIX": str(PREFIX), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "ucrtbase=n,b"}
ENTRIES = {"modeswarm": "modeswarm_host.__main__", "modeswarm-edge": "modeswarm_edge.cli"}


def install() -> None:
    if not PYTHON.exists():
        conda = "create", "-q", "-y", "-p", PYTHON, "--platform", "win-64", "-c", "conda-forge", "python=3.11"
        subprocess.run([find("micromamba"), *conda], check=True)
    subprocess.run([find("wine"), "winecfg", "-v", "win10"], env=ENVIRONMENT, check=True)
    # Libraries in Rust ask this one for random bytes. Wine 8 lacks it, but has the same function under another name.
    (forward := PYTHON / "random.def").write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
    linker = find("x86_64-w64-mingw32-ld"), "--shared", "--entry=0", forward
    subprocess.run([*linker, "-o", PYTHON / "bcryptprimitives.dll"], check=True)
    target = "--python-version=3.11", "--platform=win_amd64", "--only-binary=:all:", "--upgrade"
    pip = sys.executable, "-m", "pip", "install", "-q", "-c", ROOT / "constraints.txt", *target
    # pip judges markers by this machine, so it misses what only Windows needs.
    subprocess.run([*pip, "--target", PYTHON / "Lib/site-packages", f"{ROOT}[host]", "colorama", "numba"], check=True)


def start(folder: Path, program: str, *arguments: object) -> Process:
    """Under Wine, Python can write to a pipe but not to a file that is open for appending."""
    line = (
        "bash",
        "-c",
        'exec wine "$@" > >(cat) 2>&1',
        "sh",
        PYTHON / "python.exe",
        "-c",
        f"from {ENTRIES[program]} import main; main()",
        *arguments,
    )
    return Process(folder / f"{arguments[0]}.log", *line, cwd=folder, env=ENVIRONMENT, stdin=subprocess.PIPE)


def fleet_on(port: int) -> dict:
    wait_for(lambda: answers(port), 300)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://127.0.0.1:{port}/api/fleet"
    ) as page:
        return json.load(page)


def main(folder: Path, stack: ExitStack) -> None:
    keep, three = stack.enter_context, simulated.centres(3, 3)
    for name, rows in simulated.fleet(three).items():
        simulated.dated_csv(folder / "good" / f"{name}.csv", rows, simulated.names(3), start=1.8e9)
    results = []
    for line in (["replay", "good", "--assign", "rows", "--report", "a.html"], ["check", "good", "--baseline", "good"]):
        done = keep(start(folder, "modeswarm", *line))
        assert done.child.wait(900) == 0, done.output
        results.append([line[0], next(text for text in done.output.splitlines() if text[:1].isdigit())])

    port, broker, sensor = free_port(), free_port(), keep(Sensor(folder / "tty"))
    (com := PREFIX / "dosdevices/com42").unlink(missing_ok=True)
    com.symlink_to(sensor.path.resolve())
    keep(start(folder, "modeswarm", "serve", "--port", port, "--listen", broker, "--state", "host"))
    agent = keep(
        start(folder, "modeswarm-edge", "run", "COM42", "--broker", f"mqtt://127.0.0.1:{broker}", "--state", "edge")
    )
    wait_for(lambda: "state in" in agent.output, 600)
    lines = simulated.as_csv(simulated.stream(three, 30), header=[])
    wait_for(lambda: sensor.say(lines) or len(fleet_on(port)["modes"]) == 3, 300)
    results.append(["serve, and run on a serial port", "3 modes"])
    backup = keep(start(folder, "modeswarm", "backup", "copy.sqlite", "--state", "host"))
    assert backup.child.wait(300) == 0, backup.output
    results.append(["backup", backup.output.strip()])

    keep(start(folder, "modeswarm", "demo", "--no-browser", "--port", port := free_port()))
    wait_for(lambda: sum(mode["accepted"] for mode in fleet_on(port)["modes"]) == 4, 600)
    print_table([["command", "result"], *results, ["demo", "4 modes named and accepted"]])


if __name__ == "__main__":
    install()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as programs:
        main(Path(scratch), programs)
