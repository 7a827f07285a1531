"""Forwards the framed snapshots of boards that have a serial line and no network."""

import logging
import threading
import time
from contextlib import closing

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.mqtt.echo import Echo
from modeswarm_edge.mqtt.link import Link, Message
from modeswarm_edge.parsing.table import Lines
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.frame import FRAME, decode_frame
from modeswarm_edge.sources.addresses import open_transport

log = logging.getLogger(__name__)

_MOST_BOARDS = 256


def forward(address: str, settings: config.Config, stop: threading.Event) -> None:
    latest: dict[str, bytes] = {}  # by topic
    echoes: dict[str, Echo] = {}
    refused = 0

    def repeat() -> None:
        for topic, message in list(latest.items()):
            link.send(topic, message)

    def receive(message: Message) -> None:
        if message.topic == topics.RESEND:
            repeat()
        elif message.topic in echoes and (not message.retained or message.payload == latest[message.topic]):
            echoes[message.topic].hear()

    link = Link(settings.broker, [topics.RESEND], receive=receive, on_connect=repeat)
    with link, closing(open_transport(address, settings.source, may_grow=False).batches()) as batches:
        for batch in batches:
            for line in batch.texts if isinstance(batch, Lines) else ():
                if not FRAME.search(line):
                    continue
                try:
                    where, message = decode_frame(line)
                    topic = topics.of_device(*where)
                    if topic not in latest and len(latest) == 2 * _MOST_BOARDS:  # a snapshot and its evidence
                        raise Refusal(f"more than {_MOST_BOARDS} boards share this line")
                except Refusal as error:
                    refused += 1
                    if refused.bit_count() == 1:  # the 1st, 2nd, 4th and so on
                        log.warning("%d frames refused so far; the last: %s", refused, error)
                    continue
                latest[topic] = message
                if where.kind == topics.SNAPSHOT and topic not in echoes:
                    echoes[topic] = Echo(link, topic)
                link.send(topic, message)
            for echo in echoes.values():
                echo.check(time.monotonic())
            if stop.is_set():
                break
        _wait_for_delivery(link, list(echoes.values()), stop)


def _wait_for_delivery(link: Link, echoes: list[Echo], stop: threading.Event) -> None:
    while not (link.flush(1) and all(echo.is_heard for echo in echoes)) and not stop.wait(0.05):
        for echo in echoes:
            echo.check(time.monotonic())
        for problem in filter(None, [link.permanent_problem, *(echo.denial for echo in echoes)]):
            raise Refusal(f"the last snapshot was not delivered: {problem.text}")
