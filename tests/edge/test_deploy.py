"""What setup-broker and enrol write, under a real mosquitto; the units; and the ways in which a login fails."""

import getpass
import os
import pwd
import socket
import ssl
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from msgspec.structs import replace

from modeswarm_edge import config
from modeswarm_edge.agent.forward import forward
from modeswarm_edge.cli.doctor import examine
from modeswarm_edge.errors import Refusal
from modeswarm_edge.mqtt.link import Link
from modeswarm_edge.mqtt.tls import tls_context
from modeswarm_edge.protocol import topics
from modeswarm_host.runtime.host import Host
from modeswarm_host.setup import acl, broker, enrolling
from programs import ROOT, Mosquitto, Process, answers, find, free_port, listening, wait_for
from simulated import centres, stream, write_csv

DEPLOY = ROOT / "edge/deploy"


@pytest.fixture
def recording(tmp_path):
    return write_csv(tmp_path / "a.csv", stream(centres(2, 3), 100))


class Plant:
    """A broker that was set up, with the gateways pump1, hall (for plug1) and yard (for any device)."""

    def __init__(self, folder, recording):
        self.folder, self.port = folder, free_port()
        # Started by root, mosquitto becomes its own user before it reads these files.
        self.user = "mosquitto" if os.geteuid() == 0 else pwd.getpwuid(os.geteuid()).pw_name
        for _ in range(2):
            broker.set_up(folder, ["localhost", "127.0.0.1"], self.port, "127.0.0.1", self.user, folder / "_host")
        for name, devices in {"pump1": [], "hall": ["plug1"], "yard": ["+"]}.items():
            enrolling.enrol(folder, {name: folder / name}, enrolling.Wishes("default", str(recording), devices))

    def settings(self, name):
        own = self.folder / name
        secret = (own / ("host-secret" if name == "_host" else "secret")).read_text()
        (own / "password").write_text(secret.splitlines()[0].partition("=")[2])
        files = {"broker__ca_file": str(own / "ca.crt"), "broker__password_file": str(own / "password")}
        return config.load(own / ("host.toml" if name == "_host" else "edge.toml"), source__follow=False, **files)


@pytest.fixture
def plant(recording, keep):
    find("mosquitto_passwd")
    folder = Path(keep(tempfile.TemporaryDirectory()))  # that user cannot enter pytest's own folders
    folder.chmod(0o755)
    plant = Plant(folder, recording)
    with (folder / "modeswarm/acl").open("a") as rules:
        rules.write("\nuser _host\ntopic read homeassistant/#\n")  # in Home Assistant's place
    running = keep(Process(folder / "log", "mosquitto", "-c", folder / "conf.d/modeswarm.conf"))
    wait_for(lambda: answers(plant.port) or running.child.poll())
    assert Path(f"/proc/{running.child.pid}").owner() == plant.user, running.output
    return plant


@pytest.mark.parametrize(
    ("gateway", "allowed"), [("pump1", {"pump1"}), ("hall", {"plug1"}), ("yard", {"pump1", "plug1", "pump2"})]
)
def test_a_gateway_is_confined_to_its_devices(plant, keep, gateway, allowed):
    host, host_heard = keep(listening(plant.settings("_host").broker, "#"))
    link, heard = keep(listening(plant.settings(gateway).broker, "modeswarm/v1/+/_host/#"))
    by_device = {
        name: {topics.of_device("default", name, "snapshot"), topics.discovery("default", name, "mode")}
        for name in ("pump1", "plug1", "pump2")
    }
    denied = {topics.of_host("default", topics.PLAN), topics.RESEND, topics.of_device("other", "pump2", "snapshot")}
    for topic in [*denied.union(*by_device.values()), topics.of_gateway(gateway)]:
        link.send(topic, b"from the gateway")
    wait_for(lambda: topics.of_gateway(gateway) in host_heard)
    assert set(host_heard) == {topics.of_gateway(gateway)}.union(*(by_device[name] for name in allowed))
    host.send(topics.of_host("default", topics.PLAN), b"from the host")
    assert wait_for(lambda: heard) == {topics.of_host("default", topics.PLAN): b"from the host"}


