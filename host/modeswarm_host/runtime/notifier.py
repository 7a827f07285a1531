"""Sends the notices through Apprise. They wait in the database, so they outlast a failure and a restart."""

import copy
import hashlib
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from modeswarm_edge.errors import Refusal
from modeswarm_host.fleet.notices import message_of
from modeswarm_host.runtime.host import Host

log = logging.getLogger(__name__)

_LOOK_SECONDS = 1.0
_GATHER_SECONDS = 3.0  # of quiet before a message goes, so that a fleet-wide event is one message
_LONGEST_GATHER_SECONDS = 60.0
_FIRST_RETRY_SECONDS = 5.0
_LONGEST_RETRY_SECONDS = 900.0


@dataclass
class _Target:
    service: Any  # of Apprise
    key: str  # by which the database knows what it has had
    name: str  # with no secret in it
    retry_seconds: float = 0.0  # 0 while it works

    def send(self, title: str, body: str) -> bool:
        import apprise  # slow to load

        return bool(apprise.Apprise(self.service).notify(body, title, body_format=apprise.NotifyFormat.TEXT))


def _targets(number: int, url: str) -> Iterator[_Target]:
    """Yield a target for each recipient, so that a dead one does not have the others told again."""
    import apprise

    logging.getLogger("apprise").setLevel(logging.WARNING)
    service: Any = apprise.Apprise.instantiate(url)
    if not service:
        raise Refusal(f"URL {number} under [notify] is none that Apprise knows; docs/alarms.md has examples")
    service.overflow_mode = apprise.OverflowMode.SPLIT  # otherwise a chat refuses a long message, again and again
    name = f"notice target {number} ({service.service_name})"
    listed = "topics" if hasattr(service, "topics") else "targets"
    if not isinstance(recipients := getattr(service, listed, None), list) or len(recipients) < 2:
        yield _Target(service, _digest(url), name)
        return
    for place, address in enumerate(recipients, 1):
        own = copy.copy(service)
        setattr(own, listed, [address])
        yield _Target(own, _digest(f"{url} {address}"), f"address {place} of {name}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


class Notifier:
    """Sends the waiting notices to each target, while it is used as a context manager."""

    def __init__(self, host: Host, urls: Sequence[str]) -> None:
        self._host = host
        self._targets = [target for number, url in enumerate(urls, 1) for target in _targets(number, url)]
        self._stop = threading.Event()

    def __enter__(self) -> Self:
        # One each, so that a slow target delays no other.
        self._threads = [
            self._host.threads.start(each.name, partial(self._keep_sending, each)) for each in self._targets
        ]
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join(timeout=1)  # a target that hangs must not hold up the exit

    @property
    def problems(self) -> list[str]:
        return [f"The {each.name} fails; its notices wait" for each in self._targets if each.retry_seconds]

    def test(self) -> dict[str, bool]:
        """Send each target a test message, and return whether it took it."""
        return {target.name: target.send("modeswarm: test", "Notices will reach you here.") for target in self._targets}

    def _keep_sending(self, target: _Target) -> None:
        while not self._stop.wait(target.retry_seconds or _LOOK_SECONDS):
            try:
                self._send_waiting(target)
            except Exception:  # the next look tries again
                log.exception("notices could not be sent")
                self._back_off(target)

    def _send_waiting(self, target: _Target) -> None:
        now = time.time()
        waiting = self._host.query(lambda state: state.database.notices.waiting(target.key, now))
        ages = [now - notice.due for notice in waiting]
        if not waiting or (min(ages) < _GATHER_SECONDS and max(ages) < _LONGEST_GATHER_SECONDS):
            return
        if target.send(*message_of([notice.text for notice in waiting])):
            numbers = [notice.id for notice in waiting]
            self._host.query(lambda state: state.database.notices.mark_sent(target.key, numbers, now))
            target.retry_seconds = 0.0
        else:
            self._back_off(target)

    def _back_off(self, target: _Target) -> None:
        target.retry_seconds = min(2 * target.retry_seconds or _FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)
