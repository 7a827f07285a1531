"""All that a gateway does for one device: it learns, judges, checkpoints and publishes. It is told the time."""

import logging
from dataclasses import replace

from modeswarm_edge import config
from modeswarm_edge.agent import resuming
from modeswarm_edge.agent.answering import Steps
from modeswarm_edge.agent.checkpoint import Checkpoint, LearnerShape
from modeswarm_edge.agent.courier import Slots
from modeswarm_edge.agent.device import Device
from modeswarm_edge.agent.health import HealthMonitor
from modeswarm_edge.agent.pacing import Pacer
from modeswarm_edge.agent.reporting import Reporter
from modeswarm_edge.agent.state_folder import StateFolder
from modeswarm_edge.agent.uplink import EarlierSnapshotFound, Forgotten, OwnNormsCame, Uplink
from modeswarm_edge.archive.store import Store
from modeswarm_edge.errors import Refusal
from modeswarm_edge.mqtt.link import Message
from modeswarm_edge.protocol.questions import Ask
from modeswarm_edge.protocol.snapshot import Stamp
from modeswarm_edge.protocol.status import Health
from modeswarm_edge.rows.block import NO_ROWS, Block
from modeswarm_edge.sources.source import Source, SourceMemory
from modeswarm_edge.sources.track_notices import of_time
from modeswarm_edge.sources.wording import counted

log = logging.getLogger(__name__)


