"""Listens to Sparkplug B: `sparkplug://host:1883/GROUP`, or with `/NODE` or `/NODE/DEVICE` after it.

It is no host application in the specification's sense, so it sends no STATE. It asks for missed births.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.mqtt.link import Message
from modeswarm_edge.parsing.table import Table
from modeswarm_edge.sources.clock import steady_time
from modeswarm_edge.sources.mqtt import Subscription
from modeswarm_edge.sources.problems import Problems
from modeswarm_edge.sources.sparkplug_node import Node
from modeswarm_edge.sources.sparkplug_payload import LARGEST_PAYLOAD, decode_payload, payload_class, rebirth_request
from modeswarm_edge.sources.transport import NOTHING, TICK_SECONDS, Batches

_NAMESPACE = "spBv1.0"
_KINDS = "NBIRTH", "NDATA", "NDEATH", "DBIRTH", "DDATA", "DDEATH"
_MOST_NODES = 10_000
_REQUEST_SECONDS = 60.0  # between two requests to one node
_CURE = "set request_births under [source.sparkplug], or restart the node"


class Sparkplug(Subscription):
    """Reads each device under the name `NODE/DEVICE`, and a node's own readings under `NODE`."""

    kind = "Sparkplug B"
    is_parted = True

    def __init__(self, address: str, settings: config.Source) -> None:
        payload_class()  # so that a lacking library is named at once
        scheme, _, rest = address.partition("://")
        server, *levels = rest.rstrip("/").split("/")
        if not 1 <= len(levels) <= 3 or not all(levels) or {"+", "#"} & set("".join(levels)):
            raise Refusal("write sparkplug://host:port/GROUP, with /NODE or /NODE/DEVICE after it to take only those")
        self._group, node, self._only_device = [*levels, "", ""][:3]
        url = f"{scheme.replace('sparkplug', 'mqtt')}://{server}"
        # A node numbers its messages across all its devices, so all of them are needed to notice a loss.
        super().__init__(url, [f"{_NAMESPACE}/{self._group}/+/{node or '+'}/#"], settings, LARGEST_PAYLOAD)
        self._settings = settings
        self._problems = Problems(address)
        self._nodes: dict[str, Node] = {}
        self._requested_at: dict[str, float] = {}  # by node
        self._remarks: dict[str, str] = {}  # the first of each kind

    def problem_of(self, device: str) -> str:
        node, _, name = device.partition("/")
        known = self._nodes[node].devices.get(name) if node in self._nodes else None
        return super().problem_of(device) or (
            "it has sent its death" if known and known.dies_at else self._problems.of(node)
        )

    def units_of(self, device: str) -> dict[str, str]:
        node, _, name = device.partition("/")
        return self._nodes[node].devices[name].units

    def is_partial(self, device: str) -> bool:
        node, _, name = device.partition("/")
        return not self._nodes[node].devices[name].has_birth

    def batches(self) -> Batches:
        looked_at = 0.0
        for messages in self.turns():
            now = steady_time()
            for message in messages:
                self._take(message, now)
            if now - looked_at >= TICK_SECONDS:
                looked_at = now
                yield from self._rows(now)
            yield NOTHING

    def _take(self, message: Message, now: float) -> None:
        _, _, kind, node, *device = message.topic.split("/")
        if kind not in _KINDS or len(device) != kind.startswith("D"):
            return
        if node not in self._nodes and len(self._nodes) >= _MOST_NODES:
            return
        try:
            payload = decode_payload(message.payload)
        except Refusal as error:
            self._remark({"refused": f"messages were refused, as on {message.topic[:200]!r}: {error}"})
            return
        if node not in self._nodes:
            settings = self._settings
            self._nodes[node] = Node(settings.interval, settings.sparkplug.reorder_timeout, settings.channels)
        self._nodes[node].take(kind, "".join(device), payload, now)

    def _remark(self, by_kind: dict[str, str]) -> None:
        if by_kind.keys() - self._remarks.keys():
            self._remarks = by_kind | self._remarks
            self.remarks = list(self._remarks.values())

    def _rows(self, now: float) -> Iterator[Table]:
        for name, node in self._nodes.items():
            if not self.link.connected:  # a change, or a death, may pass unheard
                node.die(now)
                node.lacks_birth = True
            self._look_after(name, node, now)
            for device, table in node.rows(now):
                if len(table) and self._only_device in ("", device):
                    yield replace(table, device=f"{name}/{device}" if device else name)

    def _look_after(self, name: str, node: Node, now: float) -> None:
        node.lacks_birth |= node.has_lost_messages(now)
        self._remark(node.left_out)
        may_ask = self._settings.sparkplug.request_births
        problem = f"its birth or a later message was missed; {'a new one is asked for' if may_ask else _CURE}"
        self._problems.note(name, problem * node.lacks_birth)
        is_due = now - self._requested_at.get(name, -_REQUEST_SECONDS) >= _REQUEST_SECONDS
        if node.lacks_birth and may_ask and is_due and self.link.connected:
            self._requested_at[name] = now
            self.link.send(f"{_NAMESPACE}/{self._group}/NCMD/{name}", rebirth_request(time.time()), retain=False, qos=0)
