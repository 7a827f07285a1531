"""Whether a wildcard in an MQTT source names devices or channels."""

import json
import threading
from contextlib import closing

import pytest

from modeswarm_edge import config
from modeswarm_edge.agent import loop
from modeswarm_edge.agent.arranging import each_source
from modeswarm_edge.agent.guessing import decide_devices
from modeswarm_edge.agent.state_folder import StateFolder
from modeswarm_edge.mqtt.link import Message
from modeswarm_edge.sources import mqtt
from modeswarm_edge.sources.addresses import open_transport
from modeswarm_edge.sources.mqtt_wildcards import guess_from_filters, guess_from_messages
from programs import listening, wait_for
from virtual import VirtualSite

ALIKE = {"s/a": '{"temp": 21.5, "rh": 40}', "s/b": '{"temp": 19, "rh": 44}'}
BARE = {"s/flow": "40.5", "s/amps": "6"}
UNREACHED = "mqtt://127.0.0.1:1"


def opened(address, **flags):
    return open_transport(address, config.load(**flags).source, may_grow=False)


@pytest.fixture
def retain(broker, keep, monkeypatch):
    monkeypatch.setattr(mqtt, "_LISTENING_SECONDS", 0.2)
    link, _ = keep(listening(broker.url))

    def send(messages):
        for topic, text in messages.items():
            link.send(topic, text.encode())
        assert link.flush(20)

    return send


@pytest.mark.parametrize(
    ("messages", "names_devices"),
    [
        (ALIKE, True),
        (ALIKE | {"s/status": "online", "s/count": "2"}, True),
        ({"s/a": '{"temp": 21.5}'}, True),
        ({"s/plug": '{"power": 40, "linkquality": 87}', "s/hall": '{"temperature": 20, "linkquality": 60}'}, True),
        ({"s/a": "T=21.4C RH=48%", "s/b": "T=20C RH=50%"}, True),
        ({"s/a": "0.12,9.79", "s/b": "0.3,9.81"}, True),
        ({"s/a/flow": "40", "s/a/amps": "6", "s/b/flow": "38"}, True),
        (BARE, False),
        ({"s/flow/value": "40", "s/amps/value": "6"}, False),
        ({"s/flow": "1772439301,40.5", "s/amps": "2026-03-02T08:00:00,6"}, False),
        ({f"s/{n}": '{"value": 4, "ts": 1772439301, "quality": 192, "unit": "m3"}' for n in "ab"}, False),
        ({"s/flow": '{"flow": 40}'}, False),
        ({"s/data": '{"flow": 40, "amps": 6}'}, False),
        ({"s/motor": '{"Time": "2026-03-02T08:00:00", "amps": 6}', "s/pipe": '{"Time": "2026", "flow": 4}'}, False),
        ({"s/door": "OPEN", "s/pump": "ON"}, False),
    ],
)
def test_the_messages_show_what_a_wildcard_names(messages, names_devices):
    heard = [Message(topic, text.encode(), False) for topic, text in messages.items()]
    assert guess_from_messages(heard, level=1).names_devices == names_devices


def test_only_a_topic_that_says_what_is_measured_needs_no_message():
    found = [each for each in ("t/+/SENSOR", "t/+", "t/+/value", "t/+/+", "t/#") if guess_from_filters([each], 1)]
    assert found == ["t/+/SENSOR"]


@pytest.mark.parametrize("wildcard", "+#")
def test_probe_says_what_it_has_guessed_and_can_be_overruled(retain, broker, command, wildcard):
    retain(ALIKE)
    line = "modeswarm-edge", "probe", f"{broker.url}/s/{wildcard}", "--json", "--seconds", 0.5
    a, b = json.loads(command(*line, check=True).stdout)["devices"]
    assert (a["id"], b["id"], [each["name"] for each in b["channels"]]) == ("a", "b", ["temp", "rh"])
    assert 'taken for a device, as several send the same fields; if all are one, add --device-by ""' in a["notices"][0]
    merged = json.loads(command(*line, "--device-by", "", check=True).stdout)
    assert {each["name"] for each in merged["channels"]} == {"a.temp", "a.rh", "b.temp", "b.rh"}


def test_a_gateway_takes_up_the_devices_that_it_has_guessed(retain, broker, keep, tmp_path):
    retain(ALIKE)
    _, heard = keep(listening(broker.url, "modeswarm/v1/default/+/status"))
    flags = {"source__address": f"{broker.url}/s/+", "broker__url": broker.url, "state": str(tmp_path / "state")}
    stop = threading.Event()
    running = threading.Thread(target=loop.run, args=(config.load(id="hall", **flags), stop))
    running.start()
    try:
        wait_for(lambda: len(heard) == 2)
    finally:
        stop.set()
        running.join()
    assert {topic.split("/")[3] for topic in heard} == {"a", "b"}


def test_a_restart_decides_alike_whatever_comes_first(retain, broker, tmp_path):
    address = f"{broker.url}/s/+"
    for messages in BARE, dict.fromkeys(BARE, "") | ALIKE:
        retain(messages)
        transport = opened(address)
        assert decide_devices(transport, address, StateFolder(tmp_path), threading.Event())
        with closing(transport.batches()) as batches:
            assert next(batches).device == ""
        assert "taken for a channel of one device, as the topics name the values" in transport.remarks[0]


def test_what_was_learned_as_one_device_stays_one(tmp_path):
    with closing(VirtualSite(tmp_path)) as site:
        site.hear({"a": n % 7, "b": n % 5} for n in range(60))
        site.gateway.close(site.now)
    transport = opened(address := f"{UNREACHED}/tele/+/SENSOR")
    assert decide_devices(transport, address, site.gateway.folder, threading.Event())
    assert not transport.is_parted


def test_a_gateway_that_is_stopped_before_any_message_has_decided_nothing(tmp_path):
    (stop := threading.Event()).set()
    assert not decide_devices(opened(f"{UNREACHED}/s/+"), "s/+", StateFolder(tmp_path / "state"), stop)
    assert not (tmp_path / "state").exists()


def test_a_listed_source_is_one_device_if_it_has_an_id(tmp_path):
    listed = f'[[sources]]\naddress = "{UNREACHED}/s/+"\n'
    (tmp_path / "edge.toml").write_text(f'{listed}{listed}id = "pump7"\n')
    planned = each_source(config.load(tmp_path / "edge.toml"))
    transports = [open_transport(each.source.address, each.source, may_grow=False) for each in planned]
    assert [(each.is_parted, each.is_undecided) for each in transports] == [(True, False), (False, False)]
