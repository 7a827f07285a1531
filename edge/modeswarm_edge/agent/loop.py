"""The agent: reads a source, learns, checkpoints and publishes, until the source ends or it is told to stop.

It is paced by the monotonic clock, so a wrong or jumping date changes nothing.
"""

import hashlib
import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from modeswarm_edge import config
from modeswarm_edge.agent import resuming
from modeswarm_edge.agent.checkpoint import Checkpoint, LearnerShape
from modeswarm_edge.agent.device import Device
from modeswarm_edge.agent.health import HealthMonitor
from modeswarm_edge.agent.pacing import Pacer
from modeswarm_edge.agent.reporting import Reporter
from modeswarm_edge.agent.state_folder import StateFolder
from modeswarm_edge.agent.systemd import Watchdog
from modeswarm_edge.agent.uplink import EarlierSnapshotFound, SnapshotWanted, Uplink
from modeswarm_edge.errors import Refusal
from modeswarm_edge.features.windows import Windows
from modeswarm_edge.judging.judge import load_kernel
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.channels import order_of
from modeswarm_edge.protocol.snapshot import Stamp
from modeswarm_edge.protocol.status import Health
from modeswarm_edge.rows.track import Block
from modeswarm_edge.sources.notices import Announcer
from modeswarm_edge.sources.source import Source

log = logging.getLogger(__name__)

_GOODBYE_SECONDS = 3.0
_HOST_SECONDS = 0.5  # for a host to show that it is there, at the end of a source
_MODEL_SECONDS = 20.0  # for it to count, and to store the journal


def run(address: str, settings: config.Config, stop: threading.Event) -> None:
    if Path(address).is_file():
        address = str(Path(address).resolve())
    name = topics.level(settings.id) if settings.id else hashlib.sha256(address.encode()).hexdigest()[:12]
    default_folder = config.state_home() / "devices" / topics.level(settings.group) / name
    with closing(StateFolder(Path(settings.state or default_folder))) as folder:
        load_kernel()
        Agent(address, settings, folder, stop).run()


