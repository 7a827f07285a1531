"""Simulated edge nodes, on a virtual clock and through mosquitto. The config is the page's."""

import json
import threading
import time
import zlib

import pytest

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.mqtt.link import Link
from modeswarm_edge.sources.probing import probe_parts
from modeswarm_edge.sources.source import Source
from modeswarm_edge.sources.sparkplug_node import Node
from modeswarm_edge.sources.sparkplug_payload import decode_payload, payload_class
from programs import equipment, wait_for

NOON = 1_772_438_400
# A birth that was encoded with Eclipse Tahu's own message definition.
TAHU = bytes.fromhex(
    "0880d8beecca33122b0a0474656d7010001898d0beecca3320024a120a07656e67556e69741207080c4203c2b04350fbffffff0f120f0a04"
    "666c6f7710072009650000c03f12120a03626967200458fdffffffffffffffff0112080a026f6e200b7001120a0a04676f6e65200a380112"
    "240a057374616c65200a4a100a075175616c6974791205080318f403690000000000000040121b0a056d6f746f72201392010f120a0a0372"
    "706d200750c80b22014d1801"
)
FLOW = {"name": "flow", "alias": 7, "datatype": 10}


def payload(at, sequence, *metrics):
    return payload_class()(timestamp=int(1000 * at), seq=sequence, metrics=metrics).SerializeToString()


def session(number):
    return {"name": "bdSeq", "datatype": 4, "long_value": number}


class Listener:
    """A node whose clock is NOON ahead of ours, and whose pump was born with a flow of 1."""

    def __init__(self):
        self.node = Node(interval=1, reorder_seconds=2)
        self.hear("NBIRTH", "", 0, 254, session(3))
        self.hear("DBIRTH", "pump", 0, 255, FLOW | {"double_value": 1})

    def hear(self, kind, device, now, sequence, *metrics):
        self.node.take(kind, device, decode_payload(payload(NOON + now, sequence, *metrics)), now)

    def flows(self, now):
        return dict(self.node.rows(now))["pump"].column("flow").tolist()


def test_a_birth_of_tahus_is_read_by_its_types():
    node = Node(interval=1, reorder_seconds=0)
    node.take("DBIRTH", "pump", decode_payload(TAHU), now=0)
    row = {name: cells[0] for name, cells in dict(node.rows(0.5))["pump"].columns.items()}
    values = {"temp": -5, "flow": 1.5, "big": -3, "on": True, "gone": None, "stale": None, "motor/rpm": 1480}
    assert (row, node.devices["pump"].units["temp"]) == (values | {"time": NOON}, "°C")


def test_values_hold_until_the_death_of_their_own_session():
    listener = Listener()
    listener.hear("DDATA", "pump", 2.5, 0, {"alias": 7, "double_value": 5})
    listener.hear("DDATA", "pump", 3, 1, {"alias": 7, "double_value": 99, "is_historical": True})
    listener.hear("NDEATH", "", 3.5, None, session(2))
    listener.hear("NDEATH", "", 5.5, None, session(3))
    assert (listener.flows(20), listener.flows(200)) == ([1, 1, 1, 5, 5, 5], [])
    assert not listener.node.has_lost_messages(200)


@pytest.mark.parametrize("kind", ["DDATA", "DBIRTH"])
def test_the_members_of_a_historical_template_are_history_too(kind):
    listener = Listener()
    motor = {"name": "motor", "template_value": {"metrics": [{"name": "rpm", "datatype": 10, "double_value": 1480}]}}
    listener.hear(kind, "pump", 2.5, 0, motor | {"is_historical": True})
    assert "motor/rpm" not in dict(listener.node.rows(20))["pump"].columns


def test_data_without_a_birth_keeps_its_sign():
    listener = Listener()
    listener.hear("DBIRTH", "pump", 0, 0, {"name": "flow", "datatype": 1, "int_value": 1})
    listener.node.die(1)
    listener.hear("DDATA", "pump", 10, 1, {"name": "flow", "int_value": 250}, {"name": "new", "int_value": 2**32 - 7})
    row = dict(listener.node.rows(12))["pump"].columns
    assert (row["flow"].tolist(), row["new"].tolist(), listener.node.devices["pump"].has_birth) == ([-6], [-7], False)


