"""Sends each group's plan, and its devices' own norms, whenever they have changed."""

import socket
from collections import deque
from dataclasses import replace
from typing import Protocol

from msgspec.structs import replace as replace_fields

from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.plan import PLAN, encode_plan, in_halves
from modeswarm_host.fleet.group import Group, GroupProblem

_REMEMBERED_PLANS = 300  # by which the host knows its own when they come back


class Publish(Protocol):
    def __call__(self, topic: str, payload: bytes, retain: bool = True) -> None: ...


class Broadcast:
    def __init__(self, publish: Publish) -> None:
        self._publish = publish
        self._sent: dict[str, dict[str, bytes]] = {}  # by group and topic
        self._recent: dict[str, deque[int]] = {}  # hashes, by group
        self._name = socket.gethostname()[:60]

    def send_changes(self, group: Group) -> None:
        if not (plan := group.plan()):
            return
        message = encode_plan(replace(plan, owner=replace_fields(plan.owner, host=self._name)))
        group.problems.discard(GroupProblem.PLAN_TOO_LARGE)
        if len(message) > PLAN.largest:
            group.problems.add(GroupProblem.PLAN_TOO_LARGE)
            return
        recent = self._recent.setdefault(group.name, deque(maxlen=_REMEMBERED_PLANS))
        recent += [] if hash(message) in recent else [hash(message)]
        sent = self._sent.setdefault(group.name, {})
        # The norms go first, since a gateway takes a plan only together with them.
        fed = (device for device in group.own_norms if group.devices[device].has_feed)
        payloads = {topics.of_device(group.name, device, topics.OWN_NORMS): group.own_norms[device] for device in fed}
        payloads |= zip(
            (topics.of_host(group.name, kind) for kind in topics.FROM_HOST), in_halves(message), strict=True
        )
        for topic, payload in (dict.fromkeys(sent.keys() - payloads.keys(), b"") | payloads).items():
            if payload != sent.get(topic, b""):
                sent[topic] = payload
                self._publish(topic, payload)

    def has_sent(self, group: str, message: bytes) -> bool:
        return hash(message) in self._recent.get(group, ())

    def forget_what_was_sent(self, group: str) -> None:
        self._sent.pop(group, None)

    def withdraw(self, group: str) -> None:
        self.forget_what_was_sent(group)
        self._recent.pop(group, None)
        for kind in topics.FROM_HOST:
            self._publish(topics.of_host(group, kind), b"")