class Agent:
    def __init__(self, address: str, settings: config.Config, folder: StateFolder, stop: threading.Event) -> None:
        now = time.monotonic()
        self._settings = settings
        self._folder = folder
        self._stop = stop
        self._id = settings.id or folder.device_id()
        self._checkpoint = folder.load()  # until the source has shown whether it fits
        memory = self._checkpoint.source if self._checkpoint else None
        self._source = Source(address, settings.source, memory, may_grow=True)
        self._announcer = Announcer()
        self._device: Device | None = None
        self._uplink = Uplink(settings, self._id)
        self._health = HealthMonitor(settings.source.silence, now)
        self._pacer = Pacer(settings.publish)
        self._watchdog = Watchdog()
        self._reporter = Reporter(settings, folder, self._uplink, now)
        self._earlier_stamp: Stamp | None = None  # of the snapshot that the broker holds from an earlier run
        self._has_unsaved_state = False
        self._saved_at = now
        self._rows_learned = 0

    def run(self) -> None:
        log.info('device "%s" of group "%s"; state in %s', self._id, self._settings.group, self._folder.path)
        with self._uplink.link as link:
            while not self._follow_source():
                self._source = Source(self._source.address, self._settings.source, may_grow=True)
            self._save()
            if self._device:
                self._device.finish()
            if self._device and self._device.swarm.samples:
                self._uplink.send_snapshot(self._device.snapshot())
                self._wait_for_delivery()
                self._deliver_journal(self._device)
            elif not self._stop.is_set():
                raise Refusal(f"{self._source.address} has no usable row; `modeswarm-edge probe` shows why")
            finished = not self._source.transport.is_live and not self._stop.is_set()
            self._uplink.send_health(Health.FINISHED if finished else Health.OFFLINE)
            link.flush(_GOODBYE_SECONDS if link.connected else 0)
        self._announcer.announce(self._source, with_final_counts=True)
        log.info("%d rows learned and %d refused in this run", self._rows_learned, self._source.refused_lines)

    def _follow_source(self) -> bool:
        """False if a file must be read again from its start, because its bookmarks no longer hold."""
        for block in self._source:
            if self._source.schema and not self._device:
                had_bookmarks = bool(self._source.memory.bookmarks)
                if not self._start_device() and had_bookmarks and self._source.transport.fingerprint:
                    self._device = None
                    return False
            self._take_turn(block.only_usable(), time.monotonic())
            if self._stop.is_set():
                break
        return True

    def _start_device(self) -> bool:
        """Returns whether it goes on from the checkpoint."""
        checkpoint, self._checkpoint = self._checkpoint, None
        decision = checkpoint and resuming.decide(
            learned=checkpoint.source.channels,
            learned_shape=checkpoint.shape,
            found=self._source.channels,
            shape=LearnerShape.of(self._settings),
        )
        if checkpoint and isinstance(decision, resuming.Resume):
            self._device = Device(decision.channels, self._settings)
            self._device.resume(checkpoint)
            self._folder.save(replace(checkpoint, stamp=self._device.stamp))  # the new boot number must outlive a crash
            log.info("resumed at %d samples", self._device.samples)
            return True
        self._device = Device(self._source.channels, self._settings)
        if isinstance(decision, resuming.StartAfresh):
            log.warning("%s. Learning starts afresh; the old state is kept as %s", decision.why, self._folder.retire())
        return False

    def _take_turn(self, block: Block, now: float) -> None:
        source, device = self._source, self._device
        self._take_events(now)
        if device and len(block.rows):
            samples = device.learn(block, source.channels)
            self._rows_learned += len(block.rows)
            self._has_unsaved_state = True
            self._reporter.see(samples, device.windows.channels, source, now)
        self._reporter.report(time.time() - source.now(), now)
        self._announcer.announce_at_times(source, now)
        self._health.note(block.rows, lines_read=source.tally.lines_read, lines_refused=source.refused_lines, now=now)
        self._uplink.send_health(*self._health.diagnose(source.channels, now))
        if device and device.swarm.samples and self._pacer.due(now):
            snapshot = device.snapshot()
            if self._pacer.admit(snapshot, source_paused=self._health.paused(now), now=now):
                self._uplink.send_snapshot(snapshot)
        if now - self._saved_at >= self._settings.checkpoint_interval:
            self._save()
        self._watchdog.feed(now)

    def _take_events(self, now: float) -> None:
        for event in self._uplink.events(now):
            self._reporter.take_event(event, self._source, now)
            match event:
                case SnapshotWanted():
                    self._pacer.ask(now)
                case EarlierSnapshotFound(stamp):
                    self._earlier_stamp = stamp
        if self._earlier_stamp and self._device and self._device.swarm.samples:
            self._outrank(self._device, self._earlier_stamp)
            self._earlier_stamp = None

    def _outrank(self, device: Device, earlier: Stamp) -> None:
        """A full disk or a damaged checkpoint can lose a boot number that the host has seen."""
        if earlier.lineage == device.stamp.lineage and earlier >= device.stamp:
            device.stamp = Stamp(earlier.lineage, earlier.boot + 1, sequence=0)
            self._has_unsaved_state = True
            self._uplink.send_snapshot(device.snapshot())

    def _save(self) -> None:
        self._saved_at = time.monotonic()
        self._reporter.save(self._saved_at)  # first: rows that are read again count once in the history too
        if (device := self._device) and self._has_unsaved_state:
            checkpoint = Checkpoint(
                stamp=device.stamp,
                samples=device.samples,
                shape=LearnerShape.of(self._settings),
                source=replace(self._source.remember(), channels=device.channels),
                swarm=device.swarm,
                waiting=device.windows.waiting,
            )
            self._folder.save(checkpoint)
            self._has_unsaved_state = False

    def _wait_for_delivery(self) -> None:
        """Of the last snapshot: for as long as the broker is merely away, unless told to stop."""
        has_warned = False
        while not self._stop.is_set():
            now = time.monotonic()
            self._take_events(now)
            if self._uplink.delivered:
                return
            problem = self._uplink.problem
            if problem and problem.permanent:
                raise Refusal(f"the last snapshot was not delivered: {problem.text}")
            if problem and not has_warned:
                has_warned = True
                log.warning("the last snapshot waits for the broker; start `modeswarm serve`, or check --broker")
            self._watchdog.feed(now)
            self._stop.wait(0.01)

    def _deliver_journal(self, device: Device) -> None:
        """If a host is there. Otherwise it waits on disk for the next run."""
        reporter, journal = self._reporter, self._reporter.journal
        journal.hurry(time.monotonic())
        if self._wait_until(lambda: journal.has_heard_host, _HOST_SECONDS):
            if reporter.unjudged_samples and not self._source.transport.is_live and self._wait_for_model():
                self._judge_file_again(device)
            journal.hurry(time.monotonic())
            self._wait_until(lambda: journal.is_delivered, _MODEL_SECONDS)
        self._save()

    def _wait_for_model(self) -> bool:
        return self._wait_until(lambda: self._reporter.watch.model is not None, _MODEL_SECONDS)

    def _judge_file_again(self, device: Device) -> None:
        """A file is often read to its end before the first model comes."""
        self._reporter.start_again()
        source = Source(self._source.address, self._settings.source, replace(self._source.memory, bookmarks=()))
        windows = Windows(device.channels, self._settings.learner.window, self._settings.learner.features)
        for block in takewhile(lambda _: not self._stop.is_set(), map(Block.only_usable, source)):
            if len(block.rows):
                rows = block.rows[:, order_of(device.channels, source.channels)]
                self._reporter.see(
                    windows.push_timed(rows, block.times, block.elapsed), windows.channels, source, time.monotonic()
                )
            self._tend()

    def _wait_until(self, is_done: Callable[[], bool], seconds: float) -> bool:
        began = time.monotonic()
        while not is_done() and self._uplink.is_connected:
            if time.monotonic() - began > (min(seconds, _HOST_SECONDS) if self._stop.is_set() else seconds):
                break
            self._tend()
            time.sleep(0.01)
        return is_done()

    def _tend(self) -> None:
        now = time.monotonic()
        self._take_events(now)
        self._reporter.report(time.time() - self._source.now(), now)
        self._watchdog.feed(now)
