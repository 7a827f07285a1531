"""The stays and alarms that the host has yet to confirm. It is bounded, does no I/O, and is told the time."""

import logging
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from modeswarm_edge.judging.stays import summed, summed_by
from modeswarm_edge.protocol.journal import UNASKED, Alarm, Batch, Receipt, Stay

log = logging.getLogger(__name__)

HOUR = 3600.0
STAYS_AN_HOUR = 60  # that are kept one by one; the rest of such an hour is summed
MOST_STAYS = 5_000
MOST_ALARMS = 500
_BATCH_BYTES = 30_000
_CLOCK_SECONDS = 5.0  # an error of the clock that is worth mending, and the longest round trip that can show one
_FIRST_RETRY_SECONDS = 5.0
_LONGEST_RETRY_SECONDS = 900.0
_LONGEST_WAIT_SECONDS = 3600.0  # before new stays are sent, unless the host asks
_NOTABLE_JUMP_SECONDS = 60.0
_WAIT_SHARE = 0.05  # of the time that the agent has run, so that a new device's hours show at once


@dataclass
class Entries:
    stays: list[Stay] = field(default_factory=list)
    alarms: list[Alarm] = field(default_factory=list)
    latest: float = 0.0  # the end of the latest stay, confirmed ones included
    is_misdated: bool = False  # or may be: some were timed by a clock that the host never checked


@dataclass(frozen=True)
class _Sent:
    number: int
    at: float
    stays: list[Stay]  # the closed ones in it
    alarms: list[Alarm]  # the ended ones in it
    is_whole: bool


