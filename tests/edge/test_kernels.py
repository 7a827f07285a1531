"""The compiled kernels: none needs a compiler, none is loaded stale or damaged, and all give the same bits."""

import ast
import gc
import inspect
import os
import re
import shutil
import subprocess
import sys
import threading
import weakref
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from modeswarm_edge import DSOS
from modeswarm_edge.kernels import loading
from modeswarm_edge.kernels.blocks import address_of
from modeswarm_edge.kernels.building import TARGETS, kernels
from modeswarm_edge.kernels.distances import distances, nearest_of
from programs import ROOT, find
from simulated import centres, stream, write_csv

WITHOUT_NUMBA = "import sys; sys.modules['numba'] = sys.modules['llvmlite'] = None\n"
CHECKSUM = """
import zlib, numpy as np
from modeswarm_edge import DSOS
rows = np.random.default_rng(0).normal(np.repeat(np.eye(5) * 9, 4000, axis=0))
swarms = DSOS(5, 40, half_life=9000), DSOS(5, 40, rules="paper", ranges=[(-5, 15)] * 5)
for swarm in swarms:
    swarm.learn_many(rows)
print([zlib.crc32(array.tobytes()) for swarm in swarms for array in swarm.__getstate__().values()])
"""
SMALL_KERNEL = """
from modeswarm_edge.kernels.loading import Kernel
from modeswarm_edge.learner.part import factor

@Kernel
def times(x):
    return factor() * x

print(times.run(10))
"""
LANES_BOTH_WAYS = """
import typing, numpy as np
from modeswarm_edge.kernels.blocks import allocate, array, state_at
from modeswarm_edge.kernels.jit import compile_kernel
from modeswarm_edge.kernels.lanes import bits, doubles, higher, highest, is_any, lanes, lower, places, sum_of, where
from modeswarm_edge.kernels.marks import compiled

class State(typing.NamedTuple):
    rows: np.ndarray = array(float, "rows", "width", spare=1)
    columns: np.ndarray = array(np.float32, "width", "rows", lane_axis=0)
    results: np.ndarray = array(float, "rows")

@compiled
def work(s):
    for c in lanes(len(s.columns)):
        ratio = where(places(c) < len(s.columns), s.rows[0, c] / s.rows[1, c], 0.0)
        s.columns[c, 2] = lower(higher(-ratio, -0.5), 0.5) + doubles(bits(abs(ratio))) * 1e-19
        s.results[0] += sum_of(ratio)
        s.results[1] += highest(abs(ratio))
        s.results[2] += is_any((ratio > 1) & ~(ratio > 2))

def kernel(block):
    work(state_at(block, State))
    return 0

kernel = compile_kernel(kernel, "test")
for width in (1, 7, 8, 21):
    (block, ours), (_, numpys) = (allocate(State, rows=3, width=width) for _ in range(2))
    ours.rows[:] = numpys.rows[:] = np.random.default_rng(0).normal(size=(3, width))
    kernel(block.ctypes.data)
    work(numpys)
    print(all(map(np.array_equal, ours, numpys)) and ours.columns.any())
"""
PART = "from modeswarm_edge.kernels.marks import compiled\n@compiled\ndef factor():\n    return {}\n"


@pytest.fixture
def package(tmp_path):
    """A copy, whose files can be changed."""
    assert loading.fitting_library(), "run `make kernels`"
    return shutil.copytree(loading.PACKAGE, tmp_path / "modeswarm_edge", ignore=shutil.ignore_patterns("__pycache__"))


def python(folder, program, *arguments, **environment):
    (folder / "program.py").write_text(program)
    line = [sys.executable, "-B", "program.py", *map(str, arguments)]
    return subprocess.run(line, cwd=folder, env=os.environ | environment, capture_output=True, text=True)


def test_the_wheel_has_every_target_and_its_agent_needs_no_numba(broker, watch, tmp_path):
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*pip, "--wheel-dir", tmp_path, ROOT], check=True)
    wheel = zipfile.ZipFile(next(tmp_path.glob("*.whl")))
    wheel.extractall(tmp_path)
    assert {path.name.split(".")[0] for path in tmp_path.rglob("*.so")} == set(TARGETS)
    needs = re.findall("Requires-Dist: (?:numba|llvmlite|zig).*", next(tmp_path.glob("*/METADATA")).read_text())
    assert all("extra ==" in need or "sys_platform != 'linux'" in need for need in needs)

    pump, recording = watch(broker.url), write_csv(tmp_path / "a.csv", stream(centres(2, 3), 500))
    flags = "run", recording, "--id", "pump1", "--broker", broker.url, "--state", tmp_path / "state"
    run = python(tmp_path, WITHOUT_NUMBA + "from modeswarm_edge.cli import main; main()", *flags)
    assert (run.returncode, pump.samples) == (0, 1000), run.stderr


