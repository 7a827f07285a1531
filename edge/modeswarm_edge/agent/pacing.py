"""When a snapshot is worth its bytes."""

import random

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.judging.recognise import unfamiliarity
from modeswarm_edge.protocol.snapshot import Snapshot
from modeswarm_edge.protocol.summary import Summary

_NOTABLE_GROWTH = 1.05  # of the samples since the last snapshot
_SETTLED_SAMPLES = 20  # in a prototype, before its region counts as visited


class Pacer:
    def __init__(self, settings: config.Publish) -> None:
        self._settings = settings
        self._wait = min(1.0, settings.interval)  # doubles, so that a new device shows at once
        self._next_look = -np.inf
        self._sent: Snapshot | None = None
        self._sent_at = -np.inf
        self._asked = False

    def ask(self, now: float) -> None:
        """The host wants a snapshot whatever has changed. A random delay keeps a fleet from answering at once."""
        if not self._asked:
            self._asked = True
            self._next_look = now + random.uniform(0, self._settings.interval)

    def due(self, now: float) -> bool:
        return now >= self._next_look

    def admit(self, snapshot: Snapshot, *, source_paused: bool, now: float) -> bool:
        """Say whether to send it, and set the time of the next look."""
        self._next_look = now + self._wait * random.uniform(0.8, 1.2)
        self._wait = min(2 * self._wait, self._settings.interval)
        if self._sent and not self._asked:
            if snapshot.samples == self._sent.samples:
                return False
            heartbeat_due = now - self._sent_at > self._settings.heartbeat
            grown = snapshot.samples >= _NOTABLE_GROWTH * self._sent.samples
            if not (source_paused or heartbeat_due or grown or _has_new_region(snapshot.summary, self._sent.summary)):
                return False
        self._sent = snapshot
        self._sent_at = now
        self._asked = False
        return True


def _settled(summary: Summary) -> np.ndarray:
    return summary.weights * (1 - summary.leaps) >= _SETTLED_SAMPLES


def _has_new_region(now: Summary, before: Summary) -> bool:
    visited = now.prototypes[_settled(now)]
    known = _settled(before)
    if not known.any():
        return len(visited) > 0
    spreads = np.maximum(before.spreads[known], now.jitters)
    return bool((unfamiliarity(visited, before.prototypes[known], spreads) > 1).any())
