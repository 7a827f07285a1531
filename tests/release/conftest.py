import subprocess
import sys
from pathlib import Path

import pytest

from programs import BOARD_ENVIRONMENT, ROOT, Process, Serve, board_command
from releases import RELEASES, installed
from simulated import write_csv

CONFIG = """
version = 1
id = "pump1"
source = { units = { x0 = "bar" }, missing = [-200] }
learner = { capacity = 64 }
publish = { interval = 0.2 }
"""


class Programs:
    """The host, gateway and firmware of one version."""

    def __init__(self, folder, url, keep, release=None):
        self._folder, self._url, self._keep = folder, url, keep
        self._host = release.host if release else "modeswarm"
        self._gateway = release.gateway if release else "modeswarm-edge"
        self._firmware = release.firmware if release else ROOT / "firmware_py"
        self._environment = release.environment if release else None
        (folder / "edge.toml").write_text(CONFIG)

    def host(self, state="host"):
        flags = "--broker", self._url, "--state", self._folder / state
        return self._keep(Serve(self._folder, *flags, program=self._host, env=self._environment))

    def gateway(self, source):
        flags = "--broker", self._url, "--config", self._folder / "edge.toml", "--state", self._folder / "gateway"
        line = self._gateway, "run", source, *flags
        options = {"env": self._environment, "stdin": subprocess.PIPE, "text": True, "bufsize": 1}
        return self._keep(Process(self._folder / "gateway.log", *line, **options))

    def run(self, file):
        gateway = self.gateway(file)
        assert gateway.child.wait(120) == 0, gateway.output

    def learn(self, rows):
        self.run(write_csv(self._folder / "pump1.csv", rows))

    def board(self, rows):
        recording = write_csv(self._folder / "board.csv", rows)
        line = board_command(recording, [(-100, 100)] * rows.shape[1], device="board1", broker=self._url)
        environment = BOARD_ENVIRONMENT | {"MICROPYPATH": f"{self._firmware}:.frozen"}
        subprocess.run(line, env=environment, check=True, timeout=120)

    def output(self, program, *arguments):
        program = {"modeswarm": self._host, "modeswarm-edge": self._gateway}[program]
        line = [Path(sys.executable).parent / program, *arguments]
        done = subprocess.run(line, env=self._environment, capture_output=True, text=True, timeout=120)
        assert done.returncode in (0, 3), done.stderr  # 3 says that there is an alarm
        return done.stdout


@pytest.fixture(params=RELEASES)
def release(request):
    return installed(request.param)


@pytest.fixture
def old(tmp_path, broker, keep, release):
    return Programs(tmp_path, broker.url, keep, release)


@pytest.fixture
def new(tmp_path, broker, keep):
    return Programs(tmp_path, broker.url, keep)


@pytest.fixture(scope="session")
def fields():
    def of(value, path=""):
        """Each field's path and JSON type. Keys that are mode ids or counts are left out."""
        if isinstance(value, dict):
            return {f for key, inner in value.items() for f in of(inner, f"{path}.{'*' if key.isdigit() else key}")}
        if isinstance(value, list):
            return {path}.union(*(of(inner, f"{path}[]") for inner in value))
        kind = "number" if type(value) in (int, float) else type(value).__name__
        return {path} if value is None else {path, f"{path}: {kind}"}

    return of