def test_doctor_names_each_fault_and_its_cure(plant, certificates, keep, tmp_path):
    good = plant.settings("pump1")

    def failures(settings, seconds=5.0):
        return "\n".join(f"{each.subject}: {each.text}" for each in examine(settings, seconds) if not each.is_well)

    def with_broker(**changes):
        return replace(good, broker=replace(good.broker, **changes))

    assert "host: no host answers" in failures(good, 1)
    host = keep(Host(plant.settings("_host").broker, tmp_path / "host"))
    wait_for(lambda: host.healthy)
    assert (failures(good), host.view.groups) == ("", {})
    assert "check the username and password" in failures(with_broker(password_file=None))
    assert "set ca_file to the authority" in failures(with_broker(ca_file=str(certificates / "ca.crt")))
    assert "broker: 127.0.0.1" in failures(with_broker(url=f"mqtts://127.0.0.1:{free_port()}"))
    assert "the username must equal the id" in failures(replace(good, id="pump2"), 1)
    assert "the dialout group" in failures(replace(good, source=config.Source(address="/dev/ttyNONE")), 1)


def test_an_enrolled_gateway_delivers_and_a_denied_topic_is_named(plant, agent, recording):
    login = plant.settings("pump1").broker
    toml = (
        f'broker.ca_file = "{login.ca_file}"\nbroker.password_file = "{login.password_file}"\nbroker.username = "pump1"'
    )
    own, other = (agent(recording, login.url, "--id", name, toml=toml, state=name) for name in ("pump1", "pump2"))
    with pytest.raises(Refusal, match="default/pump7/snapshot is denied"):
        forward(str(ROOT / "tests/formats/v1/frame"), plant.settings("pump1"), threading.Event())
    assert (own.finish(), other.finish()) == (0, 1)
    assert "modeswarm/v1/default/pump2/snapshot is denied" in other.output.splitlines()[-1]


def test_the_certificates_pass_strict_checks_and_an_authority_without_key_usage_is_not_held_to_them(plant):
    login = plant.settings("pump1").broker
    context = tls_context(login)
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    with context.wrap_socket(socket.create_connection(("127.0.0.1", plant.port)), server_hostname="127.0.0.1") as tls:
        assert tls.getpeercert()["notBefore"].endswith("2000 GMT")


@contextmanager
def mock_broker(converse):
    """Takes one connection."""

    def serve():
        with server.accept()[0] as connection:
            converse(connection)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{server.getsockname()[1]}"


def test_a_handshake_that_is_broken_off_is_tried_again(keep):
    link = keep(Link(config.Broker(f"mqtts://{keep(mock_broker(lambda connection: connection.recv(9999)))}")))
    assert not wait_for(lambda: link.problem).permanent


def test_a_refused_subscription_fails_the_health_check(keep, tmp_path):
    done = threading.Event()

    def refuse(connection):
        connection.recv(999)
        connection.sendall(b"\x20\2\0\0")
        connection.sendall(b"\x90\3" + connection.recv(4, socket.MSG_WAITALL)[2:] + b"\x80")
        done.wait(30)

    host = keep(Host(config.Broker(f"mqtt://{keep(mock_broker(refuse))}"), tmp_path))
    assert "refuses a subscription" in wait_for(lambda: host.link.problem).text
    assert (host.link.connected, host.healthy) == (True, False)
    done.set()


def test_a_client_id_and_alpn_reach_the_broker(certificates, keep):
    context, seen = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    context.load_cert_chain(certificates / "server.crt", certificates / "server.key")
    context.set_alpn_protocols(["x-amzn-mqtt-ca"])

    def listen(connection):
        with context.wrap_socket(connection, server_side=True) as tls:
            seen.append((tls.selected_alpn_protocol(), tls.recv(999)[-5:]))

    login = {"ca_file": str(certificates / "ca.crt"), "client_id": "pump7", "alpn": "x-amzn-mqtt-ca"}
    keep(Link(config.Broker(f"mqtts://{keep(mock_broker(listen))}", **login)))
    assert wait_for(lambda: seen) == [("x-amzn-mqtt-ca", b"pump7")]


def test_a_host_and_a_gateway_speak_through_websockets(keep, tmp_path):
    port = free_port()
    keep(
        Mosquitto(tmp_path, f"allow_anonymous true\nlistener {port} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4")
    )
    login = config.Broker(f"ws://127.0.0.1:{port}/mqtt")
    host, (link, _) = keep(Host(login, tmp_path / "host")), keep(listening(login))
    link.send(topics.of_device("default", "a", "snapshot"), (ROOT / "tests/formats/v1/snapshot").read_bytes())
    assert wait_for(lambda: host.view.groups.get("default")).samples == 1000


def test_the_shipped_files_are_what_setup_writes():
    assert (DEPLOY / "acl").read_text() == acl.FOR_ALL
    assert (
        (DEPLOY / "mosquitto.conf")
        .read_text()
        .endswith(broker.CONF.format(listener=8883, folder="/etc/mosquitto/certs/modeswarm") + broker.SIZE_LIMIT)
    )


