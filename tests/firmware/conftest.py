import subprocess

import numpy as np
import pytest

from modeswarm_edge.protocol.frame import decode_frame
from programs import BOARD_ENVIRONMENT, Process, board_command, find
from simulated import write_csv


def _ranges(rows):
    """As wide as a sensor's are: ten times what the readings use."""
    low, high = rows.min(axis=0), rows.max(axis=0)
    return np.c_[low - 4 * (high - low) - 1e-6, high + 5 * (high - low) + 1e-6]


@pytest.fixture
def micropython():
    def run(*arguments):
        line = [find("micropython"), *map(str, arguments)]
        done = subprocess.run(line, env=BOARD_ENVIRONMENT, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def offline(micropython, tmp_path):
    """Runs a board without a network over the rows; returns its last snapshot and all that it printed."""

    def run(rows, name="board", ranges=None):
        recording = write_csv(tmp_path / f"{name}.csv", rows)
        printed = micropython(*board_command(recording, _ranges(rows) if ranges is None else ranges, device=name)[1:])
        return decode_frame(printed.splitlines()[-1])[1], printed

    return run


@pytest.fixture
def board(tmp_path, keep):
    def start(rows, **settings):
        line = board_command(write_csv(tmp_path / "board.csv", rows), _ranges(rows), device="pump1", **settings)
        return keep(Process(tmp_path / "board.log", *line, env=BOARD_ENVIRONMENT))

    return start
