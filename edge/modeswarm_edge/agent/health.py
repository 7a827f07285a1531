"""Tells a silent sensor from a stuck one and from one whose lines are refused. Offline is the broker's last will."""

from collections.abc import Sequence

import numpy as np

from modeswarm_edge.values import Channel

OK, SILENT, STUCK, REFUSING = "ok", "silent", "stuck", "refusing"
OFFLINE, FINISHED = "offline", "finished"  # the second, where a file was read to its end
_STUCK_AFTER = 300  # samples, or this many of the channel's usual gaps between changes
_LIVELY = 30  # changes; a switch or a constant is never stuck


class Health:
    def __init__(self, silence: float, now: float) -> None:
        self._silence, self._heard = silence, now
        self._gap = 0.0  # the usual time between readings
        self._fresh = self._rejected = self._samples = 0
        self._refused_share = 0.0
        self._last = self._changes = self._changed_at = np.empty(0)
        self._rests = np.empty(0)  # a value that each channel long stayed at and then left

    def note(self, rows: np.ndarray, fresh: int, rejected: int, now: float) -> None:
        """`fresh` and `rejected` are the reader's running counts of lines."""
        good, bad = fresh - self._fresh, rejected - self._rejected
        self._fresh, self._rejected = fresh, rejected
        if good + bad:
            self._gap += 0.2 * (now - self._heard - self._gap)
            self._heard = now
            self._refused_share += (1 - 0.9 ** (good + bad)) * (bad / (good + bad) - self._refused_share)
        if len(rows):
            if not self._samples:
                self._last, (self._changes, self._changed_at) = rows[0], np.zeros((2, rows.shape[1]))
                self._rests = np.full(rows.shape[1], np.nan)
            changed = rows != np.vstack([self._last, rows[:-1]])
            woken = changed.any(axis=0) & (self._samples - self._changed_at > _STUCK_AFTER)
            self._rests = np.where(woken, self._last, self._rests)
            self._samples += len(rows)
            self._changes += changed.sum(axis=0)
            self._changed_at = np.where(changed.any(0), self._samples - changed[::-1].argmax(0), self._changed_at)
            self._last = rows[-1]

    def paused(self, now: float, seconds: float = 2.0) -> bool:
        return now - self._heard > max(seconds, 5 * self._gap)

    def verdict(self, channels: Sequence[Channel], now: float) -> tuple[str, str]:
        """The state, and what it is about."""
        if self.paused(now, self._silence):
            return SILENT, "no line from the sensor"
        if self._refused_share > 0.5:
            return REFUSING, "most lines are refused; see `modeswarm-edge probe`"
        still = self._samples - self._changed_at
        usual_gap = self._changed_at / np.maximum(self._changes, 1)
        stuck = (self._changes >= _LIVELY) & (still > _STUCK_AFTER * usual_gap) & (self._last != self._rests)
        if self._samples > _STUCK_AFTER and not self._changes.any():
            stuck[:] = True
        if stuck.any():
            return STUCK, "no change in " + ", ".join(channels[c].name for c in np.flatnonzero(stuck)[:5])
        return OK, ""
