"""The files in edge/deploy as they are shipped, and the ways in which a login fails."""

import shutil

import pytest

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from programs import ROOT, Mosquitto, find, listening, wait_for
from simulated import centres, stream, write_csv

DEPLOY = ROOT / "edge/deploy"


@pytest.fixture
def recording(tmp_path):
    return write_csv(tmp_path / "a.csv", stream(centres(2, 3), 100))


@pytest.fixture
def guarded(tmp_path, keep, command, certificates, monkeypatch):
    """mosquitto with the shipped settings. The users pump1 and _host have the password "secret"."""
    shutil.copytree(certificates, tmp_path, dirs_exist_ok=True)
    shutil.copy(DEPLOY / "acl", tmp_path)
    (tmp_path / "passwords").touch(0o600)
    for user in ("pump1", "_host"):
        command("mosquitto_passwd", "-b", tmp_path / "passwords", user, "secret", check=True)
    settings = (DEPLOY / "mosquitto.conf").read_text().replace("/etc/mosquitto/modeswarm", str(tmp_path))
    monkeypatch.setenv("MODESWARM_PASSWORD", "secret")
    port = keep(Mosquitto(tmp_path, settings.replace("listener 8883\n", ""))).port
    return lambda user: config.Broker(f"mqtts://{user}@localhost:{port}", ca_file=str(tmp_path / "ca.crt"))


def test_a_device_is_confined_to_its_own_topics(guarded, keep):
    own, other, model = *(topics.of_device("g", d, "snapshot") for d in ("pump1", "pump2")), topics.model("g")
    host, host_heard = keep(listening(guarded("_host"), "modeswarm/v1/#"))
    device, device_heard = keep(listening(guarded("pump1"), "#"))
    for topic in (other, model, topics.RESEND, own):
        device.send(topic, b"from the device")
        device.flush(10)
    wait_for(lambda: own in host_heard)
    assert list(host_heard) == [own]
    for topic in (other, model):
        host.send(topic, b"from the host")
        host.flush(10)
    wait_for(lambda: model in device_heard)
    assert set(device_heard) == {own, model}


@pytest.mark.parametrize(
    ("authority", "password", "device", "cause"),
    [
        ("ca", "secret", "pump1", ""),
        ("ca", "wrong", "pump1", "check the username and password"),
        ("stranger", "secret", "pump1", "certificate verify failed"),
        ("ca", "secret", "pump2", "modeswarm/v1/default/pump2/snapshot is denied"),
    ],
)
def test_a_failed_login_names_its_cause(guarded, agent, recording, tmp_path, authority, password, device, cause):
    (tmp_path / "password").write_text(password + "\n")
    toml = f'broker.ca_file = "{tmp_path}/{authority}.crt"\nbroker.password_file = "{tmp_path}/password"'
    running = agent(recording, guarded("pump1").url, "--id", device, toml=toml)
    assert running.finish() == bool(cause)
    assert cause in running.output.splitlines()[-1]


def test_a_client_certificate(agent, recording, certificates, keep, tmp_path):
    files = "cafile {0}/ca.crt\ncertfile {0}/server.crt\nkeyfile {0}/server.key\n".format(certificates)  # noqa: UP032
    broker = keep(Mosquitto(tmp_path, files + "require_certificate true\nuse_identity_as_username true"))
    url, toml = f"mqtts://localhost:{broker.port}", f'[broker]\nca_file = "{certificates}/ca.crt"\n'
    without = agent(recording, url, toml=toml, state="other")
    wait_for(lambda: "client certificate" in without.output)
    toml += f'cert_file = "{certificates}/pump1.crt"\nkey_file = "{certificates}/pump1.key"'
    assert agent(recording, url, toml=toml).finish() == 0


def test_systemd_accepts_the_unit(command, tmp_path):
    unit = (DEPLOY / "modeswarm-edge.service").read_text()
    installed = tmp_path / "modeswarm-edge.service"
    installed.write_text(unit.replace("/opt/modeswarm/bin/modeswarm-edge", find("modeswarm-edge")))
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
