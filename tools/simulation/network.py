"""A broker, and the links to it, that can lose, delay and repeat messages."""

import functools
import random
from collections import deque

from paho.mqtt.client import topic_matches_sub

from modeswarm_edge.mqtt.link import Message

matches = functools.cache(topic_matches_sub)


class Broker:
    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.is_up = True
        self.retained: dict[str, bytes] = {}
        self.links: list[VirtualLink] = []
        self.mishaps: deque[str] = deque()  # that await the next messages
        self._delayed: list[tuple[VirtualLink, Message]] = []

    def publish(self, topic: str, payload: bytes, retain: bool) -> None:
        if retain:
            self.retained[topic] = payload
            if not payload:
                del self.retained[topic]
        for link in self.links:
            if any(matches(each, topic) for each in link.filters):
                self.deliver(link, Message(topic, payload, retained=False))

    def deliver(self, link: "VirtualLink", message: Message) -> None:
        mishap = self.mishaps.popleft() if self.mishaps and self.rng.random() < 0.3 else ""
        if mishap in ("late", "repeated"):
            self._delayed.append((link, message))
        if mishap not in ("late", "lost"):
            link.hear(message)

    def release_delayed(self, share: float) -> None:
        delayed, self._delayed = self._delayed, []
        for link, message in delayed:
            if self.rng.random() >= share:
                self._delayed.append((link, message))
            elif link.connected:
                link.hear(message)

    def crash(self, keeps_retained: bool) -> None:
        self.is_up = False
        self.retained = self.retained if keeps_retained else {}
        for link in list(self.links):
            link.drop(leaves_will=False)


class VirtualLink:
    """As `Link`, with no thread."""

    name, problem = "the virtual broker", None

    def __init__(self, broker, _settings, filters, *, receive, on_connect, will=None) -> None:
        self.filters = list(filters)
        self.connected = False
        self._broker = broker
        self._receive = receive
        self._on_connect = on_connect
        self._will = will
        self._outbox: dict[str, tuple[bytes, bool]] = {}

    def send(self, topic: str, payload: bytes, retain: bool = True) -> None:
        self._outbox[topic] = payload, retain

    def hear(self, message: Message) -> None:
        self._receive(message)

    def subscribe(self, topic: str) -> None:
        self.filters.append(topic)
        if self.connected:
            self._send_retained(topic)

    def unsubscribe(self, topic: str) -> None:
        self.filters = [each for each in self.filters if each != topic]

    def has_delivered(self, topic: str) -> bool:
        return self.connected and topic not in self._outbox

    def work(self) -> None:
        """Connects if it can, and sends what waits."""
        if not self.connected and self._broker.is_up:
            self.connected = True
            self._broker.links.append(self)
            self._on_connect()
            for topic in self.filters:
                self._send_retained(topic)
        while self.connected and self._outbox:
            topic = next(iter(self._outbox))
            self._broker.publish(topic, *self._outbox.pop(topic))

    def drop(self, leaves_will: bool = True) -> None:
        if self.connected:
            self.connected = False
            self._broker.links.remove(self)
            if self._will and leaves_will:
                self._broker.publish(self._will.topic, self._will.payload, retain=True)

    def _send_retained(self, wanted: str) -> None:
        for topic, payload in list(self._broker.retained.items()):
            if matches(wanted, topic):
                self._broker.deliver(self, Message(topic, payload, retained=True))
