"""What a gateway reports beside its snapshots: its verdict, and its journal of stays and alarms."""

import logging
from collections.abc import Sequence

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.agent.guidance import Guidance
from modeswarm_edge.agent.journal import Journal
from modeswarm_edge.agent.state_folder import StateFolder
from modeswarm_edge.agent.uplink import Uplink
from modeswarm_edge.agent.watch import Watch
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.journal import Receipt
from modeswarm_edge.rows.track import Clock
from modeswarm_edge.sources.source import Source

log = logging.getLogger(__name__)

_SAVE_SECONDS = 10.0  # between two writes that alarms or the user's edits cause
_REFUSAL_SECONDS = 3.0  # for a model's owner to come too, before the model counts as refused


class Reporter:
    def __init__(self, settings: config.Config, folder: StateFolder, uplink: Uplink, now: float) -> None:
        entries, memory = folder.load_journal()
        self.journal = Journal(entries, settings.publish.interval, now, uplink.status.instance)
        self.watch = Watch(memory, settings.publish.excerpts, uplink.device)
        self.unjudged_samples = 0  # that came before any model
        self._settings = settings
        self._folder = folder
        self._uplink = uplink
        self._guidance = Guidance({kind: stored for kind in topics.GUIDANCE if (stored := folder.load_message(kind))})
        self._hand_back_at = np.inf
        self._unsaved_messages: dict[str, bytes] = {}  # by kind
        self._is_saved = True
        self._is_urgent = False  # to save
        self._saved_at = -np.inf
        self._seen_at = -np.inf
        self._follow(self._guidance.held)

    def take_guidance(self, kind: str, message: bytes, now: float) -> None:
        taken = self._guidance.offer(kind, message)
        self._follow(taken)
        self._unsaved_messages |= taken
        self._is_urgent |= topics.BASELINE in taken
        self._hand_back_at = min(self._hand_back_at, now + _REFUSAL_SECONDS) if self._guidance.is_refusing else np.inf

    def take_receipt(self, receipt: Receipt, now: float) -> None:
        self.journal.take_receipt(receipt, now)
        self._is_saved = False

    def answer_host(self, now: float) -> None:
        """One that has just connected."""
        self.journal.hurry(now)
        if self._guidance.is_refusing:
            self._hand_back_at = now + _REFUSAL_SECONDS

    def see(self, samples: Samples, channels: Sequence[Channel], source: Source, now: float) -> None:
        if not len(samples.times):
            return
        self.journal.has_own_dates = source.clock == Clock.DATED
        dated = samples if source.clock.is_unix else self._dated_by_arrival(samples, source, now)
        seen = self.watch.see(dated, channels)
        if not seen or not self.watch.model:
            self.unjudged_samples += len(samples.times)
            return
        closed, started = seen
        self.journal.channels = [channel.name for channel in self.watch.model.channels]
        if source.clock.is_unix or source.transport.is_live:  # when a file was read says nothing of the machine
            self.journal.note_stays(closed, self.watch.cutter.open)
        self._is_urgent |= self.journal.note_alarms(started, now)
        self._is_saved = False

    def start_again(self) -> None:
        """The same samples will come again, from their start."""
        self.watch.forget_stream()
        self.journal.forget_this_run()
        self.unjudged_samples = 0

    def report(self, system_clock_error: float, now: float) -> None:
        self.journal.follow_system_clock(system_clock_error)
        self._is_urgent |= self.journal.note_alarms([], now)
        if verdict := self.watch.changed_verdict():
            self._uplink.send_verdict(verdict)
        if self._uplink.link.connected and (batch := self.journal.due_batch(now)):
            self.save(now)  # first, so that the next run knows of all that the host may have
            self._uplink.send_journal(batch)
        if self._is_urgent and now - self._saved_at >= _SAVE_SECONDS:
            self.save(now)
        if now >= self._hand_back_at:
            self._hand_back_at = np.inf
            self._uplink.hand_back(self._guidance.held)
            cure = f"see the host's page, or delete {self._folder.path / topics.MODEL} and restart to follow it"
            log.warning("the broker has a model of another host, or a damaged one; the old one stands: %s", cure)

    def save(self, now: float) -> None:
        """What cannot be written is tried again the next time."""
        for kind in reversed(topics.GUIDANCE):  # the owner last, so that it never stands for what is not there
            if kind in self._unsaved_messages and self._folder.save_message(kind, self._unsaved_messages[kind]):
                del self._unsaved_messages[kind]
        if not self._is_saved or self._is_urgent:
            self._is_saved = self._folder.save_journal(self.journal.to_keep(), self.watch.remember())
        self._is_urgent = False
        self._saved_at = now

    def _follow(self, messages: dict[str, bytes]) -> None:
        if topics.MODEL in messages:
            self.watch.take_model(messages[topics.MODEL])
        if topics.BASELINE in messages:
            self.watch.take_baseline(messages[topics.BASELINE])

    def _dated_by_arrival(self, samples: Samples, source: Source, now: float) -> Samples:
        count = len(samples.times)
        seconds = now - self._seen_at
        self._seen_at = now
        if seconds > self._settings.source.silence:
            seconds = 1.0
        times = np.linspace(now - seconds, now, count + 1)[1:]
        return Samples(
            samples.values, times, np.full(count, seconds / count) if source.transport.is_live else samples.elapsed
        )
