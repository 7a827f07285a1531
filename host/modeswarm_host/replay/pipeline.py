"""Recordings through the live path: the same reader, learner, codec and group, and a broker if one is named."""

import logging
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from modeswarm_edge import config, topics, wire
from modeswarm_edge.errors import Refusal
from modeswarm_edge.link import Link
from modeswarm_host.counting.count import Wish
from modeswarm_host.fleet.group import Group
from modeswarm_host.replay.recordings import learn

log = logging.getLogger(__name__)

_PATIENCE = 10.0  # seconds without an answer from the broker


@dataclass(frozen=True)
class Replay:
    group: Group
    rejected: int
    bytes_published: int


def replay(files: Iterable[tuple[str, Path]], settings: config.Config, wish: Wish, by_broker: bool) -> Replay:
    messages, rejected, refusals = {}, 0, []
    for name, path in files:
        try:
            device, refused = learn(path, settings)
        except Refusal as error:
            refusals.append(error)
            continue
        messages[name], rejected = wire.encode_snapshot(device.snapshot()), rejected + refused
    if not messages:
        raise refusals[0]
    for refusal in refusals:
        log.warning("skipped: %s", refusal)

    group = Group(settings.group)
    group.ask(wish)
    for name, message in (_relay(messages, settings) if by_broker else messages).items():
        group.hear(name, wire.decode_snapshot(message), message, time.time())
    group.adopt(group.plan_survey()(), time.time())
    return Replay(group, rejected, sum(map(len, messages.values())))


def _relay(messages: dict[str, bytes], settings: config.Config) -> dict[str, bytes]:
    """Publish each snapshot, and return them as a subscriber receives them. Nothing is left on the broker."""
    sent = {topics.of_device(settings.group, name, topics.SNAPSHOT): name for name in messages}
    received: dict[str, bytes] = {}
    heard = threading.Event()

    def receive(topic: str, payload: bytes, retained: bool) -> None:
        if topic in sent and not retained:
            received[sent[topic]] = payload
            heard.set()

    with Link(settings.broker, [topics.of_devices(settings.group, topics.SNAPSHOT)], receive) as link:
        for topic, name in sent.items():
            link.send(topic, messages[name], retain=False)
        while len(received) < len(sent):
            if not heard.wait(_PATIENCE):
                silence = f"{link.name} does not pass snapshots on; check its ACL for the group {settings.group}"
                raise Refusal(link.problem.removesuffix("; retrying") + "; check --broker" if link.problem else silence)
            heard.clear()
    return received
