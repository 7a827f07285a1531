import io
import logging
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from importlib import import_module
from types import SimpleNamespace
from unittest.mock import patch

import httpx
import pytest

from modeswarm_edge import config
from modeswarm_edge.cli import main as edge_main
from modeswarm_edge.protocol import topics
from modeswarm_host.__main__ import main as host_main
from modeswarm_host.cli.serving import running
from programs import ROOT, Absent, Missing, Mosquitto, find, listening, wait_for
from simulated import message

SHARED = ROOT.parent / "shared"
IN_PROCESS = {("modeswarm", "replay"), ("modeswarm", "check"), ("modeswarm-edge", "probe")}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    """A missing program skips a test, with the command that installs it. In CI that is a failure."""
    absent = call.excinfo and call.excinfo.errisinstance(Absent)
    if call.excinfo and call.excinfo.errisinstance((Missing, Absent)):
        with pytest.raises(pytest.skip.Exception) as skip:
            pytest.skip(str(call.excinfo.value))
        call.excinfo = skip
    report = yield
    if report.skipped and not absent and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr[-1]}"
    return report


def pytest_collection_modifyitems(items):
    """Begin with the releases' tests. At the end, all the workers would wait for one release to be installed."""
    items.sort(key=lambda item: item.path.parent.name != "release")


@pytest.fixture(autouse=True)
def own_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state-home"))
    for name in ("MODESWARM_PASSWORD", "MODESWARM_TOKEN", "NOTIFY_SOCKET"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        raise Absent("needs the public data sets in ../shared; docs/contributing.md lists them")
    return SHARED


@pytest.fixture
def scorecard(shared, monkeypatch):
    monkeypatch.syspath_prepend(shared / "scorecard")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return SimpleNamespace(
        **vars(import_module("fleets")) | vars(import_module("cases")) | vars(import_module("score"))
    )


@pytest.fixture
def keep():
    """Enters a context manager until the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def broker(tmp_path, keep):
    return keep(Mosquitto(tmp_path))


def in_process(program, *arguments, cwd=".", check=False):
    """As `subprocess.run` would, without the seconds that a new interpreter takes to load the libraries."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    line, status = [program, *map(str, arguments)], 0
    with (
        chdir(cwd),
        redirect_stdout(out),
        redirect_stderr(err),
        patch.object(sys, "argv", line),
        patch.object(logging.getLogger(), "handlers", []),
        patch.object(signal, "signal"),
    ):
        try:
            {"modeswarm": host_main, "modeswarm-edge": edge_main}[program]()
        except SystemExit as ending:
            status = ending.code or 0
            if isinstance(status, str):
                print(status, file=err)
                status = 1
    done = subprocess.CompletedProcess(line, status, *(each.buffer.getvalue().decode() for each in (out, err)))
    assert not (check and status), done.stderr
    return done


@pytest.fixture(scope="session")
def command():
    def run(program, *arguments, **options):
        if (program, str(arguments[0])) in IN_PROCESS and options.keys() <= {"cwd", "check"}:
            return in_process(program, *arguments, **options)
        line = [find(program), *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, timeout=240, **options)

    return run


@pytest.fixture(scope="session")
def certificates(tmp_path_factory, command):
    """An authority, a server and a client that it signed, and a stranger's authority."""
    folder = tmp_path_factory.mktemp("certificates")
    new = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]
    authority = ["-addext", "keyUsage=critical,keyCertSign"]
    signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    signed += ["-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"]
    for name, how in {"ca": authority, "stranger": authority, "server": signed, "pump1": signed}.items():
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        command("openssl", *new, *how, *files, cwd=folder, check=True)
    return folder


class Site:
    """A host in this process, its web client, and a link that speaks for devices."""

    def __init__(self, up, web, link, heard):
        self.host, self.url, self.web, self.link, self.heard = up.host, up.dashboard, web, link, heard

    def fleet(self, **query):
        return self.web.get("/api/fleet", params=query).json()

    def settled(self, group="default"):
        """The fleet, once nothing is being worked out any more."""
        self.host.query(lambda _: None)  # waits for the step that the host is in, such as taking a backup
        return wait_for(lambda: (fleet := self.fleet(group=group)).get("pending") is False and fleet)

    def upload(self, name, content, group="default", **query):
        return self.web.post("/api/recordings", params={"group": group, "name": name, **query}, content=content)

    def send(self, device, payload, kind="snapshot", group="default"):
        self.link.send(topics.of_device(group, device, kind), payload)

    def learn(self, streams, header=None, group="default"):
        """Returns once all are pooled."""
        for device, rows in streams.items():
            self.send(device, message(rows, header), group=group)
        wait_for(lambda: {d["id"] for d in self.fleet(group=group).get("devices", []) if d["pooled"]} >= set(streams))


@pytest.fixture
def site(broker, keep, tmp_path):
    up = keep(running(config.Broker(broker.url), listen=None, bind="127.0.0.1", port=0, folder=tmp_path / "host"))
    wait_for(lambda: up.host.healthy)
    web = keep(httpx.Client(base_url=up.dashboard, trust_env=False, timeout=60))
    return Site(up, web, *keep(listening(broker.url, "#")))
