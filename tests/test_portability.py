"""The commands use nothing that Windows lacks. tools/windows.py runs them there, under Wine."""

import sys

from programs import Process, wait_for
from simulated import as_csv, centres, fleet, stream, write_csv

# pyserial, filelock, asyncio and psutil have their own ways for Windows, so they are let in first.
AS_ON_WINDOWS = """
import asyncio, os, select, signal, socket, sys
import filelock, psutil, serial
for module in ("termios", "fcntl", "pwd", "grp", "resource", "tty", "pty"):
    sys.modules[module] = None
for owner, names in {os: "fork", signal: "SIGHUP SIGUSR1 SIGKILL", select: "poll"}.items():
    for name in names.split():
        delattr(owner, name)
from modeswarm_edge.cli import main as gateway
from modeswarm_host.__main__ import main as host
{"modeswarm": host, "modeswarm-edge": gateway}[sys.argv.pop(1)]()
"""


def test_with_the_posix_modules_blocked(command, broker, keep, tmp_path):
    for name, rows in fleet(centres(2, 3), devices=2).items():
        write_csv(tmp_path / "good" / f"{name}.csv", rows)
    python = sys.executable, "-c", AS_ON_WINDOWS
    demo = keep(Process(tmp_path / "log", *python, "modeswarm", "demo", "--no-browser", "--port", 0))
    checked = command(*python, "modeswarm", "check", tmp_path / "good", "--baseline", tmp_path / "good")
    piped = command(
        *python, "modeswarm-edge", "run", "-", "--broker", broker.url, input=as_csv(stream(centres(2, 3), 9))
    )
    assert (checked.stdout[:8], piped.returncode) == ("0 alarms", 0), checked.stderr + piped.stderr
    wait_for(lambda: "Dashboard" in demo.output or demo.child.poll())
    assert (demo.stop(), "Traceback" in demo.output) == (0, False)
