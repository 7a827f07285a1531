"""One device's side of the conversation with the broker and the host."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from modeswarm_edge import config
from modeswarm_edge.agent.home_assistant import announcements
from modeswarm_edge.errors import Refusal
from modeswarm_edge.mqtt.echo import Echo
from modeswarm_edge.mqtt.link import Link, Message
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.evidence import encode_evidence
from modeswarm_edge.protocol.journal import Receipt
from modeswarm_edge.protocol.plan import in_halves
from modeswarm_edge.protocol.questions import Ask, decode_ask
from modeswarm_edge.protocol.snapshot import Snapshot, Stamp, decode_snapshot, encode_snapshot
from modeswarm_edge.protocol.status import GatewayVerdict, Health, Status, decode_json, encode_json
from modeswarm_edge.sources.wording import Notice

log = logging.getLogger(__name__)

_MOST_NOTICES = 4
_TWIN_WARNING_SECONDS = 3600.0  # between two warnings of another device with this id


@dataclass(frozen=True)
class EarlierSnapshotFound:
    """The broker holds a snapshot from an earlier run."""

    stamp: Stamp


@dataclass(frozen=True)
class OwnNormsCame:
    message: bytes


class Forgotten:
    """The user has had the host forget the device."""


class Uplink:
    """Sends and receives one device's messages. `status` is the device's first. The link may serve other devices too.

    A dormant device has had no row since the gateway started, or since it was forgotten. It sends only its journal.
    """

    def __init__(self, link: Link, settings: config.Config, device: str, status: Status, is_dormant: bool) -> None:
        self.link = link
        self.status = status
        self._group = settings.group
        self.device = device
        self.is_dormant = is_dormant
        self._latest: dict[str, bytes] = {}  # by kind
        self._twin_warned_at = float("-inf")
        self._notice_keys: list[str] = []
        self._discovery = dict(announcements(self._group, device, status.gateway))
        if not settings.publish.home_assistant:
            self._discovery = {}
        heard = [topics.STATUS, topics.RECEIPT, topics.OWN_NORMS, topics.ASK]
        self.topics = [self._topic(kind) for kind in (*heard, topics.SNAPSHOT)]  # that it hears
        for kind in heard:
            link.subscribe(self._topic(kind))
        self.echo = Echo(link, self._topic(topics.SNAPSHOT))
        self._latest[topics.STATUS] = encode_json(status)
        self.repeat_all()

    def wake(self) -> None:
        if self.is_dormant:
            self.is_dormant = False
            self.repeat_all()

    def send_snapshot(self, snapshot: Snapshot) -> None:
        self._send(topics.EVIDENCE, encode_evidence(snapshot))
        self._send(topics.SNAPSHOT, encode_snapshot(snapshot))

    def send_health(self, health: Health, detail: str = "") -> None:
        online = health not in (Health.OFFLINE, Health.FINISHED)
        if health != self.status.health or (not online and detail != self.status.detail):
            if online:
                log.info("health of %s: %s%s", self.device, health, detail and f" ({detail})")
            self.status = replace(self.status, online=online, health=health, detail=detail[:500])
            self._send(topics.STATUS, encode_json(self.status))

    def send_notices(self, notices: Sequence[Notice]) -> None:
        """Send the notices, but only when one comes or goes, since their figures grow all the time."""
        if (keys := [notice.key for notice in notices]) != self._notice_keys:
            self._notice_keys = keys
            self.status = replace(self.status, notices=tuple(each.text[:250] for each in notices[:_MOST_NOTICES]))
            self._send(topics.STATUS, encode_json(self.status))

    def send_verdict(self, verdict: GatewayVerdict) -> None:
        self._send(topics.MODE, encode_json(verdict))

    def send_journal(self, batch: bytes) -> None:
        self.link.send(self._topic(topics.JOURNAL), batch, retain=False)

    def send_answer(self, message: bytes) -> None:
        self.link.send(self._topic(topics.READINGS), message, retain=False)

    def hand_back(self, plan: bytes) -> None:
        for kind, half in zip(topics.HELD, in_halves(plan), strict=True):
            if half:
                self.link.send(self._topic(kind), half, retain=False)

    def repeat_status(self) -> None:
        self._repeat(topics.STATUS)

    def repeat_all(self) -> None:
        """Send the latest messages again, since a broker that restarted may have kept nothing."""
        for kind in self._latest:
            self._repeat(kind)
        self._announce()

    def check_echo(self, now: float) -> None:
        if topics.SNAPSHOT in self._latest and not self.is_dormant:
            self.echo.check(now)

    def take(
        self, message: Message, now: float
    ) -> Iterator[Receipt | Ask | OwnNormsCame | EarlierSnapshotFound | Forgotten]:
        """Take a message on one of its `topics`."""
        if message.topic == self._topic(topics.RECEIPT):
            with suppress(Refusal):
                yield decode_json(message.payload, Receipt)
        elif message.topic == self._topic(topics.ASK):
            with suppress(Refusal):
                yield decode_ask(message.payload)
        elif message.topic == self._topic(topics.OWN_NORMS):
            yield OwnNormsCame(message.payload)
        elif message.topic == self._topic(topics.STATUS) and not message.payload:
            self.is_dormant = True
            yield Forgotten()
        elif message.topic == self._topic(topics.STATUS):
            self._take_status(message, now)
        elif message.retained and message.payload != self._latest.get(topics.SNAPSHOT):
            with suppress(Refusal):
                yield EarlierSnapshotFound(decode_snapshot(message.payload).stamp)
        else:
            self.echo.hear()

    def _announce(self) -> None:
        for topic, payload in () if self.is_dormant else self._discovery.items():
            self.link.send(topic, payload)

    def _topic(self, kind: str) -> str:
        return topics.of_device(self._group, self.device, kind)

    def _send(self, kind: str, payload: bytes) -> None:
        self._latest[kind] = payload
        self._repeat(kind)

    def _repeat(self, kind: str) -> None:
        if not self.is_dormant:
            self.link.send(self._topic(kind), self._latest[kind])

    def _take_status(self, message: Message, now: float) -> None:
        """Answer a status that is not ours: the late will of an earlier connection, or a device with the same id."""
        if message.retained or not self.status.online:
            return
        try:
            status = decode_json(message.payload, Status)
        except Refusal:
            status = Status(online=False)
        if not status.online:
            self.repeat_status()
            if topics.MODE in self._latest:  # a run that back-filled an old file has left its own verdict
                self._repeat(topics.MODE)
        elif status.instance != self.status.instance and now - self._twin_warned_at >= _TWIN_WARNING_SECONDS:
            self._twin_warned_at = now
            log.error('another device is using the id "%s"; give each its own with --id', self.device)
            self.repeat_status()  # so that the other hears of this one too
