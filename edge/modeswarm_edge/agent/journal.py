"""Takes a device's days and alarms to the host, one batch at a time. It does no I/O, and is told the time."""

import logging
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from modeswarm_edge.agent.historian import Turn
from modeswarm_edge.protocol.alarms import Alarm
from modeswarm_edge.protocol.journal import Batch, Day, Receipt

log = logging.getLogger(__name__)
T = TypeVar("T")

MOST_ALARMS = 500  # that wait; older ones are dropped, and found again in the archive
_ALARM_BYTES = 15_000  # of a batch
_BATCH_BYTES = 60_000
_FIRST_RETRY_SECONDS = 5.0
_LONGEST_RETRY_SECONDS = 900.0
_LONGEST_WAIT_SECONDS = 3600.0  # before new stays are sent, unless the host asks
_WAIT_SHARE = 0.05  # of the time that the agent has run, so that a new device's hours show at once


class Schedule:
    """Says when the next batch is due."""

    def __init__(self, interval: float, now: float) -> None:
        self.longest_wait = _LONGEST_WAIT_SECONDS
        self._interval = interval
        self._began_at = self._send_at = now
        self._retry_seconds = _FIRST_RETRY_SECONDS
        self._sent_at: float | None = None  # of the batch that awaits its receipt
        self._is_hurried = False

    def is_due(self, now: float) -> bool:
        return now >= self._send_at

    def hurry(self, now: float) -> None:
        self._is_hurried = True
        self._send_at = min(self._send_at, now if self._sent_at is None else now + 1)

    def note_sent(self, now: float) -> None:
        self._sent_at, self._is_hurried = now, False
        self._send_at = now + self._retry_seconds
        self._retry_seconds = min(2 * self._retry_seconds, _LONGEST_RETRY_SECONDS)

    def note_receipt(self, now: float, has_more: bool) -> None:
        wait = min(max(self._interval, _WAIT_SHARE * (now - self._began_at)), self.longest_wait)
        self._send_at = now if has_more or self._is_hurried else now + wait
        round_trip = 0.0 if self._sent_at is None else now - self._sent_at
        self._sent_at, self._retry_seconds = (
            None,
            min(max(_FIRST_RETRY_SECONDS, 2 * round_trip), _LONGEST_RETRY_SECONDS),
        )


class LiveAlarms:
    """The alarms that the host has yet to confirm. This run's are on its steady clock, and are dated as they leave."""

    def __init__(self, earlier: list[Alarm]) -> None:
        self.earlier = earlier  # of other runs, with their dates
        self.own: list[Alarm] = []
        self.dropped = 0
        self._states: list[tuple] = []

    def note(self, started: Sequence[Alarm]) -> bool:
        """Return whether one has started, ended or changed its reason. A reading is news once it is twice as bad."""
        self.own += started
        if len(self.earlier) + len(self.own) > MOST_ALARMS:
            ended = [alarm for alarm in (*self.earlier, *self.own) if alarm.end is not None][: -MOST_ALARMS // 2]
            log.warning("over %d alarms wait for the host, so the oldest will be sent without notices", MOST_ALARMS)
            self.remove(ended)
            self.dropped += len(ended)
        before, self._states = self._states, self._present_states()
        return self._states != before or bool(started)

    def remove(self, alarms: Sequence[Alarm]) -> None:
        gone, is_current = set(map(id, alarms)), self._states == self._present_states()
        self.earlier, self.own = (
            [alarm for alarm in each if id(alarm) not in gone] for each in (self.earlier, self.own)
        )
        self._states = self._present_states() if is_current else []

    def dated(self, offset: float) -> list[tuple[Alarm, Alarm]]:
        """Return each alarm, and the same with its dates. The open ones come last, so that a whole batch has them."""
        own = sorted(self.own, key=lambda alarm: alarm.end is None)
        return [(alarm, alarm) for alarm in self.earlier] + [(alarm, shifted(alarm, offset)) for alarm in own]

    def to_keep(self, offset: float, latest: float) -> list[Alarm]:
        """Return them for the next run, in which one that is open now has ended with the latest sample."""
        dated = (alarm for _, alarm in self.dated(offset))
        return [replace(alarm, end=max(alarm.start, latest)) if alarm.end is None else alarm for alarm in dated]

    def _present_states(self) -> list[tuple]:
        return [(alarm.start, alarm.end, alarm.kind, int(alarm.severity).bit_length()) for alarm in self.own]


def shifted(alarm: Alarm, seconds: float) -> Alarm:
    return replace(
        alarm, start=round(alarm.start + seconds, 3), end=None if alarm.end is None else round(alarm.end + seconds, 3)
    )


@dataclass(frozen=True)
class Sent:
    number: int
    at: float
    ended_alarms: list[Alarm]
    is_whole: bool


class Delivery:
    """One turn on its way. A day that the host may have is offered by its digest, and sent only if it is wanted."""

    def __init__(self, turn: Turn, offers: bool) -> None:
        self.turn = turn
        self._offered = turn.days if offers else []
        self._wanted = [] if offers else turn.days
        self._found = [shifted(alarm, 0) for alarm in turn.found]
        self._sizes = 0, 0, 0  # of those three, in the latest batch

    @property
    def is_done(self) -> bool:
        return not (self._offered or self._wanted or self._found)

    def fill(self, batch: Batch) -> bool:
        """Put the next alarms and days into the batch, offers first. Return whether they are the last."""
        if not (batch.alarms and self._wanted):  # a day, live alarms and found ones may not all fit
            batch.found = first_fitting(self._found, _ALARM_BYTES, _size)
        room = _BATCH_BYTES - sum(map(_size, [*batch.alarms, *batch.found]))
        offers = first_fitting([replace(day, packed=b"") for day in self._offered], room, _size)
        days = [] if offers else first_fitting(self._wanted, room, _size)
        batch.days = offers or days
        self._sizes = len(offers), len(days), len(batch.found)
        return self._sizes == (len(self._offered), len(self._wanted), len(self._found))

    def take(self, receipt: Receipt) -> None:
        offers, days, found = self._sizes
        wanted: list[Day] = [self._offered[place] for place in sorted(set(receipt.wanted)) if 0 <= place < offers]
        self._offered = self._offered[offers:]
        self._wanted = self._wanted[days:] + wanted
        self._found = self._found[found:]
        self._sizes = 0, 0, 0


def new_batch(alarms: LiveAlarms, offset: float, instance: str, now: float) -> tuple[Batch, Sent]:
    """Return a batch with the first alarms that wait, and the note by which its receipt is known."""
    waiting = alarms.dated(offset)
    taken = first_fitting(waiting, _ALARM_BYTES, lambda pair: _size(pair[1]))
    is_whole = len(taken) == len(waiting)
    batch = Batch(secrets.randbits(31), instance, alarms=[dated for _, dated in taken], is_whole=is_whole)
    return batch, Sent(batch.number, now, [alarm for alarm, _ in taken if alarm.end is not None], is_whole)


def first_fitting(things: Sequence[T], room: int, size_of: Callable[[T], int]) -> list[T]:
    """Return as many of the first things as fit in so many bytes, and at least one."""
    taken: list[T] = []
    for thing in things:
        room -= size_of(thing)
        if room < 0 and taken:
            break
        taken.append(thing)
    return taken


def _size(thing: Day | Alarm) -> int:
    return len(msgspec.msgpack.encode(thing))