class Agent:
    def __init__(
        self, settings: config.Config, folder: StateFolder, uplink: Uplink, store: Store, slots: Slots, now: float
    ) -> None:
        self.settings = settings
        self.uplink = uplink
        self.reporter = Reporter(settings, folder, uplink, store, slots, now)
        self.device: Device | None = None  # once the source has shown its channels
        self.rows_learned = 0
        self.refusal = ""  # why its lines cannot be read
        self.answer: Steps | None = None  # to the host's latest question, while it is being worked out
        self._folder = folder
        self._store = store
        self._checkpoint = folder.load()  # until then
        self._source: Source | None = None
        self._track = ""  # its name among the source's devices
        self._health = HealthMonitor(self.reporter.patience, now, is_new=not self._checkpoint)
        self._pacer = Pacer(settings.publish, now)
        self._earlier_stamp: Stamp | None = None  # of a snapshot that the broker or the host has
        self._has_unsaved_state = False
        self._is_finished = False

    @property
    def memory(self) -> SourceMemory | None:
        """What the source should know before it reads."""
        return self._checkpoint.source if self._checkpoint else None

    @property
    def has_learned(self) -> bool:
        return bool(self.device and self.device.swarm.samples)

    @property
    def is_delivered(self) -> bool:
        """Whether the host has counted the last snapshot, and has all the days by the plan that came of that."""
        courier, plan = self.reporter.courier, self.reporter.following.plan
        if not (courier.receipt and plan and courier.is_delivered):
            return False
        return not courier.receipt.is_counting and courier.receipt.judging == plan.judging

    def pause(self) -> None:
        """Prepare for a new source. If an earlier one has failed, learning will go on from where that was."""
        if self.device:
            self.save_checkpoint()
            self._checkpoint = self._as_checkpoint(self.device)
            self.device = None
            self._health.forget_readings()

    def join_source(self, settings: config.Config, now: float) -> None:
        """Take up a device that has only been working on its past, and has now shown up in a source."""
        self.settings = settings
        self.reporter.patience.least_silence = settings.source.silence
        self._health = HealthMonitor(self.reporter.patience, now, is_new=not self._checkpoint)
        self.uplink.wake()

    def listen_to(self, source: Source, track: str = "") -> None:
        self._source = source
        self._track = track
        self._health.restart_totals()

    def begin(self) -> SourceMemory:
        """Start or resume learning, once the source knows its channels. Return what the source must skip and hold."""
        assert self._source
        checkpoint, self._checkpoint = self._checkpoint, None
        decision = checkpoint and resuming.decide(
            learned=checkpoint.source.channels,
            learned_shape=checkpoint.shape,
            found=self._source.channels,
            shape=LearnerShape.of(self.settings),
        )
        if checkpoint and isinstance(decision, resuming.Resume):
            self.device = Device(decision.channels, self.settings)
            self.device.resume(checkpoint)
            self._folder.save(replace(checkpoint, stamp=self.device.stamp))  # the new boot number must outlive a crash
            log.info("%s resumed at %d samples", self.uplink.device, self.device.samples)
            return checkpoint.source
        self.device = Device(self._source.channels, self.settings)
        if isinstance(decision, resuming.StartAfresh):
            log.warning("%s. Learning starts afresh; the old state is kept as %s", decision.why, self._folder.retire())
        return SourceMemory()

    def learn(self, block: Block, now: float) -> None:
        assert self._source and self.device
        usable = block.only_usable()
        if len(usable.rows):
            samples = self.device.learn(usable, self._source.channels)
            self.rows_learned += len(usable.rows)
            if not self._source.transport.is_realtime:
                self._pacer.note_block(usable.rows.size)
            self.refusal = ""
            self._has_unsaved_state = True
            track = self._source.tracks[self._track]
            last_seconds = track.last_seconds * self.device.windows.size
            self.reporter.see(samples, self.device.windows.channels, self._source, now, last_seconds)
            if track.stopwatch.unknown and self._source.clock.is_unix:
                self.reporter.courier.note_unknown(track.stopwatch.unknown)
                track.stopwatch.unknown = []
        if len(block.rows):
            self.uplink.wake()
            self.uplink.send_notices(
                [*self.reporter.courier.notices, *of_time(self._source, self._source.tracks[self._track])]
            )
        self._note_health(block, now)

    def take(self, message: Message, now: float) -> None:
        for event in self.uplink.take(message, now):
            if isinstance(event, EarlierSnapshotFound):
                self._earlier_stamp = event.stamp
            elif isinstance(event, OwnNormsCame):
                self.reporter.take_own_norms(event.message, now)
            elif isinstance(event, Ask):
                self.answer = self.reporter.answer(event)
            elif isinstance(event, Forgotten):
                self.reporter.start_afresh(now)
            else:
                self.reporter.take_receipt(event, now)
                if event.stamp and self.device and event.stamp != self.device.stamp:
                    self._earlier_stamp = Stamp(*event.stamp)

    def work_on_answer(self) -> None:
        """Take one step, and send the answer if that was the last."""
        try:
            if self.answer and (message := next(self.answer)):
                self.uplink.send_answer(message)
        except StopIteration:
            self.answer = None
        except Refusal as error:
            log.warning("a question about %s cannot be answered: %s", self.uplink.device, error)
            self.answer = None

    def answer_host(self, now: float) -> None:
        """Send all that the device has, as a host asks when it has connected."""
        self.uplink.repeat_status()
        self._pacer.ask(now)
        self.reporter.answer_host(now)

    def tend(self, now: float, system_time: float) -> None:
        """Send whatever is due. Call it several times a second."""
        self.reporter.report(system_time - now, now)
        self.uplink.check_echo(now)
        if self._source and not self._is_finished:
            self._note_health(NO_ROWS, now)
            self._health.note_drops(self._source.transport.dropped_lines, now)
            problem = self.refusal or self._source.transport.problem_of(self._source.part)
            self.uplink.send_health(*self._health.diagnose(self._source.channels, now, problem))
        if self.device and self.has_learned:
            self._outrank_earlier_snapshot(self.device)
            self._publish_if_due(self.device, now)

    def finish(self, now: float) -> None:
        """Save the state and send the last snapshot, since no more rows will come."""
        if not self._is_finished:
            self._is_finished = self.reporter.courier.historian.is_over = True
            self.reporter.courier.hurry(now)
            self.save(now)
            if self.device:
                self.device.finish()
            if self.device and self.has_learned:
                self.uplink.send_snapshot(self.device.snapshot())

    def say_goodbye(self, was_stopped: bool) -> None:
        is_whole = self._source and not self._source.transport.is_live and not was_stopped
        waiting = sum(self.reporter.courier.undelivered()) if is_whole else 0
        detail = (
            f"the hours of {counted(waiting, 'sample')} wait on its gateway until it is run again" if waiting else ""
        )
        self.uplink.send_health(Health.FINISHED if is_whole and not waiting else Health.OFFLINE, detail)

    def save(self, now: float) -> None:
        self.reporter.save(now)
        self.save_checkpoint()

    def save_checkpoint(self) -> None:
        if self.device and self._has_unsaved_state:
            self._store.save()  # first, or a power cut could cost rows that the checkpoint says need not be read again
            self._has_unsaved_state = not self._folder.save(self._as_checkpoint(self.device))

    def _as_checkpoint(self, device: Device) -> Checkpoint:
        assert self._source
        return Checkpoint(
            stamp=device.stamp,
            samples=device.samples,
            shape=LearnerShape.of(self.settings),
            source=replace(self._source.remember(self._track), channels=device.channels),
            swarm=device.swarm,
            waiting=device.windows.waiting,
        )

    def _note_health(self, block: Block, now: float) -> None:
        assert self._source
        read, refused = self._source.tally.lines_read, self._source.refused_lines
        if self._track:  # a line that cannot be read names no device
            read, refused = self._source.tracks[self._track].lines_read, 0
        self._health.note(block, lines_read=read, lines_refused=refused, now=now)

    def _publish_if_due(self, device: Device, now: float) -> None:
        # A plan that is made from the mere start of a long file would soon need another pass through the archive.
        is_held_back = self._pacer.is_flooded(now) and not self.reporter.following.plan
        if self._pacer.due(now) and not is_held_back:
            snapshot = device.snapshot()
            has_journal = self.reporter.courier.dating.has_heard_host
            if self._pacer.admit(snapshot, source_paused=self._health.paused(now), now=now, has_journal=has_journal):
                self.uplink.send_snapshot(snapshot)

    def _outrank_earlier_snapshot(self, device: Device) -> None:
        """Raise the boot number above one that the host has seen.

        A full disk, a damaged checkpoint or a restored card can have lost that number.
        """
        earlier, self._earlier_stamp = self._earlier_stamp, None
        if earlier and earlier.lineage == device.stamp.lineage and earlier >= device.stamp:
            device.stamp = Stamp(earlier.lineage, (earlier.boot + 1) % 2**32, sequence=0)
            self._has_unsaved_state = True
            self.uplink.send_snapshot(device.snapshot())
