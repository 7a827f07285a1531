"""Asks a gateway for the readings that the user looks at. Any thread may ask."""

import secrets
from concurrent.futures import Future
from contextlib import suppress

import msgspec

from modeswarm_edge.errors import Refusal
from modeswarm_edge.mqtt.link import Link, Message
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.readings import Ask, Readings, decode_readings

_ANSWER_SECONDS = 4.0


class Fetcher:
    def __init__(self) -> None:
        self._waiting: dict[tuple[str, int], Future[Readings]] = {}  # by the topic and the number of the answer

    def fetch(self, link: Link, group: str, device: str, start: float, end: float) -> Readings | None:
        """None if no answer comes in time."""
        ask = Ask(1, secrets.randbits(32), min(start, 1e11), min(end, 1e11))
        key = topics.of_device(group, device, topics.READINGS), ask.number
        self._waiting[key] = answer = Future[Readings]()
        try:
            link.send(topics.of_device(group, device, topics.ASK), msgspec.json.encode(ask), retain=False)
            return answer.result(_ANSWER_SECONDS)
        except TimeoutError:
            return None
        finally:
            self._waiting.pop(key, None)

    def take(self, message: Message) -> None:
        with suppress(Refusal, KeyError):
            readings = decode_readings(message.payload)
            self._waiting.pop((message.topic, readings.number)).set_result(readings)
