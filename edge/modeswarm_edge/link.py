"""An MQTT connection that comes back by itself, and in which only a topic's newest message waits."""

import logging
import random
import secrets
import socket
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from select import select
from typing import Any, Self

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal

log = logging.getLogger(__name__)
Receiver = Callable[[str, bytes, bool], None]  # topic, payload, retained

_KEEPALIVE = 60
_FIRST_WAIT, _LONGEST_WAIT = 0.25, 30.0
_IN_FLIGHT = 20
_PATIENCE = 60.0  # for the broker to answer
_DROPS = 3
_GULP, _AT_ONCE = 1 << 20, 200  # bytes; messages between two looks at the pings


class _Client(mqtt.Client):
    """paho makes several system calls a message, and after each it waits for the other threads to yield.

    A busy host then falls so far behind that the broker drops messages, so this reads many at once.
    """

    unread = memoryview(b"")

    def _sock_recv(self, bufsize: int) -> bytes:
        self.unread = self.unread or memoryview(super()._sock_recv(_GULP))
        part, self.unread = self.unread[:bufsize], self.unread[bufsize:]
        return bytes(part)


class Link:
    """Runs in its own thread while used as a context manager.

    Each connection gets a fresh paho client, so nothing queues up inside paho. `problem` says what is wrong now, and
    `hopeless` that retrying will not mend it.
    """

    def __init__(
        self,
        broker: config.Broker,
        filters: Sequence[str] = (),
        receive: Receiver | None = None,
        on_connect: Callable[[], None] | None = None,
        will: tuple[str, bytes] | None = None,
    ) -> None:
        self._address, self._login = broker.address(), broker.login()
        self.name = "{}:{}".format(*self._address)
        self._tls = _tls(broker)
        self.filters = list(filters)  # may change; the thread follows
        self._receive, self._on_connect, self._will = receive, on_connect, will
        self.problem, self.hopeless = "", False
        self.connected = False
        self._id = "modeswarm" + secrets.token_hex(7)
        self._waiting: dict[str, tuple[bytes, bool]] = {}
        self._in_flight: dict[int, tuple[str, tuple[bytes, bool], float]] = {}
        self._drops = 0
        self._answered = False
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._bell, self._clapper = socket.socketpair()
        self._clapper.setblocking(False)
        self._thread = threading.Thread(target=self._run, name="mqtt", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._wake()
        self._thread.join(timeout=2)  # a connect that hangs must not hold up the exit
        if not self._thread.is_alive():
            self._bell.close()
            self._clapper.close()

    def send(self, topic: str, payload: bytes, retain: bool = True) -> None:
        with self._lock:
            self._waiting[topic] = payload, retain
        self._wake()

    @property
    def idle(self) -> bool:
        """Has the broker acknowledged everything?"""
        return self.connected and not self._waiting

    def flush(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self.idle and not self.hopeless and time.monotonic() < deadline:
            time.sleep(0.01)
        return self.idle

    def complain(self, problem: str, hopeless: bool = False) -> None:
        if problem != self.problem:  # once, however long it lasts
            log.warning("%s", problem)
        self.problem, self.hopeless = problem, hopeless

    def _wake(self) -> None:
        with suppress(OSError):
            self._clapper.send(b".")

    def _run(self) -> None:
        wait = _FIRST_WAIT
        while not self._stop.is_set():
            began = time.monotonic()
            try:
                self._session()
            except ssl.SSLError as error:
                cure = "check ca_file, the host name, the client certificate and this device's date"
                self.complain(f"TLS with {self.name} failed: {error}; {cure}", hopeless=True)
            except (OSError, ValueError) as error:
                self.complain(f"the broker at {self.name} cannot be reached ({error}); retrying")
            wait = _FIRST_WAIT if time.monotonic() - began > 10 else min(1.5 * wait, _LONGEST_WAIT)
            self._stop.wait(wait * random.uniform(0.5, 1))  # so that a fleet does not return all at once

    def _session(self) -> None:
        client = _Client(CallbackAPIVersion.VERSION2, self._id, reconnect_on_failure=False)
        client.on_connect, client.on_message, client.on_publish = self._greeted, self._deliver, self._acknowledged
        if self._login != (None, None):
            client.username_pw_set(self._login[0] or "modeswarm", self._login[1])
        if self._tls:
            client.tls_set_context(self._tls)
        if self._will:
            client.will_set(*self._will, qos=1, retain=True)
        client.connect(*self._address, keepalive=_KEEPALIVE)
        self._answered = False
        try:
            self._pump(client)
        finally:
            if not self._stop.is_set():
                self._explain_loss()
            self.connected, self._in_flight = False, {}
            if self._stop.is_set():
                client.disconnect()
            if connection := client.socket():
                connection.close()

    def _pump(self, client: _Client) -> None:
        subscribed: set[str] = set()
        while not self._stop.is_set() and (connection := client.socket()):
            if self.connected:
                wanted = set(self.filters)
                for topic in wanted - subscribed:
                    client.subscribe(topic, qos=0)  # mosquitto queues less than a fleet's worth at QoS 1
                for topic in subscribed - wanted:
                    client.unsubscribe(topic)
                subscribed = wanted
                self._publish(client)
            buffered = client.unread or (isinstance(connection, ssl.SSLSocket) and connection.pending())
            writers = [connection] if client.want_write() else []
            readable, writable, _ = select([connection, self._bell], writers, [], 0 if buffered else 1)
            if self._bell in readable:
                self._bell.recv(4096)
            if (buffered or connection in readable) and client.loop_read():
                return
            if any(client.unread and client.loop_read() for _ in range(_AT_ONCE)):
                return
            if (writable and client.loop_write()) or client.loop_misc():
                return
            if any(time.monotonic() - sent > _PATIENCE for *_, sent in self._in_flight.values()):
                return

    def _publish(self, client: mqtt.Client) -> None:
        with self._lock:
            flying = {topic for topic, *_ in self._in_flight.values()}
            due = [item for item in self._waiting.items() if item[0] not in flying][: _IN_FLIGHT - len(flying)]
        for topic, message in sorted(due, key=lambda item: len(item[1][0])):
            sent = client.publish(topic, message[0], qos=1, retain=message[1])
            self._in_flight[sent.mid] = topic, message, time.monotonic()

    def _explain_loss(self) -> None:
        largest = max((len(message[0]) for _, message, _ in self._in_flight.values()), default=0)
        self._drops += largest > 0
        if self._drops >= _DROPS and largest:
            cure = "it may be too large: raise the broker's max_packet_size, or lower the capacity"
            self.complain(f"{self.name} hangs up on a message of about {round(largest, -2)} bytes; {cure}", True)
        elif self.connected and self._drops <= 1:
            self.complain(f"the connection to {self.name} was lost; retrying")
        elif not self._answered and self._tls:
            self.complain(f"{self.name} hung up after the TLS handshake; check the client certificate")
        elif not self._answered:
            self.complain(f"{self.name} hung up without an answer; if it expects TLS, use mqtts://")

    def _greeted(self, _client: Any, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        self._answered = True
        if reason.is_failure:
            denied = reason in ("Not authorized", "Bad user name or password")
            cure = "check the username and password" if denied else "retrying"
            self.complain(f"{self.name} refused the login ({reason}); {cure}", hopeless=denied)
            return
        if self._on_connect:
            self._on_connect()
        if self._drops < _DROPS:
            if self.problem:
                log.info("connected to %s", self.name)
            self.problem, self.hopeless = "", False
        self.connected = True

    def _acknowledged(self, _client: Any, _data: Any, mid: int, _reason: Any, _properties: Any) -> None:
        topic, message, _ = self._in_flight.pop(mid, ("", None, 0))
        with self._lock:
            if message and self._waiting.get(topic) is message:
                del self._waiting[topic]
            if not self._in_flight:
                if self._drops >= _DROPS:
                    self.problem, self.hopeless = "", False
                self._drops = 0

    def _deliver(self, _client: Any, _data: Any, message: mqtt.MQTTMessage) -> None:
        try:
            if self._receive:
                self._receive(message.topic, bytes(message.payload), message.retain)
        except Exception:  # it would end the network thread
            log.exception("a message could not be handled")


def _tls(broker: config.Broker) -> ssl.SSLContext | None:
    if not broker.secure:
        if broker.ca_file or broker.cert_file:
            raise Refusal(f"certificates are set, but {broker.url} is not encrypted; write mqtts://")
        return None
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
        if broker.cert_file:
            context.load_cert_chain(broker.cert_file, broker.key_file)
    except OSError as error:
        raise Refusal(f"a certificate cannot be loaded ({error}); check ca_file, cert_file and key_file") from error
    return context
