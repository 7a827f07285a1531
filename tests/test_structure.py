"""The import rules of docs/architecture.md, and the public surface."""

import ast
import shlex
import sys

import pytest
import typer

import modeswarm_edge
import modeswarm_host
from modeswarm_edge.cli import app as edge_app
from modeswarm_host.cli import app as host_app
from programs import ROOT

PURE = {
    "collections",
    "dataclasses",
    "functools",
    "heapq",
    "numbers",
    "typing",
    "numba",
    "numpy",
    "modeswarm_edge.values",
}
RULES = {  # what the files in each folder may import
    "edge": {
        *sys.stdlib_module_names,
        "modeswarm_edge",
        "charset_normalizer",
        "msgspec",
        "numba",
        "numpy",
        "paho",
        "serial",
        "typer",
    },
    "edge/modeswarm_edge/learner": PURE | {"modeswarm_edge.learner"},
    "host/modeswarm_host/counting": PURE | {"modeswarm_host.counting", "scipy", "sklearn", "threadpoolctl"},
    "firmware_py": {
        *sys.stdlib_module_names - {"__future__", "dataclasses", "enum"},
        "modeswarm_board",
        "machine",
        "network",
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


@pytest.mark.parametrize(("text", "owner"), [("modeswarm/v1", "topics.py"), ("MSSN", "wire.py")])
def test_one_module_owns(text, owner):
    sources = [*(ROOT / "edge").rglob("*.py"), *(ROOT / "host").rglob("*.py")]
    assert [path.name for path in sources if text in path.read_text()] == [owner]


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
