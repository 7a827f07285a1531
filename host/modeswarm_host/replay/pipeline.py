"""Finds the modes of recordings with the live path's source, learner, formats and group, and a broker if named."""

import logging
import shlex
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import groupby

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.evidence import encode_evidence
from modeswarm_edge.protocol.snapshot import Snapshot, encode_snapshot
from modeswarm_edge.sources.wording import printable
from modeswarm_host.counting.settings import CountSettings
from modeswarm_host.fleet.context import is_weather, named_among
from modeswarm_host.fleet.group import Group
from modeswarm_host.ingest.messages import Received, decode
from modeswarm_host.replay.learning import Learning
from modeswarm_host.replay.merging import DeviceBlock
from modeswarm_host.replay.reading import RecordingReader
from modeswarm_host.replay.recordings import Recording
from modeswarm_host.replay.samples import only_within

log = logging.getLogger(__name__)

_ANSWER_SECONDS = 10.0  # for the broker to pass a message on
_FEWEST_WINDOWS = 10


@dataclass(frozen=True)
class Replay:
    group: Group
    refused_lines: int
    bytes_published: int


def replay(
    reader: RecordingReader,
    recordings: Iterable[Recording],
    settings: config.Config,
    count_settings: CountSettings,
    by_broker: bool,
) -> Replay:
    messages = {}
    knowledge = count_settings.knowledge
    blocks = only_within(reader.read(recordings), knowledge.normal_periods, knowledge.exceptions)
    snapshots = learn(blocks, settings, None if knowledge.normal_periods or knowledge.exceptions else reader.learned)
    for device in _weather_among(snapshots):
        del snapshots[device]
        reader.left_out.add(device)
        text = "%r seems to be the weather or other context, and no machine; to use it for all, add --context-file %s"
        log.warning(text, device, shlex.quote(next(iter(reader.streams[device]))))
    every_channel = dict.fromkeys(channel for snapshot in snapshots.values() for channel in snapshot.channels)
    context = tuple(dict.fromkeys([*knowledge.context_channels, *named_among(every_channel, reader.context_names)]))
    count_settings = replace(count_settings, knowledge=replace(knowledge, context_channels=context))
    for device, snapshot in snapshots.items():
        messages[topics.of_device(settings.group, device, topics.EVIDENCE)] = encode_evidence(snapshot)
        messages[topics.of_device(settings.group, device, topics.SNAPSHOT)] = encode_snapshot(snapshot)
    if not messages:
        raise next(iter(reader.refusals.values()), Refusal("no row lies in the normal time; check its dates"))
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
    group.registry.settings.knowledge.check(group.registry.channels)
    if group.registry.settings.knowledge.renamed_channels != knowledge.renamed_channels:
        names = ", ".join(channel.name for channel in group.registry.channels[:12])
        log.warning(
            "the devices' tags differ only by their own numbers, so they are one group with %s", printable(names)
        )
    return Replay(group, sum(reader.refused_lines.values()), sum(map(len, messages.values())))


def _weather_among(snapshots: dict[str, Snapshot]) -> list[str]:
    """Return the devices that look like a weather station, and share no channel with the machines around them."""
    stations = [name for name, snapshot in snapshots.items() if is_weather(name, snapshot.channels)]
    machines = [snapshot for name, snapshot in snapshots.items() if name not in stations]
    keys = {channel.key for snapshot in machines for channel in snapshot.channels}
    return [name for name in stations if machines and keys.isdisjoint(c.key for c in snapshots[name].channels)]


def learn(
    blocks: Iterable[DeviceBlock], settings: config.Config, learned: Mapping[str, Snapshot] | None = None
) -> dict[str, Snapshot]:
    """Return the snapshot that each device would publish. Those in `learned` need not be learned again."""
    snapshots = {}
    usable = (each for each in blocks if not each.is_repeat and each.block.usable.any())
    for name, own in groupby(usable, key=lambda each: each.device):
        if not (snapshot := learned.get(name) if learned else None):
            learning = Learning(settings)
            for each in own:
                learning.take(each.block, each.origin.channels)
            snapshot = learning.finish()
        if not snapshot:
            raise Refusal(f"no row of {name!r} has all of its channels; leave some out with --drop")
        if settings.learner.window > 1 and snapshot.samples < _FEWEST_WINDOWS * settings.learner.window:
            log.warning("%r has under %d whole windows; try a smaller --window", name, _FEWEST_WINDOWS)
        snapshots[name] = snapshot
    return snapshots


def _round_trip(messages: dict[str, bytes], settings: config.Config) -> dict[str, bytes]:
    """Publish each message, and return them as a subscriber receives them. Nothing is left on the broker."""
    from modeswarm_edge.mqtt.link import Link, Message  # slow to load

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
