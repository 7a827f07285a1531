"""Sends the notices through Apprise. They wait in the database, so they outlast a failure and a restart."""

import hashlib
import logging
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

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
    url: str
    name: str  # with no secret in it
    retry_seconds: float = 0.0  # 0 while it works
    next_try_at: float = 0.0

    @property
    def key(self) -> str:
        return hashlib.sha256(self.url.encode()).hexdigest()[:12]

    def send(self, title: str, body: str) -> bool:
        import apprise  # slow to load

        return bool(apprise.Apprise(self.url).notify(body, title, body_format=apprise.NotifyFormat.TEXT))


def _target(number: int, url: str) -> _Target:
    import apprise

    logging.getLogger("apprise").setLevel(logging.WARNING)
    service = apprise.Apprise.instantiate(url)
    if not service:
        raise Refusal(f"URL {number} under [notify] is none that Apprise knows; docs/alarms.md has examples")
    return _Target(url, f"notice target {number} ({service.service_name})")


class Notifier:
    """Runs while used as a context manager."""

    def __init__(self, host: Host, urls: Sequence[str]) -> None:
        self._host = host
        self._targets = [_target(number, url) for number, url in enumerate(urls, 1)]
        self._stop = threading.Event()

    def __enter__(self) -> Self:
        self._thread = self._host.threads.start("notices", self._keep_sending)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(timeout=3)  # a target that hangs must not hold up the exit

    @property
    def problems(self) -> list[str]:
        return [f"The {each.name} fails; its notices wait" for each in self._targets if each.retry_seconds]

    def test(self) -> dict[str, bool]:
        """Whether each target took a test message."""
        return {target.name: target.send("modeswarm: test", "Notices will reach you here.") for target in self._targets}

    def _keep_sending(self) -> None:
        while not self._stop.wait(_LOOK_SECONDS):
            for target in self._targets:
                try:
                    if time.monotonic() >= target.next_try_at:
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
        target.next_try_at = time.monotonic() + target.retry_seconds
