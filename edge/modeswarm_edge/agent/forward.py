"""Forwards the framed snapshots of boards that have a serial line and no network."""

import logging
import threading
from contextlib import closing

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.mqtt.link import Link
from modeswarm_edge.parsing.table import Lines
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.frame import FRAME, decode_frame
from modeswarm_edge.sources.addresses import transport_for

log = logging.getLogger(__name__)

_MOST_BOARDS = 256


def forward(address: str, settings: config.Config, stop: threading.Event) -> None:
    latest: dict[str, bytes] = {}  # by topic
    refused = 0

    def repeat(*_: object) -> None:
        for topic, message in list(latest.items()):
            link.send(topic, message)

    link = Link(settings.broker, [topics.RESEND], receive=repeat, on_connect=repeat)
    with link, closing(transport_for(address, settings.source, may_grow=False).batches()) as batches:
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
                link.send(topic, message)
            if stop.is_set():
                break
        while not link.flush(1) and not stop.is_set():
            if problem := link.permanent_problem:
                raise Refusal(f"the last snapshot was not delivered: {problem.text}")
