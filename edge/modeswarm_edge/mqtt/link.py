"""Keeps up an MQTT connection. While the broker is away, only each topic's newest message waits."""

import logging
import queue
import random
import secrets
import socket
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from modeswarm_edge import config
from modeswarm_edge.mqtt.tls import cure_for, tls_context
from modeswarm_edge.protocol import topics

log = logging.getLogger(__name__)

_KEEPALIVE_SECONDS = 60
_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 30.0
_STEADY_SECONDS = 10.0  # a connection that lasted this long is retried at once
_ANSWER_SECONDS = 60.0  # for the broker to acknowledge a message
_MANY_SUBSCRIPTIONS = 20
_MOST_IN_FLIGHT = 20
_SMALL_BYTES = 512
_SUSPICIOUS_DROPS = 3  # connections in a row that ended with a message in flight


class Message(NamedTuple):
    topic: str
    payload: bytes
    retained: bool
    qos: int = 1


class LinkProblem(NamedTuple):
    text: str
    permanent: bool = False  # retrying will not mend it


@dataclass(frozen=True)
class _LoginAnswered:
    reason: ReasonCode


@dataclass(frozen=True)
class _Acknowledged:
    packet_id: int


@dataclass(frozen=True)
class _SubscriptionAnswered:
    packet_id: int
    is_refused: bool


class _Disconnected:
    pass


class _Woken:
    """Tells the link's thread that there is something to send, or that the link is closing."""


_Event = _LoginAnswered | _Acknowledged | _SubscriptionAnswered | _Disconnected | _Woken


class _InFlight(NamedTuple):
    message: Message
    sent_at: float