class Journal:
    """This run's entries are on the steady clock, or the source's own, and get their true times as they leave.

    So those of a Pi that booted with no clock are right, once the host's first receipt has told the time.
    """

    def __init__(self, earlier: Entries, interval: float, now: float, instance: str = "") -> None:
        self._instance = instance
        self.channels: list[str] = []
        self.has_own_dates = False  # the source's, which are never corrected
        self.has_heard_host = False
        self.longest_wait = _LONGEST_WAIT_SECONDS
        self._earlier = earlier  # from other runs, with their true times
        self._own = Entries()
        self._open_stay: Stay | None = None
        self._busy_sums: list[Stay] = []  # of this hour, after its first stays
        self._hour = (0.0, 0)  # the latest, and its stays so far
        self._correction = 0.0
        self._interval = interval
        self._began_at = now
        self._sent: _Sent | None = None
        self._has_news = True
        self._send_at = now
        self._retry_seconds = _FIRST_RETRY_SECONDS
        self._alarm_states: list[tuple] = []

    @property
    def is_delivered(self) -> bool:
        return not self._has_news and not self._sent

    @property
    def clock_error(self) -> float:
        """What is added to the steady clock, to get the true time."""
        return self._correction

    def take_channels(self, names: list[str]) -> None:
        """Those of the stays' means. If they have changed, the means of the waiting stays no longer apply."""
        if self.channels and names != self.channels:
            self.note_stays([self._open_stay] if self._open_stay else [], still_open=None)
            for stay in (*self._earlier.stays, *self._own.stays, *self._busy_sums):
                stay.means = []
        self.channels = names

    def note_stays(self, closed: Sequence[Stay], still_open: Stay | None) -> None:
        for stay in closed:
            hour = stay.start // HOUR
            self._hour = hour, 1 + self._hour[1] * (hour == self._hour[0])
            sums = self._busy_sums[0] if self._busy_sums else None
            goes_on = sums and sums.fingerprint == stay.fingerprint and 0 <= stay.start - sums.end + 1e-3 < HOUR
            is_summed = self._hour[1] > STAYS_AN_HOUR and stay.end <= (hour + 1) * HOUR
            if not (is_summed and goes_on):
                self._own.stays += self._busy_sums
                self._busy_sums = []
            if is_summed:
                self._busy_sums = summed([*self._busy_sums, stay])
            else:
                self._own.stays.append(stay)
        self._open_stay = still_open
        self._has_news = True
        _bound(self._own)

    def note_alarms(self, started: Sequence[Alarm], now: float) -> bool:
        """Returns whether one has started, ended or changed its reason. That is sent at once."""
        self._own.alarms += started
        _bound(self._own)
        if self._states_of_alarms() == self._alarm_states:
            return False
        self._alarm_states = self._states_of_alarms()
        self.hurry(now)
        return True

    def hurry(self, now: float) -> None:
        self._has_news = True
        self._send_at = min(self._send_at, now + 1 if self._sent else now)

    def follow_system_clock(self, error: float) -> None:
        """`error` is the system's time less the steady clock's. It counts until the host has told the time."""
        if not self.has_heard_host:
            if abs(error - self._correction) > _CLOCK_SECONDS:
                self._correction = error
            # A Pi boots with an old date. Its new hours must not be laid over the ones that it has told.
            self._correction = max(self._correction, self._earlier.latest - self._began_at)

    def due_batch(self, now: float) -> bytes | None:
        """The first is empty, and only asks for the time."""
        if now < self._send_at or self.is_delivered:
            return None
        waiting = self._waiting() if self.has_heard_host else []
        batch = Batch(version=1, number=secrets.randbits(31), channels=self.channels, instance=self._instance)
        size = 0
        count = 0
        for _, as_sent in waiting:
            goes_with_last = isinstance(as_sent, Stay) and batch.stays and as_sent.start == batch.stays[-1].start
            if size > _BATCH_BYTES and not goes_with_last:
                break
            if isinstance(as_sent, Alarm):
                batch.alarms.append(as_sent)
            elif not batch.stays or as_sent.fingerprint == batch.fingerprint:
                batch.fingerprint = as_sent.fingerprint
                batch.stays.append(replace(as_sent, fingerprint=0))
            else:
                break
            size += len(msgspec.json.encode(as_sent))
            count += 1
        batch.is_whole = self.has_heard_host and count == len(waiting)
        growing = {id(stay) for stay in (*self._busy_sums, self._open_stay)}
        entries = [entry for entry, _ in waiting[:count]]
        self._sent = _Sent(
            batch.number,
            now,
            stays=[entry for entry in entries if isinstance(entry, Stay) and id(entry) not in growing],
            alarms=[entry for entry in entries if isinstance(entry, Alarm) and entry.end is not None],
            is_whole=batch.is_whole,
        )
        self._has_news = False
        self._send_at = now + self._retry_seconds
        self._retry_seconds = min(2 * self._retry_seconds, _LONGEST_RETRY_SECONDS)
        return msgspec.json.encode(batch)

    def take_receipt(self, receipt: Receipt, now: float) -> None:
        sent = self._sent
        if receipt.number == UNASKED and not sent:
            self._send_at = now
        if not sent or receipt.number != sent.number:
            return
        if now - sent.at < _CLOCK_SECONDS:
            self._set_clock(receipt.time - now)
        confirmed = {id(entry) for entry in (*sent.stays, *sent.alarms)}
        for entries in (self._earlier, self._own):
            entries.stays = [stay for stay in entries.stays if id(stay) not in confirmed]
            entries.alarms = [alarm for alarm in entries.alarms if id(alarm) not in confirmed]
        is_urgent = not sent.is_whole or self._send_at <= max(sent.at, now) + 1
        self._alarm_states = self._states_of_alarms()
        self._sent = None
        self._has_news |= not sent.is_whole
        self._retry_seconds = _FIRST_RETRY_SECONDS
        wait = min(max(self._interval, _WAIT_SHARE * (now - self._began_at)), self.longest_wait)
        self._send_at = now if is_urgent else now + wait

    def _set_clock(self, error: float) -> None:
        jump = abs(error - self._correction)
        # The host knows an alarm by its start, which must not move once it has been sent.
        if jump > _CLOCK_SECONDS and not (self.has_heard_host and self._own.alarms):
            if self.has_heard_host and jump > _NOTABLE_JUMP_SECONDS and not self.has_own_dates:
                log.warning("the host's clock has moved by %.0f s, so the hours around now may be off by as much", jump)
            self._correction = error
        if self._earlier.is_misdated:
            log.warning("an earlier run never heard the host's time, so its hours and alarms may be misdated")
            _move_before(self._earlier, self._began_at + self._correction)
        self.has_heard_host = True

    def to_keep(self) -> Entries:
        """For the next run, in which an alarm that is open now has ended with the latest sample."""
        kept = Entries()
        for entry, as_sent in self._waiting():
            if isinstance(as_sent, Stay):
                kept.stays.append(as_sent)
            elif as_sent.end is None:
                lasted = self._open_stay.end - entry.start if self._open_stay else 0
                kept.alarms.append(replace(as_sent, end=as_sent.start + max(lasted, 0)))
            else:
                kept.alarms.append(as_sent)
        is_own_timed = bool(self._open_stay) and not self.has_own_dates
        kept.latest = kept.stays[-1].end if is_own_timed else self._earlier.latest
        kept.is_misdated = self._earlier.is_misdated or (is_own_timed and not self.has_heard_host)
        _bound(kept)
        return kept

    def _states_of_alarms(self) -> list[tuple]:
        """A reading that grows worse is news once it is twice as bad."""
        return [(alarm.start, alarm.end, alarm.kind, int(alarm.severity).bit_length()) for alarm in self._own.alarms]

    def _waiting(self) -> list[tuple[Stay | Alarm, Stay | Alarm]]:
        """Each entry, and the same with its true times. Open alarms come last, so that a whole batch has them."""
        shift = 0.0 if self.has_own_dates else self._correction
        growing = [*self._busy_sums, *([self._open_stay] if self._open_stay else [])]
        ended = [alarm for alarm in self._own.alarms if alarm.end is not None]
        still_open = [alarm for alarm in self._own.alarms if alarm.end is None]
        earlier: list[Stay | Alarm] = [*self._earlier.alarms, *self._earlier.stays]
        own: list[Stay | Alarm] = [*ended, *self._own.stays, *growing, *still_open]
        return [(entry, entry) for entry in earlier] + [(entry, _shifted(entry, shift)) for entry in own]


