"""Sends each group's model, rules and baseline, whenever they have changed."""

import socket
from collections import deque
from collections.abc import Callable

import msgspec

from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.baseline import Baseline, encode_baseline
from modeswarm_edge.protocol.envelope import LARGEST_MESSAGE, checksum
from modeswarm_edge.protocol.model import encode_model, rules_message
from modeswarm_edge.protocol.owner import Owner
from modeswarm_host.fleet.accepting import baseline_of
from modeswarm_host.fleet.group import Group, GroupProblem

_REMEMBERED_MESSAGES = 300  # by which the host knows its own when they come back


class Broadcast:
    def __init__(self, publish: Callable[[str, bytes], None]) -> None:
        self._publish = publish
        self._messages: dict[str, bytes] = {}  # as sent, by topic
        self._recent: dict[str, deque[int]] = {}  # hashes, by group
        self._own_norms: dict[str, dict[str, Baseline | None]] = {}  # as sent, by group and device
        self._name = socket.gethostname()[:60]

    def send_changes(self, group: Group) -> None:
        model = group.model_to_send()
        if not model:
            return
        messages = {topics.MODEL: encode_model(model), topics.BASELINE: encode_baseline(baseline_of(group.registry))}
        if model.needs_rules_message:
            messages[topics.RULES] = rules_message(model, messages[topics.MODEL])
        group.problems.discard(GroupProblem.MODEL_TOO_LARGE)
        for kind in messages:
            if len(messages[kind]) > LARGEST_MESSAGE:
                group.problems.add(GroupProblem.MODEL_TOO_LARGE)
                messages[kind] = self._messages.get(topics.of_host(group.name, kind), b"")
        checksums = list(map(checksum, messages.values()))
        owner = Owner(version=1, host=self._name, checksums=checksums, **group.registry.provenance._asdict())
        messages[topics.OWNER] = msgspec.json.encode(owner)
        for kind in topics.FROM_HOST:
            topic, message = topics.of_host(group.name, kind), messages.get(kind)
            if message and message != self._messages.get(topic):
                self._messages[topic] = message
                self._recent.setdefault(group.name, deque(maxlen=_REMEMBERED_MESSAGES)).append(hash(message))
                self._publish(topic, message)
        self._send_own_norms(group)

    def _send_own_norms(self, group: Group) -> None:
        sent = self._own_norms.setdefault(group.name, {})
        for device in (group.own_norms.keys() | sent.keys()) & group.devices.keys():
            own = group.own_norms.get(device)
            if group.devices[device].has_feed and own is not sent.get(device):
                sent[device] = own
                self._publish(
                    topics.of_device(group.name, device, topics.OWN_NORMS), encode_baseline(own) if own else b""
                )

    def has_sent(self, group: str, message: bytes) -> bool:
        return hash(message) in self._recent.get(group, ())

    def forget_what_was_sent(self, group: str) -> None:
        self._own_norms.pop(group, None)
        for kind in topics.FROM_HOST:
            self._messages.pop(topics.of_host(group, kind), None)

    def withdraw(self, group: str) -> None:
        self.forget_what_was_sent(group)
        self._recent.pop(group, None)
        for kind in topics.FROM_HOST:
            self._publish(topics.of_host(group, kind), b"")