class Link:
    """Keeps a connection to the broker, while it is used as a context manager.

    paho's own thread does the network I/O and calls `receive`. The link's thread connects, subscribes and publishes.
    Each connection gets a fresh paho client, so nothing queues up inside paho while the broker is away.
    """

    def __init__(
        self,
        broker: config.Broker,
        filters: Sequence[str] = (),
        *,
        receive: Callable[[Message], None] = lambda _: None,
        on_connect: Callable[[], None] = lambda: None,
        will: Message | None = None,
        client_class: type[mqtt.Client] = mqtt.Client,
    ) -> None:
        self._address = broker.address()
        self._login = broker.login()
        self._tls = tls_context(broker)
        self._websocket_path = broker.websocket_path
        self._filters = tuple(filters)
        self._uses_wildcards = False
        self._receive = receive
        self._on_connect = on_connect
        self._will = will
        self._client_class = client_class
        self._client_id = broker.client_id or "modeswarm" + secrets.token_hex(7)
        self._loss_cure = "if that repeats, another client has this client_id" if broker.client_id else "retrying"
        self.name = "{}:{}".format(*self._address)
        self.connected = False
        self.refusal: LinkProblem | None = None  # of a subscription
        self._problem: LinkProblem | None = None
        self._subscribing: dict[int, str] = {}  # by packet id

        self._outbox: dict[str, Message] = {}  # until acknowledged
        self._outbox_lock = threading.Lock()
        self._events: queue.SimpleQueue[_Event] = queue.SimpleQueue()
        self._in_flight: dict[int, _InFlight] = {}
        self._drops = 0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_connected, name="mqtt", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._wake()
        self._thread.join(timeout=2)  # a connect that hangs must not hold up the exit

    def send(self, topic: str, payload: bytes, retain: bool = True, qos: int = 1) -> None:
        with self._outbox_lock:
            self._outbox[topic] = Message(topic, payload, retain, qos)
        self._wake()

    def subscribe(self, topic: str) -> None:
        self._filters += (topic,)
        self._wake()

    def unsubscribe(self, topic: str) -> None:
        self._filters = tuple(each for each in self._filters if each != topic)
        self._wake()

    def reconnect(self) -> None:
        self._events.put(_Disconnected())

    def has_delivered(self, topic: str) -> bool:
        return self.connected and topic not in self._outbox

    @property
    def problem(self) -> LinkProblem | None:
        return self._problem or self.refusal

    @property
    def idle(self) -> bool:
        """Tell whether the broker has acknowledged every message."""
        return self.connected and not self._outbox

    @property
    def permanent_problem(self) -> LinkProblem | None:
        problem = self.problem
        return problem if problem and problem.permanent else None

    def flush(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self.idle and not self.permanent_problem and time.monotonic() < deadline:
            time.sleep(0.01)
        return self.idle

    def _wake(self) -> None:
        if self._events.empty():
            self._events.put(_Woken())

    def _report(self, text: str, permanent: bool = False) -> None:
        if not self._problem or text != self._problem.text:  # once, however long it lasts
            log.warning("%s", text)
        self._problem = LinkProblem(text, permanent)

    def _keep_connected(self) -> None:
        wait = _FIRST_RETRY_SECONDS
        while not self._stop.is_set():
            began = time.monotonic()
            try:
                self._run_connection()
            except ssl.SSLError as error:
                cure = cure_for(error)
                self._report(f"TLS with {self.name} failed: {error}; {cure or 'retrying'}", permanent=bool(cure))
            except (OSError, ValueError) as error:
                self._report(f"the broker at {self.name} cannot be reached ({error}); retrying")
            steady = time.monotonic() - began > _STEADY_SECONDS
            wait = _FIRST_RETRY_SECONDS if steady else min(1.5 * wait, _LONGEST_RETRY_SECONDS)
            self._stop.wait(wait * random.uniform(0.5, 1))  # so that a fleet does not return all at once

    def _new_client(self) -> mqtt.Client:
        events = self._events = queue.SimpleQueue()  # late events of the last connection must not reach this one
        client = self._client_class(
            CallbackAPIVersion.VERSION2,
            self._client_id,
            transport="websockets" if self._websocket_path else "tcp",
            reconnect_on_failure=False,
        )
        if self._websocket_path:
            client.ws_set_options(self._websocket_path)
        client.on_subscribe = lambda _client, _data, packet_id, reasons, _properties: events.put(
            _SubscriptionAnswered(packet_id, any(reason.is_failure for reason in reasons))
        )
        client.on_connect = lambda _client, _data, _flags, reason, _properties: events.put(_LoginAnswered(reason))
        client.on_publish = lambda own, _data, packet_id, *_: _note_acknowledgement(own, packet_id, events)
        client.on_disconnect = lambda *_: events.put(_Disconnected())
        client.on_message = self._deliver
        username, password = self._login
        if username or password:
            client.username_pw_set(username or "modeswarm", password)
        if self._tls:
            client.tls_set_context(self._tls)
        if self._will:
            client.will_set(self._will.topic, self._will.payload, qos=1, retain=self._will.retained)
        return client

    def _run_connection(self) -> None:
        client = self._new_client()
        client.connect(*self._address, keepalive=_KEEPALIVE_SECONDS)
        client.loop_start()
        try:
            answered = self._converse(client)
            if not self._stop.is_set():
                self._explain_loss(answered)
        finally:
            self.connected = False
            self._in_flight = {}
            self._subscribing = {}
            client.disconnect()  # `loop_stop` would wait for every acknowledgement otherwise
            client.loop_stop()

    def _converse(self, client: mqtt.Client) -> bool:
        """Exchange messages until the connection ends. Return whether the broker answered the login at all."""
        answered = False
        subscribed: tuple[str, ...] = ()
        while not self._stop.is_set():
            with suppress(queue.Empty):
                match self._events.get(timeout=1):
                    case _LoginAnswered(reason):
                        answered = True
                        self._take_login_answer(reason)
                    case _Acknowledged(packet_id):
                        self._take_acknowledgement(packet_id)
                    case _SubscriptionAnswered(packet_id, is_refused):
                        self._take_subscription_answer(self._subscribing.pop(packet_id, ""), is_refused)
                    case _Disconnected():
                        break
            if self.connected:
                due = self._due()  # first, so that what was subscribed to before a message was sent hears its answer
                subscribed = self._subscribe(client, subscribed)
                self._publish(client, due)
            if any(time.monotonic() - flight.sent_at > _ANSWER_SECONDS for flight in self._in_flight.values()):
                break
        return answered

    def _subscribe(self, client: mqtt.Client, subscribed: tuple[str, ...]) -> tuple[str, ...]:
        """Subscribe to the new filters in their order, which is then that of the retained messages."""
        wanted = self._filters
        if wanted is not subscribed:
            old, fold = set(subscribed), topics.for_any_device if self._uses_wildcards else str
            held = set(map(fold, old))
            for topic in held.difference(map(fold, wanted)):
                client.unsubscribe(topic)
            for topic in (topic for topic in wanted if topic not in old):
                # A device's own topic is asked for a moment all the same, for the message that it retains.
                for each in dict.fromkeys([topic, fold(topic)] if fold(topic) not in held else [topic]):
                    _, packet_id = client.subscribe(each, qos=0)  # mosquitto queues less than a fleet's worth at QoS 1
                    self._subscribing[packet_id or 0] = each
                held.add(fold(topic))
                if fold(topic) != topic:
                    client.unsubscribe(topic)
        return wanted

    def _take_subscription_answer(self, topic: str, is_refused: bool) -> None:
        """Report a refused subscription. If it is one of many, first try wildcards: the broker may have a limit."""
        has_many = len(self._filters) > _MANY_SUBSCRIPTIONS
        if is_refused and has_many and not self._uses_wildcards:
            self._uses_wildcards, self._subscribing = True, {}
            log.info("%s refuses %d subscriptions, so wildcards are used", self.name, len(self._filters))
            self.reconnect()
        elif is_refused and topic and not self.refusal:
            cure = "check the broker's ACL" + (", and its limit on subscriptions" if has_many else "")
            self.refusal = LinkProblem(f"{self.name} refuses a subscription to {topic}; {cure}")
            log.warning("%s", self.refusal.text)

    def _due(self) -> list[Message]:
        flying = {flight.message.topic for flight in self._in_flight.values()}
        due: list[Message] = []
        with self._outbox_lock:
            for message in self._outbox.values():
                if len(flying) + len(due) == _MOST_IN_FLIGHT:
                    break
                if message.topic not in flying:
                    due.append(message)
        # Small ones first, and in their order: one that is too large for the broker ends the connection.
        return sorted(due, key=lambda message: len(message.payload) // _SMALL_BYTES)

    def _publish(self, client: mqtt.Client, due: list[Message]) -> None:
        for message in due:
            sent = client.publish(message.topic, message.payload, qos=message.qos, retain=message.retained)
            self._in_flight[sent.mid] = _InFlight(message, time.monotonic())

    def _take_login_answer(self, reason: ReasonCode) -> None:
        if reason.is_failure:
            denied = reason in ("Not authorized", "Bad user name or password")
            cure = "check the username and password" if denied else "retrying"
            self._report(f"{self.name} refused the login ({reason}); {cure}", permanent=denied)
            return
        self.refusal = None
        self._on_connect()
        if self._problem and self._drops < _SUSPICIOUS_DROPS:
            log.info("connected to %s", self.name)
            self._problem = None
        self.connected = True

    def _take_acknowledgement(self, packet_id: int) -> None:
        flight = self._in_flight.pop(packet_id, None)
        with self._outbox_lock:
            if flight and self._outbox.get(flight.message.topic) is flight.message:
                del self._outbox[flight.message.topic]
        if not self._in_flight:
            self._problem = None
            self._drops = 0

    def _explain_loss(self, answered: bool) -> None:
        largest = max((len(flight.message.payload) for flight in self._in_flight.values()), default=0)
        if largest:
            self._drops += 1
        if largest and self._drops >= _SUSPICIOUS_DROPS:
            cause = f"{self.name} hangs up on a message of about {round(largest, -2)} bytes"
            cure = "it may be too large: raise the broker's max_packet_size, or lower the capacity"
            self._report(f"{cause}; {cure}", permanent=True)
        elif self.connected and self._drops <= 1:
            self._report(f"the connection to {self.name} was lost; {self._loss_cure}")
        elif not answered and self._tls:
            self._report(f"{self.name} hung up after the TLS handshake; check the client certificate")
        elif not answered:
            self._report(f"{self.name} hung up without an answer; if it expects TLS, use mqtts://")

    def _deliver(self, _client: Any, _data: Any, message: mqtt.MQTTMessage) -> None:
        try:
            self._receive(Message(message.topic, bytes(message.payload), message.retain))
        except Exception:  # it would end paho's thread
            log.exception("a message could not be handled")


def _note_acknowledgement(client: mqtt.Client, packet_id: int, events: "queue.SimpleQueue[_Event]") -> None:
    """Queue the acknowledgement, and have TCP confirm it at once: mosquitto would wait 40 ms for that."""
    events.put(_Acknowledged(packet_id))
    if isinstance(connection := client.socket(), socket.socket) and hasattr(socket, "TCP_QUICKACK"):
        with suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
