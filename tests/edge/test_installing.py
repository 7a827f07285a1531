"""What `enrol` makes for a Pi, and how the host and a gateway get on with proxies and limited brokers."""

import getpass
import os
import shutil
import socketserver
import ssl
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from modeswarm_edge import config
from modeswarm_edge.locking import locked
from modeswarm_edge.mqtt.link import Link
from modeswarm_edge.protocol import topics
from modeswarm_host.runtime.notifier import _targets
from modeswarm_host.setup import broker
from modeswarm_host.setup.enrolling import Wishes, enrol
from programs import ROOT, Process, Serve, answers, find, free_port, wait_for
from simulated import centres, dated_csv, stream


def test_each_folder_has_a_wheel_that_runs_and_a_second_call_keeps_the_logins(command, tmp_path):
    find("mosquitto_passwd")
    broker.set_up(tmp_path, ["localhost"], 8883, "", getpass.getuser(), tmp_path / "_host")
    line = "modeswarm", "enrol", "pump1", "pump2", "--mosquitto", tmp_path, "--out", tmp_path / "pis"
    command(*line, "--source", "/home/pi/my log.csv", "--readings", check=True)
    folder = tmp_path / "pis/pump2"
    before = {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".whl"}
    command(*line, check=True)
    assert {name: (folder / name).read_bytes() for name in before} == before
    settings = tomllib.loads(before["edge.toml"].decode())
    assert (settings["id"], settings["source"]["follow"], settings["publish"]) == ("pump2", True, {"readings": True})
    assert (
        command("sh", "-c", f"sh -n {folder}/install.sh && . {folder}/install.conf && echo $FOLLOWED").stdout
        == "/home/pi/my log.csv\n"
    )

    [wheel] = folder.glob("*.whl")
    command(
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-index",
        "--target",
        tmp_path / "to",
        wheel,
        check=True,
    )
    code = "from modeswarm_edge.kernels import loading; print(loading.fitting_library()._name)"
    assert str(tmp_path / "to") in command(sys.executable, "-c", code, cwd=tmp_path / "to", check=True).stdout


def test_enrol_says_that_a_source_of_many_devices_needs_their_names(tmp_path):
    find("mosquitto_passwd")
    broker.set_up(tmp_path, ["localhost"], 8883, "", getpass.getuser(), tmp_path / "_host")
    wishes = (Wishes(source="sparkplug://broker.example/Plant", devices=named) for named in ((), ["+"]))
    assert ["--device +" in enrol(tmp_path, {"hall": tmp_path / "hall"}, each) for each in wishes] == [True, False]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder to another user")
@pytest.mark.parametrize(("group", "mode"), [("daemon", 0o710), ("users", 0o700)])
def test_a_home_folder_is_opened_to_the_service_only_through_its_owners_group(command, tmp_path, group, mode):
    (home := tmp_path / "my home").mkdir(0o700)
    shutil.chown(home, "daemon", group)
    script = ROOT / "host/modeswarm_host/setup/follow.sh"
    lines = command("sh", script, home / "log.csv", check=True).stdout.splitlines()
    assert f"SupplementaryGroups={home.stat().st_gid}" in lines
    assert home.stat().st_mode & 0o777 == mode
    hidden = command("sh", script, "/home/no one/log.csv", check=True).stdout
    assert hidden == '[Service]\nProtectHome=tmpfs\nBindReadOnlyPaths="-/home/no one"\n'


def test_doctor_waits_for_the_running_agent(site, broker, agent, command, tmp_path):
    line = "modeswarm-edge", "doctor", "--arrival", "--broker", broker.url, "--id", "pump1", "--seconds"
    assert "has not reached the broker" in command(*line, 0.5).stdout
    running = agent(
        dated_csv(tmp_path / "a.csv", stream(centres(2, 2), 200), ["a", "b"], 1.8e9),
        broker.url,
        "--id",
        "pump1",
        "--follow",
    )
    assert command(*line, 40).returncode == 0
    running.kill()
    agent("/dev/ttyUSB-absent", broker.url)
    assert "FAIL  agent" in command(*line, 2).stdout


@pytest.mark.parametrize(
    "url",
    [
        "ntfy://127.0.0.1:1/a/b",
        "tgram://123456789:abcdefg_hijklmnop/11/22",
        f"twilio://AC{32 * 'a'}:{32 * 'b'}@15550000000/15550000001/15550000002",
    ],
)
def test_each_recipient_is_a_target_of_its_own(url):
    assert [len(each.service) for each in _targets(1, url)] == [1, 1]


