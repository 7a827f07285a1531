"""Decides what each batch of a device's journal holds, and what the host's receipt for it means."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from modeswarm_edge import config
from modeswarm_edge.agent.dating import LONGEST_ROUND_TRIP, Dating
from modeswarm_edge.agent.historian import TURN_VALUES, Historian, Turn
from modeswarm_edge.agent.journal import Delivery, LiveAlarms, Schedule, Sent, first_fitting, new_batch, shifted
from modeswarm_edge.agent.stored_journal import StoredJournal
from modeswarm_edge.agent.uplink import Uplink
from modeswarm_edge.archive.archive import Archive
from modeswarm_edge.archive.chunks import Head, Timing
from modeswarm_edge.protocol.alarms import Alarm
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.journal import (
    UNASKED,
    Batch,
    Progress,
    Receipt,
    UnknownTime,
    days_of_version_1,
    longest_stretches,
)
from modeswarm_edge.protocol.plan import Plan
from modeswarm_edge.sources.wording import Notice

_LONGEST_FIRST_ROUND_TRIP = 120.0  # seconds; a slow host's time is better than none
_UNKNOWN_BYTES = 3000  # of a batch
_MOST_AT_ONCE = 20  # devices of a group whose days are on their way, which paces an edit's traffic

Slots = set["Courier"]


class Courier:
    def __init__(
        self,
        stored: StoredJournal,
        archive: Archive,
        run: str,
        uplink: Uplink,
        slots: Slots,
        publish: config.Publish,
        now: float,
    ) -> None:
        self.dating = Dating(stored.offsets, stored.latest, now)
        self.historian = Historian(
            archive, uplink.device, stored.cursor, stored.edge, self.dating.offset_of, is_private=not publish.readings
        )
        self.schedule = Schedule(publish.interval, now)
        self.receipt: Receipt | None = None  # the latest
        self._stored = stored
        self._archive = archive
        self._run = run
        self._uplink = uplink
        self._slots = slots
        self._alarms = LiveAlarms(stored.alarms)
        self._delivery: Delivery | None = None
        self._sent: Sent | None = None
        self._has_news = True
        self._is_mid_pass = False  # the latest turn did not reach the newest sample
        self._begins_pass = False  # the host has yet to confirm the first turn
        self._timing: Timing | None = None  # of the latest sample
        self._latest_time = 0.0
        self._oldest: Head | None = None  # of the first chunk that gives hours
        self._lost_samples = 0
        self._unknown: list[UnknownTime] = []  # that the host has yet to confirm
        self._sent_unknown: list[UnknownTime] = []

    @property
    def offset(self) -> float:
        """What is added to the times of this run's samples to get their dates."""
        return 0.0 if self._timing == Timing.OWN_DATES else self.dating.offset

    @property
    def awaits_receipt(self) -> bool:
        return bool(self._sent)

    @property
    def is_delivered(self) -> bool:
        """Whether the host has all the days and alarms that there are."""
        return (
            not (self._has_news or self._sent or self._delivery or self._stored.stays) and self.historian.is_caught_up
        )

    @property
    def notices(self) -> list[Notice]:
        lost, dropped = self._lost_samples, self._alarms.dropped
        notices = {
            Notice("lost", f"the hours of {lost:,} samples are lost, as the archive was full or damaged"): lost,
            Notice("dropped", f"{dropped:,} alarms waited too long, and are listed as found afterwards"): dropped,
        }
        return [notice for notice, count in notices.items() if count]

    def undelivered(self) -> Iterator[int]:
        """Yield, chunk by chunk, the number of samples whose hours the host has never confirmed."""
        for head, *_ in self._archive.listed(self._stored.told_until):
            if head.timing.gives_hours:
                yield min(head.count, head.first + head.count - self._stored.told_until)

    def hurry(self, now: float) -> None:
        self._has_news = True
        self.schedule.hurry(now)

    def follow(self, plan: Plan, now: float) -> None:
        """Go through the archive again, if the plan may judge it differently."""
        if plan.judging != self.historian.cursor.judging:
            self.begin_pass(plan.judging, now)

    def note_samples(self, latest_time: float, timing: Timing) -> None:
        self._latest_time, self._timing = latest_time, timing

    def note_unknown(self, stretches: Sequence[UnknownTime]) -> None:
        """Keep these stretches of unknown time for the next batch. Their times are as those of the samples."""
        dated = ((start + self.offset, end + self.offset, cause[:400]) for start, end, cause in stretches)
        if self._timing in (Timing.OWN_DATES, Timing.ARRIVAL):
            self._unknown = longest_stretches([*self._unknown, *dated])

    def note_alarms(self, started: Sequence[Alarm], now: float) -> bool:
        """Return whether one has started, ended or changed its reason. That is sent at once."""
        dropped = self._alarms.dropped
        if not self._alarms.note(started):
            return False
        if self._alarms.dropped > dropped:
            for cursor in (self.historian.cursor, *([self._delivery.turn.cursor] if self._delivery else [])):
                cursor.judged_live_from = self._archive.end
        self.hurry(now)
        return True

    def due_batch(self, plan: Plan | None, now: float) -> Batch | None:
        """Return the next batch, if one is due. The first is empty, and only asks for the time."""
        has_samples = bool(plan) and not self.historian.is_caught_up
        if not (self._has_news or self._sent or self._delivery or has_samples):
            return None
        head = self.historian.cursor.head
        is_far_behind = (self._archive.end - self.historian.cursor.position) * len(
            head.channels if head else ()
        ) > TURN_VALUES
        if not (self.schedule.is_due(now) or (is_far_behind and self.dating.has_heard_host and not self._sent)):
            return None
        if not self.dating.has_heard_host:
            batch, self._sent = new_batch(LiveAlarms([]), 0.0, self._uplink.status.instance, now)
            batch.is_whole, batch.progress = False, self._progress(is_last=False)
        else:
            self._prepare_delivery(plan if has_samples else None)
            if has_samples and not self._delivery and not self._has_news and not self._sent:
                return None  # it waits for its turn
            batch, self._sent = new_batch(self._alarms, self.offset, self._uplink.status.instance, now)
            batch.latest = round(self._latest_time + self.offset, 3) if self._timing is not None else None
            batch.unknown = self._sent_unknown = first_fitting(
                self._unknown, _UNKNOWN_BYTES, lambda each: 25 + len(each[2].encode())
            )
            batch.progress = self._progress(is_last=bool(self._delivery and self._delivery.fill(batch)))
        self._has_news = False
        self.schedule.note_sent(now)
        return batch

    def take_receipt(self, receipt: Receipt, now: float) -> None:
        sent = self._sent
        if receipt.number == UNASKED and not sent and not self.historian.is_caught_up:
            self.schedule.hurry(now)
        if not sent or receipt.number != sent.number:
            return
        had_heard_host = self.dating.has_heard_host
        # The host knows an alarm by its start, which must not move once it has been sent.
        longest_round_trip = LONGEST_ROUND_TRIP if had_heard_host else _LONGEST_FIRST_ROUND_TRIP
        if now - sent.at < longest_round_trip and not (had_heard_host and self._alarms.own):
            self.dating.follow_host(receipt.time - now)
        if self.dating.has_heard_host and not had_heard_host:
            self._settle_dates()
        self._sent, self.receipt = None, receipt
        self._alarms.remove(sent.ended_alarms)
        self._unknown = [each for each in self._unknown if each not in self._sent_unknown]
        self._has_news |= not sent.is_whole or not had_heard_host
        if receipt.again and not self._begins_pass:
            self.begin_pass(self.historian.cursor.judging, now)
        elif self._delivery:
            self._take_confirmation(self._delivery, receipt)
        has_more = self._has_news or self._is_mid_pass or bool(self._delivery)
        self.schedule.note_receipt(now, has_more)

    def to_keep(self) -> StoredJournal:
        latest = self._latest_time + self.offset
        is_own_timed = self._timing in (Timing.ARRIVAL, Timing.UNCHECKED)
        return replace(
            self._stored,
            alarms=self._alarms.to_keep(self.offset, latest),
            cursor=self.historian.cursor,
            edge=self.historian.edge,
            latest=latest if is_own_timed else self._stored.latest,
        )

    def begin_pass(self, judging: int, now: float) -> None:
        if not self._stored.stays:
            self._end_delivery()
        self.historian.begin_pass(judging)
        self._begins_pass = True
        self.hurry(now)

    def _prepare_delivery(self, plan: Plan | None) -> None:
        if self._delivery or len(self._slots) >= _MOST_AT_ONCE:
            return
        cursor = self.historian.cursor
        if self._stored.stays:
            channels = [Channel(*each) for each in self._stored.stay_channels or ()]
            self._delivery = Delivery(Turn(cursor, days_of_version_1(self._stored.stays, channels)), offers=False)
        elif plan:
            self._delivery = Delivery(self.historian.take_turn(plan), offers=cursor.position < self._stored.told_until)
            self._is_mid_pass = self._delivery.turn.cursor.position < self._archive.end
        if self._delivery:
            self._slots.add(self)

    def _take_confirmation(self, delivery: Delivery, receipt: Receipt) -> None:
        delivery.take(receipt)
        if not delivery.is_done:
            return
        self._end_delivery()
        if self._stored.stays:
            self._stored.stays, self._has_news = [], True
            return
        turn = delivery.turn
        self._lost_samples += sum(max(0, end - max(start, self._stored.told_until)) for start, end in turn.lost)
        self._stored.told_until = max(self._stored.told_until, turn.cursor.position)
        self.historian.cursor, self._begins_pass = turn.cursor, False

    def _end_delivery(self) -> None:
        self._delivery = None
        self._slots.discard(self)

    def _progress(self, is_last: bool) -> Progress:
        """Say how far the pass has come. `is_last` is whether this batch holds the last of its turn."""
        cursor = self.historian.cursor
        since = until = 0 if self._begins_pass else cursor.position
        position = cursor.position
        if self._delivery and is_last and not self._stored.stays:
            position = until = self._delivery.turn.cursor.position
        share = self.historian.share_done(position)
        return Progress(
            self._stored.archive, cursor.judging, since, until, share, self._oldest_date(), self._archive.size
        )

    def _oldest_date(self) -> float | None:
        """Return the date of the first sample that gives hours. It is looked up only when it may have changed."""
        is_evicted = self._oldest and self._oldest.first < self._archive.first
        may_have_come = not self._oldest and self._timing != Timing.NONE
        if is_evicted or may_have_come:
            self._oldest = next((head for head, *_ in self._archive.listed() if head.timing.gives_hours), None)
        if not self._oldest:
            return None
        return min(max(0.0, self._oldest.start + self.dating.offset_of(self._oldest)), 1e11)

    def _settle_dates(self) -> None:
        for start, end, seconds in self.dating.settle(self._archive, self._stored.told_until, self._run):
            self._alarms.earlier = [
                shifted(alarm, seconds) if start - 1 <= alarm.start <= end + 1 else alarm
                for alarm in self._alarms.earlier
            ]
