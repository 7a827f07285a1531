"""Installs each release beside the checkout, so that its programs can be run against today's."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

from programs import ROOT, Absent

FIRST = "e126901"
SECOND = "c0c9a27"
THIRD = "7f50efc"
RELEASES = [FIRST, SECOND, THIRD]


class Release:
    def __init__(self, folder):
        self.firmware = folder / "source/firmware_py"
        self.environment = os.environ | {"PYTHONPATH": str(folder / "site")}
        self.host = folder / "site/bin/modeswarm"
        self.gateway = folder / "site/bin/modeswarm-edge"


def install(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise Absent(f"needs the commit {commit}; use a clone with its history")
    (folder / "source").mkdir(exist_ok=True)
    subprocess.run(["tar", "-x", "-C", folder / "source"], input=archive.stdout, check=True)
    if (hook := folder / "source/hatch_build.py").exists():  # the kernels of the other processors would take a minute
        hook.write_text(hook.read_text().replace('["--this-machine"] * is_checkout', '["--this-machine"]'))
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*pip, "--upgrade", "--target", folder / "site", folder / "source"], check=True)
    compile_learner = "import modeswarm_edge as edge; edge.DSOS(1).learn_one([0]); print(edge.__file__)"
    used = subprocess.check_output([sys.executable, "-c", compile_learner], env=Release(folder).environment, text=True)
    assert used.startswith(str(folder))


def installed(commit):
    """It is kept in the virtual environment, since compiling its learner is slow."""
    folder = Path(sys.prefix, "releases", commit)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            install(commit, folder)
            (folder / "installed").touch()
    return Release(folder)