def test_other_users_cannot_read_a_state_folder(tmp_path):
    for name, content in (("old", "lock"), ("shared", "notes.txt")):
        (tmp_path / name).mkdir(0o755)
        (tmp_path / name / content).touch()
    for name, mode in (("new", 0o700), ("old", 0o700), ("shared", 0o755)):
        with locked(tmp_path / name, "host"):
            assert (tmp_path / name).stat().st_mode & 0o777 == mode


def nginx(keep, folder, port, server):
    paths = "".join(
        f"{kind}_temp_path {folder}/{kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    text = f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; {paths}\n{server} }}"
    (folder / "nginx.conf").write_text(text)
    keep(Process(folder / "nginx.log", find("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"))
    wait_for(lambda: answers(port))


def test_without_a_token_nothing_is_served_through_a_plain_nginx(site, keep, tmp_path):
    port = free_port()
    nginx(keep, tmp_path, port, f"server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {site.url}; }} }}")
    assert "through a proxy" in httpx.get(f"http://127.0.0.1:{port}/api/fleet", trust_env=False).json()["detail"]
    assert site.web.get("/api/fleet", headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 403


def test_the_shipped_nginx_config_takes_uploads_and_edits(broker, certificates, keep, tmp_path, monkeypatch):
    monkeypatch.setenv("MODESWARM_TOKEN", "sesame")
    host, port, text = (
        keep(Serve(tmp_path, "--broker", broker.url)),
        free_port(),
        (ROOT / "host/deploy/nginx.conf").read_text(),
    )
    ours = {
        "443": f"127.0.0.1:{port}",
        "/etc/modeswarm/dashboard": f"{certificates}/server",
        "http://127.0.0.1:8765": host.url,
    }
    for shipped, own in ours.items():
        text = text.replace(shipped, own)
    nginx(keep, tmp_path, port, text)
    url, trust = f"https://127.0.0.1:{port}", ssl.create_default_context(cafile=certificates / "ca.crt")
    web = keep(httpx.Client(base_url=url, verify=trust, headers={"Origin": url}, trust_env=False, timeout=60))
    assert web.get("/api/fleet").status_code == 401
    web.auth = "any", "sesame"
    content = dated_csv(tmp_path / "a.csv", stream(centres(2, 2), 15_000), ["a", "b"], 1.7e9).read_bytes()
    assert len(content) > 2**20
    web.post("/api/recordings?group=g&name=a.csv", content=content).raise_for_status()
    web.put("/api/knowledge", json={"price": 1}).raise_for_status()


class LimitedBroker(socketserver.StreamRequestHandler):
    """Refuses a 51st subscription, as AWS IoT does. `granted` has the topics that it has ever granted."""

    def handle(self):
        held = self.server.held = set()
        while head := self.rfile.read(2):  # each packet here has under 128 bytes
            body = self.rfile.read(head[1])
            topic = body[4 : 4 + body[3]].decode(errors="replace") if len(body) > 3 else ""
            if head[0] == 0x10:
                self.request.sendall(b"\x20\2\0\0")
            elif head[0] == 0x82:
                has_room = len(held) < 50
                held |= {topic} if has_room else set()
                self.server.granted |= held
                self.request.sendall(b"\x90\3" + body[:2] + (b"\0" if has_room else b"\x80"))
            elif head[0] == 0xA2:
                held.discard(topic)


def test_many_devices_fit_a_broker_with_a_limit_on_subscriptions(keep):
    server = keep(socketserver.TCPServer(("127.0.0.1", 0), LimitedBroker))
    server.held, server.granted, server.timeout = set(), set(), 20
    server.handle_error = lambda *_: None  # the link hangs up
    own = {topics.of_device("g", f"d{n}", kind) for n in range(40) for kind in topics.TO_DEVICE}
    keep(ThreadPoolExecutor(1)).submit(lambda: [server.handle_request() for _ in range(2)])
    link = keep(Link(config.Broker(f"mqtt://127.0.0.1:{server.server_address[1]}"), [topics.RESEND, *own]))
    wait_for(lambda: server.granted >= own and server.held == {topics.RESEND, *map(topics.for_any_device, own)}, 20)
    assert (len(server.held), link.refusal) == (4, None)
