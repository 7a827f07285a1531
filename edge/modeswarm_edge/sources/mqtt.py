"""The messages on some MQTT topics: `mqtt://host:port/topic`, with commas between several."""

import queue
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

import msgspec

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.mqtt.bulk_client import BulkClient
from modeswarm_edge.mqtt.link import Link, Message
from modeswarm_edge.parsing.table import LONGEST_LINE, Lines
from modeswarm_edge.sources.transport import NOTHING, TICK_SECONDS, Batches, Transport

BY_TOPIC = "topic"  # as `device_by`: what the first wildcard matches names the device
_OF_ONE_VALUE = "+", "#", "value", "val", "v", "state"  # last levels, after which a wildcard names channels
_MOST_WAITING_BYTES = 30_000_000
_MESSAGE_BYTES = 500  # that a message takes in memory beside its payload


class Subscription(Transport):
    """What the transports that listen to a broker share. Of a message, only the first `most_bytes` are kept."""

    def __init__(self, url: str, filters: Sequence[str], settings: config.Source, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._received_bytes = self._taken_bytes = 0  # each has one thread that writes it
        broker = msgspec.structs.replace(settings.broker, url=url)
        self.link = Link(broker, filters, receive=self._receive, client_class=BulkClient)

    def problem_of(self, device: str) -> str:
        problem = self.link.problem
        return problem.text if problem else ""

    def turns(self) -> Iterator[list[Message]]:
        """Yield all the messages that have come, since many are read as quickly as one; none after a silent tick."""
        with self.link:
            while True:
                messages = []
                with suppress(queue.Empty):
                    messages.append(self._inbox.get(timeout=TICK_SECONDS))
                    messages += [self._inbox.get() for _ in range(self._inbox.qsize())]
                self._taken_bytes += sum(len(message.payload) + _MESSAGE_BYTES for message in messages)
                yield messages

    def _receive(self, message: Message) -> None:
        if self._received_bytes - self._taken_bytes > _MOST_WAITING_BYTES:
            self.dropped_lines += 1
            return
        payload = message.payload[: self._most_bytes]
        self._received_bytes += len(payload) + _MESSAGE_BYTES
        self._inbox.put(Message(message.topic, payload, message.retained))


class Topics(Subscription):
    def __init__(self, address: str, settings: config.Source) -> None:
        scheme, _, rest = address.partition("://")
        server, _, listed = rest.partition("/")
        self._filters = listed.split(",")
        if not all(self._filters):
            raise Refusal(f"{address} names no topic; write mqtt://host:port/topic, with commas between several")
        super().__init__(f"{scheme}://{server}", self._filters, settings, most_bytes=LONGEST_LINE + 1)
        has_wildcards = all("+" in each.split("/") for each in self._filters)
        is_guessed = has_wildcards and settings.device_by is None and _names_devices(self._filters)
        self.is_parted = is_guessed or (has_wildcards and settings.device_by == BY_TOPIC)
        self._may_mix_devices = has_wildcards and settings.device_by is None and not is_guessed
        if is_guessed:
            self.remarks = ['what the + matches is taken for a device; if all are one, add --device-by ""']
        self._device_level = 0
        if self.is_parted:
            self._device_level, *others = {each.split("/").index("+") for each in self._filters}
            if others:
                raise Refusal("the + that names the device must be at the same level in every topic")
            self._filters = [self._split_device(each)[1] for each in self._filters]
        self._shared_levels = _shared_levels(self._filters)

    def batches(self) -> Batches:
        for messages in self.turns():
            yield from _joined([self._lines(message) for message in messages]) or [NOTHING]

    def _split_device(self, topic: str) -> tuple[str, str]:
        """Return the device, and the topic as all the devices have it."""
        if not self.is_parted:
            return "", topic
        levels = topic.split("/")
        device, levels[self._device_level] = levels[self._device_level], "value"
        return device, "/".join(levels)

    def _lines(self, message: Message) -> Lines:
        text = message.payload.decode(errors="replace").strip()
        device, topic = self._split_device(message.topic)
        name = topic.removeprefix(self._shared_levels)
        is_json = text.startswith(("{", "["))
        if is_json and self._may_mix_devices:
            self.remarks = [f"all its topics make one device; if each is a device, add --device-by {BY_TOPIC}"]
        texts = [text.replace("\n", " ")] if is_json else text.splitlines()
        return Lines(texts, topic=name, prefix="" if self._filters == [topic] else f"{name}.", device=device)


def _names_devices(filters: Sequence[str]) -> bool:
    """Whether the first + names a device, as in tele/+/SENSOR, and not a channel, as in pump7/+ or pump7/+/value."""
    levels = [each.split("/") for each in filters]
    is_at_one_level = len({each.index("+") for each in levels}) == 1
    return is_at_one_level and all(
        each[-1].lower() not in _OF_ONE_VALUE or each.count("+") > 1 or each == ["zigbee2mqtt", "+"] for each in levels
    )


def _joined(batches: list[Lines]) -> list[Lines]:
    """A device's messages in a row on one topic become one batch, which is far quicker to read."""
    joined: list[Lines] = []
    latest: dict[str, Lines] = {}  # by device
    for lines in batches:
        if lines.device in latest and latest[lines.device].topic == lines.topic:
            latest[lines.device].texts.extend(lines.texts)
        else:
            latest[lines.device] = replace(lines, texts=list(lines.texts))
            joined.append(latest[lines.device])
    return joined


def _shared_levels(filters: list[str]) -> str:
    """Return the levels that all these topics start with, which need not be part of the channels' names."""
    fixed_levels = (each.split("+")[0].split("#")[0].split("/")[:-1] for each in filters)
    shared = takewhile(lambda level: len(set(level)) == 1, zip(*fixed_levels, strict=False))
    return "".join(f"{level[0]}/" for level in shared)
