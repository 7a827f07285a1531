"""When a snapshot is worth its bytes."""

import random

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.recognise import unfamiliarity
from modeswarm_edge.values import Summary
from modeswarm_edge.wire import Snapshot

_GROWTH = 1.05
_NOTABLE = 20  # samples


class Pacer:
    def __init__(self, settings: config.Publish) -> None:
        self._settings = settings
        self._wait = min(1.0, settings.interval)  # doubles, so that a new device shows at once
        self._next = self._sent_at = -np.inf
        self._sent: Snapshot | None = None
        self._asked = False

    def ask(self, now: float) -> None:
        """The host wants a snapshot whatever has changed; jitter keeps a fleet from answering at once."""
        if not self._asked:
            self._asked, self._next = True, now + random.uniform(0, self._settings.interval)

    def due(self, now: float) -> bool:
        return now >= self._next

    def admit(self, snapshot: Snapshot, paused: bool, now: float) -> bool:
        """Say whether to send it, and set the time of the next look."""
        self._next = now + self._wait * random.uniform(0.8, 1.2)
        self._wait = min(2 * self._wait, self._settings.interval)
        if self._sent and not self._asked:
            if snapshot.samples == self._sent.samples:
                return False
            stale = paused or now - self._sent_at > self._settings.heartbeat
            grown = snapshot.samples >= _GROWTH * self._sent.samples
            if not (stale or grown or _news(snapshot.summary, self._sent.summary)):
                return False
        self._sent, self._sent_at, self._asked = snapshot, now, False
        return True


def _news(now: Summary, before: Summary) -> bool:
    """Has a region without precedent gathered weight?"""
    notable = now.prototypes[now.weights * (1 - now.leaps) >= _NOTABLE]
    known = before.weights * (1 - before.leaps) >= _NOTABLE
    if not known.any():
        return len(notable) > 0
    spreads = np.maximum(before.spreads[known], now.jitters)
    return bool((unfamiliarity(notable, before.prototypes[known], spreads) > 1).any())
