"""Tells a silent sensor from a stuck one and from one whose lines are refused. Offline is the broker's last will."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.status import Health
from modeswarm_edge.rows.block import Block

_STUCK_AFTER = 300  # samples, or this many of the channel's usual gaps between changes
_LIVELY_CHANGES = 30  # a channel with fewer is a switch or a constant, and is never stuck
_PAUSE_SECONDS = 2.0
_REFUSING_FROM = 0.5  # share of the lines
_REFUSING_UNTIL = 0.2
_LONGEST_CALM_SECONDS = 3600.0
_DROPS_SHOW_SECONDS = 600.0
_SILENT_INTERVALS = 5
_FIRST_PATIENCE = 65  # times `silence`, so that by default an hourly sensor can show its pace


class Patience:
    """Learns how long a sensor is usually silent between two readings, or between two bursts of them."""

    def __init__(self, least_silence: float, gaps: Sequence[float] = ()) -> None:
        self.least_silence = least_silence
        self._heard_at: float | None = None
        self._span = 0.0  # seconds since the last entry in `gaps`
        self._longest = 0.0  # gap in that span
        self.gaps = deque(gaps, maxlen=5)  # the longest of each span of `least_silence` or more

    def note(self, now: float) -> None:
        gap, self._heard_at = 0.0 if self._heard_at is None else now - self._heard_at, now
        self._span, self._longest = self._span + gap, max(self._longest, gap)
        if self._span >= self.least_silence:
            self.gaps.append(self._longest)
            self._span = self._longest = 0.0

    @property
    def longest_silence(self) -> float:
        """Return the seconds after which the sensor is overdue. A single outage does not lengthen them."""
        if not self.gaps:
            return _FIRST_PATIENCE * self.least_silence
        return max(self.least_silence, _SILENT_INTERVALS * sorted(self.gaps)[-2 if len(self.gaps) > 2 else -1])


class _Stillness:
    """Tracks how long each channel has kept its value, and how often it used to change."""

    def __init__(self, first_row: np.ndarray) -> None:
        self._samples = 0
        self._last = first_row
        self._changes = np.zeros(len(first_row))
        self._changed_at = np.zeros(len(first_row))  # as a sample count
        self._resting_value = np.full(len(first_row), np.nan)  # one that it long stayed at, and then left

    def note(self, rows: np.ndarray) -> None:
        changed = rows != np.vstack([self._last, rows[:-1]])
        has_changed = changed.any(axis=0)
        was_still = self._samples - self._changed_at > _STUCK_AFTER
        self._resting_value = np.where(has_changed & was_still, self._last, self._resting_value)
        self._samples += len(rows)
        self._changes += changed.sum(axis=0)
        self._changed_at = np.where(has_changed, self._samples - changed[::-1].argmax(axis=0), self._changed_at)
        self._last = rows[-1].copy()

    def stuck(self) -> np.ndarray:
        if self._samples > _STUCK_AFTER and not self._changes.any():
            return np.ones(len(self._last), bool)
        usual_gap = self._changed_at / np.maximum(self._changes, 1)
        overdue = self._samples - self._changed_at > _STUCK_AFTER * usual_gap
        return (self._changes >= _LIVELY_CHANGES) & overdue & (self._last != self._resting_value)


class HealthMonitor:
    def __init__(self, patience: Patience, now: float, is_new: bool = True) -> None:
        """Start to watch a sensor. One that `is_new` has never sent a line, and may be wired wrongly."""
        self._patience = patience
        self._first_wait = patience.least_silence if is_new else np.inf
        self._heard_at = now
        self._usual_interval = 0.0
        self._lines_read = 0
        self._lines_refused = 0
        self._lines_dropped = 0
        self._dropped_at = -np.inf
        self._refused_share = 0.0  # of about the last ten lines
        self._refusing_until = -np.inf
        self._calm_seconds = 1.0  # that end a spell of refusing. They grow with each relapse, so that it cannot flap.
        self._stillness: _Stillness | None = None
        self._unusable_since: float | None = None  # rows have come since then, and none was whole

    def forget_readings(self) -> None:
        """Forget how long the channels have been still, as the next rows may have other channels."""
        self._stillness = None

    def restart_totals(self) -> None:
        """Reset the totals of lines, as a source that is opened again counts from 0."""
        self._lines_read = self._lines_refused = self._lines_dropped = 0

    def note(self, block: Block, *, lines_read: int, lines_refused: int, now: float) -> None:
        """Take note of a block of rows. The counts of lines are running totals."""
        refused = lines_refused - self._lines_refused
        lines = lines_read - self._lines_read + refused
        self._lines_read = lines_read
        self._lines_refused = lines_refused
        if lines:
            self._usual_interval += 0.2 * (now - self._heard_at - self._usual_interval)
            self._heard_at, self._first_wait = now, np.inf
            self._patience.note(now)
            self._refused_share += (1 - 0.9**lines) * (refused / lines - self._refused_share)
            self._note_refusing(now)
        rows = block.only_usable().rows
        if len(rows := rows[~np.isnan(rows).any(axis=1)]):
            self._stillness = self._stillness or _Stillness(rows[0])
            self._stillness.note(rows)
            self._unusable_since = None
        elif len(block.rows) and self._unusable_since is None:
            self._unusable_since = now

    def note_drops(self, lines_dropped: int, now: float) -> None:
        """Take note of the source's running total of dropped lines.

        Whose they were is unknown, so every device of the source says so.
        """
        if lines_dropped > self._lines_dropped:
            self._lines_dropped, self._dropped_at = lines_dropped, now

    def _note_refusing(self, now: float) -> None:
        calm_for = now - self._refusing_until
        if self._refused_share > (_REFUSING_FROM if calm_for > 0 else _REFUSING_UNTIL):
            if calm_for > 0:
                is_relapse = calm_for < _LONGEST_CALM_SECONDS
                self._calm_seconds = min(4 * self._calm_seconds, _LONGEST_CALM_SECONDS) if is_relapse else 1.0
            self._refusing_until = now + max(self._calm_seconds, 2 * self._usual_interval)

    def paused(self, now: float) -> bool:
        return now - self._heard_at > max(_PAUSE_SECONDS, _SILENT_INTERVALS * self._usual_interval)

    def diagnose(self, channels: Sequence[Channel], now: float, problem: str = "") -> tuple[Health, str]:
        """Return the health, and what it is about. `problem` is what the source knows of its silence."""
        silence = min(self._first_wait, self._patience.longest_silence)
        if now - self._heard_at > silence or (problem and self.paused(now)):
            return Health.SILENT, problem or "no line from the sensor"
        if self._unusable_since is not None and self._heard_at - self._unusable_since > silence:
            return (
                Health.REFUSING,
                problem or "a channel has no value, so nothing is learned; the gateway's log names it",
            )
        if now - self._dropped_at < _DROPS_SHOW_SECONDS:
            return Health.REFUSING, "messages come faster than the gateway can read them, and some were dropped"
        if now <= self._refusing_until:
            return Health.REFUSING, "many lines are refused; see `modeswarm-edge probe`"
        if self._stillness and (stuck := np.flatnonzero(self._stillness.stuck())).size:
            return Health.STUCK, "no change in " + ", ".join(channels[c].name for c in stuck[:5])
        return Health.OK, ""