def _shifted(entry: Any, shift: float) -> Any:
    """With no more digits than are worth their bytes."""
    start = round(entry.start + shift, 3)
    if isinstance(entry, Alarm):
        end = None if entry.end is None else round(entry.end + shift, 3)
        return replace(entry, start=start, end=end, centre=_short(entry.centre), spread=_short(entry.spread))
    end = round(entry.end + shift, 3)
    seconds = round(entry.seconds, 3)
    return replace(
        entry, start=start, end=end, seconds=seconds, longest=round(entry.longest, 3), means=_short(entry.means)
    )


def _move_before(entries: Entries, limit: float) -> None:
    """A clock that was ahead has put them in the future. Each is moved back just as far as it must be."""
    spans = sorted({(stay.start, stay.end) for stay in entries.stays}, reverse=True)
    shifts = {}  # by start
    for start, end in spans:
        shifts[start] = min(0.0, limit - end)
        limit = start + shifts[start]
    entries.stays = [_shifted(stay, shifts[stay.start]) for stay in entries.stays]
    entries.alarms = [
        _shifted(alarm, next((shift for start, shift in shifts.items() if start <= alarm.start), 0.0))
        for alarm in entries.alarms
    ]
    entries.latest = min(entries.latest, entries.stays[-1].end) if entries.stays else entries.latest
    entries.is_misdated = False


def _short(values: list[float]) -> list[float]:
    return [float(f"{value:.7g}") for value in values]


def _bound(entries: Entries) -> None:
    """Old stays are summed, so no hour is lost. Old alarms have to go."""
    period = HOUR
    while len(entries.stays) > MOST_STAYS and period < 1e9:
        half = MOST_STAYS // 4
        older = summed_by(period, entries.stays[:-half])
        if len(older) < MOST_STAYS // 2:
            entries.stays = older + entries.stays[-half:]
        period *= 24
    if len(entries.alarms) > MOST_ALARMS:
        log.warning("over %d alarms wait for the host, so the oldest are dropped", MOST_ALARMS)
        dropped = MOST_ALARMS // 10 + len(entries.alarms) - MOST_ALARMS
        entries.alarms = [alarm for n, alarm in enumerate(entries.alarms) if n >= dropped or alarm.end is None]
