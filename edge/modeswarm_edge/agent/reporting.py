"""What a gateway reports beside its snapshots: its verdict, and its journal of stays and alarms."""

import logging
from collections.abc import Sequence

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.agent.backlog import Backlog, Chunk, Room, Timing
from modeswarm_edge.agent.following import Following
from modeswarm_edge.agent.journal import Journal
from modeswarm_edge.agent.state_folder import StateFolder
from modeswarm_edge.agent.trace import Trace
from modeswarm_edge.agent.uplink import Uplink
from modeswarm_edge.agent.watch import Watch
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.journal import Receipt
from modeswarm_edge.protocol.owner import model_in
from modeswarm_edge.protocol.readings import Readings
from modeswarm_edge.rows.track import Clock
from modeswarm_edge.sources.source import Source

log = logging.getLogger(__name__)

_HOME_ASSISTANT_SECONDS = 60.0  # between two journals, from which the host works out the figures of today
_SAVE_SECONDS = 10.0  # between two writes that alarms or the user's edits cause
_VALUES_A_TURN = 2_000_000  # of the backlog, which keeps a turn short
_REFUSAL_SECONDS = 3.0  # for a model's owner to come too, before the model counts as refused


class Reporter:
    def __init__(self, settings: config.Config, folder: StateFolder, uplink: Uplink, room: Room, now: float) -> None:
        entries, memory = folder.load_journal()
        self.journal = Journal(entries, settings.publish.interval, now, uplink.status.instance)
        if settings.publish.home_assistant:
            self.journal.longest_wait = _HOME_ASSISTANT_SECONDS
        self.watch = Watch(memory, settings.publish.excerpts, uplink.device)
        self.backlog = Backlog(folder.path / "backlog", room)
        self._channels: Sequence[Channel] = ()  # of the latest samples
        self._settings = settings
        self._folder = folder
        self._uplink = uplink
        self._following = Following(
            {kind: stored for kind in topics.FROM_HOST if (stored := folder.load_message(kind))}
        )
        self._hand_back_at = np.inf
        self._unsaved_messages: dict[str, bytes] = {}  # by kind
        self._is_saved = True
        self._is_urgent = False  # to save
        self._saved_at = -np.inf
        self._seen_at = -np.inf
        self._own_norms = folder.load_message(topics.OWN_NORMS) or b""
        self.watch.take_own_norms(self._own_norms)
        self._follow(self._following.held)
        self.trace = Trace(folder.path / "trace", bool(uplink.status.gateway)) if settings.publish.readings else None

    def take_from_host(self, kind: str, message: bytes, now: float) -> None:
        taken = self._following.offer(kind, message)
        self._follow(taken)
        self._unsaved_messages |= taken
        self._is_urgent |= topics.BASELINE in taken or topics.RULES in taken
        self._hand_back_at = min(self._hand_back_at, now + _REFUSAL_SECONDS) if self._following.is_refusing else np.inf

    def take_own_norms(self, message: bytes) -> None:
        if message != self._own_norms and not self._following.is_refusing:
            self._own_norms = self._unsaved_messages[topics.OWN_NORMS] = message
            self.watch.take_own_norms(message)
            self._is_urgent = True

    def take_receipt(self, receipt: Receipt, now: float) -> None:
        self.journal.take_receipt(receipt, now)
        self._is_saved = False

    def answer_host(self, now: float) -> None:
        """One that has just connected."""
        self.journal.hurry(now)
        if self._following.is_refusing:
            self._hand_back_at = now + _REFUSAL_SECONDS

    @property
    def is_catching_up(self) -> bool:
        """There is a model, and samples from before it are still being judged."""
        return bool(self.backlog) and self.watch.fits(self._channels)

    def see(self, samples: Samples, channels: Sequence[Channel], source: Source, now: float) -> None:
        if not len(samples.times):
            return
        self._channels = channels
        timing = Timing.ARRIVAL if source.transport.is_live else Timing.NONE
        if source.clock == Clock.DATED:
            timing = Timing.OWN_DATES
        dated = samples if source.clock.is_unix else self._dated_by_arrival(samples, source, now)
        chunk = Chunk(dated, channels, timing, self._uplink.status.instance, self.journal.clock_error)
        if self.trace and timing != Timing.NONE:
            error = self.journal.clock_error if timing == Timing.ARRIVAL else 0.0
            self.trace.add(Readings(channels, dated.times + error, dated.values.copy()))
        if self.backlog or not self._judge(chunk, now):
            self.backlog.add(chunk)
            self._catch_up(now)

    def report(self, system_clock_error: float, now: float) -> None:
        self.journal.follow_system_clock(system_clock_error)
        self._catch_up(now)
        self._is_urgent |= self.journal.note_alarms([], now)
        if not self.backlog and (verdict := self.watch.changed_verdict()):
            self._uplink.send_verdict(verdict)
        if self._uplink.link.connected and (batch := self.journal.due_batch(now)):
            self.save(now)  # first, so that the next run knows of all that the host may have
            self._uplink.send_journal(batch)
        if self._is_urgent and now - self._saved_at >= _SAVE_SECONDS:
            self.save(now)
        if now >= self._hand_back_at:
            self._hand_back_at = np.inf
            self._uplink.hand_back(self._following.held)
            cure = f"see the host's page, or delete {self._folder.path / topics.MODEL} and restart to follow it"
            log.warning("the broker has a model of another host, or a damaged one; the old one stands: %s", cure)

    def save(self, now: float) -> None:
        """What cannot be written is tried again the next time."""
        # The owner comes last, so that it never stands for what is not there.
        for kind in (topics.OWN_NORMS, *reversed(topics.FROM_HOST)):
            if kind in self._unsaved_messages and self._folder.save_message(kind, self._unsaved_messages[kind]):
                del self._unsaved_messages[kind]
        if not self._is_saved or self._is_urgent:
            self._is_saved = self._folder.save_journal(self.journal.to_keep(), self.watch.remember())
        self.backlog.write(syncs=True)
        if self._is_saved:
            self.backlog.delete_if_judged()
        self._is_urgent = False
        self._saved_at = now

    def take_channels(self, channels: Sequence[Channel]) -> None:
        """Of the device, so that an earlier run's backlog is judged even if no further sample comes."""
        self._channels = channels

    def _judge(self, chunk: Chunk, now: float) -> bool:
        """Returns whether a model fitted."""
        samples = chunk.samples
        if chunk.timing != Timing.OWN_DATES and chunk.run != self._uplink.status.instance:
            samples = samples._replace(times=samples.times + chunk.clock_error - self.journal.clock_error)
        if self.watch.engine:
            self.watch.engine.clock_error = 0.0 if chunk.timing == Timing.OWN_DATES else self.journal.clock_error
        findings = self.watch.see(samples, chunk.channels)
        if not findings or not self.watch.engine:
            return False
        self.journal.has_own_dates = chunk.timing == Timing.OWN_DATES
        if chunk.timing != Timing.NONE:
            self.journal.note_stays(findings.stays, self.watch.engine.open_stay)
        self._is_urgent |= self.journal.note_alarms(findings.alarms, now)
        self._is_saved = False
        return True

    def _catch_up(self, now: float) -> None:
        values = 0
        while values < _VALUES_A_TURN and self.is_catching_up and (chunk := self.backlog.take()):
            self._judge(chunk, now)
            values += chunk.samples.values.size
            if not self.backlog:
                self.journal.hurry(now)

    def _follow(self, messages: dict[str, bytes]) -> None:
        """`messages` have just come into force."""
        if topics.BASELINE in messages:
            self.watch.take_baseline(messages[topics.BASELINE])
        if {topics.MODEL, topics.RULES} & messages.keys() and (model := model_in(self._following.held)):
            self.watch.take_model(model)
            self.journal.take_channels([channel.name for channel in model.channels])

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
