"""What a gateway reports beside its snapshots: its verdict, its alarms, and its days."""

import logging

import numpy as np
from msgspec.structs import replace

from modeswarm_edge import config
from modeswarm_edge.agent.answering import Answerer, Steps
from modeswarm_edge.agent.courier import Courier, Slots
from modeswarm_edge.agent.following import Following
from modeswarm_edge.agent.health import Patience
from modeswarm_edge.agent.recorder import Recorder
from modeswarm_edge.agent.state_folder import StateFolder
from modeswarm_edge.agent.upgrading import upgrade
from modeswarm_edge.agent.uplink import Uplink
from modeswarm_edge.agent.watch import Watch
from modeswarm_edge.archive.chunks import Head, Timing
from modeswarm_edge.archive.store import Store
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.alarms import Alarm
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.journal import Receipt, encode_batch
from modeswarm_edge.protocol.plan import Plan
from modeswarm_edge.protocol.questions import Ask
from modeswarm_edge.rows.block import Clock
from modeswarm_edge.sources.source import Source

log = logging.getLogger(__name__)

_HOME_ASSISTANT_SECONDS = 60.0  # between two batches, from which the host works out the figures of today
_SAVE_SECONDS = 10.0  # between two writes that alarms or the user's edits cause
_REFUSAL_SECONDS = 3.0  # for the right host to send its plan again, before another's counts as refused


