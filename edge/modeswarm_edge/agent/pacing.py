"""When a snapshot is worth its bytes."""

import random

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.judging.recognise import unfamiliarity
from modeswarm_edge.protocol.snapshot import Snapshot
from modeswarm_edge.protocol.summary import Summary

_NOTABLE_GROWTH = 1.05  # of the samples since the last snapshot
_SETTLED_GROWTH = 1.2  # the same, after the first day
_DAY = 86_400.0
_HEARTBEAT_SECONDS = 3600.0  # a host that gets no journal estimates the hours from snapshots
_HEARTBEAT_BESIDE_JOURNAL = _DAY
_PAUSE_SHARE = 0.05  # of the run so far, between two snapshots that a pause causes: some sensors pause all day
_FLOOD_VALUES = 1000  # in one block: the source has rows in store, and is read as fast as can be
_FLOOD_SECONDS = 0.5  # without such a block, after which the source has been caught up with
_LONGEST_FLOOD_SECONDS = 30.0
_SETTLED_SAMPLES = 20  # in a prototype, before its region counts as visited


class Pacer:
    def __init__(self, settings: config.Publish, now: float = 0.0) -> None:
        self._began_at = now
        self._settings = settings
        self._wait = min(1.0, settings.interval)  # doubles, so that a new device shows at once
        self._next_look = -np.inf
        self._sent: Snapshot | None = None
        self._sent_at = -np.inf
        self._asked = False
        self._has_large_block = False
        self._flooded_at = -np.inf

    def note_block(self, values: int) -> None:
        self._has_large_block |= values >= _FLOOD_VALUES

    def is_flooded(self, now: float) -> bool:
        """Whether the run is still reading the rows that the source had in store at its start."""
        if self._has_large_block:
            self._has_large_block = False
            self._flooded_at = now
        return now - self._flooded_at < _FLOOD_SECONDS and now - self._began_at < _LONGEST_FLOOD_SECONDS

    def ask(self, now: float) -> None:
        """Note that the host wants a snapshot in any case. A random delay keeps a fleet from answering at once."""
        if not self._asked:
            self._asked = True
            self._next_look = now + random.uniform(0, self._settings.interval)

    def due(self, now: float) -> bool:
        return now >= self._next_look

    def admit(self, snapshot: Snapshot, *, source_paused: bool, now: float, has_journal: bool = False) -> bool:
        """Say whether to send it, and set the time of the next look."""
        self._next_look = now + self._wait * random.uniform(0.8, 1.2)
        self._wait = min(2 * self._wait, self._settings.interval)
        if self._sent and not self._asked:
            if snapshot.samples == self._sent.samples:
                return False
            age, silence = now - self._began_at, now - self._sent_at
            heartbeat = self._settings.heartbeat or (_HEARTBEAT_BESIDE_JOURNAL if has_journal else _HEARTBEAT_SECONDS)
            is_due = silence > heartbeat or (source_paused and silence > _PAUSE_SHARE * age)
            grown = snapshot.samples >= (_NOTABLE_GROWTH if age < _DAY else _SETTLED_GROWTH) * self._sent.samples
            if not (is_due or grown or _has_new_region(snapshot.summary, self._sent.summary)):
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
