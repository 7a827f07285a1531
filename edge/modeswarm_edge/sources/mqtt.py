"""The messages on some MQTT topics: `mqtt://host:port/topic`, with commas between several."""

import logging
import queue
from itertools import takewhile

from msgspec.structs import replace

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.mqtt.link import Link, Message
from modeswarm_edge.parsing.table import LONGEST_LINE, Lines
from modeswarm_edge.sources.transport import NOTHING, TICK_SECONDS, Batches, Transport

log = logging.getLogger(__name__)

_MOST_WAITING = 10_000  # messages


class Topics(Transport):
    def __init__(self, address: str, settings: config.Source) -> None:
        scheme, _, rest = address.partition("://")
        server, _, listed = rest.partition("/")
        self._filters = listed.split(",")
        if not all(self._filters):
            raise Refusal(f"{address} names no topic; write mqtt://host:port/topic, with commas between several")
        self._broker = replace(settings.broker, url=f"{scheme}://{server}")
        self._shared_levels = _shared_levels(self._filters)
        self._inbox: queue.Queue[Message] = queue.Queue(_MOST_WAITING)
        self._dropped = 0

    def batches(self) -> Batches:
        with Link(self._broker, self._filters, receive=self._receive):
            while True:
                try:
                    yield self._lines(self._inbox.get(timeout=TICK_SECONDS))
                except queue.Empty:
                    yield NOTHING

    def _receive(self, message: Message) -> None:
        try:
            self._inbox.put_nowait(message._replace(payload=message.payload[: LONGEST_LINE + 1]))
        except queue.Full:
            self._dropped += 1
            if self._dropped.bit_count() == 1:  # the 1st, 2nd, 4th and so on
                log.warning("%d messages dropped so far: they come faster than they can be read", self._dropped)

    def _lines(self, message: Message) -> Lines:
        text = message.payload.decode(errors="replace").strip()
        name = message.topic.removeprefix(self._shared_levels)
        texts = [text.replace("\n", " ")] if text.startswith(("{", "[")) else text.splitlines()
        return Lines(texts, topic=name, prefix="" if self._filters == [message.topic] else f"{name}.")


def _shared_levels(filters: list[str]) -> str:
    """The levels that all these topics start with, which need not be part of the channels' names."""
    fixed_levels = (each.split("+")[0].split("#")[0].split("/")[:-1] for each in filters)
    shared = takewhile(lambda level: len(set(level)) == 1, zip(*fixed_levels, strict=False))
    return "".join(f"{level[0]}/" for level in shared)