class Reporter:
    def __init__(
        self, settings: config.Config, folder: StateFolder, uplink: Uplink, store: Store, slots: Slots, now: float
    ) -> None:
        self._settings = settings
        self._folder = folder
        self._uplink = uplink
        self._store = store
        stored = folder.load_journal()
        upgrade(folder, store, uplink.device)
        self.archive = store.archive_in(folder.path, self._before_eviction)
        self.archive.end = max(self.archive.end, stored.told_until)  # a power cut may have cost the last samples
        stored.cursor.judged_live_from = min(stored.cursor.judged_live_from, self.archive.end)
        messages = (folder.load_message(kind) or b"" for kind in (topics.PLAN, topics.OWN_NORMS))
        self.following = Following(uplink.device, *messages)
        plan = self.following.plan
        if stored.stay_channels is None:
            stored.stay_channels = list(plan.model.channels) if plan else []
        self._recorder = Recorder(self.archive, uplink.status.instance)
        self.courier = Courier(stored, self.archive, self._recorder.run, uplink, slots, settings.publish, now)
        if settings.publish.home_assistant:
            self.courier.schedule.longest_wait = _HOME_ASSISTANT_SECONDS
        self.watch = Watch(stored.memory, settings.publish.excerpts, uplink.device)
        self._saved_messages = {topics.OWN_NORMS: self.following.norms, topics.PLAN: self.following.message}
        self._hand_back_at = np.inf
        self._is_saved = True
        self._is_urgent = False  # to save
        self._saved_at = -np.inf
        self._seen_at = -np.inf
        self.patience = Patience(settings.source.silence, stored.silences)  # the agent's health monitor feeds it
        if plan:
            self._follow(plan, now)

    def take_plan(self, plan: Plan, message: bytes, now: float) -> None:
        self.following.offer(plan, message, now)
        self._hand_back_at = min(self._hand_back_at, now + _REFUSAL_SECONDS) if self.following.is_refusing else np.inf
        self._take_offer(now)

    def take_own_norms(self, message: bytes, now: float) -> None:
        self.following.offer_norms(message)
        self._take_offer(now)

    def take_receipt(self, receipt: Receipt, now: float) -> None:
        had_heard_host = self.courier.dating.has_heard_host
        self.courier.take_receipt(receipt, now)
        self._is_saved = False
        if self.courier.dating.has_heard_host and not had_heard_host and self.archive.end:
            self.save(now)  # first, so that a later run dates these samples as this one is about to
        self._send_batch(now)

    def answer(self, ask: Ask) -> Steps:
        if not (plan := self.following.plan):
            return iter(())
        return Answerer(self.archive, plan, self.courier.dating.offset_of, self._settings.publish.readings).answer(ask)

    def answer_host(self, now: float) -> None:
        """Send the journal to a host that has just connected."""
        self.courier.hurry(now)
        if self.following.is_refusing:
            self._hand_back_at = now + _REFUSAL_SECONDS

    def start_afresh(self, now: float) -> None:
        """Go through the archive again, since the host has forgotten the device."""
        self.courier.begin_pass(self.courier.historian.cursor.judging, now)

    def see(
        self, samples: Samples, channels: tuple[Channel, ...], source: Source, now: float, last_seconds: float
    ) -> None:
        """Archive and judge these samples.

        The last sample lasts `last_seconds` if none follows; but not at all if it is timed by its arrival.
        """
        if not len(samples.times):
            return
        if not source.clock.is_unix:
            samples = self._timed_by_arrival(samples, source, now)
        courier, timing = self.courier, Timing.OWN_DATES
        if source.clock != Clock.DATED:
            timing = Timing.ARRIVAL if courier.dating.has_heard_host else Timing.UNCHECKED
            timing = timing if source.transport.is_live else Timing.NONE
        courier.note_samples(float(samples.times[-1]), timing)
        last_seconds = last_seconds if timing == Timing.OWN_DATES else 0.0
        self._recorder.add(samples, Head(channels, timing=timing, offset=courier.offset, last_seconds=last_seconds))
        self._store.note_growth(self.archive)
        self._note_alarms(self.watch.see(samples, channels, courier.offset), now)
        self._is_saved = False

    def report(self, system_clock_error: float, now: float) -> None:
        self.courier.dating.follow_system_clock(system_clock_error)
        self._take_offer(now)
        self._note_alarms([], now)
        if verdict := self.watch.changed_verdict():
            self._uplink.send_verdict(verdict)
        self._send_batch(now)
        if self._is_urgent and now - self._saved_at >= _SAVE_SECONDS:
            self.save(now)
        if now >= self._hand_back_at:
            self._hand_back_at = np.inf
            self._uplink.hand_back(self.following.message)
            cure = f"see the host's page, or delete {self._folder.path / topics.PLAN} and restart to follow it"
            log.warning("the broker has the plan of another host, so the old one stands: %s", cure)

    def save(self, now: float) -> None:
        """Save the plan and the journal. What cannot be written is tried again the next time."""
        for kind, message in ((topics.OWN_NORMS, self.following.norms), (topics.PLAN, self.following.message)):
            if message != self._saved_messages[kind] and self._folder.save_message(kind, message):
                self._saved_messages[kind] = message
        if not self._is_saved or self._is_urgent:
            kept = replace(self.courier.to_keep(), memory=self.watch.remember(), silences=list(self.patience.gaps))
            self._is_saved = self._folder.save_journal(kept)
        self._is_urgent = False
        self._saved_at = now

    def _send_batch(self, now: float) -> None:
        if self._uplink.link.connected and (batch := self.courier.due_batch(self.following.plan, now)):
            self._uplink.send_journal(encode_batch(batch))

    def _note_alarms(self, started: list[Alarm], now: float) -> None:
        self._is_urgent |= self.courier.note_alarms(started, now)

    def _take_offer(self, now: float) -> None:
        before = self.following.plan
        if self.following.take_offer(now) and (plan := self.following.plan):
            self._follow(plan, now)
            self._is_urgent |= not before or (before.judging, before.owner) != (plan.judging, plan.owner)
            self._send_batch(now)

    def _follow(self, plan: Plan, now: float) -> None:
        self.courier.follow(plan, now)
        self._note_alarms(self.watch.take_plan(plan), now)

    def _before_eviction(self, position: int) -> None:
        if plan := self.following.plan:
            self.courier.historian.move_edge(plan, position)
            self._is_saved, self._is_urgent = False, True

    def _timed_by_arrival(self, samples: Samples, source: Source, now: float) -> Samples:
        count = len(samples.times)
        seconds = now - self._seen_at
        self._seen_at = now
        if seconds > self.patience.longest_silence:
            seconds = 1.0
        times = np.linspace(now - seconds, now, count + 1)[1:]
        return Samples(
            samples.values, times, np.full(count, seconds / count) if source.transport.is_live else samples.elapsed
        )
