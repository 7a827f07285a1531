"""Reads a first snapshot back as proof of delivery, since an MQTT 3.1.1 broker acknowledges even what it denies."""

import logging

from modeswarm_edge.mqtt.link import Link, LinkProblem

log = logging.getLogger(__name__)

_ECHO_SECONDS = 5.0


class Echo:
    def __init__(self, link: Link, topic: str) -> None:
        self.is_heard = False
        self.denial: LinkProblem | None = None
        self._link = link
        self._topic = topic
        self._awaited_since: float | None = None
        link.subscribe(topic)

    def hear(self) -> None:
        self.is_heard = True
        self.denial = None
        self._link.unsubscribe(self._topic)

    def check(self, now: float) -> None:
        """Note a denial if the broker took the snapshot some seconds ago, and has not passed it on."""
        if self.is_heard or not self._link.has_delivered(self._topic):
            self._awaited_since = None
        elif self._awaited_since is None:
            self._awaited_since = now
        elif now - self._awaited_since > _ECHO_SECONDS and not self.denial:
            cause = f"the topic {self._topic} is denied, or the snapshot is too large"
            cure = "check the broker's ACL (read and write) and message_size_limit"
            text = f"{self._link.name} took a snapshot but does not pass it on: {cause}; {cure}"
            log.warning("%s", text)
            self.denial = LinkProblem(text, permanent=True)
