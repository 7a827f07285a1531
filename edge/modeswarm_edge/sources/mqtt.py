"""Reads the messages on some MQTT topics: `mqtt://host:port/topic`, with commas between several."""

import logging
import math
import queue
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, takewhile

import msgspec

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.mqtt.bulk_client import BulkClient
from modeswarm_edge.mqtt.link import Link, Message
from modeswarm_edge.parsing.table import LONGEST_LINE, Lines
from modeswarm_edge.sources.mqtt_wildcards import (
    BY_TOPIC,
    guess_from_filters,
    guess_from_messages,
    has_number,
    wildcard_level,
)
from modeswarm_edge.sources.transport import NOTHING, TICK_SECONDS, Batches, Guess, Transport

log = logging.getLogger(__name__)

_LISTENING_SECONDS, _ENOUGH_MESSAGES = 3.0, 200  # after the first message, for a guess at the devices
_MOST_WAITING_BYTES = 30_000_000
_MESSAGE_BYTES = 500  # that a message takes in memory beside its payload


class Subscription(Transport):
    """Listens to a broker for a transport. Of a message, only the first `most_bytes` are kept."""

    def __init__(self, url: str, filters: Sequence[str], settings: config.Source, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._received_bytes = self._taken_bytes = 0  # each has one thread that writes it
        broker = msgspec.structs.replace(settings.broker, url=url)
        self.link = Link(broker, filters, receive=self._receive, client_class=BulkClient)

    def problem_of(self, device: str) -> str:
        problem = self.link.problem
        return problem.text if problem else ""

    def turns(self) -> Generator[list[Message], None, None]:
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
    """Reads the topics as one device, unless their first wildcard is found or said to name several."""

    def __init__(self, address: str, settings: config.Source) -> None:
        scheme, _, rest = address.partition("://")
        server, _, listed = rest.partition("/")
        self._filters = listed.split(",")
        if not all(self._filters):
            raise Refusal(f"{address} names no topic; write mqtt://host:port/topic, with commas between several")
        super().__init__(f"{scheme}://{server}", self._filters, settings, most_bytes=LONGEST_LINE + 1)
        self._turns = self.turns()
        self._heard: list[list[Message]] = []  # the turns from which the devices were guessed
        self._shared_levels = _shared_levels(self._filters)
        level = wildcard_level(self._filters)
        self._level = level or 0
        self.is_undecided = level is not None and settings.device_by is None
        if settings.device_by == BY_TOPIC and level is not None:
            self._part()
        elif settings.device_by == BY_TOPIC and all("+" in each for each in self._filters):
            raise Refusal("the + that names the device must be at the same level in every topic")

    def guess_devices(self, may_wait: Callable[[], bool]) -> Guess | None:
        return guess_from_filters(self._filters, self._level) or self._listen(may_wait)

    def decide_devices(self, guess: Guess) -> None:
        wildcard = self._filters[0].split("/")[self._level]
        meaning, cure = "a channel of one device", f"if each is a device, add --device-by {BY_TOPIC}"
        if guess.names_devices:
            meaning, cure = "a device", 'if all are one, add --device-by ""'
            self._part()
        self.remarks = [f"what the {wildcard} matches is taken for {meaning}, as {guess.reason}; {cure}"]
        self.is_undecided = False

    def batches(self) -> Batches:
        with closing(self._turns):
            for messages in chain(self._heard, self._turns):
                yield from _joined([self._lines(message) for message in messages]) or [NOTHING]

    def _listen(self, may_wait: Callable[[], bool]) -> Guess | None:
        """Guess from the first seconds of messages, which are kept. A retained word such as "online" starts nothing."""
        log.info("listening to %s, to tell whether it has one device or several", ",".join(self._filters))
        deadline = math.inf
        while time.monotonic() < deadline and sum(map(len, self._heard)) < _ENOUGH_MESSAGES and may_wait():
            if messages := next(self._turns):
                self._heard.append(messages)
            if any(has_number(each) or not each.retained for each in messages):
                deadline = min(deadline, time.monotonic() + _LISTENING_SECONDS)
        if deadline == math.inf and sum(map(len, self._heard)) < _ENOUGH_MESSAGES:
            return None
        return guess_from_messages(chain.from_iterable(self._heard), self._level)

    def _part(self) -> None:
        self.is_parted = True
        filters = (each if "+" in each else each.replace("#", "+/#") for each in self._filters)
        self._filters = [self._split_device(each)[1] for each in filters]
        self._shared_levels = _shared_levels(self._filters)

    def _split_device(self, topic: str) -> tuple[str, str]:
        """Return the device, and the topic as all the devices have it."""
        if not self.is_parted:
            return "", topic
        levels = topic.split("/")
        before, device, after = levels[: self._level], levels[self._level : self._level + 1], levels[self._level + 1 :]
        return "".join(device) or levels[-1], "/".join([*before, "value", *after])

    def _lines(self, message: Message) -> Lines:
        text = message.payload.decode(errors="replace").strip()
        device, topic = self._split_device(message.topic)
        texts = [text.replace("\n", " ")] if text.startswith(("{", "[")) else text.splitlines()
        if self.is_parted and f"{topic}/" == self._shared_levels:  # the device's own topic under a #
            return Lines(texts, topic="value", device=device)
        name = topic.removeprefix(self._shared_levels)
        return Lines(texts, topic=name, prefix="" if self._filters == [topic] else f"{name}.", device=device)


def _joined(batches: list[Lines]) -> list[Lines]:
    """Join a device's successive messages on one topic into one batch, which is far quicker to read."""
    joined: list[Lines] = []
    latest: dict[str, Lines] = {}  # by device
    for lines in batches:
        if lines.device in latest and latest[lines.device].topic == lines.topic:
            latest[lines.device].texts.extend(lines.texts)  # type: ignore[attr-defined]
        else:
            latest[lines.device] = replace(lines, texts=list(lines.texts))
            joined.append(latest[lines.device])
    return joined


def _shared_levels(filters: list[str]) -> str:
    """Return the levels that all these topics start with, which need not be part of the channels' names."""
    fixed_levels = (each.split("+")[0].split("#")[0].split("/")[:-1] for each in filters)
    shared = takewhile(lambda level: len(set(level)) == 1, zip(*fixed_levels, strict=False))
    return "".join(f"{level[0]}/" for level in shared)
