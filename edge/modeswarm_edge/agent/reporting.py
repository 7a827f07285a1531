"""What a gateway reports beside its snapshots: its verdict, and its journal of stays and alarms."""

from collections.abc import Sequence

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.agent.journal import Journal
from modeswarm_edge.agent.state_folder import StateFolder
from modeswarm_edge.agent.uplink import BaselineArrived, Event, ModelArrived, ReceiptArrived, SnapshotWanted, Uplink
from modeswarm_edge.agent.watch import Watch
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.rows.track import Clock
from modeswarm_edge.sources.source import Source

_SAVE_SECONDS = 10.0  # between two writes that alarms cause


class Reporter:
    def __init__(self, settings: config.Config, folder: StateFolder, uplink: Uplink, now: float) -> None:
        entries, memory = folder.load_journal()
        self.journal = Journal(entries, settings.publish.interval, now)
        self.watch = Watch(memory, settings.publish.excerpts)
        self.unjudged_samples = 0  # that came before any model
        self._settings = settings
        self._folder = folder
        self._uplink = uplink
        self._unsaved_messages: dict[str, bytes] = {}  # by file name
        self._is_saved = True
        self._has_unsaved_alarm = False
        self._saved_at = -np.inf
        self._seen_at = -np.inf  # on the source's clock
        for name, take in (("model", self.watch.take_model), ("baseline", self.watch.take_baseline)):
            if message := folder.load_message(name):
                take(message)

    def take_event(self, event: Event, source: Source, now: float) -> None:
        match event:
            case ModelArrived(message) if self.watch.take_model(message):
                self._unsaved_messages["model"] = message
            case BaselineArrived(message) if self.watch.take_baseline(message):
                self._unsaved_messages["baseline"] = message
            case ReceiptArrived(receipt):
                self.journal.take_receipt(receipt, now, source.now())
                self._is_saved = False
            case SnapshotWanted():
                self.journal.hurry(now)

    def see(self, samples: Samples, channels: Sequence[Channel], source: Source, now: float) -> None:
        if not len(samples.times):
            return
        self.journal.has_own_dates = source.clock == Clock.DATED
        seen = self.watch.see(samples if source.clock.is_unix else self._dated_by_arrival(samples, source), channels)
        if not seen or not self.watch.model:
            self.unjudged_samples += len(samples.times)
            return
        closed, started = seen
        self.journal.channels = [channel.name for channel in self.watch.model.channels]
        if source.clock.is_unix or source.transport.is_live:  # when a file was read says nothing of the machine
            self.journal.note_stays(closed, self.watch.cutter.open)
        self._has_unsaved_alarm |= self.journal.note_alarms(started, now)
        self._is_saved = False

    def start_again(self) -> None:
        """The same samples will come again, from their start."""
        self.watch.forget_stream()
        self.journal.forget_this_run()

    def report(self, system_clock_error: float, now: float) -> None:
        self.journal.follow_system_clock(system_clock_error)
        self._has_unsaved_alarm |= self.journal.note_alarms([], now)
        if verdict := self.watch.changed_verdict():
            self._uplink.send_verdict(verdict)
        if self._uplink.is_connected and (batch := self.journal.due_batch(now)):
            self._uplink.send_journal(batch)
        if self._has_unsaved_alarm and now - self._saved_at >= _SAVE_SECONDS:
            self.save(now)

    def save(self, now: float) -> None:
        for name, message in self._unsaved_messages.items():
            self._folder.save_message(name, message)
        if not self._is_saved or self._has_unsaved_alarm:
            self._folder.save_journal(self.journal.to_keep(), self.watch.remember())
        self._unsaved_messages = {}
        self._is_saved = True
        self._has_unsaved_alarm = False
        self._saved_at = now

    def _dated_by_arrival(self, samples: Samples, source: Source) -> Samples:
        now, count = source.now(), len(samples.times)
        seconds = now - self._seen_at
        self._seen_at = now
        if seconds > self._settings.source.silence:
            seconds = 1.0
        times = np.linspace(now - seconds, now, count + 1)[1:]
        return Samples(
            samples.values, times, np.full(count, seconds / count) if source.transport.is_live else samples.elapsed
        )