@pytest.mark.slow
def test_every_target_that_runs_here_gives_the_bits_of_numba(package):
    results = []
    for target in loading.fitting_targets():
        results.append(python(package.parent, WITHOUT_NUMBA + CHECKSUM).stdout)
        next(package.glob(f"kernels/built/{target}.*")).unlink()
    assert set(results) == {python(package.parent, CHECKSUM).stdout} != {""}


@pytest.mark.parametrize("fault", ["stale", "cut short", "changed"])
def test_a_library_that_does_not_fit_is_not_loaded(package, fault):
    for path in package.glob("kernels/built/*.so"):
        content = path.read_bytes()
        path.write_bytes(
            {"stale": content, "cut short": content[:9000], "changed": content[:-20000] + bytes(20000)}[fault]
        )
    with (package / "learner/scan.py").open("a") as source:
        source.write("# changed\n" * (fault == "stale"))
    run = python(package.parent, WITHOUT_NUMBA + CHECKSUM)
    assert run.returncode == 1
    assert "install the wheel again, or run `pip install numba`" in run.stderr


@pytest.mark.slow
def test_numbas_cache_never_serves_an_old_kernel_and_is_not_needed(package, tmp_path):
    def result(factor, **environment):
        (package / "learner/part.py").write_text(PART.format(factor))
        return int(python(tmp_path, SMALL_KERNEL, **environment).stdout)

    assert [result(2), result(3)] == [20, 30]
    assert list(tmp_path.glob("__pycache__/*.nbi"))
    shutil.rmtree(tmp_path / "__pycache__")
    (tmp_path / "__pycache__").write_text("a file, so that no folder can have its name")
    nowhere = str(tmp_path / "__pycache__/home")
    assert result(4, HOME=nowhere, XDG_CACHE_HOME=nowhere) == 40


def test_the_digest_covers_all_that_the_kernels_import():
    covered = {path for pattern in loading.SOURCES for path in loading.PACKAGE.glob(pattern)}
    waiting, seen = [Path(inspect.getfile(kernel.function)) for kernel in kernels()], set()
    while waiting:
        seen.add(path := waiting.pop())
        modules = [node.module for node in ast.parse(path.read_text()).body if isinstance(node, ast.ImportFrom)]
        own = {ROOT / "edge" / f"{name.replace('.', '/')}.py" for name in modules if name.startswith("modeswarm")}
        waiting += [each for each in own - seen if each.exists()]
    assert seen - covered == {loading.PACKAGE / "errors.py"}


def test_no_library_can_allocate():
    listed = subprocess.check_output([find("nm"), "-Du", *loading.BUILT.glob("*.so")], text=True)
    needed = set(re.findall(r" U (\w+)", listed))
    arithmetic_of_arm = {"__aeabi_l2d", "__aeabi_ul2d", "__aeabi_ldivmod"}
    assert {"log1p"} < needed <= {"exp2", "floor", "fmod", "log1p", "memset", *arithmetic_of_arm}


@pytest.mark.parametrize("count, others, width", [(0, 3, 2), (1, 1, 1), (5, 16, 8), (40, 17, 9), (3000, 700, 3)])
def test_distances_are_those_of_scipy(count, others, width):
    rng = np.random.default_rng(count)
    points, others = rng.normal(1e6, size=(width, count)).T, rng.normal(1e6, size=(others, width))
    assert np.allclose(distances(points, others), cdist(points, others), rtol=1e-12, atol=0)
    assert np.array_equal(nearest_of(points, others), cdist(points, others).argmin(axis=1))


def test_only_the_address_of_a_fitting_array_is_passed():
    good = np.zeros((4, 2))
    unaligned = np.zeros(65, np.uint8)[1:].view(float).reshape(4, 2)
    assert address_of(good, np.float64, (4, 2), is_written=True) == good.ctypes.data
    for bad in (
        good[:3],
        good.astype("f4"),
        good.astype(">f8"),
        np.zeros((4, 4))[:, ::2],
        unaligned,
        np.broadcast_to(good, (4, 2)),
    ):
        with pytest.raises(ValueError, match="a kernel needs"):
            address_of(bad, np.float64, (4, 2), is_written=True)


def test_threads_that_share_a_learner_take_turns():
    swarm, rows = DSOS(3, 16), np.random.default_rng(0).random((50_000, 3))
    threads = [threading.Thread(target=swarm.learn_many, args=[rows]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert swarm.samples == swarm.weights.sum() == 200_000


@pytest.mark.slow
def test_lanes_do_in_a_kernel_what_they_do_in_numpy(tmp_path):
    run = python(tmp_path, LANES_BOTH_WAYS)
    assert run.stdout.split() == ["True"] * 4, run.stderr


def test_a_state_is_freed_without_the_garbage_collector():
    gc.disable()
    try:
        swarm = DSOS(3)
        memory = weakref.ref(swarm._state.sample.base)
        del swarm
        assert memory() is None
    finally:
        gc.enable()
