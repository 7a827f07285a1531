"""numba's cache never serves an old kernel, and the learner runs without one."""

import os
import subprocess
import sys

STEP = """
from modeswarm_edge.learner.compiling import entry
from part import factor

@entry
def step(x):
    return factor() * x
"""
PART = """
from modeswarm_edge.learner.compiling import compiled

@compiled
def factor():
    return {}
"""


def stepped(folder, factor, **environment):
    (folder / "step.py").exists() or (folder / "step.py").write_text(STEP)
    (folder / "part.py").write_text(PART.format(factor))
    line = [sys.executable, "-B", "-c", "from step import step; print(step(10))"]
    return int(subprocess.check_output(line, cwd=folder, env=os.environ | environment))


def test_an_edit_to_another_file_of_the_kernel_takes_effect(tmp_path):
    assert [stepped(tmp_path, factor) for factor in (2, 3)] == [20, 30]
    assert list(tmp_path.glob("__pycache__/*.nbi"))


def test_no_folder_for_the_cache(tmp_path):
    (tmp_path / "__pycache__").write_text("a file, so that no folder can have its name")
    nowhere = str(tmp_path / "__pycache__/home")
    assert stepped(tmp_path, 2, HOME=nowhere, XDG_CACHE_HOME=nowhere) == 20
