"""Recordings through the live path: the same source, learner, formats and group, and a broker if one is named."""

import logging
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass

from modeswarm_edge import config
from modeswarm_edge.agent.device import Device
from modeswarm_edge.errors import Refusal
from modeswarm_edge.judging.judge import load_kernel
from modeswarm_edge.mqtt.link import Link, Message
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.evidence import encode_evidence
from modeswarm_edge.protocol.snapshot import encode_snapshot
from modeswarm_edge.rows.track import Clock
from modeswarm_host.counting.settings import CountSettings
from modeswarm_host.fleet.group import Group
from modeswarm_host.ingest.messages import Received, decode
from modeswarm_host.replay.reading import RecordingReader
from modeswarm_host.replay.recordings import Recording

log = logging.getLogger(__name__)

_ANSWER_SECONDS = 10.0  # for the broker to pass a message on
_FEWEST_WINDOWS = 10


@dataclass(frozen=True)
class Replay:
    group: Group
    refused_lines: int
    bytes_published: int
    is_timed: bool  # every device's rows had times


def replay(
    reader: RecordingReader,
    recordings: Iterable[Recording],
    settings: config.Config,
    count_settings: CountSettings,
    by_broker: bool,
) -> Replay:
    messages, is_timed = learn(reader, recordings, settings)
    if not messages:
        raise next(iter(reader.refusals.values()))
    for refusal in reader.refusals.values():
        log.warning("skipped: %s", refusal)

    group = Group(settings.group)
    group.set_count_settings(count_settings)
    for topic, payload in (_round_trip(messages, settings) if by_broker else messages).items():
        received = decode(topic, payload)
        if not isinstance(received, Received):
            raise Refusal(f"{received.address.device}: {received.why}")
        assert received.message
        group.receive(received.address.device, received.message, payload, time.time())
    group.finish_count(group.start_count().run(), time.time())
    count_settings.knowledge.check([channel.name for channel in group.registry.channels])
    return Replay(group, sum(reader.refused_lines.values()), sum(map(len, messages.values())), is_timed)


def learn(
    reader: RecordingReader, recordings: Iterable[Recording], settings: config.Config
) -> tuple[dict[str, bytes], bool]:
    """What the devices would publish, by topic; and whether all of them had times."""
    load_kernel()  # now, while other processes are reading
    devices: dict[str, Device] = {}
    is_timed = True
    for name, block, origin in reader.read(recordings):
        if block.usable.any():
            block = block.only_usable()
            if name not in devices:
                devices[name] = Device(origin.channels, settings)
            devices[name].learn(block, origin.channels)
            is_timed &= origin.clock != Clock.NONE
    messages = {}
    for name, device in devices.items():
        if settings.learner.window > 1 and device.samples < _FEWEST_WINDOWS * settings.learner.window:
            log.warning("%r has under %d whole windows; try a smaller --window", name, _FEWEST_WINDOWS)
        device.finish()
        snapshot = device.snapshot()
        messages[topics.of_device(settings.group, name, topics.EVIDENCE)] = encode_evidence(snapshot)
        messages[topics.of_device(settings.group, name, topics.SNAPSHOT)] = encode_snapshot(snapshot)
    return messages, is_timed


def _round_trip(messages: dict[str, bytes], settings: config.Config) -> dict[str, bytes]:
    """Publish each message, and return them as a subscriber receives them. Nothing is left on the broker."""
    received: dict[str, bytes] = {}
    heard = threading.Event()

    def receive(message: Message) -> None:
        if message.topic in messages and not message.retained:
            received[message.topic] = message.payload
            heard.set()

    with Link(settings.broker, [topics.of_devices(settings.group, "+")], receive=receive) as link:
        for topic, payload in messages.items():
            link.send(topic, payload, retain=False)
        while len(received) < len(messages):
            if not heard.wait(_ANSWER_SECONDS):
                if link.problem:
                    raise Refusal(f"{link.problem.text.removesuffix('; retrying')}; check --broker")
                raise Refusal(f"{link.name} does not pass snapshots on; check its ACL for the group {settings.group}")
            heard.clear()
    return {topic: received[topic] for topic in messages}
