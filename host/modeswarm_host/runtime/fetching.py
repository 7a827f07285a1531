"""Asks a gateway about its archive, and waits for the answer. Any thread may ask."""

import secrets
import threading
from concurrent.futures import Future
from contextlib import suppress

import msgspec

from modeswarm_edge.errors import Refusal
from modeswarm_edge.mqtt.link import Link, Message
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.questions import ANSWER, Answer, Ask, decode_answer
from modeswarm_edge.protocol.readings import Readings, decode_readings


class Fetcher:
    def __init__(self) -> None:
        self._waiting: dict[tuple[str, int], Future[Readings | Answer]] = {}  # by the answer's topic and number
        self._turns: dict[str, threading.Lock] = {}  # by topic; a gateway works on a device's latest question only

    def fetch(self, link: Link, group: str, device: str, ask: Ask, seconds: float) -> Readings | Answer | None:
        """Return None if no answer comes within so many seconds."""
        ask.number = secrets.randbits(32)
        topic = topics.of_device(group, device, topics.READINGS)
        turn = self._turns.setdefault(topic, threading.Lock())
        if not turn.acquire(timeout=seconds):
            return None
        self._waiting[topic, ask.number] = answer = Future[Readings | Answer]()
        try:
            link.send(topics.of_device(group, device, topics.ASK), msgspec.json.encode(ask), retain=False)
            return answer.result(seconds)
        except TimeoutError:
            return None
        finally:
            self._waiting.pop((topic, ask.number), None)
            turn.release()

    def take(self, message: Message) -> None:
        with suppress(Refusal, KeyError):
            is_answer = message.payload.startswith(ANSWER.magic)
            answer = decode_answer(message.payload) if is_answer else decode_readings(message.payload)
            self._waiting.pop((message.topic, answer.number)).set_result(answer)