def test_a_message_may_come_late_but_not_never():
    listener = Listener()
    listener.hear("DDATA", "pump", 1, 1, {"alias": 7, "double_value": 5})
    listener.hear("DDATA", "pump", 2, 0)
    assert not listener.node.has_lost_messages(9)
    listener.hear("DDATA", "pump", 10, 3)
    assert [listener.node.has_lost_messages(now) for now in (11, 12, 13)] == [False, True, False]


def test_the_pages_example_joins_late_and_asks_for_a_birth(broker, example, keep):
    commands, stop = [], threading.Event()
    settings = example("sparkplug.md", source__interval=0.1, text=("reorder_timeout = 2", "reorder_timeout = 0.2"))
    node = keep(Link(config.Broker(broker.url), ["spBv1.0/Plant/+/n1/#"], receive=commands.append))
    wait_for(lambda: node.connected)

    def run_node():
        while not stop.wait(0.05) and not any("NCMD" in each.topic for each in commands):
            node.send("spBv1.0/Plant/DDATA/n1/pump", payload(time.time(), 5, {"alias": 7, "double_value": 9}), False)
        node.send("spBv1.0/Plant/NBIRTH/n1", payload(time.time(), 0, session(0)), retain=False)
        node.send("spBv1.0/Plant/DBIRTH/n1/pump", payload(time.time(), 1, FLOW | {"double_value": 4}), retain=False)
        node.send("spBv1.0/Plant/DDATA/n1/other", b"\xff\xff", retain=False)

    threading.Thread(target=run_node).start()
    source = Source(broker.url.replace("mqtt", "sparkplug") + "/Plant", settings.source)
    try:
        parts = probe_parts(source, 3, stop)
    finally:
        stop.set()
    assert {name: report["channels"] for name, (_, report) in parts.items()} == {
        "n1/pump": [{"name": "flow", "unit": "", "role": "reading", "mean": 4, "used_mean": 4}]
    }
    [request] = [each for each in commands if "CMD" in each.topic]
    assert [(m.name, m.raw_value) for m in decode_payload(request.payload).metrics] == [("Node Control/Rebirth", True)]


@pytest.mark.parametrize("algorithm", [[], ["GZIP"], ["DEFLATE"]])
def test_what_tahu_encodes_is_read_and_its_dataset_is_remarked_on(command, algorithm):
    table = {"numOfColumns": 1, "columns": ["a"], "types": ["Int32"], "rows": [[1]]}
    values = {"temp": ("Int16", -5), "flow": ("Float", 1.5), "on": ("Boolean", True), "batch": ("DataSet", table)}
    metrics = [{"name": name, "type": kind, "value": value} for name, (kind, value) in values.items()]
    birth = json.dumps({"timestamp": 1000 * NOON, "seq": 4, "metrics": metrics})
    encoded = command("node", equipment("sparkplug_encoder.js"), *algorithm, input=birth, check=True).stdout
    node, decoded = Node(interval=1, reorder_seconds=0), decode_payload(bytes.fromhex(encoded))
    node.take("DBIRTH", "pump", decoded, now=0)
    row = {name: cells[0] for name, cells in dict(node.rows(0.5))["pump"].columns.items()}
    assert (row, decoded.sequence) == ({"temp": -5, "flow": 1.5, "on": True, "time": NOON}, 4)
    assert list(node.left_out.values()) == ["datasets and arrays, such as 'batch', are left out"]


@pytest.mark.parametrize(
    ("body", "cause"), [(zlib.compress(bytes(50 << 20)), "unpacks to over"), (b"odd", "neither")], ids=["huge", "odd"]
)
def test_a_compressed_payload_that_is_too_large_or_damaged_is_refused(body, cause):
    with pytest.raises(Refusal, match=cause):
        decode_payload(payload_class()(uuid="SPBV1.0_COMPRESSED", body=body).SerializeToString())


def test_a_device_with_too_many_metrics_needs_no_rebirth_and_gives_the_wanted_ones():
    listener = Listener()
    listener.node = Node(interval=1, reorder_seconds=2, wanted=["FLOW"])
    many = [{"name": f"m{n}", "alias": 100 + n, "datatype": 10, "double_value": 0} for n in range(5000)]
    listener.hear("DBIRTH", "pump", 0, 0, *many, FLOW | {"double_value": 1})
    listener.hear("DDATA", "pump", 1, 1, {"alias": 5099, "double_value": 3}, {"alias": 7, "double_value": 5})
    assert (listener.flows(3), listener.node.lacks_birth) == ([1, 5], False)
    assert "only 4,095 of a device's 5,001 metrics" in listener.node.left_out["excess"]
