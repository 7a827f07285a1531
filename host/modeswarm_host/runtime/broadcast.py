"""Sends each group's model and baseline. Every device downloads them, so a new one must change some answer."""

from collections.abc import Callable

import numpy as np

from modeswarm_edge.judging.recognise import assign
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.baseline import encode_baseline
from modeswarm_edge.protocol.envelope import LARGEST_MESSAGE
from modeswarm_edge.protocol.model import FleetModel, encode_model
from modeswarm_host.fleet.accepting import baseline_of
from modeswarm_host.fleet.group import Group, GroupProblem

_MISPLACED_SHARE = 0.02  # of a mode: a model that assigns more than this wrongly is worth sending again


class Broadcast:
    def __init__(self, publish: Callable[[str, bytes], None]) -> None:
        self._publish = publish
        self._models: dict[str, FleetModel] = {}  # as sent, by group
        self._messages: dict[str, bytes] = {}  # as sent, by topic

    def send_changes(self, group: Group) -> None:
        model, sent = group.model(), self._models.get(group.name)
        if not model:
            return
        if not sent or _is_outdated(sent, model, group):
            self._models[group.name] = model
        messages = {
            topics.baseline(group.name): encode_baseline(baseline_of(group.registry)),
            topics.model(group.name): encode_model(self._models[group.name]),
        }
        group.problems.discard(GroupProblem.MODEL_TOO_LARGE)
        for topic, message in messages.items():
            if len(message) > LARGEST_MESSAGE:
                group.problems.add(GroupProblem.MODEL_TOO_LARGE)
            elif message != self._messages.get(topic):
                self._messages[topic] = message
                self._publish(topic, message)

    def forget_what_was_sent(self) -> None:
        self._models = {}
        self._messages = {}

    def withdraw(self, group: str) -> None:
        self._models.pop(group, None)
        for topic in (topics.model(group), topics.baseline(group)):
            self._messages.pop(topic, None)
            self._publish(topic, b"")


def _is_outdated(sent: FleetModel, model: FleetModel, group: Group) -> bool:
    if (sent.channels, sent.names) != (model.channels, model.names):
        return True
    if not np.array_equal(sent.baseline.centres, model.baseline.centres):
        return True
    outlines = {mode.id: mode.shape.outline for mode in group.registry.current}
    misplaced = (outline.shares @ (assign(outline.centres, sent) != mode) for mode, outline in outlines.items())
    return any(share > _MISPLACED_SHARE for share in misplaced)
