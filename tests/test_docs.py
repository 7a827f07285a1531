"""The docs' examples run, and their links and routes exist."""

import re
import shlex
import sys

import pytest
import typer

from modeswarm_edge import config
from modeswarm_edge.cli.commands import app as edge_app
from modeswarm_edge.protocol.snapshot import decode_snapshot
from modeswarm_host.cli.commands import app as host_app
from modeswarm_host.web.api import build
from programs import BOARD_ENVIRONMENT, ROOT, Process, Serve, wait_for
from simulated import centres, fleet, write_csv

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def blocks(language, *pages):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.M | re.S)
    return [block for page in pages or PAGES for block in pattern.findall(PAGES[page].read_text())]


def commands(*pages):
    texts = (line.removeprefix("sudo ") for block in blocks("sh", *pages) for line in block.splitlines())
    lines = (shlex.split(text, comments=True) for text in texts)
    return [[name, *line[1:]] for line in lines if (name := line[0].split("/")[-1]).startswith("modeswarm")]


@pytest.mark.parametrize("page", ["README.md", "counting.md", "learner.md"])
def test_python(page):
    [block] = blocks("python", page)
    assert "assert" in block
    exec(block, {})


def test_the_client_in_the_wire_page_writes_a_snapshot():
    exec(*blocks("python", "wire.md"), names := {})
    snapshot = decode_snapshot(names["snapshot"])
    assert (snapshot.channels, snapshot.samples) == ((("amps", "A"),), 900)
    assert [figure.ravel().tolist() for figure in snapshot.summary[:3]] == [[2, 14], [0.5, 0.5], [600, 300]]


def test_an_older_pi_joins_under_cpython(broker, keep, tmp_path):
    [program] = blocks("py", "boards.md")
    (tmp_path / "temp").write_text("48312\n")
    program = program.replace("/sys/class/thermal/thermal_zone0/", "").replace("mqtt://host.example:1883", broker.url)
    keep(Process(tmp_path / "log", sys.executable, "-S", "-c", program, cwd=tmp_path, env=BOARD_ENVIRONMENT))
    [mode] = wait_for(lambda host=keep(Serve(tmp_path, "--broker", broker.url)): host.ask()["modes"])  # noqa: B008
    assert mode["centre"] == pytest.approx({"cpu": 48.312})


def test_settings(tmp_path):
    for block in blocks("toml"):
        (tmp_path / "edge.toml").write_text(re.sub(r"^# (?=\w+ = )", "", block, flags=re.M))
        assert config.load(tmp_path / "edge.toml") != config.Config()


@pytest.mark.parametrize("line", commands(), ids=" ".join)
def test_a_command_parses(line):
    program, name, *arguments = line
    group = typer.main.get_command({"modeswarm": host_app, "modeswarm-edge": edge_app}[program])
    assert group.commands[name].make_context(name, arguments).args == []


def test_the_commands_for_recordings_run(command, tmp_path):
    for name, rows in fleet(centres(3, 3)).items():
        write_csv(tmp_path / "recordings" / f"{name}.csv", rows)
    lines = [line for line in commands("README.md", "host.md") if line[1] in ("probe", "replay")]
    shown = [command(*line, cwd=tmp_path, check=True).stdout for line in lines]
    assert [text[:11] for text in shown] == ["1200 usable", "3 modes (co", '{"modes":3,', "2 modes (un"]


def test_the_routes_are_those_listed():
    paths = build(None, None).openapi()["paths"]
    listed = re.findall(r"^\| `([A-Z]+) (\S+)`", PAGES["host.md"].read_text(), re.M)
    assert set(listed) == {(method.upper(), path) for path in paths for method in paths[path]}


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / (file or page)
        assert target.exists()
        assert not anchor or re.search(f"^#+ {anchor.replace('-', '[-. ]+')}$", target.read_text(), re.M | re.I)