def test_a_client_certificate(agent, recording, certificates, keep, tmp_path):
    files = "cafile {0}/ca.crt\ncertfile {0}/server.crt\nkeyfile {0}/server.key\n".format(certificates)  # noqa: UP032
    broker = keep(Mosquitto(tmp_path, files + "require_certificate true\nuse_identity_as_username true"))
    url, toml = f"mqtts://localhost:{broker.port}", f'[broker]\nca_file = "{certificates}/ca.crt"\n'
    without = agent(recording, url, toml=toml, state="other")
    wait_for(lambda: "client certificate" in without.output)
    toml += f'cert_file = "{certificates}/pump1.crt"\nkey_file = "{certificates}/pump1.key"'
    assert agent(recording, url, toml=toml).finish() == 0


@pytest.mark.parametrize(
    "unit", [DEPLOY / "modeswarm-edge.service", ROOT / "host/deploy/modeswarm.service"], ids=["edge", "host"]
)
def test_systemd_accepts_the_unit(command, tmp_path, unit):
    installed = tmp_path / unit.name
    installed.write_text(unit.read_text().replace("/opt/modeswarm/bin", str(Path(find("modeswarm")).parent)))
    result = command("systemd-analyze", "verify", installed)
    assert (result.returncode, [line for line in result.stderr.splitlines() if "modeswarm" in line]) == (0, [])


def test_the_example_config_loads_and_flags_override_it():
    settings = config.load(DEPLOY / "edge.toml", id="pump8", source__baud=9600)
    assert (settings.id, settings.group, settings.source.baud) == ("pump8", "pumps", 9600)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[source]\nbuad = 9600", "unknown field `buad`"),
        ('[broker]\npassword = "x"', "unknown field `password`"),
        ("[publish]\ninterval = 0", "interval"),
        ("version = 2", "version"),
        ("id = pump", "line 1"),
    ],
)
def test_a_bad_config_is_refused_by_name(tmp_path, text, cause):
    (tmp_path / "edge.toml").write_text(text)
    with pytest.raises(Refusal, match=cause):
        config.load(tmp_path / "edge.toml")


def files_of(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("login", ["allow_anonymous true", "password_file {}/old"])
def test_a_broker_in_use_is_left_alone_until_its_listeners_have_their_own_logins(login, keep, command, monkeypatch):
    folder, old_port, port, user = (
        Path(keep(tempfile.TemporaryDirectory())),
        free_port(),
        free_port(),
        getpass.getuser(),
    )
    (folder / "conf.d").mkdir()
    command("mosquitto_passwd", "-b", "-c", folder / "old", "kitchen", "sesame", check=True)
    (folder / "conf.d/theirs.conf").write_text(f"listener {old_port} 127.0.0.1\n{login.format(folder)}\n")
    main = folder / "mosquitto.conf"
    main.write_text(f"user {user}\ninclude_dir {folder}/conf.d\n")
    before = files_of(folder)

    def set_up(port):
        return broker.set_up(folder, ["127.0.0.1"], port, "127.0.0.1", user, folder / "_host")

    with pytest.raises(Refusal, match=f"`listener {old_port} .*per_listener_settings true"):
        set_up(port)
    assert files_of(folder) == before
    main.write_text(f"per_listener_settings true\n{main.read_text()}")
    with pytest.raises(Refusal, match="the port is taken"):
        set_up(old_port)
    set_up(port)
    keep(Process(folder / "log", "mosquitto", "-c", main))
    monkeypatch.setenv("MODESWARM_PASSWORD", (folder / "_host/host-secret").read_text().split()[0].partition("=")[2])
    assert keep(listening(config.load(folder / "_host/host.toml").broker))[0].connected
    monkeypatch.setenv("MODESWARM_PASSWORD", "sesame")
    link, heard = keep(listening(config.Broker(f"mqtt://127.0.0.1:{old_port}", "kitchen"), "camera"))
    link.send("camera", bytes(200_000))
    assert len(wait_for(lambda: heard.get("camera"))) == 200_000


def test_an_earlier_set_up_moves_to_where_apparmor_lets_mosquitto_read(tmp_path):
    (tmp_path / "modeswarm").mkdir()
    (tmp_path / "modeswarm/acl").write_text("user mine\n")
    broker.set_up(tmp_path, ["localhost"], 8883, "", getpass.getuser(), tmp_path / "_host")
    paths = [
        line.split()[1] for line in (tmp_path / "conf.d/modeswarm.conf").read_text().splitlines() if "file /" in line
    ]
    assert {Path(path).parent for path in paths} == {tmp_path / "certs/modeswarm"}
    assert (tmp_path / "modeswarm/acl").read_text() == (tmp_path / "certs/modeswarm/acl").read_text() == "user mine\n"
