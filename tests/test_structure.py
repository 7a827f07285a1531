"""The import rules of docs/architecture.md, and the public surface."""

import ast
import re
import shlex
import sys
from graphlib import TopologicalSorter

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
ANYTHING = {*sys.stdlib_module_names}
EDGE, HOST = "edge/modeswarm_edge", "host/modeswarm_host"
# Each folder, with its own package's folders that it may import, and the other modules. None imports a later one.
EDGE_RULES = {
    "protocol": (
        "",
        PURE
        | {"ast", "base64", "binascii", "contextlib", "msgspec", "re", "secrets", "struct", "urllib.parse", "zlib"},
    ),
    "kernels": ("", ANYTHING | PURE | {"llvmlite", "numba"}),
    "learner": ("kernels", PURE | {"threading"}),
    "parsing": ("config", PARSING),
    "rows": ("config parsing", PARSING | {"statistics", "zoneinfo"}),
    "features": ("config", PURE),
    "judging": ("features kernels", PURE | {"zlib"}),
    "archive": ("features kernels", ANYTHING | PURE | {"msgspec"}),
    "mqtt": ("config", ANYTHING | PURE | {"paho"}),
    "sources": ("config mqtt parsing rows", ANYTHING | PURE | {"chardet", "msgspec", "serial"}),
    "agent": (
        "archive config features judging learner locking mqtt parsing rows sources",
        ANYTHING | PURE | {"msgspec"},
    ),
    "cli": ("agent config csv_text mqtt rows sources", ANYTHING | PURE | {"msgspec", "typer"}),
}
BELOW_CLI = {
    f"modeswarm_edge.{name}" for name in (*EDGE_RULES, "config", "csv_text", "errors", "locking") if name != "cli"
}
WITH_IO = ANYTHING | BELOW_CLI | {"msgspec", "numpy"}
DISTANCES = "modeswarm_edge.kernels.distances"
HOST_RULES = {
    "counting": (
        "",
        PURE
        | {
            "annotated_types",
            "contextlib",
            DISTANCES,
            "modeswarm_edge.rows.zones",
            "msgspec",
            "pydantic_core",
            "re",
            "scipy",
            "sklearn",
            "threadpoolctl",
            "unicodedata",
        },
    ),
    "history": ("counting", PURE | {"contextlib", "datetime", "modeswarm_edge.judging", DISTANCES, "zlib"}),
    "findings": ("counting history", PURE | {DISTANCES}),
    "alarms": ("counting history", PURE),
    "fleet": (
        "alarms counting history",
        PURE
        | {
            "contextlib",
            "datetime",
            DISTANCES,
            "modeswarm_edge.features.windows.Samples",
            "modeswarm_edge.judging",
            "modeswarm_edge.rows.zones",
            "msgspec",
            "re",
            "scipy",
            "zlib",
        },
    ),
    "ingest": ("fleet", WITH_IO | {"amqtt", "paho"}),
    "storage": ("alarms counting fleet history", WITH_IO),
    "views": ("alarms counting findings fleet history", PURE | {"datetime", "modeswarm_edge.judging", "re", "tzlocal"}),
    "replay": (
        "alarms counting fleet forms history ingest scratch views",
        WITH_IO | {"dateutil", "pyarrow", "pydantic"},
    ),
    "core": ("alarms counting fleet history ingest storage views", WITH_IO),
    "runtime": ("core fleet ingest storage views", WITH_IO | {"apprise"}),
    "readings": ("core counting fleet history replay runtime scratch storage views", WITH_IO),
    "web": (
        "core counting fleet forms history pumps readings replay runtime scratch storage views",
        WITH_IO | {"fastapi", "prometheus_client", "pydantic"},
    ),
    "setup": ("", WITH_IO | {"cryptography"}),
    "cli": (
        "core counting history ingest pumps readings replay runtime scratch setup storage views web",
        WITH_IO | {"modeswarm_edge.cli.flags", "modeswarm_edge.cli", "rich", "typer", "uvicorn"},
    ),
}
RULES = {
    f"{package}/{folder}": others | {f"{package.split('/')[1]}.{name}" for name in (folder, *own.split())}
    for package, rules in ((EDGE, EDGE_RULES), (HOST, HOST_RULES))
    for folder, (own, others) in rules.items()
}
BUILT = "archive.kernel", "judging.kernel", "judging.cutting", "learner.step"
RULES[f"{EDGE}/kernels"] |= {f"modeswarm_edge.{name}" for name in BUILT}
RULES["edge"] = ANYTHING | GATEWAY | {"llvmlite", "pyarrow"}
RULES["firmware_py"] = ANYTHING - {"__future__", "dataclasses", "enum"} | {
    "modeswarm_board",
    "machine",
    "network",
    "ntptime",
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


@pytest.mark.parametrize(("package", "rules"), [(EDGE, EDGE_RULES), (HOST, HOST_RULES)], ids=["edge", "host"])
def test_every_folder_has_a_rule_and_none_imports_a_later_one(package, rules):
    assert {path.parent.name for path in (ROOT / package).glob("*/__init__.py")} == set(rules)
    for place, (own, _) in enumerate(rules.values()):
        assert set(own.split()).isdisjoint(list(rules)[place:])


def test_the_modules_of_the_page_import_each_other_in_no_circle():
    modules = (ROOT / HOST / "web/static").glob("*.js")
    needs = {path.name: re.findall(r'from "\./(.+)"', path.read_text()) for path in modules}
    assert len(list(TopologicalSorter(needs).static_order())) == len(needs) > 20


@pytest.mark.parametrize(("text", "owner"), [("modeswarm/v1", "topics.py"), ("MSSN", "snapshot.py")])
def test_one_module_owns(text, owner):
    sources = [*(ROOT / "edge").rglob("*.py"), *(ROOT / "host").rglob("*.py")]
    assert [path.name for path in sources if text in path.read_text()] == [owner]


def test_no_private_name_of_a_library_is_imported():
    found = [name for folder in ("edge", "host") for path in (ROOT / folder).rglob("*.py") for name in imports(path)]
    assert [name for name in found if "._" in name] == []


def test_the_public_names():
    assert (modeswarm_edge.__all__, modeswarm_host.__all__) == (["DSOS"], ["PLDC", "analyse"])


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
