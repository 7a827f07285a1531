"""Sends each group's model and baseline. Every device downloads them, so a new one must change some answer."""

import socket
from collections import deque
from collections.abc import Callable

import msgspec
import numpy as np

from modeswarm_edge.judging.recognise import assign
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.baseline import encode_baseline
from modeswarm_edge.protocol.envelope import LARGEST_MESSAGE
from modeswarm_edge.protocol.model import FleetModel, encode_model
from modeswarm_edge.protocol.owner import Owner, checksum
from modeswarm_host.fleet.accepting import baseline_of
from modeswarm_host.fleet.group import Group, GroupProblem

_REMEMBERED_MESSAGES = 300  # by which the host knows its own when they come back
_MISPLACED_SHARE = 0.02  # of a mode: a model that assigns more than this wrongly is worth sending again


class Broadcast:
    def __init__(self, publish: Callable[[str, bytes], None]) -> None:
        self._publish = publish
        self._models: dict[str, FleetModel] = {}  # as sent, by group
        self._messages: dict[str, bytes] = {}  # as sent, by topic
        self._recent: dict[str, deque[int]] = {}  # hashes, by group
        self._name = socket.gethostname()[:60]

    def send_changes(self, group: Group) -> None:
        model, sent = group.model(), self._models.get(group.name)
        if not model:
            return
        if not sent or _is_outdated(sent, model, group):
            self._models[group.name] = model
        messages = {
            topics.MODEL: encode_model(self._models[group.name]),
            topics.BASELINE: encode_baseline(baseline_of(group.registry)),
        }
        group.problems.discard(GroupProblem.MODEL_TOO_LARGE)
        for kind in topics.MODEL, topics.BASELINE:
            if len(messages[kind]) > LARGEST_MESSAGE:
                group.problems.add(GroupProblem.MODEL_TOO_LARGE)
                messages[kind] = self._messages.get(topics.of_host(group.name, kind), b"")
        checksums = list(map(checksum, messages.values()))
        owner = Owner(version=1, host=self._name, checksums=checksums, **group.registry.provenance._asdict())
        for kind, message in ({topics.OWNER: msgspec.json.encode(owner)} | messages).items():
            topic = topics.of_host(group.name, kind)
            if message and message != self._messages.get(topic):
                self._messages[topic] = message
                self._recent.setdefault(group.name, deque(maxlen=_REMEMBERED_MESSAGES)).append(hash(message))
                self._publish(topic, message)

    def has_sent(self, group: str, message: bytes) -> bool:
        return hash(message) in self._recent.get(group, ())

    def forget_what_was_sent(self, group: str) -> None:
        self._models.pop(group, None)
        for kind in topics.GUIDANCE:
            self._messages.pop(topics.of_host(group, kind), None)

    def withdraw(self, group: str) -> None:
        self.forget_what_was_sent(group)
        self._recent.pop(group, None)
        for kind in topics.GUIDANCE:
            self._publish(topics.of_host(group, kind), b"")


def _is_outdated(sent: FleetModel, model: FleetModel, group: Group) -> bool:
    if (sent.channels, sent.names) != (model.channels, model.names):
        return True
    if not np.array_equal(sent.baseline.centres, model.baseline.centres):
        return True
    outlines = {mode.id: mode.shape.outline for mode in group.registry.current}
    misplaced = (outline.shares @ (assign(outline.centres, sent) != mode) for mode, outline in outlines.items())
    return any(share > _MISPLACED_SHARE for share in misplaced)
