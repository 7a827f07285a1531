"""The import rules of docs/architecture.md, and the public surface."""

import ast
import shlex
import sys

import pytest
import typer

import modeswarm_edge
import modeswarm_host
from modeswarm_edge.cli.commands import app as edge_app
from modeswarm_host.cli.commands import app as host_app
from programs import ROOT

PURE = {"collections", "dataclasses", "enum", "functools", "heapq", "itertools", "math", "numbers", "typing", "numpy"}
PURE |= {"modeswarm_edge.errors", "modeswarm_edge.protocol"}
PARSING = PURE | {"contextlib", "csv", "datetime", "dateutil", "json", "re", "shlex", "unicodedata", "zlib"}
PARSING |= {"modeswarm_edge.parsing", "importlib.util", "pyarrow"}
GATEWAY = {"chardet", "dateutil", "filelock", "modeswarm_edge", "msgspec", "numba", "numpy", "paho", "serial", "typer"}
RULES = {  # what the files in each folder may import
    "edge": {*sys.stdlib_module_names, *GATEWAY, "pyarrow"},
    "edge/modeswarm_edge/parsing": PARSING | {"modeswarm_edge.config"},
    "edge/modeswarm_edge/rows": PARSING | {"modeswarm_edge.config", "modeswarm_edge.rows", "zoneinfo"},
    "edge/modeswarm_edge/learner": PURE | {"modeswarm_edge.learner", "numba", "hashlib", "pathlib"},
    "edge/modeswarm_edge/judging": PURE
    | {"modeswarm_edge.judging", "modeswarm_edge.features", "modeswarm_edge.learner.compiling", "zlib"},
    "host/modeswarm_host/counting": PURE
    | {"modeswarm_host.counting", "contextlib", "operator", "re", "scipy", "sklearn", "threadpoolctl"},
    "host/modeswarm_host/fleet": PURE
    | {
        "modeswarm_edge.judging",
        "modeswarm_host.alarms",
        "modeswarm_host.counting",
        "modeswarm_host.fleet",
        "modeswarm_host.history",
        "scipy",
        "zlib",
    },
    "host/modeswarm_host/alarms": PURE | {"modeswarm_host.alarms", "modeswarm_host.counting", "modeswarm_host.history"},
    "host/modeswarm_host/history": PURE | {"bisect", "datetime", "modeswarm_edge.judging", "modeswarm_host.history"},
    "firmware_py": {
        *sys.stdlib_module_names - {"__future__", "dataclasses", "enum"},
        "modeswarm_board",
        "machine",
        "network",
        "ntptime",
    },
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (f"{getattr(node, 'module', '')}.{alias.name}.".lstrip(".") for alias in node.names)


@pytest.mark.parametrize("folder", RULES)
def test_imports(folder):
    allowed = tuple(f"{name}." for name in RULES[folder])
    found = [(path.name, name) for path in (ROOT / folder).rglob("*.py") for name in imports(path)]
    assert found
    assert [(file, name) for file, name in found if not name.startswith(allowed)] == []


@pytest.mark.parametrize(("text", "owner"), [("modeswarm/v1", "topics.py"), ("MSSN", "snapshot.py")])
def test_one_module_owns(text, owner):
    sources = [*(ROOT / "edge").rglob("*.py"), *(ROOT / "host").rglob("*.py")]
    assert [path.name for path in sources if text in path.read_text()] == [owner]


def test_no_private_name_of_a_library_is_imported():
    found = [name for folder in ("edge", "host") for path in (ROOT / folder).rglob("*.py") for name in imports(path)]
    assert [name for name in found if "._" in name] == []


def test_help_and_probe_load_no_numba(command, tmp_path):
    (tmp_path / "a.csv").write_text("flow\n1\n2\n")
    program = "import sys; sys.modules['numba'] = None; from modeswarm_edge.cli import main; main()"
    for arguments in (["--help"], ["probe", tmp_path / "a.csv"]):
        command(sys.executable, "-c", program, *arguments, check=True)


def test_the_public_names():
    assert (modeswarm_edge.__all__, modeswarm_host.__all__) == (["DSOS"], ["PLDC"])


@pytest.mark.parametrize("app", [edge_app, host_app], ids=["modeswarm-edge", "modeswarm"])
def test_every_help_has_an_example_that_parses(app):
    group = typer.main.get_command(app)
    for shown in (group, *group.commands.values()):
        _, name, *arguments = shlex.split(shown.epilog.removeprefix("Example: "))
        assert shown is group or shown.name == name
        group.commands[name].make_context(name, arguments)


def test_a_gateway_install_says_what_a_host_command_needs(command):
    program = "import sys; sys.modules['fastapi'] = None; from modeswarm_host.__main__ import main; main()"
    assert 'pip install ".[host]"' in command(sys.executable, "-c", program, "serve").stderr
