"""The agent's side of the conversation with the broker and the host."""

import json
import logging
import secrets
import time
from contextlib import suppress
from typing import Any

from modeswarm_edge import config, topics, wire
from modeswarm_edge.agent.health import FINISHED, OFFLINE
from modeswarm_edge.errors import Refusal
from modeswarm_edge.link import Link

log = logging.getLogger(__name__)

_ECHO_SECONDS = 5.0
_TWIN_SECONDS = 3600.0


class Uplink:
    """Sends snapshots, status and mode, and leaves what arrives in attributes for the agent's loop to pick up.

    An MQTT 3.1.1 broker acknowledges what it denies, so the first snapshot is read back as proof.
    """

    def __init__(self, settings: config.Config, device: str) -> None:
        self._group, self._device = settings.group, device
        self._instance = secrets.token_hex(4)
        self._status: dict[str, Any] = {"online": True, "health": "ok"}
        self._latest: dict[str, bytes] = {}
        self._unproven_since: float | None = None
        self._twin_at = float("-inf")
        self.proven = False
        self.model: bytes | None = None
        self.resend = False
        self.retained: wire.Stamp | None = None  # of the snapshot that the broker held from an earlier run
        listen = [self._topic(topics.STATUS), topics.model(self._group), topics.RESEND, self._topic(topics.SNAPSHOT)]
        will = self._topic(topics.STATUS), self._encode({"online": False, "health": OFFLINE})
        self.link = Link(settings.broker, listen, self._receive, self._repeat, will)
        self._send(topics.STATUS, self._encode(self._status))
        if settings.publish.home_assistant:
            self._announce()

    def send_snapshot(self, snapshot: wire.Snapshot) -> None:
        self._send(topics.SNAPSHOT, wire.encode_snapshot(snapshot))

    def send_health(self, health: str, detail: str) -> None:
        if health != self._status["health"]:
            log.info("health: %s%s", health, detail and f" ({detail})")
            self._status = {"online": True, "health": health, "detail": detail}
            self._send(topics.STATUS, self._encode(self._status))

    def send_mode(self, verdict: dict[str, Any]) -> None:
        self._send(topics.MODE, json.dumps(verdict).encode())

    def sign_off(self, finished: bool) -> None:
        self._status = {"online": False, "health": FINISHED if finished else OFFLINE}
        self._send(topics.STATUS, self._encode(self._status))

    def check_echo(self) -> None:
        if self.proven or topics.SNAPSHOT not in self._latest or not self.link.idle:
            self._unproven_since = None
            return
        self._unproven_since = self._unproven_since or time.monotonic()
        if time.monotonic() - self._unproven_since > _ECHO_SECONDS:
            cause = f"the topic {self._topic(topics.SNAPSHOT)} is denied, or the snapshot is too large"
            cure = "check the broker's ACL (read and write) and message_size_limit"
            self.link.complain(f"{self.link.name} took a snapshot but does not pass it on: {cause}; {cure}", True)

    def _topic(self, kind: str) -> str:
        return topics.of_device(self._group, self._device, kind)

    def _encode(self, status: dict[str, Any]) -> bytes:
        return json.dumps(status | {"instance": self._instance}).encode()

    def _send(self, kind: str, payload: bytes) -> None:
        self._latest[kind] = payload
        self.link.send(self._topic(kind), payload)

    def _repeat(self) -> None:
        """A broker that restarted may have kept nothing."""
        for kind, payload in list(self._latest.items()):
            self.link.send(self._topic(kind), payload)

    def _receive(self, topic: str, payload: bytes, retained: bool) -> None:
        if topic == topics.RESEND:
            self.resend = True
            self.link.send(self._topic(topics.STATUS), self._latest[topics.STATUS])
        elif topic == topics.model(self._group):
            self.model = payload or None
        elif topic == self._topic(topics.STATUS):
            self._hear_status(payload, retained)
        elif retained and payload != self._latest.get(topics.SNAPSHOT):
            with suppress(Refusal):
                self.retained = wire.decode_snapshot(payload).stamp
        else:
            self.proven, self.link.problem, self.link.hopeless = True, "", False
            self.link.filters = [f for f in self.link.filters if f != topic]

    def _hear_status(self, payload: bytes, retained: bool) -> None:
        try:
            status = json.loads(payload[:2000])
            online, instance = status["online"], status.get("instance")
        except (ValueError, TypeError, KeyError, RecursionError):
            online, instance = False, None
        if retained or not self._status["online"]:
            return
        if online and instance != self._instance:
            if time.monotonic() - self._twin_at < _TWIN_SECONDS:
                return
            self._twin_at = time.monotonic()
            log.error('another device is using the id "%s"; give each its own with --id', self._device)
        if not online or instance != self._instance:  # a late will must not stand, and a twin should hear of us
            self.link.send(self._topic(topics.STATUS), self._latest[topics.STATUS])

    def _announce(self) -> None:
        key = f"modeswarm/{topics.level(self._group)}/{topics.level(self._device)}"
        shared = {
            "state_topic": self._topic(topics.MODE),
            "availability_topic": self._topic(topics.STATUS),
            "availability_template": "{{ 'online' if value_json.online else 'offline' }}",
            "device": {"identifiers": [key], "name": self._device},
        }
        entities = {
            "sensor": {"name": "Mode", "value_template": "{{ value_json.name }}"},
            "binary_sensor": {
                "name": "Unfamiliar",
                "device_class": "problem",
                "value_template": "{{ 'ON' if value_json.unfamiliar else 'OFF' }}",
            },
        }
        for component, entity in entities.items():
            message = json.dumps(shared | entity | {"unique_id": f"{key}/{component}"})
            self.link.send(topics.discovery(self._group, self._device, component), message.encode())
