"""Holds each mend of amqtt, with raw MQTT 3.1.1 clients."""

import socket
import struct

import pytest

from modeswarm_host.ingest.broker import embedded_broker
from programs import listening, wait_for


def text(value):
    return struct.pack(">H", len(value)) + value.encode()


@pytest.fixture
def port(keep, monkeypatch):
    monkeypatch.setenv("MODESWARM_PASSWORD", "sesame")
    return keep(embedded_broker("127.0.0.1", 0, "sesame"))


@pytest.fixture
def listen(port, keep):
    return lambda *filters: keep(listening(f"mqtt://127.0.0.1:{port}", *filters))


@pytest.fixture
def connect(port, keep):
    def client(password="sesame", keepalive=60):
        """Logs in as "pump", with the will "gone". Returns the socket and the broker's code."""
        body = text("MQTT") + struct.pack(">BBH", 4, 0xEE, keepalive)
        body += b"".join(map(text, ("pump", "status", "gone", "user", password)))
        connection = keep(socket.create_connection(("127.0.0.1", port), timeout=30))
        connection.sendall(bytes([0x10, len(body)]) + body)
        return connection, connection.recv(4, socket.MSG_WAITALL)[3]

    return client


def settle(link, heard):
    """Whatever the broker was going to send has come once a later message has."""
    heard.pop("mark", None)
    wait_for(lambda: link.send("mark", b"1", retain=False) or heard.pop("mark", None))


def test_a_wrong_password_is_refused_and_evicts_nobody(connect):
    first, accepted = connect()
    assert (accepted, connect("wrong")[1]) == (0, 5)
    first.sendall(b"\xc0\0")
    assert first.recv(2) == b"\xd0\0"


def test_a_client_that_falls_silent_leaves_its_will(connect, listen):
    _, heard = listen("status")
    connect(keepalive=1)
    assert wait_for(lambda: heard.get("status")) == b"gone"


def test_a_reconnect_closes_the_old_socket_without_its_will(connect, listen):
    link, heard = listen("status", "mark")
    old, _ = connect()
    connect()
    assert old.recv(1) == b""
    settle(link, heard)
    assert "status" not in heard


def test_a_new_client_gets_only_the_retained_messages_that_it_asked_for(listen):
    link, heard = listen("theirs")
    link.send("theirs", b"1")
    link.send("ours", b"2")
    wait_for(lambda: link.idle and heard)
    link, heard = listen("ours", "mark")
    wait_for(lambda: "ours" in heard)
    settle(link, heard)
    assert "theirs" not in heard


def test_a_client_of_mqtt_5_is_explained(port, keep, caplog):
    body = text("MQTT") + struct.pack(">BBHB", 5, 2, 60, 0) + text("home-assistant")
    keep(socket.create_connection(("127.0.0.1", port), timeout=30)).sendall(bytes([0x10, len(body)]) + body)
    wait_for(lambda: "Home Assistant needs MQTT 5" in caplog.text, 10)
