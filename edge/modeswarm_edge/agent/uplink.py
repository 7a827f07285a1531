"""The agent's side of the conversation with the broker and the host."""

import logging
import queue
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from modeswarm_edge import config
from modeswarm_edge.agent.home_assistant import announcements
from modeswarm_edge.errors import Refusal
from modeswarm_edge.mqtt.link import Link, LinkProblem, Message
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.evidence import encode_evidence
from modeswarm_edge.protocol.journal import Receipt
from modeswarm_edge.protocol.snapshot import Snapshot, Stamp, decode_snapshot, encode_snapshot
from modeswarm_edge.protocol.status import GatewayStatus, GatewayVerdict, Health, decode_json, encode_json

log = logging.getLogger(__name__)

_ECHO_SECONDS = 5.0  # for the broker to pass the first snapshot back
_TWIN_WARNING_SECONDS = 3600.0  # between two warnings of another device with this id
_MOST_WAITING = 1000  # messages; the agent takes them several times a second


@dataclass(frozen=True)
class ModelArrived:
    message: bytes


@dataclass(frozen=True)
class BaselineArrived:
    message: bytes


@dataclass(frozen=True)
class ReceiptArrived:
    receipt: Receipt


@dataclass(frozen=True)
class SnapshotWanted:
    """A host has connected, and asks every device for its snapshot."""


@dataclass(frozen=True)
class EarlierSnapshotFound:
    """The broker holds a snapshot from an earlier run."""

    stamp: Stamp


@dataclass(frozen=True)
class _Connected:
    pass


Event = ModelArrived | BaselineArrived | ReceiptArrived | SnapshotWanted | EarlierSnapshotFound


class Uplink:
    """Belongs to the agent's thread. The link's threads only put what happens into a queue, which `events` empties.

    An MQTT 3.1.1 broker acknowledges what it denies, so the first snapshot is read back as proof of delivery.
    """

    def __init__(self, settings: config.Config, device: str) -> None:
        self._group = settings.group
        self._device = device
        self._instance = secrets.token_hex(4)
        self._status = GatewayStatus(online=True, health=Health.OK, instance=self._instance)
        self._latest: dict[str, bytes] = {}  # by kind
        self._echo_heard = False
        self._echo_awaited_since: float | None = None
        self._denial: LinkProblem | None = None
        self._twin_warned_at = float("-inf")
        self._inbox: queue.SimpleQueue[Message | _Connected] = queue.SimpleQueue()

        offline = GatewayStatus(online=False, health=Health.OFFLINE, instance=self._instance)
        own_topics = [self._topic(kind) for kind in (topics.STATUS, topics.SNAPSHOT, topics.RECEIPT)]
        self.link = Link(
            settings.broker,
            [*own_topics, topics.model(self._group), topics.baseline(self._group), topics.RESEND],
            receive=self._enqueue,
            on_connect=lambda: self._inbox.put(_Connected()),
            will=Message(self._topic(topics.STATUS), encode_json(offline), retained=True),
        )
        self._send(topics.STATUS, encode_json(self._status))
        self._discovery = dict(announcements(self._group, device)) if settings.publish.home_assistant else {}

    @property
    def delivered(self) -> bool:
        """Has the broker taken everything, and shown that it passes snapshots on?"""
        return self.link.idle and self._echo_heard

    @property
    def problem(self) -> LinkProblem | None:
        return self.link.problem or self._denial

    @property
    def is_connected(self) -> bool:
        return self.link.connected

    def send_snapshot(self, snapshot: Snapshot) -> None:
        self._send(topics.EVIDENCE, encode_evidence(snapshot))
        self._send(topics.SNAPSHOT, encode_snapshot(snapshot))

    def send_health(self, health: Health, detail: str = "") -> None:
        online = health not in (Health.OFFLINE, Health.FINISHED)
        if health != self._status.health:
            if online:
                log.info("health: %s%s", health, detail and f" ({detail})")
            self._status = GatewayStatus(online=online, health=health, detail=detail, instance=self._instance)
            self._send(topics.STATUS, encode_json(self._status))

    def send_verdict(self, verdict: GatewayVerdict) -> None:
        self._send(topics.MODE, encode_json(verdict))

    def send_journal(self, batch: bytes) -> None:
        self.link.send(self._topic(topics.JOURNAL), batch, retain=False)

    def events(self, now: float) -> Iterator[Event]:
        """What has arrived for the agent since the last call."""
        while not self._inbox.empty():
            arrival = self._inbox.get()
            if isinstance(arrival, _Connected):  # a broker that restarted may have kept nothing
                for kind in self._latest:
                    self._repeat(kind)
                for topic, payload in self._discovery.items():
                    self.link.send(topic, payload)
            else:
                yield from self._take(arrival, now)
        self._check_echo(now)

    def _enqueue(self, message: Message) -> None:
        if self._inbox.qsize() < _MOST_WAITING:
            self._inbox.put(message)

    def _topic(self, kind: str) -> str:
        return topics.of_device(self._group, self._device, kind)

    def _send(self, kind: str, payload: bytes) -> None:
        self._latest[kind] = payload
        self._repeat(kind)

    def _repeat(self, kind: str) -> None:
        self.link.send(self._topic(kind), self._latest[kind])

    def _take(self, message: Message, now: float) -> Iterator[Event]:
        if message.topic == topics.RESEND:
            self._repeat(topics.STATUS)
            yield SnapshotWanted()
        elif message.topic == topics.model(self._group):
            if message.payload:
                yield ModelArrived(message.payload)
        elif message.topic == topics.baseline(self._group):
            if message.payload:
                yield BaselineArrived(message.payload)
        elif message.topic == self._topic(topics.RECEIPT):
            with suppress(Refusal):
                yield ReceiptArrived(decode_json(message.payload, Receipt))
        elif message.topic == self._topic(topics.STATUS):
            self._take_status(message, now)
        elif message.retained and message.payload != self._latest.get(topics.SNAPSHOT):
            with suppress(Refusal):
                yield EarlierSnapshotFound(decode_snapshot(message.payload).stamp)
        else:
            self._echo_heard = True
            self._denial = None
            self.link.unsubscribe(message.topic)

    def _take_status(self, message: Message, now: float) -> None:
        """Answer a status that is not ours: the late will of an earlier connection, or a device with the same id."""
        if message.retained or not self._status.online:
            return
        try:
            status = decode_json(message.payload, GatewayStatus)
        except Refusal:
            status = GatewayStatus(online=False)
        if not status.online:
            self._repeat(topics.STATUS)
        elif status.instance != self._instance and now - self._twin_warned_at >= _TWIN_WARNING_SECONDS:
            self._twin_warned_at = now
            log.error('another device is using the id "%s"; give each its own with --id', self._device)
            self._repeat(topics.STATUS)  # so that the other hears of this one too

    def _check_echo(self, now: float) -> None:
        if self._echo_heard or topics.SNAPSHOT not in self._latest or not self.link.idle:
            self._echo_awaited_since = None
        elif self._echo_awaited_since is None:
            self._echo_awaited_since = now
        elif now - self._echo_awaited_since > _ECHO_SECONDS and not self._denial:
            cause = f"the topic {self._topic(topics.SNAPSHOT)} is denied, or the snapshot is too large"
            cure = "check the broker's ACL (read and write) and message_size_limit"
            text = f"{self.link.name} took a snapshot but does not pass it on: {cause}; {cure}"
            log.warning("%s", text)
            self._denial = LinkProblem(text, permanent=True)
